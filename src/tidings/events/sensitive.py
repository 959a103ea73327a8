"""Events that carry a secret, such as a login code. Their data is stored only until they are planned or cancelled."""

import json
from collections.abc import Collection

from sqlalchemy import ColumnElement, Connection, Row, select, text, true

from tidings.db import bulk, erased_pages
from tidings.events.new_event import NewEvent
from tidings.events.tables import events
from tidings.revisions.configuration import Configuration

# Not null, which would tell retention and `forget` that the event's people are gone too.
NO_BODY = "{}"

_PENDING = text("state = 'pending' AND parent_seq IS NULL")
_MATCHED_BY = ("tenant", "source", "workflow", "action", "from_state", "to_state", "people")


def is_sensitive(configuration: Configuration, event: NewEvent | Row[tuple[object, ...]]) -> bool:
    if not configuration.planner(event.tenant).is_sensitive(event):
        return False
    # An event that brings its own messages meets no rule.
    return "messages" not in json.loads(event.people or "{}")


def find_pending(connection: Connection, configuration: Configuration, which: ColumnElement[bool]) -> list[int]:
    """By today's rules too, which may be newer than those that it met when it came."""
    query = select(events.c.seq, events.c.sensitive, *(events.c[name] for name in _MATCHED_BY)).where(_PENDING, which)
    return [row.seq for row in connection.execute(query) if row.sensitive or is_sensitive(configuration, row)]


def erase_all_pending(connection: Connection, configuration: Configuration) -> None:
    erase_data(connection, find_pending(connection, configuration, true()))


def erase_data(connection: Connection, seqs: Collection[int]) -> None:
    """The fingerprint goes too, since a short code could be found from it by trying them all."""
    if seqs:
        statement = events.update().where(bulk.among(events.c.seq, seqs), events.c.body.is_not(None))
        connection.execute(statement.values(sensitive=True, body=NO_BODY, fingerprint=""))
        erased_pages.note(connection)
