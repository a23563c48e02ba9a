# The DDP paper's Tables 3 and A.3, on the data, scenario and backbone of params.yaml.
methods: [pcd]
variants:
  Prompt-free: {prompts.text: false, prompts.visual: false, pcd.tau_max: 1}
  Global: {prompts.sharing: global}
  Per task: {prompts.sharing: task}
  Per class: {prompts.sharing: class}
