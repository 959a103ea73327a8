"""The queue of deliveries: leased claims, and the fenced writes that end them."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

from sqlalchemy import Connection, select, text

from tidings.model.deliveries import Priority
from tidings.model.time import Millis
from tidings.store import bulk
from tidings.store.database import is_sqlite
from tidings.store.filters import within
from tidings.store.tables import attempts, deliveries


class Lane(NamedTuple):
    """The queued deliveries of one provider, tenant and priority."""

    tenant: str
    priority: int
    due_at: Millis


class Only(NamedTuple):
    """What a pass keeps to. A tenant stands for its children too."""

    channel: str | None = None
    tenant: str | None = None
    delivery: int | None = None


EVERYTHING = Only()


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


class Ending(NamedTuple):
    """A delivery's next state. It is written only while `claim` still holds the row."""

    id: int
    claim: str
    status: str
    reason: str | None
    detail: str | None
    due_at: Millis
    provider: str
    pinned: bool
    doubtful: bool
    attempts: int
    failures: int
    generation: int
    vendor_id: str | None = None
    follow_up_at: Millis | None = None


class Attempt(NamedTuple):
    delivery_id: int
    provider: str
    result: str
    detail: str | None
    ended_at: Millis


Settlement = tuple[Ending, Attempt | None]

_QUEUED = "status = 'queued' AND provider = :provider"
_FIRST_DUE = ", ".join(
    f"(SELECT min(due_at) FROM tidings_deliveries WHERE {_QUEUED} AND tenant = found.value AND priority = {rank})"
    for rank in range(len(Priority))
)
_LANES = text(
    f"{bulk.distinct('tenant', deliveries, _QUEUED)} SELECT value, {_FIRST_DUE} FROM found WHERE value IS NOT NULL"
)
_CLAIMS = """
    SELECT d.id, d.claim, d.provider, d.event_seq, d.tenant, d.recipient, d.channel, d.idempotency_key, d.template,
           d.locale, d.timezone, d.priority, d.expires_at, d.withdraw_on_move, d.pinned, d.doubtful, d.recalled,
           d.attempts, d.failures, d.generation, m.address, m.name, m.content,
           e.source, e.id, e.workflow, e.action, e.from_state, e.to_state, e.reference
    FROM tidings_deliveries d
    JOIN tidings_events e ON e.seq = d.event_seq
    LEFT JOIN tidings_messages m ON m.delivery_id = d.id
    WHERE d.status = 'sending'
"""
_CLAIMED = text(f"{_CLAIMS} AND d.provider = :provider AND d.claim = :token")
_IN_FLIGHT = text(
    "SELECT count(*) FROM tidings_deliveries WHERE status = 'sending' AND provider = :provider AND updated_at > :since"
)


def lanes(connection: Connection, provider: str) -> list[Lane]:
    """A few index probes a tenant, however long the queue is."""
    return [
        Lane(tenant, rank, due_at)
        for tenant, *first_due in connection.execute(_LANES, {"provider": provider})
        for rank, due_at in enumerate(first_due)
        if due_at is not None
    ]


def providers_in_demand(connection: Connection) -> list[str]:
    found = bulk.distinct("provider", deliveries, "status = 'queued' AND provider IS NOT NULL")
    return list(connection.scalars(text(f"{found} SELECT value FROM found WHERE value IS NOT NULL")))


def in_flight(connection: Connection, provider: str, renewed_since: Millis) -> int:
    """Claims that are not being renewed belong to a dead worker, and must not use up the provider's slots."""
    return connection.scalar(_IN_FLIGHT, {"provider": provider, "since": renewed_since}) or 0


def claim(
    connection: Connection,
    provider: str,
    lane: Lane,
    *,
    limit: int,
    token: str,
    now: Millis,
    lease_until: Millis,
    only: Only = EVERYTHING,
) -> int:
    """Claims due deliveries and counts their attempt, so that one that kills its worker cannot do so for ever."""
    due = (
        f"SELECT id FROM tidings_deliveries WHERE {_QUEUED} AND tenant = :tenant AND priority = :priority"
        f" AND due_at <= :now {'AND channel = :channel' if only.channel else ''}"
        f" {'AND id = :delivery' if only.delivery else ''} ORDER BY due_at, id LIMIT :limit"
    )
    statement = text(
        "UPDATE tidings_deliveries SET status = 'sending', reason = NULL, claim = :token, lease_until = :lease_until,"
        f" attempts = attempts + 1, updated_at = :now WHERE {bulk.first_unlocked(connection, 'id', due)}"
    )
    parameters = {"provider": provider, "tenant": lane.tenant, "priority": lane.priority, "channel": only.channel}
    parameters |= {"limit": limit, "token": token, "now": now, "lease_until": lease_until, "delivery": only.delivery}
    return connection.execute(statement, parameters).rowcount


def claimed(connection: Connection, provider: str, token: str) -> list[Claim]:
    rows = connection.execute(_CLAIMED, {"provider": provider, "token": token}).all()
    return sorted(map(Claim._make, rows), key=lambda claim: (claim.priority, claim.id))


def due(
    connection: Connection, providers: Collection[str], now: Millis, only: Only, limit: int | None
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
    held = bulk.among(connection, deliveries.c.claim, tokens)
    statement = deliveries.update().where(text("status = 'sending'"), deliveries.c.provider == provider, held)
    connection.execute(statement.values(lease_until=lease_until, updated_at=now))


def abandoned(connection: Connection, now: Millis, limit: int, *, lock: bool = True) -> list[Claim]:
    """Claims whose lease has run out."""
    locking = "FOR UPDATE OF d SKIP LOCKED" if lock and not is_sqlite(connection) else ""
    query = text(f"{_CLAIMS} AND d.lease_until <= :now LIMIT :limit {locking}")
    return [Claim._make(row) for row in connection.execute(query, {"now": now, "limit": limit})]


def settle(connection: Connection, settlements: Sequence[Settlement], now: Millis) -> set[int]:
    """Ends claims and logs their attempts. Returns the ids whose claim still held; the others change nothing."""
    held = bulk.update(
        connection,
        deliveries,
        Ending._fields,
        [ending for ending, _ in settlements],
        match=("id", "claim"),
        also_set="claim = NULL, lease_until = NULL, updated_at = :now",
        now=now,
    )
    made = [attempt for _, attempt in settlements if attempt and attempt.delivery_id in held]
    bulk.insert(connection, attempts, Attempt._fields, made)
    return held
