# The row of the paper's Table 5 with text prompts alone, without augmentation.
scenario: B4-C2
backbone: clip-b16
recipe: paper
settings:
  prompts.visual: false
  train.augment: false
gate: ../voc-b4-c2-gate
authors:  # after the last task
  The paper, without PCD: {mAP: [71.1], CF1: [40.3], OF1: [31.7]}
