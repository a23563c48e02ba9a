"""Other ways to learn class after class, on the same frozen features. docs/baselines.md describes them."""
