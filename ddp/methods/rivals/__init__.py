"""The prompt-based rivals of DDP, which train inside the frozen backbone. docs/rivals.md describes them."""
