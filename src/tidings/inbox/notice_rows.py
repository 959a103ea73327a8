"""Queries on in-app deliveries."""

from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

from sqlalchemy import Column, ColumnElement, Connection, Row, Select, case, exists, func, select, text, true

from tidings.db import bulk
from tidings.db.signals import wake_workers
from tidings.events.tables import events
from tidings.model.channels import INAPP
from tidings.model.parents import id_in_children
from tidings.model.time import Millis
from tidings.outbox.tables import archived, deliveries, messages


class View(NamedTuple):
    """Whose notices: a person's under each of their ids, and those shared with these audiences (`role:GRO:7`)."""

    tenant: str
    ids: Collection[str]
    audiences: Collection[str]
    # The child tenants whose rules may have reached this person.
    children: Collection[str] = ()


class Counts(NamedTuple):
    """One of these changes whenever a notice arrives or is read."""

    total: int
    unread: int
    newest: int


_SHORT_LIST = 1000
# A notice whose text was erased is gone from the inbox.
_WITH_TEXT = deliveries.join(messages, messages.c.delivery_id == deliveries.c.id)
_ARRIVED = (deliveries.c.channel == INAPP) & deliveries.c.status.in_(["delivered", "sent"])
_IS_OWN = deliveries.c.role.is_(None)
# Every recipient that starts with `role:`, at one index probe each, however many notices they have had.
_NEXT_AUDIENCE = f"(SELECT min(recipient) FROM {deliveries.name} WHERE tenant = :tenant AND recipient > {{}})"
_AUDIENCES = text(
    f"WITH RECURSIVE found(name) AS (SELECT {_NEXT_AUDIENCE.format(':first')}"
    f" UNION ALL SELECT {_NEXT_AUDIENCE.format('found.name')} FROM found WHERE name < :last)"
    # With IS NOT NULL in place of length(), the query planner would walk the index of all shared notices.
    f" SELECT name, role, scope FROM found JOIN {deliveries.name} ON id = (SELECT id FROM {deliveries.name}"
    " WHERE tenant = :tenant AND recipient = name AND length(role) >= 0 LIMIT 1) WHERE name < :last"
).bindparams(first="role:", last="role;")
_IS_UNREAD = deliveries.c.read_at.is_(None)
_COUNTS = (func.count(), func.count(case((_IS_UNREAD, 1))), func.coalesce(func.max(deliveries.c.id), 0))
_NOTICES: Select[Any] = select(
    *deliveries.c["id", "locale", "role", "scope", "updated_at", "read_at", "read_by"],
    *events.c["workflow", "action", "reference"],
    events.c.id.label("event"),
    messages.c.content,
).select_from(_WITH_TEXT.join(events, events.c.seq == deliveries.c.event_seq))
_NEWEST_FIRST = (deliveries.c.updated_at.desc(), deliveries.c.id.desc())


def audiences(connection: Connection, tenant: str) -> list[tuple[str, str, str | None]]:
    """Each audience that has ever had a shared notice, with its role and scope."""
    return [tuple(row) for row in connection.execute(_AUDIENCES, {"tenant": tenant})]


def newest(
    connection: Connection, view: View, *, unread_only: bool, in_archive: bool | None, limit: int, offset: int
) -> Sequence[Row[Any]]:
    query = select(deliveries.c.id).select_from(_WITH_TEXT).where(_visible(view), _kept(view, in_archive))
    query = query.where(_IS_UNREAD) if unread_only else query
    page = query.order_by(*_NEWEST_FIRST).limit(limit).offset(offset).correlate(None)
    return connection.execute(_notices(view).where(deliveries.c.id.in_(page)).order_by(*_NEWEST_FIRST)).all()


def find(connection: Connection, view: View, notice_id: int) -> Row[Any] | None:
    return connection.execute(_notices(view).where(deliveries.c.id == notice_id, _visible(view))).first()


