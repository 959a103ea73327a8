"""From an event to its messages. Pure, so that a preview and live traffic cannot differ."""
