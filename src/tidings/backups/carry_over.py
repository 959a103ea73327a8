"""Copying to a restored store what changed in the old one after the backup. Each function is safe to run again."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

from sqlalchemy import ColumnElement, Connection, Row, Table, func, select, text, true

from tidings.auth import user_rows
from tidings.auth.tables import grants, keys, sessions, users
from tidings.consent import alias_rows
from tidings.consent.tables import aliases, consents
from tidings.db import bulk, copying
from tidings.db.database import is_sqlite
from tidings.db.tables import audit, options
from tidings.events.tables import events
from tidings.model.deliveries import Status
from tidings.outbox import restored
from tidings.outbox.tables import deliveries

SENT_SINCE = "the old store had sent it"

_PAGE = 5000
_IDENTITY = ("tenant", "source", "id")
_ABOUT_USERS = audit.c.action.startswith("users.")


def decisions(new: Connection, old: Connection) -> int:
    """Opt-ins are copied as well as opt-outs, or someone who changed their mind twice would get the wrong answer."""
    _add_missing(new, old, audit, audit.c.action == "people.consent", ignoring="detail")
    for page in old.execute(aliases.select()).partitions(_PAGE):
        alias_rows.add(new, [(row.alias, row.subject) for row in page])
    return _add_missing(new, old, consents, true(), ignoring="how")


def api_keys(new: Connection, old: Connection) -> int:
    """A key that either store has revoked is revoked. One that was made later still works."""
    _add_missing(new, old, audit, audit.c.action.startswith("keys."), ignoring="detail")
    revoked, changed = {row.digest: row.revoked_at for row in new.execute(keys.select())}, 0
    for row in old.execute(select(*(column for column in keys.c if column is not keys.c.id)).order_by(keys.c.id)):
        if row.digest not in revoked:
            new.execute(keys.insert().values(row._asdict()))
            changed += 1
        elif revoked[row.digest] is None:
            new.execute(keys.update().filter_by(digest=row.digest).values(row._asdict()))
            changed += row.revoked_at is not None
    return changed


def console_users(new: Connection, old: Connection) -> int:
    """Users, roles and passwords are taken whole from whichever store changed them last. Returns how many differ."""
    last_change = select(func.coalesce(func.max(audit.c.at), 0)).where(_ABOUT_USERS)
    if old.execute(last_change).scalar_one() < new.execute(last_change).scalar_one():
        return 0
    _add_missing(new, old, audit, _ABOUT_USERS, ignoring="detail")
    before = _rights(new)
    for table in (users, grants):
        new.execute(table.delete())
        bulk.insert(new, table, tuple(table.c.keys()), old.execute(table.select()).all())
    copying.skip_ids_to(new, {})
    return len({name for name, *_ in before ^ _rights(new)})


def cancellations(new: Connection, old: Connection) -> int:
    """Cancels the reminders and other pending events that the old store had cancelled."""
    waiting = select(*(events.c[name] for name in _IDENTITY)).where(events.c.state == "pending")
    cancelled = text(
        f"SELECT tenant, source, id, state, reason FROM ({bulk.incoming(is_sqlite(old), events, _IDENTITY)}) AS given"
        " JOIN tidings_events USING (tenant, source, id) WHERE state = 'cancelled'"
    )
    total = 0
    for page in _pages(new.execute(waiting).all()):
        found = old.execute(cancelled, {"rows": bulk.as_json(list(map(tuple, page)))}).all()
        bulk.update(new, events, (*_IDENTITY, "state", "reason"), found, match=_IDENTITY)
        total += len(found)
    return total


def note_sent(new: Connection, old: Connection) -> list[int]:
    """Sets the detail of each held delivery that the old store had sent, and returns their ids."""
    key, noted = deliveries.c.idempotency_key, list[int]()
    held = select(key).where(restored.IS_HELD)
    for page in _pages(new.scalars(held).all()):
        sent = select(key).where(bulk.among(key, page), deliveries.c.status.in_([Status.SENT, Status.DELIVERED]))
        statement = deliveries.update().where(bulk.among(key, old.scalars(sent).all()))
        noted += new.scalars(statement.values(detail=SENT_SINCE).returning(deliveries.c.id))
    return noted


def end_sessions_and_links(connection: Connection) -> None:
    """Any of them may have been ended or spent since the backup."""
    connection.execute(sessions.delete())
    connection.execute(users.update().values(link_digest=None))
    connection.execute(options.delete().where(options.c.name.startswith("chat_link:", autoescape=True)))


def _add_missing(new: Connection, old: Connection, table: Table, which: ColumnElement[bool], ignoring: str) -> int:
    """For append-only tables. Ids differ after a restore, and `forget` edits `ignoring`, so neither is compared."""
    compared = [column for column in table.c if column.name not in ("id", ignoring)]
    known = Counter(map(tuple, new.execute(select(*compared).where(which))))
    missing = []
    for row in old.execute(select(*compared, table.c[ignoring]).where(which).order_by(table.c.id)):
        known[row[:-1]] -= 1
        if known[row[:-1]] < 0:
            missing.append(row)
    for page in _pages(missing):
        bulk.insert(new, table, (*(column.name for column in compared), ignoring), page)
    return len(missing)


def _rights(connection: Connection) -> set[tuple[Any, ...]]:
    return {(user.name, user.password_hash, user.sso_identity, user.grants) for user in user_rows.everyone(connection)}


def _pages(rows: Sequence[Any]) -> Iterator[Sequence[Row[Any]]]:
    return (rows[start : start + _PAGE] for start in range(0, len(rows), _PAGE))
