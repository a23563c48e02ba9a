"""Training the prompts of `ddp.paper` and scoring with them, in chunks that fit the memory, and their ablations."""
