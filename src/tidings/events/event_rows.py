"""Accepted events, and the queue of those still to be planned."""

import json
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from sqlalchemy import Connection, select, text

from tidings.db import bulk
from tidings.db.database import is_sqlite
from tidings.db.signals import wake_workers
from tidings.events.new_event import Arrival, NewEvent
from tidings.events.sensitive import NO_BODY
from tidings.events.tables import events
from tidings.model.events import DirectEvent, Event
from tidings.model.time import Millis, to_datetime

_IDENTITY = ("tenant", "source", "id")


@dataclass(frozen=True, slots=True)
class StoredEvent:
    seq: int
    tenant: str
    source: str
    workflow: str | None
    action: str
    reference: str | None
    to_state: str | None
    occurred_at: Millis
    body: str | None
    people: str | None
    parent_seq: int | None
    derivation: str | None
    failures: int
    order_at: Millis
    no_default_expiry: bool
    sensitive: bool
    traceparent: str | None

    def event(self) -> Event | None:
        """None once it has been erased."""
        if self.body is None or self.body == NO_BODY:
            return None
        fields = json.loads(self.body) | json.loads(self.people or "{}")
        fields.setdefault("occurred_at", to_datetime(self.occurred_at))
        return (DirectEvent if "messages" in fields else Event).model_validate(fields)

    def mentioned_ids(self) -> Iterator[str]:
        """The ids of the actor and the participants, without the cost of checking the whole event."""
        fields = json.loads(self.people or "{}")
        for people in (fields.get("actor"), *fields.get("participants", {}).values()):
            for person in people if isinstance(people, list) else [people]:
                if person_id := person.get("id") if isinstance(person, dict) else person:
                    yield person_id


_STORED = select(events.c.state, *(events.c[name] for name in StoredEvent.__slots__))
_STORED = _STORED.where(bulk.among_listed(events.c.seq)).order_by(events.c.seq)


def add(connection: Connection, rows: Sequence[NewEvent]) -> list[tuple[Arrival, int]]:
    """Stores those that are new. Says of each row what it was, and gives the `seq` of the stored event."""
    first: dict[tuple[Any, ...], NewEvent] = {}
    for row in rows:
        first.setdefault(row[:3], row)
    tail = "ON CONFLICT DO NOTHING RETURNING tenant, source, id, seq"
    new = {
        found[:3]: found[3] for found in bulk.insert(connection, events, NewEvent._fields, list(first.values()), tail)
    }
    known = _known(connection, [identity for identity in first if identity not in new])
    if new:
        wake_workers(connection)

    arrivals: list[tuple[Arrival, int]] = []
    for row in rows:
        identity = row[:3]
        if identity in known:
            seq, earlier = known[identity]
            times_differ = row.time_stated and earlier.time_stated and row.occurred_at != earlier.occurred_at
            # A sensitive event has no fingerprint.
            differs = times_differ or len({row.fingerprint, earlier.fingerprint} - {""}) > 1
            arrivals.append(("conflict" if differs else "duplicate", seq))
        else:
            known[identity] = (new[identity], row)
            arrivals.append(("accepted", new[identity]))
    return arrivals


def _known(connection: Connection, identities: list[tuple[Any, ...]]) -> dict[tuple[Any, ...], tuple[int, Any]]:
    if not identities:
        return {}
    query = bulk.statement(
        "SELECT tenant, source, id, seq, fingerprint, time_stated, occurred_at"
        f" FROM ({bulk.incoming(is_sqlite(connection), events, _IDENTITY)}) AS given"
        " JOIN tidings_events USING (tenant, source, id)"
    )
    return {tuple(row[:3]): (row.seq, row) for row in connection.execute(query, {"rows": bulk.as_json(identities)})}


def load(connection: Connection, seqs: Collection[int], state: str) -> list[StoredEvent]:
    """Those of the events that are in this state, oldest first."""
    return [StoredEvent(*row[1:]) for row in connection.execute(_STORED, bulk.listed(seqs)).all() if row[0] == state]


def tenants(connection: Connection) -> list[str]:
    """Every tenant that has had an event."""
    query = text(bulk.distinct("tenant", events, "true") + " SELECT value FROM found WHERE value IS NOT NULL")
    return list(connection.scalars(query))
