"""From a queued delivery to its last receipt."""
