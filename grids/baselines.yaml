# The table of baselines in docs/results.md. Put the data into data/local, or link to it from there.
backbone: dinov2-s
recipe: fast
scenarios:
  - {title: VOC B0-C4, data: data/local/VOCdevkit, scenario: B0-C4}
  - {title: VOC B4-C2, data: data/local/VOCdevkit, scenario: B4-C2, settings: {pcd.tau_max: 7, pcd.gamma: 0.2}}
  - {title: COCO sample B0-C10, data: data/local/coco_slice/labels.csv, scenario: B0-C10}
orders: [sorted, 1, 2]
methods: [zero_shot, finetune, distill, pseudo, small_replay, replay, heads, analytic, plain, pcd, gate, gated, joint]
settings:
  backbone.regions: 32
  runtime.precision: bf16
  scenario.unlabelled: drop
