# The DDP paper's Table C.3, on the data, scenario and backbone of params.yaml.
methods: [pcd]
variants:
  Prompt-free: {prompts.text: false, prompts.visual: false, pcd.tau_max: 1}
  Prompt tuning: {prompts.attach: input}
  Prefix tuning: {prompts.attach: prefix}
  Interlayer: {prompts.attach: interlayer}
