# The row of the paper's Table 5 with text prompts alone, without augmentation.
scenario: B4-C2
backbone: clip-b16
recipe: paper
settings:
  prompts.visual: false
  train.augment: false
