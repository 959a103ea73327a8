"""Reading chains: for an event that has fallbacks, all of its deliveries to one person."""

from collections.abc import Collection

from sqlalchemy import ColumnElement, Connection, func, select, text

from tidings.db import bulk
from tidings.model.deliveries import Status
from tidings.model.fallbacks import decode_step
from tidings.model.reasons import Reason
from tidings.model.time import Millis
from tidings.outbox import provider_state, shared_phones
from tidings.outbox.fallbacks.turns import Link
from tidings.outbox.tables import attempts, deliveries, messages
from tidings.runtime import Runtime

Chain = tuple[int, str]

_LINKS = select(
    *(deliveries.c[name] for name in Link._fields[:-4]),
    select(func.min(attempts.c.ended_at)).where(attempts.c.delivery_id == deliveries.c.id).scalar_subquery(),
    # Not EXISTS, for which PostgreSQL may read every message.
    select(func.count()).where(messages.c.delivery_id == deliveries.c.id).scalar_subquery() > 0,
    deliveries.c.fallback,
)
_TO_REVIEW = text("SELECT id FROM tidings_deliveries WHERE review_at <= :now ORDER BY review_at LIMIT :limit")


def chains_of(runtime: Runtime, connection: Connection, ids: Collection[int]) -> dict[Chain, list[Link]]:
    """The chains that these deliveries are in."""
    pauses = provider_state.pauses(connection, runtime.now())
    paused = {name for name, pause in pauses.items() if pause.cause != "rate_limited"}
    configuration, chains = runtime.configuration(connection), dict[Chain, list[Link]]()
    for row in connection.execute(_LINKS.where(_beside(connection, ids)).order_by(deliveries.c.id)):
        stalled = bool(paused and row.provider) and (
            row.provider in paused or configuration.destination(row.tenant, row.provider) in paused
        )
        step = decode_step(row.fallback) if row.fallback else None
        link = Link._make((*row[:-1], step, stalled))
        if (link.status, link.reason) == (Status.SKIPPED, Reason.SHARED_PHONE):
            link = link._replace(**shared_phones.fate_of_copy(connection, link.id))
        chains.setdefault((row.event_seq, row.recipient), []).append(link)
    return chains


def lock_beside(connection: Connection, ids: Collection[int]) -> set[int]:
    """Locks their chains, and returns the ids of the deliveries that no other transaction was changing."""
    query = select(deliveries.c.id).where(_beside(connection, ids))
    return set(connection.scalars(query.with_for_update(of=deliveries, skip_locked=True)))


def to_review(connection: Connection, now: Millis, limit: int) -> list[int]:
    return list(connection.scalars(_TO_REVIEW, {"now": now, "limit": limit}))


def review_at(connection: Connection, times: dict[int, Millis | None]) -> None:
    bulk.update(connection, deliveries, ("id", "review_at"), list(times.items()), match=("id",))


def _beside(connection: Connection, ids: Collection[int]) -> ColumnElement[bool]:
    other = deliveries.alias("other")
    same = (other.c.event_seq == deliveries.c.event_seq) & (other.c.recipient == deliveries.c.recipient)
    found = (
        select(other.c.id)
        .join_from(deliveries, other, same)
        .where(bulk.among(deliveries.c.id, ids), deliveries.c.chained)
    )
    return bulk.among(deliveries.c.id, set(connection.scalars(found)))
