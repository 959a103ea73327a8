"""Queries for notices. A notice is a shared in-app delivery, and its id is the id of its event."""

from collections.abc import Collection, Sequence
from typing import Any

from sqlalchemy import BigInteger, ColumnElement, Connection, Row, Select, cast, func, select, text

from tidings.compat.campus.notices import SOURCE
from tidings.db import bulk
from tidings.events.tables import events
from tidings.model.time import Millis
from tidings.outbox.tables import deliveries, messages

# A viewer's role and scope. They also see what is for everyone, and what has no scope.
Visibility = tuple[str, str | None]

_JOINED = deliveries.join(events, events.c.seq == deliveries.c.event_seq)
_IS_OPEN = deliveries.c.read_at.is_(None)
_ROWS = select(
    deliveries,
    events.c.id.label("event_id"),
    events.c.occurred_at,
    events.c.body.label("event_body"),
    messages.c.content,
).select_from(_JOINED.outerjoin(messages, messages.c.delivery_id == deliveries.c.id))


def _ids(tenant: str, *conditions: ColumnElement[bool]) -> Select[Any]:
    """An application may use the same source for events of its own, and those are planned by a rule."""
    ours = (events.c.tenant == tenant, events.c.source == SOURCE, deliveries.c.rule.is_(None))
    return select(deliveries.c.id).select_from(_JOINED).where(*ours, *conditions)


def _visible(tenant: str, visibility: Visibility | None) -> Select[Any]:
    """For None, all notices."""
    query = _ids(tenant, deliveries.c.status == "delivered").where(text("role IS NOT NULL"))
    if visibility is None:
        return query
    role, scope = visibility
    return query.where(deliveries.c.role.in_(["", role]), deliveries.c.scope.is_(None) | (deliveries.c.scope == scope))


def listing(connection: Connection, tenant: str, visibility: Visibility | None, limit: int) -> list[Row[Any]]:
    """Open ones first, then the newest."""
    order = (_IS_OPEN.desc(), events.c.occurred_at.desc(), deliveries.c.id.desc())
    return by_id(connection, connection.scalars(_visible(tenant, visibility).order_by(*order).limit(limit)).all())


def count_open(connection: Connection, tenant: str, visibility: Visibility | None = None) -> int:
    return connection.scalar(_visible(tenant, visibility).where(_IS_OPEN).with_only_columns(func.count())) or 0


def find(connection: Connection, tenant: str, visibility: Visibility | None, notice_id: int) -> Sequence[int]:
    return connection.scalars(_visible(tenant, visibility).where(events.c.id == str(notice_id))).all()


def open_for(connection: Connection, tenant: str, reference: str) -> Sequence[int]:
    return connection.scalars(_visible(tenant, None).where(events.c.reference == reference, _IS_OPEN)).all()


def close(connection: Connection, ids: Collection[int], by: str, now: Millis) -> int:
    """Returns how many were still open."""
    chosen = deliveries.update().where(bulk.among(deliveries.c.id, ids), _IS_OPEN)
    return connection.execute(chosen.values(read_at=now, read_by=by)).rowcount


def all_notices(connection: Connection, tenant: str) -> Sequence[int]:
    query = _ids(tenant, deliveries.c.role.is_not(None))
    return connection.scalars(query.order_by(cast(events.c.id, BigInteger))).all()


def all_sends(connection: Connection, tenant: str) -> Sequence[int]:
    """The notices' deliveries on other channels."""
    return connection.scalars(_ids(tenant, deliveries.c.role.is_(None)).order_by(deliveries.c.id)).all()


def by_id(connection: Connection, ids: Sequence[int]) -> list[Row[Any]]:
    """In the order given. `event_body` and `content` are JSON, or None once erased."""
    found = {row.id: row for row in connection.execute(_ROWS.where(bulk.among(deliveries.c.id, ids)))}
    return [found[id_] for id_ in ids if id_ in found]
