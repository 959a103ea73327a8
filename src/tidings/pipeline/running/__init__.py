"""Passes and workers, which drive planning and sending."""