def counts(connection: Connection, view: View, in_archive: bool | None = None) -> Counts:
    """`in_archive` narrows the total alone."""
    total = func.count(case((_kept(view, in_archive), 1)))
    query = select(total, *_COUNTS[1:]).select_from(_WITH_TEXT).where(_visible(view))
    return Counts._make(connection.execute(query).one())


def archive_versions(connection: Connection, readers: Collection[str]) -> dict[str, tuple[Any, ...]]:
    """By a reader's id, a value that changes with their archive."""
    query = select(archived.c.reader, func.count(), func.sum(archived.c.delivery_id)).group_by(archived.c.reader)
    rows = connection.execute(query.where(_among(archived.c.reader, readers)))
    return {row[0]: tuple(row[1:]) for row in rows}


def set_archived(connection: Connection, view: View, notice_id: int, by: str | None) -> None:
    """None takes it out of the archive."""
    if by:
        bulk.insert(connection, archived, ("delivery_id", "reader"), [(notice_id, by)], "ON CONFLICT DO NOTHING")
    else:
        connection.execute(
            archived.delete().where(archived.c.delivery_id == notice_id, archived.c.reader.in_(view.ids))
        )
    wake_workers(connection)


def counts_by_recipient(
    connection: Connection, tenants: Collection[str], recipients: Collection[str]
) -> dict[str, Counts]:
    """For many people and audiences in one query."""
    query = select(deliveries.c.recipient, *_COUNTS).where(_to(tenants, recipients))
    return {row[0]: Counts._make(row[1:]) for row in connection.execute(query.group_by(deliveries.c.recipient))}


def close(connection: Connection, which: int | View, by: str, now: Millis) -> int:
    """Closes one notice, or a person's own. Returns how many were still open."""
    chosen = deliveries.c.id == which if isinstance(which, int) else _visible(which) & _IS_OWN
    closed = connection.execute(deliveries.update().where(chosen, _IS_UNREAD).values(read_at=now, read_by=by)).rowcount
    if closed:
        # For the open inboxes that other processes serve.
        wake_workers(connection)
    return closed


def _notices(view: View) -> Select[Any]:
    return _NOTICES.add_columns(_kept(view, in_archive=True).label("archived"))


def _kept(view: View, in_archive: bool | None) -> ColumnElement[bool]:
    """None is either."""
    is_archived = exists().where(archived.c.delivery_id == deliveries.c.id, archived.c.reader.in_(view.ids))
    return true() if in_archive is None else is_archived if in_archive else ~is_archived


def _among(column: Column[Any], values: Collection[str]) -> ColumnElement[bool]:
    # PostgreSQL assumes that a list passed as one JSON value is long, and then scans the whole table.
    return column.in_(values) if len(values) <= _SHORT_LIST else bulk.among(column, values)


def _to(tenants: Collection[str], recipients: Collection[str]) -> ColumnElement[bool]:
    return deliveries.c.tenant.in_(tenants) & _among(deliveries.c.recipient, recipients) & _ARRIVED


def _visible(view: View) -> ColumnElement[bool]:
    """Own and shared notices are matched apart, so that a person whose id is `role:GRO` does not see that role's."""
    own = _IS_OWN & deliveries.c.recipient.in_(view.ids)
    # A shared notice that no rule made belongs to an extension, which does its own authorisation.
    shared = ~_IS_OWN & deliveries.c.rule.is_not(None) & bulk.among(deliveries.c.recipient, view.audiences)
    if not view.children:
        return _to([view.tenant], [*view.ids, *view.audiences]) & (own | shared)
    there = [id_in_children(view.tenant, one) for one in view.ids]
    at_home = deliveries.c.tenant == view.tenant
    theirs = (at_home & (own | shared)) | (
        ~at_home & deliveries.c.rule.is_not(None) & deliveries.c.recipient.in_(there)
    )
    return _to([view.tenant, *view.children], [*view.ids, *view.audiences, *there]) & theirs
