"""Ways of deciding which classes are present. extensions.yaml lists them."""
