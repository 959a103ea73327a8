"""The queue of deliveries: leased claims, and the fenced writes that end them."""

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from sqlalchemy import Connection, bindparam, select, text

from tidings.db import bulk
from tidings.db.columns import within
from tidings.db.database import is_sqlite
from tidings.model.deliveries import Priority
from tidings.model.time import Millis
from tidings.outbox import ordering
from tidings.outbox.states import Cause, transition
from tidings.outbox.tables import attempts, deliveries
from tidings.runtime import Runtime


class Lane(NamedTuple):
    """The queued deliveries of one provider, tenant and priority."""

    tenant: str
    priority: int
    due_at: Millis


class PassFilter(NamedTuple):
    """What a pass keeps to. A tenant stands for its children too."""

    channel: str | None = None
    tenant: str | None = None
    delivery: int | None = None


EVERYTHING = PassFilter()


class Claim(NamedTuple):
    """A delivery that a worker holds. `attempts` already counts the attempt that it is about to make."""

    id: int
    token: str
    provider: str
    event_seq: int
    tenant: str
    recipient: str
    channel: str
    idempotency_key: str
    template: str | None
    locale: str | None
    timezone: str | None
    priority: int
    expires_at: Millis | None
    withdraw_on_move: bool
    pinned: bool
    doubtful: bool
    recalled: bool
    attempts: int
    failures: int
    generation: int
    last_failure: str | None
    failure_number: int | None
    fails_alone: bool
    sensitive: bool
    topic: str | None
    topic_off: bool
    unconfirmed: bool
    chained: bool
    rule: str | None
    device: str
    shares_with: str | None
    address: str | None
    name: str | None
    content: str | None
    source: str
    event_id: str
    workflow: str | None
    action: str
    from_state: str | None
    to_state: str | None
    reference: str | None
    traceparent: str | None


class NextState(NamedTuple):
    """A delivery's next state. It is written only while `claim` still holds the row."""

    id: int
    claim: str
    status: str
    reason: str | None
    detail: str | None
    due_at: Millis
    # None keeps it from every sender.
    provider: str | None
    pinned: bool
    doubtful: bool
    attempts: int
    failures: int
    generation: int
    last_failure: str | None
    failure_number: int | None
    fails_alone: bool
    vendor_id: str | None = None
    follow_up_at: Millis | None = None


class Attempt(NamedTuple):
    delivery_id: int
    provider: str
    result: str
    detail: str | None
    ended_at: Millis
    # For one that may have left: its `Charge`.
    segments: int | None = None
    cost: int | None = None
    currency: str | None = None


Settlement = tuple[NextState, Attempt | None]

_QUEUED = "status = 'queued' AND provider = :provider"
_DUE_IN_LANE = f"{_QUEUED} AND tenant = :tenant AND priority = :priority AND due_at <= :now"
_UNTRIED = "coalesce(last_failure, '') <> :failure"
_FIRST_OF_ITS_SEQUENCE = ordering.first_of("tidings_deliveries.order_key")
_FIRST_DUE = ", ".join(
    f"(SELECT due_at FROM tidings_deliveries WHERE {_QUEUED} AND tenant = found.value AND priority = {rank}"
    " ORDER BY due_at LIMIT 1)"
    for rank in range(len(Priority))
)
_LANES = text(
    f"{bulk.distinct('tenant', deliveries, _QUEUED)} SELECT value, {_FIRST_DUE} FROM found WHERE value IS NOT NULL"
)
_IN_DEMAND = text(
    bulk.distinct("provider", deliveries, "status = 'queued' AND provider IS NOT NULL")
    + " SELECT value FROM found WHERE value IS NOT NULL"
)
_CLAIMS = """
    SELECT d.id, d.claim, d.provider, d.event_seq, d.tenant, d.recipient, d.channel, d.idempotency_key, d.template,
           d.locale, d.timezone, d.priority, d.expires_at, d.withdraw_on_move, d.pinned, d.doubtful, d.recalled,
           d.attempts, d.failures, d.generation, d.last_failure, d.failure_number, d.fails_alone, d.sensitive,
           d.topic, d.topic_off, d.unconfirmed, d.chained,
           d.rule, d.device, d.shares_with, m.address, m.name, m.content,
           e.source, e.id, e.workflow, e.action, e.from_state, e.to_state, e.reference, e.traceparent
    FROM tidings_deliveries d
    JOIN tidings_events e ON e.seq = d.event_seq
    LEFT JOIN tidings_messages m ON m.delivery_id = d.id
"""
_CLAIMED = text(f"{_CLAIMS} WHERE d.status = 'sending' AND d.provider = :provider AND d.claim = :token")
_IN_FLIGHT = text(
    "SELECT tenant, count(*) FROM tidings_deliveries"
    " WHERE status = 'sending' AND provider = :provider AND updated_at > :since GROUP BY tenant"
)
# How many are read at a time, and in all, by a claim that meets messages which must wait for earlier ones.
_SET_ASIDE_PAGE = 500
_SET_ASIDE_PAGES = 4


