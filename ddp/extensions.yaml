# Each line names the module of a loss, a decision rule or a method. docs/extending.md says what it must hold.
losses:
  bce: ddp.methods.prompts.losses.bce
  clamped_bce: ddp.paper.loss
  asymmetric: ddp.methods.prompts.losses.asymmetric

rules:
  pcd: ddp.decide.rules.pcd
  plain: ddp.decide.rules.plain
  gate: ddp.decide.rules.gate
  gated: ddp.decide.rules.gated

methods:  # beside DDP's prompts and the gate
  names: ddp.methods.names.method
  zero_shot: ddp.methods.names.zero_shot
  heads: ddp.methods.baselines.heads
  finetune: ddp.methods.baselines.finetune
  distill: ddp.methods.baselines.distill
  pseudo: ddp.methods.baselines.pseudo
  small_replay: ddp.methods.baselines.small_replay
  replay: ddp.methods.baselines.replay
  analytic: ddp.methods.baselines.analytic
  joint: ddp.methods.baselines.joint
  l2p: ddp.methods.rivals.l2p
  dualprompt: ddp.methods.rivals.dualprompt
  coda: ddp.methods.rivals.coda
  multilane: ddp.methods.rivals.multilane
