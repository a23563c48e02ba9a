"""Settings for the pipeline, and grids of experiments. It runs DVC and git as programs."""