def lanes(connection: Connection, provider: str) -> list[Lane]:
    """A few index probes a tenant, however long the queue is."""
    return [
        Lane(tenant, rank, due_at)
        for tenant, *first_due in connection.execute(_LANES, {"provider": provider})
        for rank, due_at in enumerate(first_due)
        if due_at is not None
    ]


def providers_in_demand(connection: Connection) -> list[str]:
    return list(connection.scalars(_IN_DEMAND))


def in_flight(connection: Connection, provider: str, renewed_since: Millis) -> Counter[str]:
    """By tenant. Claims that are not being renewed belong to a dead worker, and must not use up any slots."""
    return Counter(
        {row[0]: row[1] for row in connection.execute(_IN_FLIGHT, {"provider": provider, "since": renewed_since})}
    )


@dataclass(slots=True)
class Claiming:
    """The claims that one transaction makes under one token."""

    runtime: Runtime
    connection: Connection
    provider: str
    token: str
    now: Millis
    lease_until: Millis
    only: PassFilter = EVERYTHING
    # It stopped before it had looked at all that is due.
    unfinished: bool = False

    def take(self, lane: Lane, limit: int, *, unless_failed_as: str | None = None, from_id: int = 0) -> int:
        """Claims due deliveries and counts their attempt, so that one that kills its worker cannot do so for ever.

        A message that must follow an earlier one gives its place to that one. So an urgent message does not wait
        while a bulk message of its case works its way up the queue.
        """
        taken, page = 0, limit
        for _ in range(_SET_ASIDE_PAGES):
            found = self._due(lane, page, unless_failed_as, from_id)
            firsts = list(found.values())
            behind = {own: first for own, first in found.items() if first != own}
            if not behind:
                return taken + self._mark(firsts[: limit - taken])
            ready = ordering.lock_first(self.connection, set(behind.values()), self.provider, self.now)
            ordering.set_aside(self.connection, [own for own, first in behind.items() if first in ready], self.now)
            awaited = set(behind.values())
            claimable = [first for first in dict.fromkeys(firsts) if ready.get(first, first not in awaited)]
            taken += self._mark(claimable[: limit - taken])
            if awaited - ready.keys():
                break
            if taken == limit or len(found) < page:
                return taken
            page = max(limit, _SET_ASIDE_PAGE)
        self.unfinished = True
        return taken

    def take_untried(self, lane: Lane, failure: str, depth: float) -> int:
        """Claims one message that has not met this failure, from this far into the lane: 0 is its front, 1 its back."""
        query = text(f"SELECT min(id + 0), max(id + 0) FROM tidings_deliveries WHERE {_DUE_IN_LANE} AND {_UNTRIED}")
        first, last = self.connection.execute(query, self._about(lane) | {"failure": failure}).one()
        if first is None:
            return 0
        from_id = first + round((last - first) * depth)
        return self.take(lane, 1, unless_failed_as=failure, from_id=from_id) or self.take(
            lane, 1, unless_failed_as=failure
        )

    def _due(self, lane: Lane, limit: int, failure: str | None, from_id: int) -> dict[int, int]:
        """Each with the first message of its sequence, which may be itself."""
        only = self.only
        query = bulk.statement(
            f"SELECT id, coalesce({_FIRST_OF_ITS_SEQUENCE}, id) FROM tidings_deliveries WHERE {_DUE_IN_LANE}"
            f" AND {ordering.EARLIER_EVENTS_ARE_PLANNED}"
            f" {'AND channel = :channel' if only.channel else ''} {'AND id = :delivery' if only.delivery else ''}"
            f" {f'AND {_UNTRIED} AND id + 0 >= :from_id' if failure else ''} ORDER BY due_at, id LIMIT :limit"
            f" {'' if is_sqlite(self.connection) else 'FOR UPDATE SKIP LOCKED'}"
        )
        filters = {"channel": only.channel, "delivery": only.delivery, "failure": failure, "from_id": from_id}
        rows = self.connection.execute(query, self._about(lane) | filters | {"limit": limit})
        return {row[0]: row[1] for row in rows.all()}

    def _about(self, lane: Lane) -> dict[str, object]:
        return {"provider": self.provider, "tenant": lane.tenant, "priority": lane.priority, "now": self.now}

    def _mark(self, ids: Sequence[int]) -> int:
        claimed = transition(
            self.runtime,
            self.connection,
            Cause.CLAIMED,
            ("id", "status"),
            [(one, "sending") for one in ids],
            also_set="reason = NULL, claim = :token, lease_until = :lease_until, attempts = attempts + 1",
            token=self.token,
            lease_until=self.lease_until,
        )
        return len(claimed)


