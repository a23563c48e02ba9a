"""Frozen towers, and the checkpoints that they come from."""
