# The DDP paper's Figure 4b, on the data, scenario and backbone of params.yaml.
methods: [pcd]
variants:
  BCE: {pcd.tau_max: 1}
  Asymmetric loss: {train.loss: asymmetric, pcd.tau_max: 1}
  PCD: {}
