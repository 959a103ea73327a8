"""Who follows which case."""

import json
from collections.abc import Collection, Sequence
from typing import NamedTuple

from sqlalchemy import ColumnElement, Connection, select, text

from tidings.consent.lookup import person_subject
from tidings.db import bulk
from tidings.db.database import advisory_lock
from tidings.events.tables import events
from tidings.model.time import Millis
from tidings.people.tables import followers

_PAGE = 500
_WAITING = text("follows IS NOT NULL")


class Change(NamedTuple):
    tenant: str
    reference: str
    # As `person_subject` gives it.
    person: str
    id: str | None
    # From `first_seq` on they follow; after `last_seq`, if there is one, they do not.
    first_seq: int
    last_seq: int | None
    declined: bool
    changed_at: Millis


def start(secret: bytes, tenant: str, reference: str, person_id: str, seq: int, at: Millis) -> Change:
    """`seq` is the first event that it holds for."""
    return Change(tenant, reference, person_subject(secret, person_id), person_id, seq, None, False, at)


def stop(secret: bytes, tenant: str, reference: str, person_id: str, seq: int, at: Millis) -> Change:
    return Change(tenant, reference, person_subject(secret, person_id), None, seq, seq - 1, False, at)


# Someone who starts again keeps their first event, or one that is still to be planned would miss them.
_UPSERT = """
    ON CONFLICT (tenant, reference, person) DO UPDATE SET
        first_seq = CASE WHEN tidings_followers.id IS NULL THEN excluded.first_seq ELSE tidings_followers.first_seq END,
        last_seq = CASE WHEN excluded.last_seq IS NOT NULL
            THEN coalesce(tidings_followers.last_seq, excluded.last_seq) END,
        id = CASE WHEN NOT excluded.declined THEN coalesce(excluded.id, tidings_followers.id) END,
        declined = excluded.declined OR (tidings_followers.declined AND excluded.last_seq IS NOT NULL),
        changed_at = excluded.changed_at
"""
_BY_EVENT = f"{_UPSERT} WHERE NOT tidings_followers.declined AND tidings_followers.changed_at <= excluded.changed_at"


def apply(connection: Connection, changes: Sequence[Change], *, by_event: bool = False) -> None:
    """For different people. An event changes nothing that is later than it, or that the person chose themselves."""
    bulk.insert(connection, followers, Change._fields, changes, _BY_EVENT if by_event else _UPSERT)


def any_waiting(connection: Connection) -> bool:
    return connection.scalar(select(events.c.seq).where(_WAITING).limit(1)) is not None


def take_in(secret: bytes, connection: Connection) -> None:
    """Applies the `follow` and `unfollow` of every accepted event, and keeps others from changing followers.

    Intake cannot do it, since an application's `enqueue` is one statement.
    """
    advisory_lock(connection, "followers")
    columns = (events.c[name] for name in ("seq", "tenant", "reference", "order_at", "follows"))
    query = select(*columns).where(_WAITING).order_by(events.c.seq).limit(_PAGE)
    while page := connection.execute(query).all():
        for seq, tenant, reference, at, stated in page:
            named = json.loads(stated)
            changes = [
                change(secret, tenant, reference, person_id, seq, at)
                for field, change in (("follow", start), ("unfollow", stop))
                for person_id in named.get(field, ())
            ]
            apply(connection, list({one.person: one for one in changes}.values()), by_event=True)
        taken = bulk.among(events.c.seq, [row.seq for row in page])
        connection.execute(events.update().where(taken).values(follows=None))


def next_seq(connection: Connection) -> int:
    """Above every event that has been accepted, and no higher than any that will be."""
    newest = select(events.c.seq).where(events.c.parent_seq.is_(None)).order_by(events.c.seq.desc()).limit(1)
    return (connection.scalar(newest) or 0) + 1


def ids(connection: Connection, tenant: str, reference: str, seq: int | None = None) -> list[str]:
    """Of those who follow now, or who did when the event `seq` came."""
    follows = followers.c.last_seq.is_(None)
    when = follows if seq is None else (followers.c.first_seq <= seq) & (follows | (followers.c.last_seq >= seq))
    query = select(followers.c.id).filter_by(tenant=tenant, reference=reference).where(when)
    return sorted(filter(None, connection.scalars(query)))


def references_of(connection: Connection, tenant: str, person: str, limit: int) -> list[str]:
    """The cases that they follow, the latest first."""
    query = select(followers.c.reference).filter_by(tenant=tenant, person=person, last_seq=None)
    return list(connection.scalars(query.order_by(followers.c.changed_at.desc(), followers.c.reference).limit(limit)))


def is_following(connection: Connection, tenant: str, reference: str, person: str) -> bool:
    return id_of(connection, tenant, reference, person) is not None


def id_of(connection: Connection, tenant: str, reference: str, person: str) -> str | None:
    """As it was given, if they follow the case."""
    query = select(followers.c.id).filter_by(tenant=tenant, reference=reference, person=person, last_seq=None)
    found: str | None = connection.scalar(query)
    return found


def erase(connection: Connection, tenant: str, people: Collection[str]) -> int:
    return connection.execute(
        followers.delete().filter_by(tenant=tenant).where(followers.c.person.in_(people))
    ).rowcount


def ended_before(cutoff: Millis) -> ColumnElement[bool]:
    """Those who follow no more, and whose id is still kept."""
    return followers.c.last_seq.is_not(None) & followers.c.id.is_not(None) & (followers.c.changed_at < cutoff)
