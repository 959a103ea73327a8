"""How far planning is behind."""

from sqlalchemy import Connection, text

_WAITING = text(
    "SELECT count(*) FROM (SELECT 1 FROM tidings_events WHERE state = 'pending' AND parent_seq IS NULL LIMIT :most)"
    " AS waiting"
)


def waiting_events(connection: Connection, most: int) -> int:
    """Counts no further than `most`. Reminders wait on purpose, and are left out."""
    return int(connection.scalar(_WAITING, {"most": most}))
