# Scenes of one thing each, for DPC's pipeline.
classes: 6
scenes:
  train: 150
  test: 120
  most_things: 1
  seed: 0
