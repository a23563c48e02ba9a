"""Running torch: devices and processes, batches and the training loop."""
