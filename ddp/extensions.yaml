# Each line names the module of a loss, a decision rule or a method. docs/extending.md says what it must hold.
losses:
  bce: ddp.methods.prompts.losses.bce
  asymmetric: ddp.methods.prompts.losses.asymmetric

rules:
  pcd: ddp.decide.rules.pcd
  plain: ddp.decide.rules.plain
  gate: ddp.decide.rules.gate
  gated: ddp.decide.rules.gated

methods:  # beside DDP's prompts and the gate
  names: ddp.methods.names.method
