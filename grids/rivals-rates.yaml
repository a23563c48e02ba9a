# The rivals' learning rates for grids/rivals.yaml, compared on VOC's `val`.
data: data/local/VOCdevkit
backbone: dinov2-s
recipe: paper
scenarios: [B0-C4]
methods: [l2p, dualprompt, coda, multilane]
variants:
  Low: {l2p.lr: 0.003, dualprompt.lr: 0.003, coda.lr: 0.003, multilane.lr: 0.015}
  Middle: {l2p.lr: 0.01, dualprompt.lr: 0.01, coda.lr: 0.01, multilane.lr: 0.05}
  High: {l2p.lr: 0.03, dualprompt.lr: 0.03, coda.lr: 0.03, multilane.lr: 0.15}
settings:
  data: {train_split: train, eval_split: val, limit: 300}
  backbone.image_size: 84
  prompts.enabled: false
  gate.enabled: false
  l2p: {epochs: 3, batch_size: 16}
  dualprompt: {epochs: 3, batch_size: 16}
  coda: {epochs: 3, batch_size: 16}
  multilane: {epochs: 3, batch_size: 16}
