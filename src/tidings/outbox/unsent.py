"""Changes to deliveries that no worker holds: ending them unsent, moving them, and queuing them again."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

from sqlalchemy import ColumnElement, Connection, select, text, true

from tidings.db import bulk
from tidings.db.signals import wake_workers
from tidings.model.channels import is_fixed_destination
from tidings.model.deliveries import Status
from tidings.model.outcomes import Result
from tidings.model.reasons import Reason
from tidings.model.time import Millis
from tidings.outbox.delivery_rows import FRESH_START, erase_messages
from tidings.outbox.states import Cause, transition, transition_matching
from tidings.outbox.tables import deliveries, messages
from tidings.runtime import Runtime

_IS_QUEUED = text("status = 'queued'")
_AFTER_A_FAILURE = (Reason.RETRY, Reason.ACCOUNT_FAULT, Reason.OUTCOME_UNKNOWN)
# The reasons of messages that wait for another attempt.
BACKING_OFF = (*_AFTER_A_FAILURE, Reason.RATE_LIMITED, Reason.CONSENT_DOWN, Reason.OVER_BUDGET)
_WAITS = ", ".join(f"'{reason}'" for reason in BACKING_OFF)
_UNSENT = ("queued", "failed", "skipped", "undelivered", "digested")


class Candidate(NamedTuple):
    """A delivery that someone has asked to have sent again."""

    id: int
    event_seq: int
    tenant: str
    recipient: str
    channel: str
    status: str
    reason: str | None
    provider: str | None
    pinned: bool
    digest_group: str | None
    expires_at: Millis | None
    device: str
    destination: str
    rule: str | None
    has_message: bool

    @property
    def addressed(self) -> bool:
        """False if only its own provider knows where it goes."""
        return not (self.recipient.startswith("route:") or (self.pinned and is_fixed_destination(self.channel)))


class Requeue(NamedTuple):
    id: int
    # The status that the caller saw. If it has changed since, the delivery is left alone.
    status: str
    # None for an item of a digest.
    provider: str | None
    pinned: bool
    expires_at: Millis | None


def cancel(runtime: Runtime, connection: Connection, which: ColumnElement[bool], reason: Reason) -> set[int]:
    """Cancels queued deliveries."""
    return transition_matching(
        runtime, connection, Cause.WITHDRAWN, which, Status.CANCELLED, reason=reason, detail=None
    )


def cancel_with_fallbacks(runtime: Runtime, connection: Connection, which: ColumnElement[bool], reason: Reason) -> None:
    """`cancel`, after which neither a failed attempt nor a late bounce sends anything more."""
    unfinished = deliveries.c.status.in_(["queued", "sending"]) | (deliveries.c.reason == Reason.NOT_NEEDED.value)
    connection.execute(deliveries.update().where(which, unfinished).values(recalled=True))
    cancel(runtime, connection, which, reason)


def mark_expired(runtime: Runtime, connection: Connection, ids: Collection[int]) -> None:
    """For those that someone wanted sent again, and whose time has passed."""
    chosen = bulk.among(deliveries.c.id, ids)
    transition_matching(runtime, connection, Cause.RETRIED_TOO_LATE, chosen, Status.CANCELLED, reason=Reason.EXPIRED)


def recall(connection: Connection, ids: Collection[int]) -> None:
    """An attempt under way cannot be stopped. If it does not send the message, no other follows."""
    unsent = bulk.among(deliveries.c.id, ids) & deliveries.c.status.in_(["queued", "sending"])
    connection.execute(deliveries.update().where(unsent).values(recalled=True))


def expired(connection: Connection, now: Millis, limit: int) -> list[int]:
    query = bulk.statement(
        "SELECT id FROM tidings_deliveries WHERE status = 'queued' AND expires_at IS NOT NULL AND expires_at <= :now"
        " ORDER BY expires_at LIMIT :limit"
    )
    return list(connection.scalars(query, {"now": now, "limit": limit}))


def wake(connection: Connection, provider: str, peers: Collection[str], now: Millis, *, everything: bool) -> None:
    """Makes due what waits for another attempt on a provider, and what it may take from its peers.

    Without `everything`, a message whose trouble is its own goes on waiting.
    """
    its_own = deliveries.c.provider == provider
    statement = deliveries.update().where(
        _IS_QUEUED,
        deliveries.c.provider.in_([provider, *peers]),
        its_own | ~deliveries.c.pinned,
        deliveries.c.due_at > now,
        deliveries.c.reason.in_(BACKING_OFF if everything else _AFTER_A_FAILURE),
        true() if everything else ~deliveries.c.fails_alone,
    )
    connection.execute(statement.values(due_at=now))
    wake_workers(connection)


def keep_refused(runtime: Runtime, connection: Connection, ids: Collection[int], failure_number: int) -> None:
    """Queues again the dead letters whose refusal has turned out to be the account's fault."""
    if ids:
        chosen = bulk.among(deliveries.c.id, ids) & (deliveries.c.reason == Reason.REJECTED.value)
        transition_matching(
            runtime,
            connection,
            Cause.RETRIED,
            chosen & (deliveries.c.status == Status.FAILED.value),
            Status.QUEUED,
            reason=Reason.ACCOUNT_FAULT,
            generation=deliveries.c.generation + 1,
            last_failure=Result.ACCOUNT_FAULT,
            failure_number=failure_number,
        )


