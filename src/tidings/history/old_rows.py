"""Finding and erasing the rows that retention no longer keeps."""

from collections.abc import Collection, Iterator
from functools import partial
from typing import Any

from sqlalchemy import Column, ColumnElement, Connection, Select, exists, select, text, true, tuple_

from tidings.db import bulk
from tidings.db.database import Database
from tidings.events.announcement_states import WAITING
from tidings.events.tables import events
from tidings.files import file_rows
from tidings.files.tables import file_uses
from tidings.model.reasons import Reason
from tidings.model.time import Millis
from tidings.outbox.tables import archived, attempts, batches, deliveries, messages
from tidings.people import mentions

PAGE = 2000
_LOWEST_IDS = 5000

_digest = events.alias("digest")
# Its message is still to be sent, by itself or in a digest that has not been planned yet.
_UNFINISHED = deliveries.c.status.in_(["queued", "sending"]) | exists().where(
    _digest.c.seq == deliveries.c.digest_seq, _digest.c.state == "pending"
)
_carrier = deliveries.alias("carrier")
# `forget` finds a digest's people through the events that it lists, so those are kept as long as its text.
_IN_A_KEPT_DIGEST = (
    exists()
    .where(_carrier.c.event_seq == deliveries.c.digest_seq, messages.c.delivery_id == _carrier.c.id)
    .correlate(deliveries)
)
_OF_ERASED_EVENT = exists().where(events.c.seq == deliveries.c.event_seq, events.c.body.is_(None))
_KEPT = text("body IS NOT NULL")
_NO_REMINDER_WAITS = text(
    "(SELECT seq FROM tidings_events waiting WHERE watched AND waiting.tenant = tidings_events.tenant"
    " AND waiting.reference = tidings_events.reference AND waiting.state || '' = 'pending' LIMIT 1) IS NULL"
)


def _unused_since(cutoff: Millis) -> ColumnElement[bool]:
    """True of an event that has no delivery still to be sent or changed since the cutoff."""
    in_use = _UNFINISHED | (deliveries.c.updated_at >= cutoff) | _IN_A_KEPT_DIGEST
    # A scalar subquery, because with NOT EXISTS PostgreSQL reads every delivery first.
    first_in_use = select(deliveries.c.id).where(deliveries.c.event_seq == events.c.seq, in_use).limit(1)
    return events.c.state.not_in(["pending", WAITING]) & first_in_use.scalar_subquery().is_(None)


def old_events(database: Database, cutoff: Millis) -> Iterator[list[int]]:
    """Yields once for each page examined, even if none of it can be erased, so that every step stays short."""
    order = (events.c.accepted_at, events.c.seq)
    query = select(*order, _unused_since(cutoff)).where(_KEPT, events.c.accepted_at < cutoff).order_by(*order)
    rest = query
    while True:
        with database.read() as connection:
            page = sorted(map(tuple, bulk.fetch(connection, rest.limit(PAGE))))
        if not page:
            return
        yield [seq for _, seq, unused in page if unused]
        rest = query.where(events.c.accepted_at >= page[-1][0], tuple_(*order) > tuple(page[-1][:2]))


def erase_old_events(connection: Connection, seqs: Collection[int], cutoff: Millis) -> int:
    unused = select(events.c.seq).where(events.c.seq.in_(seqs), _unused_since(cutoff))
    erased = _ids(connection, unused.with_for_update(of=events))
    statement = events.update().where(events.c.seq.in_(erased))
    connection.execute(statement.values(body=None, people=None, traceparent=None, unindexed=False))
    mentions.drop(connection, erased)
    file_rows.drop(connection, file_uses.c.event_seq.in_(erased))
    return len(erased)


def oldest_event_to_erase(connection: Connection, tenant: str | None, cutoff: Millis) -> Millis | None:
    query = select(events.c.accepted_at).where(_KEPT, events.c.accepted_at < cutoff, _of(events.c.tenant, tenant))
    query = query.where(_unused_since(cutoff), _NO_REMINDER_WAITS)
    return connection.scalars(query.order_by(events.c.accepted_at).limit(1)).first()


def oldest_delivery_to_delete(connection: Connection, tenant: str | None, cutoff: Millis) -> Millis | None:
    """Ids rise with time, so it looks only at the lowest."""
    lowest = select(deliveries.c.id).order_by(deliveries.c.id).limit(_LOWEST_IDS).correlate(None)
    query = select(deliveries.c.created_at).where(deliveries.c.id.in_(lowest), _of(deliveries.c.tenant, tenant))
    return connection.scalars(query.where(_ended_before(cutoff), _OF_ERASED_EVENT).limit(1)).first()


def _of(column: Column[Any], tenant: str | None) -> ColumnElement[bool]:
    """Written as an expression, because with the tenant's index all of its rows would be read."""
    return true() if tenant is None else column.concat(".").startswith(f"{tenant}.", autoescape=True)


def _old_pages(key: Column[Any], database: Database, cutoff: Millis) -> Iterator[list[int]]:
    """Ids rise with time, so the walk starts at the lowest that is left and ends at the first page with no old row."""
    after = 0
    while True:
        with database.read() as connection:
            ids = _ids(connection, select(key).where(key > after).order_by(key).limit(PAGE))
            query = select(deliveries.c.id, _ended_before(cutoff)).where(deliveries.c.created_at < cutoff)
            old = bulk.fetch(connection, query.where(bulk.among(deliveries.c.id, ids)))
        if not old:
            return
        yield [delivery_id for delivery_id, has_ended in old if has_ended]
        after = max(ids)


old_messages = partial(_old_pages, messages.c.delivery_id)
old_deliveries = partial(_old_pages, deliveries.c.id)


def _ids(connection: Connection, query: Select[Any]) -> list[int]:
    return [row[0] for row in bulk.fetch(connection, query)]


def _ended_before(cutoff: Millis) -> ColumnElement[bool]:
    return ~_UNFINISHED & (deliveries.c.updated_at < cutoff)


def _still_old(ids: Collection[int], cutoff: Millis) -> Select[Any]:
    """Asked again under a lock, since someone may have queued one of them anew."""
    chosen = select(deliveries.c.id).where(bulk.among(deliveries.c.id, ids), _ended_before(cutoff))
    return chosen.with_for_update(of=deliveries, skip_locked=True)


def erase_old_messages(connection: Connection, ids: Collection[int], cutoff: Millis) -> int:
    chosen = _ids(connection, _still_old(ids, cutoff))
    return connection.execute(messages.delete().where(bulk.among(messages.c.delivery_id, chosen))).rowcount


def delete_old_deliveries(connection: Connection, ids: Collection[int], cutoff: Millis) -> int:
    """Only those of erased events, which can never be planned again. The event stays, to deduplicate repeats."""
    chosen = _ids(connection, _still_old(ids, cutoff).where(_OF_ERASED_EVENT))
    for table in (messages, archived, attempts, batches):
        connection.execute(table.delete().where(bulk.among(table.c.delivery_id, chosen)))
    seqs = set(_ids(connection, select(deliveries.c.event_seq).where(bulk.among(deliveries.c.id, chosen))))
    connection.execute(deliveries.delete().where(bulk.among(deliveries.c.id, chosen)))
    emptied = bulk.among(events.c.seq, seqs) & ~exists().where(deliveries.c.event_seq == events.c.seq)
    connection.execute(events.update().where(emptied).values(reason=Reason.ERASED.value))
    return len(chosen)
