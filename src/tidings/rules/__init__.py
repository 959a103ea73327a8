"""The rules document: its schema, templates, loading and checks."""
