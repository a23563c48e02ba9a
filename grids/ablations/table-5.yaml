# The DDP paper's Tables 5 and A.5, on the data, scenario and backbone of params.yaml.
methods: [pcd]
variants:
  Prompt-free: {prompts.text: false, prompts.visual: false, pcd.tau_max: 1}
  + Text prompt: {prompts.text: true, prompts.visual: false, pcd.tau_max: 1}
  ++ Visual prompt: {prompts.text: true, prompts.visual: true, pcd.tau_max: 1}
  +++ PCD: {prompts.text: true, prompts.visual: true}