def claimed(connection: Connection, provider: str, token: str) -> list[Claim]:
    rows = connection.execute(_CLAIMED, {"provider": provider, "token": token}).all()
    return sorted(map(Claim._make, rows), key=lambda claim: (claim.priority, claim.id))


def as_if_claimed(connection: Connection, ids: Collection[int]) -> list[Claim]:
    """For asking what a claim would find. Nothing is held."""
    query = text(f"{_CLAIMS} WHERE d.id IN :ids ORDER BY d.id").bindparams(bindparam("ids", expanding=True))
    return list(map(Claim._make, connection.execute(query, {"ids": list(ids)})))


def due(
    connection: Connection, providers: Collection[str], now: Millis, only: PassFilter, limit: int | None
) -> dict[int, str]:
    """What a pass would claim, with each one's provider: by priority, first attempts before repeats, oldest first."""
    columns = deliveries.c.priority, deliveries.c.attempts > 0, deliveries.c.id, deliveries.c.provider
    waiting = select(*columns).where(deliveries.c.provider.in_(providers))
    if only.channel:
        waiting = waiting.where(deliveries.c.channel == only.channel)
    if only.tenant:
        waiting = waiting.where(within(deliveries.c.tenant, only.tenant))
    queued = waiting.where(text("status = 'queued'"), deliveries.c.due_at <= now)
    lapsed = waiting.where(text("status = 'sending'"), deliveries.c.lease_until <= now)
    rows = connection.execute(queued.union_all(lapsed).order_by(text("1, 2, 3")).limit(limit))
    return {row[2]: row[3] for row in rows}


def renew(connection: Connection, provider: str, tokens: Collection[str], now: Millis, lease_until: Millis) -> None:
    held = bulk.among(deliveries.c.claim, tokens)
    statement = deliveries.update().where(text("status = 'sending'"), deliveries.c.provider == provider, held)
    connection.execute(statement.values(lease_until=lease_until, updated_at=now))


def abandoned(connection: Connection, now: Millis, limit: int, *, lock: bool = True) -> list[Claim]:
    """Claims whose lease has run out."""
    locking = "FOR UPDATE OF d SKIP LOCKED" if lock and not is_sqlite(connection) else ""
    query = bulk.statement(f"{_CLAIMS} WHERE d.status = 'sending' AND d.lease_until <= :now LIMIT :limit {locking}")
    return [Claim._make(row) for row in connection.execute(query, {"now": now, "limit": limit})]


def settle(runtime: Runtime, connection: Connection, settlements: Sequence[Settlement]) -> set[int]:
    """Ends claims and logs their attempts. Returns the ids whose claim still held; the others change nothing."""
    held = transition(
        runtime,
        connection,
        Cause.CLAIM_ENDED,
        NextState._fields,
        [state for state, _ in settlements],
        match=("id", "claim"),
        also_set="claim = NULL, lease_until = NULL",
    )
    made = [attempt for _, attempt in settlements if attempt and attempt.delivery_id in held]
    bulk.insert(connection, attempts, Attempt._fields, made)
    return held
