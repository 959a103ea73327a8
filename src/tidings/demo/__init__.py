"""A sample town."""
