"""Tidings tells the right people, in their language, when a case moves."""
