# The whole method, as in the paper's main table.
scenario: B4-C2
backbone: clip-b16
recipe: paper
settings: {}
