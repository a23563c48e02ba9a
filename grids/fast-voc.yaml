# The `fast` recipe in the paper's VOC scenarios, with each image in one task only, and with all classes at once.
data: voc2007
backbone: dinov2-s
recipe: fast
scenarios:
  - B0-C4
  - B10-C2
  - B5-C3
  - B4-C2
  - {title: "B4-C2, disjoint", scenario: B4-C2, settings: {scenario.disjoint: true}}
  - {title: Joint, scenario: B20-C1}
seeds: [0, 1, 2]
settings: {scenario.disjoint: false}
