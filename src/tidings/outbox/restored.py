"""Holding back what a backup had waiting. The store that it replaces may have sent any of it.

Waiting messages are held at once. Events, reminders and digests are planned as ever, and their messages are held in the
commit that makes them, so a person finds and releases them all in one way.
"""

import json
from collections.abc import Collection, Sequence
from typing import Any

from sqlalchemy import ColumnElement, Connection, and_, case, func, select, text, tuple_

from tidings.db import bulk, options
from tidings.events.event_rows import StoredEvent
from tidings.events.tables import events
from tidings.model.deliveries import Status
from tidings.model.events import DIGEST_SOURCE, REMINDER_SOURCE
from tidings.model.reasons import Reason
from tidings.model.time import Millis
from tidings.outbox.filters import UNDER_WAY
from tidings.outbox.states import Cause, transition_matching
from tidings.outbox.tables import deliveries
from tidings.runtime import Runtime

# The installation's setting that says when the store was last restored, and which was its newest event then.
MARK = "restored"
IS_HELD = text("status = 'unknown' AND reason = 'restored'")

_ITEMS = text("digest_group IS NOT NULL AND status = 'queued'")
_IS_WAITING = deliveries.c.status.in_(UNDER_WAY)
_DIGEST = [deliveries.c[name] for name in ("tenant", "recipient", "channel", "digest_group")]


def hold_all(runtime: Runtime, connection: Connection) -> int:
    """Returns how many events, reminders and digest items are still to be made into messages, and then held."""
    now = runtime.now()
    mark = {"at": now, "last_seq": connection.scalar(select(func.max(events.c.seq))) or 0}
    options.put(connection, options.INSTALLATION, options.SETTING + MARK, mark)
    closed = select(*_DIGEST).where(_ITEMS, deliveries.c.due_at <= now).correlate(None)
    items = _doubt_items(connection, and_(_ITEMS, tuple_(*_DIGEST).in_(closed)))
    pending = (events.c.state == "pending") & (events.c.parent_seq.is_(None) | (events.c.due_at <= now))
    unplanned = connection.execute(events.update().where(pending).values(held_until=0)).rowcount
    # The old store may have had a bounce, and sent the fallback. If that bounce is learnt of again, it is held.
    _doubt_items(connection, (deliveries.c.status == "skipped") & (deliveries.c.reason == Reason.NOT_NEEDED.value))
    # Last, so that the outcome webhooks that it queues are not held themselves.
    _hold(runtime, connection, _IS_WAITING)
    return items + unplanned


def count_held(connection: Connection) -> int:
    return connection.execute(select(func.count()).select_from(deliveries).where(IS_HELD)).scalar_one()


def planned_before(connection: Connection, mark: Any, pending: Sequence[StoredEvent]) -> dict[int, Millis]:
    """Those of the events that the replaced store may have planned, and the earliest that it could have.

    They are planned as of then, so that the reminders that follow from them fall where they did in that store.
    """
    if mark is None:
        return {}
    digests = bulk.among(deliveries.c.digest_seq, [one.seq for one in pending if one.source == DIGEST_SOURCE])
    doubted = select(deliveries.c.digest_seq).where(text("digest_seq IS NOT NULL"), digests, deliveries.c.doubtful)
    carry_doubt, found = set(connection.scalars(doubted)), {}
    for one in pending:
        is_reminder = one.source == REMINDER_SOURCE
        at = json.loads(one.derivation or "{}")["due_at"] if is_reminder else min(one.occurred_at, mark["at"])
        if one.seq in carry_doubt or ((one.parent_seq or one.seq) <= mark["last_seq"] and at <= mark["at"]):
            found[one.seq] = at
    return found


def hold_planned(runtime: Runtime, connection: Connection, seqs: Collection[int]) -> None:
    """Call it in the transaction that stores the deliveries of events that `planned_before` named."""
    if seqs:
        # A large audience takes several commits, and a person may have released the first of its messages.
        theirs = bulk.among(deliveries.c.event_seq, seqs) & ~deliveries.c.doubtful
        # What is too late now may have been in time then.
        theirs &= _IS_WAITING | (deliveries.c.reason == Reason.EXPIRED.value)
        _doubt_items(connection, theirs & deliveries.c.digest_group.is_not(None))
        _hold(runtime, connection, theirs)


def _hold(runtime: Runtime, connection: Connection, which: ColumnElement[bool]) -> None:
    transition_matching(
        runtime,
        connection,
        Cause.RESTORED,
        deliveries.c.digest_group.is_(None) & which,
        Status.UNKNOWN,
        reason=case((deliveries.c.recalled, Reason.CANCELLED.value), else_=Reason.RESTORED.value),
        detail=None,
        doubtful=True,
        # Only the provider that may have sent it can know its key.
        pinned=deliveries.c.provider.is_not(None),
        claim=None,
        lease_until=None,
    )


def _doubt_items(connection: Connection, which: ColumnElement[bool]) -> int:
    """They keep their status, and the digest that comes to carry any of them is held."""
    return connection.execute(deliveries.update().where(which).values(doubtful=True)).rowcount
