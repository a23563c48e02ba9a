"""A photo library: finding its photographs, encoding each once, and reading their features."""
