"""Messages about one case, to one person on one channel, leave in the order of their events.

A claim takes only the first of such a sequence. The others are set aside, so that no later claim has to read past them,
and each is made due again when it has become the first.
"""

import hashlib
from collections.abc import Collection

from sqlalchemy import Connection, select, text

from tidings.db import bulk
from tidings.db.database import is_sqlite
from tidings.db.signals import wake_workers
from tidings.events.tables import events
from tidings.model.reasons import Reason
from tidings.model.time import Millis
from tidings.outbox.tables import deliveries

# Two transactions that each end a message of one sequence may both miss the next. It is then found after this long.
_LOOK_AGAIN = 600_000
_LOCKED = select(*(deliveries.c[name] for name in ("id", "status", "provider", "reason", "due_at")))
_LOCKED = _LOCKED.where(bulk.among_listed(deliveries.c.id)).with_for_update(skip_locked=True)
_SET_ASIDE = deliveries.update().where(bulk.among_listed(deliveries.c.id)).values(reason=Reason.EARLIER_MESSAGE.value)


def first_of(key: str) -> str:
    """SQL for the id of a sequence's first message, which uses `:now`.

    One that waits by design, for a delay, quiet hours, a budget, a limit or its turn as a fallback, is passed over.
    """
    return f"""(
        SELECT id FROM tidings_deliveries AS in_sequence
        WHERE status IN ('queued', 'sending') AND order_key IS NOT NULL AND order_key = {key}
            AND provider IS NOT NULL
            AND NOT (status = 'queued' AND due_at > :now
                AND coalesce(reason, 'scheduled') IN ('scheduled', 'quiet_hours', 'over_budget', 'over_limit'))
        ORDER BY order_at, event_seq LIMIT 1
    )"""


def _no_unplanned_event_before(tenant: str, reference: str, order_at: str, seq: str) -> str:
    # An event that cannot be planned may stay so for ever, so it holds nothing back.
    return f"""(
        SELECT earlier.seq FROM tidings_events earlier
        WHERE earlier.state = 'pending' AND earlier.parent_seq IS NULL AND earlier.reference IS NOT NULL
            AND earlier.tenant = {tenant} AND earlier.reference = {reference}
            AND (earlier.order_at, earlier.seq) < ({order_at}, {seq})
            AND coalesce(earlier.reason, '') NOT IN ('planning_error', 'role_refused')
        ORDER BY earlier.order_at, earlier.seq LIMIT 1
    ) IS NULL"""


# SQL about the row `tidings_deliveries` of an outer query: no earlier event of its case is still to be planned.
EARLIER_EVENTS_ARE_PLANNED = _no_unplanned_event_before(
    "tidings_deliveries.tenant",
    "(SELECT own.reference FROM tidings_events own WHERE own.seq = tidings_deliveries.event_seq)",
    "tidings_deliveries.order_at",
    "tidings_deliveries.event_seq",
)
_FOLLOWS_NO_UNPLANNED = _no_unplanned_event_before(
    *(f"tidings_events.{name}" for name in ("tenant", "reference", "order_at", "seq"))
)


def order_key(tenant: str, reference: str, recipient: str, channel: str) -> int:
    """Names a sequence. If two should ever share a key, one only waits for the other."""
    named = f"{tenant}\n{reference}\n{recipient}\n{channel}".encode()
    return int.from_bytes(hashlib.blake2b(named, digest_size=8).digest(), signed=True)


def behind_unplanned(connection: Connection, seqs: Collection[int]) -> set[int]:
    """Those of the events whose case has an earlier event that is still to be planned."""
    query = select(events.c.seq).where(bulk.among(events.c.seq, seqs), text(f"NOT {_FOLLOWS_NO_UNPLANNED}"))
    return set(connection.scalars(query)) if seqs else set()


def lock_first(connection: Connection, ids: Collection[int], provider: str, now: Millis) -> dict[int, bool]:
    """Locks messages that others wait for, so that whoever ends one sees those set aside behind it.

    Says of each whether this provider may claim it now. One that is ending at this moment is left out.
    """
    return {
        row.id: (row.status, row.provider) == ("queued", provider)
        and (row.due_at <= now or row.reason == Reason.EARLIER_MESSAGE)
        for row in connection.execute(_LOCKED, bulk.listed(ids)).all()
        if row.status in ("queued", "sending")
    }


def set_aside(connection: Connection, ids: Collection[int], now: Millis) -> None:
    connection.execute(_SET_ASIDE, bulk.listed(ids, due_at=now + _LOOK_AGAIN, updated_at=now))


def release_next(connection: Connection, keys: Collection[int], now: Millis) -> None:
    """Makes due whichever message has become the first in each of these sequences."""
    if not keys:
        return
    given = bulk.incoming(is_sqlite(connection), deliveries, ("order_key",))
    firsts = bulk.one_of(connection, "id", f"SELECT {first_of('given.order_key')} FROM ({given}) AS given")
    # It was at the front of the queue when it was set aside, and goes back there.
    statement = bulk.statement(
        "UPDATE tidings_deliveries SET reason = NULL, due_at = updated_at"
        f" WHERE {firsts} AND reason = '{Reason.EARLIER_MESSAGE}'"
    )
    if connection.execute(statement, {"rows": bulk.as_json([[key] for key in keys]), "now": now}).rowcount:
        wake_workers(connection)
