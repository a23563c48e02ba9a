"""Running torch: devices and processes, batches, the token cache and the training loop."""