def movable(connection: Connection, provider: str, now: Millis) -> list[tuple[str, str]]:
    """The tenants and channels of a provider's due deliveries that another provider may take."""
    query = select(deliveries.c.tenant, deliveries.c.channel).where(_IS_QUEUED, _may_move(provider, now)).distinct()
    return [(tenant, channel) for tenant, channel in connection.execute(query)]


def move(connection: Connection, provider: str, tenant: str, channel: str, to: str, now: Millis) -> int:
    lane = (deliveries.c.tenant == tenant) & (deliveries.c.channel == channel)
    statement = (
        deliveries.update().where(_IS_QUEUED, _may_move(provider, now), lane).values(provider=to, failure_number=None)
    )
    wake_workers(connection)
    return connection.execute(statement).rowcount


def _may_move(provider: str, now: Millis) -> ColumnElement[bool]:
    free = ~deliveries.c.pinned & (deliveries.c.device == "")
    return (deliveries.c.provider == provider) & (deliveries.c.due_at <= now) & free


def candidates(connection: Connection, ids: Collection[int]) -> list[Candidate]:
    columns = [deliveries.c[name] for name in Candidate._fields[:-1]]
    query = select(*columns, messages.c.delivery_id.is_not(None)).where(bulk.among(deliveries.c.id, ids))
    query = query.outerjoin_from(deliveries, messages, messages.c.delivery_id == deliveries.c.id)
    return [Candidate._make(row) for row in connection.execute(query)]


def requeue(runtime: Runtime, connection: Connection, requests: Sequence[Requeue]) -> set[int]:
    """Makes deliveries due again under their old key. One that was planned for later keeps its time."""
    requeued: set[int] = set()
    for seen in {request.status for request in requests}:
        requeued |= transition(
            runtime,
            connection,
            Cause.RETRIED,
            Requeue._fields,
            [request._replace(status=Status.QUEUED) for request in requests if request.status == seen],
            also_set=f"{FRESH_START}, detail = NULL, reason = CASE WHEN digest_group IS NOT NULL THEN 'digest' END,"
            " due_at = CASE WHEN attempts = 0 AND due_at > :now"
            f" AND reason NOT IN ({_WAITS}) THEN due_at ELSE :now END",
            only_if="tidings_deliveries.status = :seen",
            seen=seen,
        )
    return requeued


class Addressed(NamedTuple):
    delivery_id: int
    recipient: str
    channel: str
    address: str | None
    digest_item: str | None


def unsent_to(connection: Connection, tenant: str, recipients: Collection[str]) -> list[Addressed]:
    """These people's messages that wait or could be retried, and the items that a digest is planned again from."""
    query = (
        select(
            deliveries.c.id, deliveries.c.recipient, deliveries.c.channel, messages.c.address, messages.c.digest_item
        )
        .join_from(deliveries, messages, messages.c.delivery_id == deliveries.c.id)
        .where(deliveries.c.tenant == tenant, bulk.among(deliveries.c.recipient, recipients))
        .where(deliveries.c.status.in_(_UNSENT))
    )
    return [Addressed._make(row) for row in connection.execute(query)]


def readdress(connection: Connection, changed: Sequence[Addressed]) -> None:
    rows = [(one.delivery_id, one.address, one.digest_item) for one in changed]
    bulk.update(connection, messages, ("delivery_id", "address", "digest_item"), rows, match=("delivery_id",))


def skip_for_no_address(runtime: Runtime, connection: Connection, ids: Collection[int]) -> None:
    """They lose their message, as if planned without an address, so only planning them again can send them."""
    erase_messages(connection, ids)
    chosen, detail = bulk.among(deliveries.c.id, ids), "the address was removed while it waited"
    transition_matching(
        runtime, connection, Cause.WITHDRAWN, chosen, Status.SKIPPED, reason=Reason.NO_ADDRESS, detail=detail
    )


def mark_sent(runtime: Runtime, connection: Connection, ids: Collection[int], detail: str) -> set[int]:
    """Settles unknown outcomes as sent."""
    chosen = bulk.among(deliveries.c.id, ids)
    return transition_matching(runtime, connection, Cause.MARKED_SENT, chosen, Status.SENT, reason=None, detail=detail)


def mark_not_sent(runtime: Runtime, connection: Connection, ids: Collection[int]) -> set[int]:
    """Settles unknown outcomes as not sent. While a delivery is doubtful, `transition` would keep it unknown."""
    chosen = bulk.among(deliveries.c.id, ids)
    connection.execute(deliveries.update().where(chosen, text("status = 'unknown'")).values(doubtful=False))
    return transition_matching(
        runtime, connection, Cause.MARKED_NOT_SENT, chosen, Status.CANCELLED, reason=Reason.MARKED_NOT_SENT, detail=None
    )


def under_way(connection: Connection, ids: Collection[int]) -> list[tuple[int, str, bool]]:
    """The id and status of each, and whether an attempt may have sent it. They stay so until the transaction ends."""
    query = select(deliveries.c.id, deliveries.c.status, deliveries.c.doubtful)
    query = query.where(bulk.among(deliveries.c.id, ids), deliveries.c.status.in_(["queued", "sending"]))
    return [(one, status, doubtful) for one, status, doubtful in connection.execute(query.with_for_update())]
