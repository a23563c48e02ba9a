"""From a name, a few examples and corrections to a class's detector. docs/teaching.md has the method."""
