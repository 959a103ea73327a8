"""Fixtures that wire up Tidings itself."""
