# The table of rivals in docs/results.md, at a size that 2 cores can run. Put the data into data/local, or link to it.
data: data/local/VOCdevkit
backbone: dinov2-s
recipe: paper
scenarios: [B0-C4]
methods: [l2p, dualprompt, coda, multilane, heads, plain, pcd]
settings:
  data: {limit: 500, tune_split: 0.2}
  backbone.image_size: 84
  gate.enabled: false
  train: {epochs: 3, lr: 0.002, later_lr: 0.002, schedule: cosine, one_optimizer: false}
  # Their rates gave the best last mAP in grids/rivals-rates.yaml.
  l2p: {epochs: 3, batch_size: 16, lr: 0.03}
  dualprompt: {epochs: 3, batch_size: 16, lr: 0.01}
  coda: {epochs: 3, batch_size: 16, lr: 0.01}
  multilane: {epochs: 3, batch_size: 16, lr: 0.15}
