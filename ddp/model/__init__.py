"""What a model knows, how its scores become tags, and its file. No torch."""
