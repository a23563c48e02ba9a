"""The loss of each pair of an image and a class. extensions.yaml lists them."""
