"""`serve` and `worker`."""
