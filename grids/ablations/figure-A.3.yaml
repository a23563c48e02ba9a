# The DDP paper's Figure A.3, on the data, scenario and backbone of params.yaml.
methods: [pcd]
variants:
  Length 4: {prompts.length: 4}
  Length 8: {prompts.length: 8}
  Length 16: {prompts.length: 16}
  Length 32: {prompts.length: 32}
