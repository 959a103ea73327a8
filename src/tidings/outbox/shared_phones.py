"""One copy of a text for the people who share a phone.

Each of them has a delivery, since any one may have opted out or changed their number by the time it is due. The first
that passes every check is sent. The others wait for its outcome, and are skipped only once it has, or may have, left.
"""

from collections.abc import Collection, Iterable, Sequence
from typing import Any, NamedTuple, Protocol

from sqlalchemy import ColumnElement, Connection, FromClause, and_, select

from tidings.db import bulk
from tidings.db.database import advisory_lock
from tidings.model.reasons import Reason
from tidings.model.time import Millis
from tidings.outbox.tables import deliveries, messages

_LEFT = ("sent", "delivered", "undelivered", "unknown")


class Sharer(Protocol):
    @property
    def event_seq(self) -> int: ...
    @property
    def recipient(self) -> str: ...
    @property
    def channel(self) -> str: ...
    @property
    def shares_with(self) -> str | None: ...


class Copy(NamedTuple):
    id: int
    # Both are None once they have been erased.
    address: str | None
    content: str | None
    has_left: bool


Group = tuple[int, str, str | None]


def group_of(one: Sharer) -> Group:
    return one.event_seq, one.channel, one.shares_with


def link(connection: Connection, planned: Iterable[Sharer]) -> None:
    """Marks the first of each group too, which may have been stored before anyone was known to share its phone."""
    rows = {
        (one.event_seq, recipient, one.channel): one.shares_with
        for one in planned
        if one.shares_with
        for recipient in (one.shares_with, one.recipient)
    }
    names = ("event_seq", "recipient", "channel", "shares_with")
    differs = "coalesce(tidings_deliveries.shares_with, '') <> given.shares_with"
    bulk.update(
        connection, deliveries, names, [(*key, first) for key, first in rows.items()], match=names[:3], only_if=differs
    )


def copies(connection: Connection, claims: Sequence[Sharer], token: str) -> dict[Group, list[Copy]]:
    """What is being sent under other claims, or may have left, in the groups of these. Locks them until the commit."""
    for seq in sorted({claim.event_seq for claim in claims}):
        advisory_lock(connection, f"shared_phones:{seq}")
    message = (
        select(column).where(messages.c.delivery_id == deliveries.c.id).scalar_subquery()
        for column in (messages.c.address, messages.c.content)
    )
    has_left = deliveries.c.status.in_(_LEFT) | ((deliveries.c.status == "queued") & deliveries.c.doubtful)
    under_way = (deliveries.c.status == "sending") & (deliveries.c.claim != token)
    query = select(deliveries.c.id, *message, has_left).where(has_left | under_way)
    return {
        group: [
            Copy._make(row)
            for row in connection.execute(query.filter_by(event_seq=group[0], channel=group[1], shares_with=group[2]))
        ]
        for group in set(map(group_of, claims))
    }


def wake(connection: Connection, attempted: Collection[Sharer], now: Millis) -> None:
    """Makes due those that waited for these attempts."""
    for seq, channel, first in set(map(group_of, attempted)):
        waiting = deliveries.update().filter_by(event_seq=seq, channel=channel, shares_with=first, status="queued")
        connection.execute(waiting.filter_by(reason=Reason.SHARED_PHONE.value).values(due_at=now))


def fate_of_copy(connection: Connection, skipped: int) -> dict[str, Any]:
    """The status, reason and time of the copy that went in a delivery's place. Its fallback goes by those."""
    own = deliveries.alias("own")
    query = select(deliveries.c.status, deliveries.c.reason, deliveries.c.updated_at)
    query = query.join_from(own, deliveries, _in_group_of(own)).where(
        own.c.id == skipped, deliveries.c.status.in_(_LEFT)
    )
    row = connection.execute(query.order_by(deliveries.c.status == "undelivered").limit(1)).first()
    return row._asdict() if row else {}


def review_fallbacks(connection: Connection, reported: Collection[int], now: Millis) -> None:
    """A receipt for a copy is news for all in whose place it went."""
    own = deliveries.alias("own")
    theirs = bulk.among(own.c.id, reported) & own.c.shares_with.is_not(None) & own.c.chained
    if ids := connection.scalars(
        select(deliveries.c.id).join_from(own, deliveries, _in_group_of(own)).where(theirs)
    ).all():
        connection.execute(deliveries.update().where(bulk.among(deliveries.c.id, ids)).values(review_at=now))


def _in_group_of(own: FromClause) -> ColumnElement[bool]:
    return and_(*(deliveries.c[name] == own.c[name] for name in ("event_seq", "shares_with", "channel")))
