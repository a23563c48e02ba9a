# The whole method with one epoch a task. The authors lower the rate after 20 epochs of the run, which nine do not reach.
scenario: B4-C2
backbone: clip-b16
recipe: paper
settings:
  train.epochs: 1
  train.later_lr: 5.9e-4
gate: ../voc-b4-c2-gate
authors:  # after the last task, in a third party's run
  The authors' code: {mAP: [70.8], CF1: [38.7], OF1: [47.7]}
