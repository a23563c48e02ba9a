# The quick start's scenes, which the download stage draws.
classes: 6
scenes:
  train: 240
  test: 150
  most_things: 3
  seed: 0
