"""A model that learns tasks and tags photographs, outside any pipeline."""
