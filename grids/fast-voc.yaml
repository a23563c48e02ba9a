# The `fast` recipe in the paper's VOC scenarios, with each image in one task only, and with all classes at once.
data: voc2007
backbone: dinov2-s
recipe: fast
scenarios:
  - B0-C4
  - B10-C2
  - B5-C3
  - {scenario: B4-C2, settings: {pcd.tau_max: 7, pcd.gamma: 0.2}}  # the paper's values
  - {title: "B4-C2, disjoint", scenario: B4-C2, settings: {scenario.disjoint: true, pcd.tau_max: 7, pcd.gamma: 0.2}}
  - {title: Joint, scenario: B20-C1}
seeds: [0, 1, 2]
settings: {scenario.disjoint: false}
