# The DDP paper's Table C.1, on the data, scenario and backbone of params.yaml.
methods: [pcd]
variants:
  1-5: {prompts.blocks: 1-5}
  8-11: {prompts.blocks: 8-11}
  9-11: {prompts.blocks: 9-11}
  8-12: {prompts.blocks: 8-12}
  10-12: {prompts.blocks: 10-12}
  10-11: {prompts.blocks: 10-11}
  1-12: {prompts.blocks: 1-12}
