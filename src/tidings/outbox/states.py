"""The statuses that a delivery can move between, and the one function that moves it."""

from collections.abc import Collection, Sequence
from enum import Enum, auto
from functools import cache
from typing import Any

from sqlalchemy import ColumnElement, Connection, select, text

from tidings.db import bulk, erased_pages
from tidings.db.signals import wake_workers
from tidings.model.deliveries import Status
from tidings.outbox import ordering
from tidings.outbox.outcome_webhooks import queue_outcome_webhooks
from tidings.outbox.tables import deliveries, messages
from tidings.runtime import Runtime


class Cause(Enum):
    CLAIMED = auto()
    # By an attempt, by a check before it, or because its lease ran out.
    CLAIM_ENDED = auto()
    # By a person, by expiry, by a move of its case, by `forget`, or because its address was removed.
    WITHDRAWN = auto()
    DIGESTED = auto()
    RECEIPT = auto()
    # A receipt says that the provider gave it up, for a fault that may pass.
    RETURNED = auto()
    RETRIED = auto()
    RETRIED_TOO_LATE = auto()
    REPLANNED = auto()
    MARKED_SENT = auto()
    MARKED_NOT_SENT = auto()
    RESTORED = auto()
    # Its turn as a fallback has come, or has not.
    FALLBACK = auto()


def _moves(sources: str, targets: str) -> set[tuple[Status, Status]]:
    return {(Status(source), Status(target)) for source in sources.split() for target in targets.split()}


MOVES = {
    Cause.CLAIMED: _moves("queued", "sending"),
    Cause.CLAIM_ENDED: _moves("sending", "queued sent delivered failed unknown skipped cancelled"),
    Cause.WITHDRAWN: _moves("queued", "cancelled skipped unknown"),
    Cause.DIGESTED: _moves("queued", "digested"),
    Cause.RECEIPT: _moves("queued unknown", "sent delivered undelivered")
    | _moves("sent failed", "delivered")
    | _moves("sent delivered", "undelivered"),
    Cause.RETURNED: _moves("sent unknown undelivered", "queued"),
    Cause.RETRIED: _moves("queued failed skipped undelivered unknown cancelled", "queued"),
    Cause.RETRIED_TOO_LATE: _moves("queued failed skipped", "cancelled") | _moves("queued unknown", "unknown"),
    Cause.REPLANNED: _moves("skipped failed undelivered", "queued delivered skipped failed cancelled"),
    Cause.MARKED_SENT: _moves("unknown", "sent"),
    Cause.MARKED_NOT_SENT: _moves("unknown", "cancelled"),
    Cause.RESTORED: _moves("queued sending cancelled", "unknown"),
    Cause.FALLBACK: _moves("queued skipped", "queued skipped unknown"),
}

_UNDER_WAY = (Status.QUEUED, Status.SENDING)

# See `outbox.fallbacks.review`.
_FOR_REVIEW = {"review_at": "CASE WHEN tidings_deliveries.chained THEN CAST(:now AS bigint) END"}

# Whatever stops a message now, it cannot be called unsent while an earlier attempt may have sent it.
_NEW_STATUS = (
    "CASE WHEN given.status IN ('failed', 'skipped', 'cancelled') AND tidings_deliveries.doubtful"
    " AND tidings_deliveries.status IN ('queued', 'sending', 'unknown') THEN 'unknown' ELSE given.status END"
)


def transition(
    runtime: Runtime,
    connection: Connection,
    cause: Cause,
    columns: tuple[str, ...],
    rows: Sequence[Sequence[Any]],
    *,
    match: tuple[str, ...] = ("id",),
    also_set: str = "",
    only_if: str = "true",
    **parameters: Any,
) -> set[int]:
    """Changes the status of deliveries in one statement, does all that follows from it, and returns those that moved.

    Each row holds the `columns` of one delivery, among them its `id` and its new `status`. A delivery for which
    `MOVES` has no such move is left alone, since another process may have changed it first. `also_set` and `only_if`
    are SQL, which may use `:now` and the `parameters`.
    """
    now = runtime.now()
    changed: set[tuple[int, str, bool, int | None]] = bulk.update(
        connection,
        deliveries,
        columns,
        rows,
        match=match,
        computed={"status": _NEW_STATUS, "updated_at": ":now"} | ({} if cause is Cause.CLAIMED else _FOR_REVIEW),
        also_set=also_set,
        only_if=f"{_is_allowed(cause)} AND ({only_if})",
        also_return=("status", "sensitive", "order_key"),
        now=now,
        **parameters,
    )
    moved = {row[0] for row in changed}
    if secrets := [one for one, status, sensitive, _ in changed if sensitive and status not in _UNDER_WAY]:
        connection.execute(messages.delete().where(bulk.among(messages.c.delivery_id, secrets)))
        erased_pages.note(connection)
    if moved and cause is not Cause.CLAIMED:
        ordering.release_next(connection, {key for _, _, _, key in changed if key is not None}, now)
        position = columns.index("status")
        after_new_status(runtime, connection, moved, any(row[position] == Status.QUEUED for row in rows))
    return moved


def transition_matching(
    runtime: Runtime, connection: Connection, cause: Cause, which: ColumnElement[bool], status: Status, **values: Any
) -> set[int]:
    """`transition`, for all that match a condition. A value may be an expression of the delivery's own columns."""
    # As literals, which the partial indexes need.
    sources = " OR ".join(sorted({f"tidings_deliveries.status = '{source}'" for source, _ in MOVES[cause]}))
    own = {name: value for name, value in values.items() if isinstance(value, ColumnElement)}
    shared = {name: value for name, value in values.items() if name not in own}
    query = select(deliveries.c.id, *own.values()).where(text(f"({sources})"), which)
    rows = [(*row, status, *shared.values()) for row in connection.execute(query.with_for_update(of=deliveries))]
    return transition(runtime, connection, cause, ("id", *own, "status", *shared), rows)


def after_new_status(runtime: Runtime, connection: Connection, ids: Collection[int], any_queued: bool) -> None:
    """What follows from a move, and also from the status that a new delivery starts in."""
    queue_outcome_webhooks(runtime, connection, ids)
    if any_queued:
        wake_workers(connection)


@cache
def _is_allowed(cause: Cause) -> str:
    allowed = ", ".join(sorted(f"'{source}>{target}'" for source, target in MOVES[cause]))
    return f"tidings_deliveries.status || '>' || {_NEW_STATUS} IN ({allowed})"
