"""Receipts, kept until the delivery that they name can take them."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

from sqlalchemy import Connection, select, text

from tidings.db import bulk
from tidings.model.deliveries import Status
from tidings.model.events import TEST_SOURCE
from tidings.model.outcomes import Receipt
from tidings.model.reasons import Reason
from tidings.model.time import Millis
from tidings.outbox.states import Cause, transition
from tidings.outbox.tables import deliveries, messages, receipts
from tidings.runtime import Runtime


class Match(NamedTuple):
    receipt_id: int
    delivered: bool | None
    opted_out: bool
    detail: str | None
    delivery_id: int
    provider: str
    channel: str
    address: str | None
    tenant: str
    recipient: str
    # The message has been sent again since, and the receipt names the vendor's id for an earlier copy.
    superseded: bool | None
    vendor_id: str | None
    result: str | None
    alone: bool
    # The receipt is certainly about the latest copy.
    of_latest_copy: bool | None
    # It is the first news that the message failed, and says that its present address does not exist.
    dead_address: bool


class FollowUp(NamedTuple):
    id: int
    provider: str
    idempotency_key: str
    vendor_id: str | None
    updated_at: Millis
    status: str
    tenant: str
    channel: str
    generation: int
    created_at: Millis
    address: str | None
    content: str | None


# One that a receipt has returned to the queue keeps the vendor's id, and is known not to have arrived.
_MAY_HAVE_LEFT = (
    "pinned AND failures > 0 AND tidings_deliveries.vendor_id IS NULL"
    " AND (doubtful OR tidings_deliveries.reason = 'retry')"
)
_COLUMNS = (
    "provider",
    "idempotency_key",
    "vendor_id",
    "delivered",
    "opted_out",
    "detail",
    "received_at",
    "result",
    "alone",
    "dead_address",
)
_OLDEST = text("SELECT received_at FROM tidings_receipts ORDER BY id LIMIT 1")
_FOLLOW_UP_DUE = text("SELECT id FROM tidings_deliveries WHERE follow_up_at <= :now ORDER BY follow_up_at LIMIT 1")
_COPIES = "(SELECT count(*) FROM tidings_attempts WHERE delivery_id = d.id AND result IN ('sent', 'unknown'))"
# A provider's receipts reach only its own deliveries. One still being sent waits for its claim to end.
_MATCHES = text(
    " UNION ".join(
        # A vendor's words may quote a sensitive text, which is no longer there to be recognised.
        "SELECT r.id, r.delivered, r.opted_out, CASE WHEN NOT d.sensitive THEN r.detail END"
        ", d.id, d.provider, d.channel, m.address, d.tenant, d.recipient"
        ", d.attempts > 1 AND d.vendor_id <> r.vendor_id, coalesce(d.vendor_id, r.vendor_id), r.result, r.alone"
        ", d.attempts = 1 OR d.vendor_id = r.vendor_id"
        ", r.dead_address AND d.status IN ('sent', 'delivered', 'unknown')"
        # An earlier copy may have gone to an address that has been mended since.
        f" AND (d.attempts = 1 OR d.vendor_id = r.vendor_id OR {_COPIES} = 1)"
        f" AND (SELECT source FROM tidings_events WHERE seq = d.event_seq) <> '{TEST_SOURCE}'"
        " FROM tidings_receipts r CROSS JOIN tidings_deliveries d"
        " LEFT JOIN tidings_messages m ON m.delivery_id = d.id"
        f" WHERE r.id > :after AND d.{name} = r.{name} AND d.{name} IS NOT NULL AND d.provider = r.provider"
        " AND d.status <> 'sending'"
        for name in ("idempotency_key", "vendor_id")
    )
    + " ORDER BY 1 LIMIT 1000"
)


def add(connection: Connection, provider: str, received: Sequence[Receipt], now: Millis) -> int:
    """Returns an id below those of the new receipts."""
    rows = [
        (provider, r.idempotency_key, r.vendor_id, r.delivered, r.opted_out, r.detail, now)
        + ((r.outcome.result, r.outcome.only_this_recipient) if r.outcome else (None, False))
        + (r.delivered is False and r.outcome is not None and r.outcome.dead_address,)
        for r in received
    ]
    return min((row.id for row in bulk.insert(connection, receipts, _COLUMNS, rows, "RETURNING id")), default=1) - 1


def matches(connection: Connection, after: int = 0) -> list[Match]:
    return [Match._make(row) for row in connection.execute(_MATCHES, {"after": after})]


def apply(runtime: Runtime, connection: Connection, found: Sequence[Match]) -> None:
    """Moves deliveries as their receipts say, and deletes the receipts."""
    news = [match for match in found if match.delivered or not match.superseded]
    # One that waits for another attempt takes a receipt only if an earlier attempt may have left.
    for delivered, status, reason, if_queued in (
        (None, Status.SENT, None, _MAY_HAVE_LEFT),
        (True, Status.DELIVERED, None, "attempts > 0"),
        (False, Status.UNDELIVERED, Reason.BOUNCED, "tidings_deliveries.reason = 'outcome_unknown'"),
    ):
        told = {match.delivery_id: match for match in news if match.delivered == delivered}
        transition(
            runtime,
            connection,
            Cause.RECEIPT,
            ("id", "status", "reason", "detail", "vendor_id"),
            [(match.delivery_id, status, reason, match.detail or None, match.vendor_id) for match in told.values()],
            also_set="follow_up_at = NULL",
            only_if=f"tidings_deliveries.status <> 'queued' OR ({if_queued})",
        )
    used = bulk.among(receipts.c.id, [match.receipt_id for match in found])
    connection.execute(receipts.delete().where(used))


def oldest(connection: Connection) -> Millis | None:
    at: Millis | None = connection.scalar(_OLDEST)
    return at


def any_follow_up_due(connection: Connection, now: Millis) -> bool:
    return connection.scalar(_FOLLOW_UP_DUE, {"now": now}) is not None


def drop_older(connection: Connection, than: Millis) -> None:
    connection.execute(receipts.delete().where(receipts.c.received_at < than))


def follow_ups_due(connection: Connection, now: Millis, limit: int) -> list[FollowUp]:
    columns = [deliveries.c[name] for name in FollowUp._fields[:-2]]
    query = select(*columns, messages.c.address, messages.c.content).where(deliveries.c.follow_up_at <= now)
    query = query.outerjoin_from(deliveries, messages, messages.c.delivery_id == deliveries.c.id)
    query = query.order_by(deliveries.c.follow_up_at).limit(limit).with_for_update(of=deliveries, skip_locked=True)
    return [FollowUp._make(row) for row in connection.execute(query)]


def follow_up_again(connection: Connection, when: Collection[tuple[int, str, Millis | None]]) -> None:
    """Each is a delivery, the status in which it was asked about, and when to ask next."""
    bulk.update(connection, deliveries, ("id", "status", "follow_up_at"), list(when), match=("id", "status"))


def vendor_ids_in_use(connection: Connection, provider: str, ids: Collection[str]) -> set[str]:
    known = select(deliveries.c.vendor_id).where(text("vendor_id IS NOT NULL"), deliveries.c.provider == provider)
    return set(connection.scalars(known.where(deliveries.c.vendor_id.in_(ids))))


def note_not_found(connection: Connection, delivery_id: int, detail: str) -> None:
    still_unknown = deliveries.update().filter_by(id=delivery_id, status="unknown")
    connection.execute(still_unknown.values(detail=detail))
