# The whole method with one epoch a task. The authors lower the rate after 20 epochs of the run, which nine do not reach.
scenario: B4-C2
backbone: clip-b16
recipe: paper
settings:
  train.epochs: 1
  train.later_lr: 5.9e-4
