"""One thin script for each stage of dpc/dvc.yaml."""
