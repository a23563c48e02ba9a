# Change it with `ddp configure`, by hand, or for one experiment with `dvc exp run -S KEY=VALUE`.
# docs/parameters.md explains every key.
data:
  path: data/demo.yaml  # a file in data/, a label table, or a folder
  train_split: auto
  eval_split: auto
  tune_split: null  # a split, or a share of the training images, on which τ_max, γ and the thresholds are chosen
  limit: null  # the first N images of each split
  classes: null  # a list of the classes to keep

scenario:
  base: 0  # classes in the first task; 0 means `increment`
  increment: 2
  order: sorted  # sorted, shuffle, or a list of all classes
  disjoint: false  # give each training image to one task only
  unlabelled: auto  # keep or drop images with no label; auto drops them on VOC, COCO and NUS-WIDE only
  seed: 0  # of `shuffle` and `disjoint`
  tasks: {t1: t0, t2: t1, t3: t2}  # written by `ddp configure`

backbone:
  name: dinov2-s
  image_size: 84  # null is the checkpoint's own
  regions: null  # such as 32, in place of an image's patches; for `fast`
  tiles: false  # true also sees four parts of a large image, for small things; for `fast`

prompts:
  enabled: true  # false leaves DDP's prompts out, while another method runs
  text: true
  visual: true
  length: 16
  blocks: auto  # FIRST-LAST; auto is the last five
  attach: interlayer  # interlayer, prefix or input
  sharing: class  # class, task or global
  polarity: both  # both, positive or negative
  text_init: random  # random or phrase
  visual_init: auto  # random or mean; auto is mean on image-only backbones

train:
  epochs: 3
  min_steps: 0  # a small task gets more epochs
  batch_size: 8
  drop_last: false  # leave out an epoch's last batch, if it is not full
  one_optimizer: false  # Adam's step count goes on from task to task
  lr: 0.002  # in the first task
  later_lr: 0.002
  schedule: cosine  # constant or cosine
  augment: false
  start: random  # random, or prototype: from the background statistics
  loss: bce  # bce, clamped_bce, asymmetric, or another of ddp/extensions.yaml
  seed: 0

pcd:
  tau_max: 1.1  # the best on other drawn scenes, since three epochs give small margins
  gamma: 0.5
  threshold: 0.8

gate:
  enabled: true
  ridge: 4.0
  blend: 0.65  # the patch detector's share; the rest is the image detector's
  centre: 0.73  # present above this
  vote: 0.1  # the most that the prompts add or take away
  screen: 0.5  # `--screen` skips the prompts at or below this
  partner: 0.3  # on A+B, the share of the backbone without the prompts
  partner_blend: null  # its `blend`, if that is to differ
  names: 0.4  # the weight of the names' vote

names:
  enabled: false  # on a backbone with a text tower; `fast` turns it on

# Baselines: see docs/baselines.md.
zero_shot: {enabled: false, threshold: 0.35}
heads: {enabled: false, pooling: class, epochs: 6, lr: 0.004, threshold: 0.9, seed: 0}
finetune: {enabled: false, pooling: shared, epochs: 2, lr: 3.0e-05, threshold: 0.05, seed: 0}
distill: {enabled: false, pooling: shared, epochs: 12, lr: 0.002, threshold: 0.95, seed: 0, weight: 1.0, temperature: 2.0}
pseudo: {enabled: false, pooling: shared, epochs: 6, lr: 0.004, threshold: 0.98, seed: 0, confidence: 0.4}
small_replay: {enabled: false, pooling: shared, epochs: 12, lr: 0.002, threshold: 0.99, seed: 0, per_class: 2, batch: 4, absent: 0.0}
replay: {enabled: false, pooling: shared, epochs: 6, lr: 0.002, threshold: 0.8, seed: 0, per_class: 20, batch: 16, absent: 0.003}
analytic: {enabled: false, width: 512, ridge: 3.0, confidence: 0.9, balance: 0.25, threshold: 0.15, seed: 0}
joint: {enabled: false, pooling: class, epochs: 6, lr: 0.002, threshold: 0.3, seed: 0}

# Rivals: see docs/baselines.md.
l2p: {enabled: false, epochs: 5, batch_size: 16, lr: 0.001875, schedule: constant, clip: 1.0, augment: true, least_area: 0.05, threshold: 0.8, seed: 0, pool: 10, chosen: 5, length: 5, pull: 0.1}
dualprompt: {enabled: false, epochs: 5, batch_size: 24, lr: 0.0028125, schedule: constant, clip: 1.0, augment: true, least_area: 0.05, threshold: 0.8, seed: 0, general_length: 5, expert_length: 5, pull: 1.0}
coda: {enabled: false, epochs: 20, batch_size: 128, lr: 0.001, schedule: quarter_cosine, clip: null, augment: true, least_area: 0.08, threshold: 0.8, seed: 0, pool: 100, length: 4, orthogonality: 0.0}
multilane: {enabled: false, epochs: 30, batch_size: 256, lr: 0.05, schedule: cosine, clip: null, augment: true, least_area: 0.05, threshold: 0.8, seed: 0, length: 10}

runtime:  # only `precision` reruns anything costly
  device: auto  # cpu, cuda, cuda:N or mps
  precision: auto  # fp32 or bf16
  compile: auto
  workers: auto  # processes that load images
  memory_gb: auto  # for the activations of one chunk of classes
  cache_gb: 2.0  # the most that `ddp learn` and `ddp predict` keep in the feature store
  processes: 1  # on each node
  nodes: 1
  address: null  # HOST:PORT of the first node
