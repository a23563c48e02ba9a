# The whole method with one epoch a task. The authors lower the rate after 20 epochs of the run, which nine do not reach.
scenario: B4-C2
backbone: clip-b16
recipe: paper
settings:
  train.epochs: 1
  train.later_lr: 5.9e-4
gate: ../voc-b4-c2-gate
authors:  # after each task, from the logs in github.com/denghy12/DDP
  Their code, one epoch:
    mAP: [80.55, 83.18, 81.57, 78.37, 77.64, 78.04, 73.80, 71.76, 70.79]
    CF1: [71.64, 57.24, 51.40, 48.11, 43.08, 38.18, 39.35, 38.51, 38.70]
    OF1: [83.68, 64.39, 60.17, 57.41, 52.24, 48.91, 51.84, 49.74, 47.66]
