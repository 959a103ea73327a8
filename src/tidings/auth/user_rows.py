"""The console's users, and the roles that they hold."""

from collections.abc import Collection
from typing import Any

from sqlalchemy import ColumnElement, Connection, exists, func, select, true

from tidings.auth.tables import grants, sessions, users
from tidings.auth.user import Grant, User
from tidings.db import bulk
from tidings.model.time import Millis


def any_exist(connection: Connection) -> bool:
    return bool(connection.scalar(select(exists().select_from(users))))


def everyone(connection: Connection) -> list[User]:
    return _users(connection, true())


def named(connection: Connection, name: str) -> User | None:
    return matching(connection, users.c.name == name)


def add(connection: Connection, name: str, now: Millis) -> User:
    user_id = connection.execute(users.insert().values(name=name, created_at=now).returning(users.c.id)).scalar_one()
    return User(user_id, name, None, None, None, ())


def change(connection: Connection, user_id: int, **columns: Any) -> None:
    connection.execute(users.update().filter_by(id=user_id).values(columns))


def end_links(connection: Connection, user_id: int, actors: Collection[str]) -> None:
    """Invalidates the user's own password link, and those that the actors made for others."""
    theirs = (users.c.id == user_id) | users.c.link_made_by.in_(actors) | func.lower(users.c.link_made_by).in_(actors)
    connection.execute(users.update().where(theirs).values(link_digest=None))


def remove(connection: Connection, user_id: int) -> None:
    for table in (sessions, grants):
        connection.execute(table.delete().filter_by(user_id=user_id))
    connection.execute(users.delete().filter_by(id=user_id))


def put_grant(connection: Connection, user_id: int, grant: Grant) -> None:
    drop_grant(connection, user_id, grant.tenant)
    connection.execute(grants.insert().values(user_id=user_id, **grant._asdict()))


def drop_grant(connection: Connection, user_id: int, tenant: str) -> None:
    connection.execute(grants.delete().filter_by(user_id=user_id, tenant=tenant))


def matching(connection: Connection, which: ColumnElement[bool]) -> User | None:
    return next(iter(_users(connection, which)), None)


def _users(connection: Connection, which: ColumnElement[bool]) -> list[User]:
    rows = connection.execute(select(users).where(which).order_by(users.c.name)).all()
    held: dict[int, list[Grant]] = {row.id: [] for row in rows}
    theirs = select(grants).where(bulk.among(grants.c.user_id, held)).order_by(grants.c.tenant)
    for grant in connection.execute(theirs):
        held[grant.user_id].append(Grant(grant.tenant, grant.role, grant.person))
    return [
        User(row.id, row.name, row.password_hash, row.sso_identity, row.signed_in_at, tuple(held[row.id]))
        for row in rows
    ]
