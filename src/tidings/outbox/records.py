"""Reading deliveries and their attempts by id."""

from collections.abc import Collection
from typing import Any

from sqlalchemy import Connection, Row, case, func, select

from tidings.db import bulk
from tidings.events.tables import events
from tidings.model.deliveries import Status
from tidings.model.fallbacks import decode_step
from tidings.model.money import as_decimal
from tidings.model.outcomes import Result
from tidings.model.privacy import mask
from tidings.model.reasons import Reason
from tidings.model.records import AttemptRecord, Delivery
from tidings.model.time import to_datetime
from tidings.outbox.tables import attempts, deliveries

_UNTIMED = (Reason.EARLIER_MESSAGE, Reason.STANDBY, Reason.PAUSED)
_carrier = deliveries.alias("carrier")
_CARRIER_ID = select(func.min(_carrier.c.id)).where(_carrier.c.event_seq == deliveries.c.digest_seq).scalar_subquery()


_DELIVERIES = select(
    deliveries,
    events.c.id.label("event"),
    events.c.source,
    events.c.action,
    events.c.reference,
    case((deliveries.c.digest_seq.is_not(None), _CARRIER_ID)).label("digest"),
).join(events, events.c.seq == deliveries.c.event_seq)


def by_id(connection: Connection, ids: Collection[int]) -> list[Delivery]:
    """Oldest first, in any tenant."""
    query = _DELIVERIES.where(bulk.among(deliveries.c.id, ids)).order_by(deliveries.c.id)
    return [_delivery(row) for row in connection.execute(query)]


def attempts_of(connection: Connection, ids: Collection[int]) -> dict[int, list[AttemptRecord]]:
    query = select(attempts).where(bulk.among(attempts.c.delivery_id, ids)).order_by(attempts.c.id)
    found: dict[int, list[AttemptRecord]] = {}
    for row in connection.execute(query):
        record = AttemptRecord(
            row.provider,
            Result(row.result),
            row.detail and mask(row.detail),
            to_datetime(row.ended_at),
            row.segments or 0,
            as_decimal(row.cost or 0),
            row.currency or None,
        )
        found.setdefault(row.delivery_id, []).append(record)
    return found


def _delivery(row: Row[Any]) -> Delivery:
    waits = row.status == Status.QUEUED and row.due_at > row.updated_at and row.reason not in _UNTIMED
    step = decode_step(row.fallback) if row.fallback else None
    return Delivery(
        id=row.id,
        event=row.event,
        reference=row.reference,
        recipient=row.recipient,
        channel=row.channel,
        status=Status(row.status),
        reason=row.reason and Reason(row.reason),
        attempts=row.attempts,
        idempotency_key=row.idempotency_key,
        detail=row.detail and mask(row.detail),
        tenant=row.tenant,
        source=row.source,
        action=row.action,
        rule=row.rule,
        template=row.template,
        locale=row.locale,
        provider=row.provider,
        waits_for=None,
        not_before=to_datetime(row.due_at) if waits else None,
        expires_at=to_datetime(row.expires_at) if row.expires_at else None,
        digest=row.digest,
        created_at=to_datetime(row.created_at),
        updated_at=to_datetime(row.updated_at),
        sensitive=row.sensitive,
        device=row.device or None,
        topic=row.topic,
        fallback_for=list(step.awaited[-1]) if step else None,
        fallback_cause=step.cause if step else None,
    )


_RECENT_OF_ALL = 10_000


def recent_locales(connection: Connection, provider: str) -> set[str]:
    """Of the provider's share of the latest deliveries."""
    latest = select(deliveries.c.provider, deliveries.c.locale).order_by(deliveries.c.id.desc())
    recent = latest.limit(_RECENT_OF_ALL).subquery()
    return set(filter(None, connection.scalars(select(recent.c.locale).filter_by(provider=provider).distinct())))
