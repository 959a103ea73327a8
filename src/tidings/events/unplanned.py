"""The queue of events that are still to be planned."""

from collections.abc import Collection, Sequence
from typing import Literal, NamedTuple

from sqlalchemy import ColumnElement, Connection, text

from tidings.db import bulk
from tidings.db.signals import wake_workers
from tidings.events.tables import events
from tidings.model.reasons import Reason
from tidings.model.time import Millis


class Progress(NamedTuple):
    """Where planning has got to with one event."""

    seq: int
    state: Literal["pending", "planned", "cancelled"]
    due_at: Millis
    held_until: Millis = 0
    failures: int = 0
    watched: bool = False
    reason: str | None = None
    story: str | None = None


_WAITING = text(
    bulk.distinct("tenant", events, "state = 'pending'")
    + " SELECT value, (SELECT due_at FROM tidings_events WHERE state = 'pending' AND tenant = found.value"
    " AND held_until <= :now ORDER BY due_at LIMIT 1) FROM found WHERE value IS NOT NULL"
)


def waiting(connection: Connection, now: Millis) -> dict[str, Millis]:
    """For each tenant with events that no planner holds, when the first is due."""
    return {tenant: due for tenant, due in connection.execute(_WAITING, {"now": now}) if due is not None}


def _due(which: str) -> str:
    return (
        f"SELECT seq FROM tidings_events WHERE state = 'pending' AND {which} AND due_at <= :now"
        " AND held_until <= :now ORDER BY due_at, seq LIMIT :limit"
    )


_URGENT_TENANTS = text(
    f"SELECT DISTINCT tenant FROM tidings_events WHERE seq IN ({_due('urgent')})",
).bindparams(limit=1000)


_EARLIER_IN_THE_CASE = (
    "SELECT earlier.seq FROM tidings_events later JOIN tidings_events earlier"
    " ON earlier.tenant = later.tenant AND earlier.reference = later.reference"
    " AND (earlier.order_at, earlier.seq) < (later.order_at, later.seq)"
    " WHERE later.seq IN :seqs AND earlier.state = 'pending' AND earlier.parent_seq IS NULL"
    " AND earlier.reference IS NOT NULL AND earlier.due_at <= :now AND earlier.held_until <= :now LIMIT :limit"
)


def tenants_with_urgent(connection: Connection, now: Millis) -> list[str]:
    return list(connection.scalars(_URGENT_TENANTS, {"now": now}))


def hold(connection: Connection, tenant: str, limit: int, now: Millis, until: Millis) -> list[int]:
    """Takes a tenant's due events to plan. A hold only saves work: planning twice stores nothing twice."""
    return _hold(connection, _due("tenant = :tenant"), tenant=tenant, limit=limit, now=now, until=until)


def hold_urgent(connection: Connection, tenant: str, limit: int, now: Millis, until: Millis) -> list[int]:
    """Takes a tenant's urgent events, and the earlier events of their cases, which their messages must follow."""
    # Joined to nothing, the tenant cannot be used to choose the index of all its pending events.
    due = _due("urgent AND tenant || '' = :tenant")
    if not (urgent := _hold(connection, due, tenant=tenant, limit=limit, now=now, until=until)):
        return []
    earlier = _EARLIER_IN_THE_CASE.replace(":seqs", f"({', '.join(map(str, urgent))})")
    return urgent + _hold(connection, earlier, limit=limit, now=now, until=until)


def _hold(connection: Connection, query: str, **parameters: object) -> list[int]:
    chosen = bulk.first_unlocked(connection, "seq", query)
    statement = bulk.statement(f"UPDATE tidings_events SET held_until = :until WHERE {chosen} RETURNING seq")
    return list(connection.scalars(statement, parameters).all())


def release_holds(connection: Connection, seqs: Collection[int] | None = None) -> None:
    chosen = [] if seqs is None else [bulk.among(events.c.seq, seqs)]
    connection.execute(events.update().where(text("held_until > 0"), *chosen).values(held_until=0))


def record_progress(connection: Connection, progress: Sequence[Progress], *, again: bool = False) -> set[int]:
    """Returns the events that were still pending: another planner, or a cancellation, may have come first."""
    only_if = "tidings_events.state = 'planned'" if again else "tidings_events.state = 'pending'"
    indexed = "unindexed = tidings_events.unindexed AND given.state <> 'planned'"
    return bulk.update(
        connection, events, Progress._fields, progress, match=("seq",), also_set=indexed, only_if=only_if
    )


def reopen(connection: Connection, seqs: Collection[int]) -> None:
    """Has the events planned again from their start."""
    statement = events.update().where(bulk.among(events.c.seq, seqs))
    connection.execute(statement.values(state="pending", held_until=0, reason=None, unindexed=True))
    wake_workers(connection)


def record_from_states(connection: Connection, found: Sequence[tuple[int, str]]) -> None:
    """The body stays as it came, so that the same event again is no conflict."""
    bulk.update(connection, events, ("seq", "from_state"), found, match=("seq",))


_BACKLOG = text(
    "SELECT count(*) FROM (SELECT 1 FROM tidings_events WHERE state = 'pending' AND parent_seq IS NULL LIMIT :most)"
    " AS waiting"
)


def waiting_events(connection: Connection, most: int) -> int:
    """Counts no further than `most`. Reminders wait on purpose, and are left out."""
    return int(connection.scalar(_BACKLOG, {"most": most}))


def cancel_pending(connection: Connection, which: ColumnElement[bool], reason: Reason) -> int:
    """Cancels events that have not been planned yet, such as reminders."""
    statement = events.update().where(which, events.c.state == "pending")
    return connection.execute(statement.values(state="cancelled", reason=reason.value, held_until=0)).rowcount
