"""DDP's prompts: their training and their scores."""
