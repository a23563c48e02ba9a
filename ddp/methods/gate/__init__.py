"""The background gate: running statistics of the frozen encoder's tokens."""
