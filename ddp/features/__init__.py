"""What the frozen encoder makes of an image, and the store that keeps it."""
