"""Ways of learning classes from features. Each sees one task and its own earlier state."""
