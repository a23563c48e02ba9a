"""The prompt-based rivals of DDP, which train inside the frozen backbone. docs/baselines.md describes them."""
