"""Writing planned deliveries, and reading their messages back."""

from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

from pydantic_core import from_json
from sqlalchemy import Connection, delete, select

from tidings.db import bulk
from tidings.db.erased_pages import erasable
from tidings.db.signals import wake_workers
from tidings.model.channels import PUSH, is_fixed_destination, known_channels
from tidings.model.deliveries import Content, Status
from tidings.model.mail import Mail
from tidings.model.time import Millis
from tidings.outbox import shared_phones
from tidings.outbox.states import Cause, after_new_status, transition
from tidings.outbox.tables import deliveries, messages
from tidings.runtime import Runtime


class DeliveryRow(NamedTuple):
    event_seq: int
    recipient: str
    channel: str
    tenant: str
    idempotency_key: str
    status: str
    priority: int
    due_at: Millis
    created_at: Millis
    updated_at: Millis
    reason: str | None = None
    detail: str | None = None
    rule: str | None = None
    template: str | None = None
    locale: str | None = None
    timezone: str | None = None
    provider: str | None = None
    pinned: bool = False
    expires_at: Millis | None = None
    withdraw_on_move: bool = False
    digest_group: str | None = None
    digest_from: Millis | None = None
    role: str | None = None
    scope: str | None = None
    order_key: int | None = None
    order_at: Millis | None = None
    sensitive: bool = False
    topic: str | None = None
    topic_off: bool = False
    chained: bool = False
    review_at: Millis | None = None
    fallback: str | None = None
    device: str = ""
    destination: str = ""
    shares_with: str | None = None


class MessageRow(NamedTuple):
    address: str | None
    name: str | None
    content: str
    digest_item: str | None = None


NewDelivery = tuple[DeliveryRow, MessageRow | None]

_MESSAGE_COLUMNS = ("delivery_id", *MessageRow._fields)
_KEPT_ON_REPLAN = ("event_seq", "recipient", "channel", "tenant", "idempotency_key", "created_at", "shares_with")
_REPLANNED = tuple(name for name in DeliveryRow._fields if name not in (*_KEPT_ON_REPLAN, "review_at"))


def encode_content(content: Content) -> str:
    return bulk.as_json({name: value for name in Content.__slots__ if (value := getattr(content, name))})


def decode_content(stored: str) -> Content:
    fields = from_json(stored)
    if "parameters" in fields:
        fields["parameters"] = tuple(fields["parameters"])
    if "mail" in fields:
        fields["mail"] = Mail.from_json(fields["mail"])
    return Content(fields.pop("body", ""), **fields)


def add(runtime: Runtime, connection: Connection, new: Sequence[NewDelivery]) -> list[int]:
    """Stores those whose (event, person, channel, device) is new, and returns their ids."""
    tail = "ON CONFLICT DO NOTHING RETURNING idempotency_key, id"
    stored = bulk.insert(connection, deliveries, DeliveryRow._fields, [row for row, _ in new], tail)
    ids: dict[str, int] = dict(stored)
    texts = [(ids[row.idempotency_key], *message) for row, message in _with_texts(new) if row.idempotency_key in ids]
    bulk.insert(connection, messages, _MESSAGE_COLUMNS, texts)
    shared_phones.link(connection, (row for row, _ in new))
    # Even a notice that is delivered at once wakes them, for the inboxes that are open.
    after_new_status(runtime, connection, ids.values(), any_queued=bool(ids))
    return list(ids.values())


def replace(runtime: Runtime, connection: Connection, by_id: dict[int, NewDelivery]) -> set[int]:
    """Puts a new plan, under the old key, in the place of deliveries that are certain not to have arrived."""
    replaced = transition(
        runtime,
        connection,
        Cause.REPLANNED,
        ("id", *_REPLANNED),
        [(delivery_id, *(getattr(row, name) for name in _REPLANNED)) for delivery_id, (row, _) in by_id.items()],
        also_set=FRESH_START,
    )
    shared_phones.link(connection, (by_id[one][0] for one in replaced))
    erase_messages(connection, replaced)
    texts = [(one, *message) for one in replaced for _, message in _with_texts([by_id[one]])]
    bulk.insert(connection, messages, _MESSAGE_COLUMNS, texts)
    wake_workers(connection)
    return replaced


def _with_texts(new: Sequence[NewDelivery]) -> list[tuple[DeliveryRow, MessageRow]]:
    """A sensitive text is stored only if it is going to be sent."""
    return [
        (row, message._replace(content=erasable(message.content)) if row.sensitive else message)
        for row, message in new
        if message and (row.status == Status.QUEUED or not row.sensitive)
    ]


# What queuing a delivery again by hand resets. An unknown outcome keeps its generation, so that a vendor can dedupe.
FRESH_START = (
    "failures = 0, recalled = false, vendor_id = NULL, follow_up_at = NULL, last_failure = NULL,"
    " generation = generation + CASE WHEN tidings_deliveries.status IN ('failed', 'undelivered') THEN 1 ELSE 0 END"
)


def identities(connection: Connection, seqs: Collection[int]) -> set[tuple[Any, ...]]:
    """The (event, person, channel) of every delivery of these events."""
    query = select(deliveries.c.event_seq, deliveries.c.recipient, deliveries.c.channel)
    return set(map(tuple, connection.execute(query.where(bulk.among(deliveries.c.event_seq, seqs)))))


def places(connection: Connection, seqs: Collection[int]) -> set[tuple[Any, ...]]:
    """The (event, person, channel, device or destination) of these events' deliveries on channels that have one."""
    columns = deliveries.c.event_seq, deliveries.c.recipient, deliveries.c.channel
    query = select(*columns, deliveries.c.device + deliveries.c.destination).where(
        bulk.among(deliveries.c.event_seq, seqs),
        deliveries.c.channel.in_([PUSH, *filter(is_fixed_destination, known_channels())]),
    )
    return set(map(tuple, connection.execute(query)))


def erase_messages(connection: Connection, ids: Collection[int]) -> None:
    connection.execute(delete(messages).where(bulk.among(messages.c.delivery_id, ids)))
