# The whole method, as in the paper's main table.
scenario: B4-C2
backbone: clip-b16
recipe: paper
settings: {}
gate: ../voc-b4-c2-gate
authors:  # after each task, from the logs in github.com/denghy12/DDP
  The authors' log:
    mAP: [99.93, 98.53, 94.33, 91.02, 89.28, 88.93, 86.97, 84.13, 83.58]
    CF1: [98.99, 93.84, 86.97, 83.93, 79.70, 80.35, 76.38, 72.95, 72.47]
    OF1: [98.93, 93.74, 85.10, 80.83, 76.85, 77.48, 77.45, 75.54, 74.44]
  A rerun of their code:
    mAP: [99.92, 98.10, 92.16, 88.43, 87.08, 86.26, 85.05, 82.34, 81.48]
    CF1: [99.14, 91.79, 83.77, 79.82, 77.33, 76.68, 73.40, 70.83, 69.69]
    OF1: [99.21, 92.03, 81.38, 76.13, 73.16, 73.11, 74.13, 72.44, 70.80]
