"""Neemganj, a sample town. Its files are also the starter files that `tidings init` writes."""
