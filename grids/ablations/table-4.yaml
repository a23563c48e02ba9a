# The DDP paper's Tables 4 and A.4, on the data, scenario and backbone of params.yaml.
methods: [pcd]
variants:
  Prompt-free: {prompts.text: false, prompts.visual: false, pcd.tau_max: 1}
  Negative: {prompts.polarity: negative}
  Positive: {prompts.polarity: positive}
  Both: {prompts.polarity: both}
