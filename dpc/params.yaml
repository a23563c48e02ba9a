# Run with `dvc repro dpc/dvc.yaml`; change one value with `dvc exp run dpc/dvc.yaml -S dpc/params.yaml:KEY=VALUE`.
# docs/parameters.md explains the keys.
data:
  path: data/demo_single.yaml  # or the absolute path of a data set's top folder
  shots: 16
  template: auto  # for zero-shot, with {} for the class

protocol:
  name: base_to_new  # base_to_new or transfer
  seeds: [1]
  targets: []  # for transfer: the absolute paths of other data sets

backbone:
  name: clip-b16
  image_size: null  # null is the checkpoint's own

teacher:  # PromptKD only
  name: ViT-L-14-quickgelu:openai
  image_size: null
  epochs: auto

learner:
  name: coop  # coop, maple, promptsrc or promptkd
  schedule: comparison  # comparison (the DPC paper's) or native (the learner's own)
  epochs: auto
  lr: auto
  batch_size: auto
  depth: auto

parallel:
  reading: released  # released or paper
  epochs: auto
  lr: auto
  anchors: auto  # b
  top: auto  # K
  negatives: shots  # shots, or all: the whole training split, which is no longer few-shot

collaboration:
  base_weight: auto
  new_weight: 0.0
  grid: [0.0, 0.2, 0.5, 1.0]  # the weights of the plot

runtime:  # reruns nothing costly
  device: auto
  precision: auto
  workers: auto
