"""The people that Tidings keeps itself, and what people chose for themselves."""

import json
from collections.abc import Collection, Iterator, Sequence
from functools import lru_cache
from typing import Any

from sqlalchemy import ColumnElement, Connection, Row, bindparam, exists, select

from tidings.db import bulk
from tidings.db.database import Database, is_sqlite
from tidings.model.people import CONTACT_FIELDS, Holding, Person, split_scope
from tidings.model.time import Millis
from tidings.people.tables import addresses, choices, holdings, people

_OWN = ("id", "name", "locale", "timezone")
_FIELDS = (*_OWN, *CONTACT_FIELDS)
_THEIRS = select(addresses.c.address).where(addresses.c.tenant == people.c.tenant, addresses.c.person == people.c.id)
# Subqueries, so that one statement reads a person whole, and no database can choose to scan every address.
_COLUMNS: list[ColumnElement[Any]] = [
    *(people.c[name] for name in _OWN),
    *(_THEIRS.where(addresses.c.kind == kind).scalar_subquery() for kind in CONTACT_FIELDS),
    people.c.roles,
]
_UPSERT = "ON CONFLICT (tenant, id) DO UPDATE SET " + ", ".join(
    f"{one} = excluded.{one}" for one in (*_OWN[1:], "roles")
)
_PAGE = 1000
_BY_ID = select(*_COLUMNS).where(people.c.tenant == bindparam("tenant"), bulk.among_listed(people.c.id))
_BY_ID = _BY_ID.order_by(people.c.id)
# Until it has analysed a large import, PostgreSQL would read all of the tenant's people for each page.
_BY_ID_IN_RANGE = _BY_ID.where(people.c.id >= bindparam("lowest"), people.c.id <= bindparam("highest"))
_ANYONE_CHOSE = select(exists().where(choices.c.tenant == bindparam("tenant")))
_CHOSEN = select(choices).where(choices.c.tenant == bindparam("tenant"), bulk.among_listed(choices.c.person))


class StoredDirectory:
    """The directory of people imported into the store."""

    def __init__(self, database: Database) -> None:
        self._database = database

    def people(self, tenant: str, ids: Collection[str]) -> list[Person]:
        with self._database.read() as connection:
            return find(connection, tenant, ids)

    def holders(self, tenant: str, role: str, scope: str | None) -> Iterator[Person]:
        """Paged by id, so that an import in the meantime cannot make it skip anyone."""
        pool = select(holdings.c.person).where(*_holding(tenant, role, scope)).distinct().order_by(holdings.c.person)
        after = ""
        while True:
            with self._database.read() as connection:
                ids = connection.scalars(pool.where(holdings.c.person > after).limit(_PAGE)).all()
                page = find(connection, tenant, ids)
            yield from page
            if len(ids) < _PAGE:
                return
            after = ids[-1]


def find(connection: Connection, tenant: str, ids: Collection[str]) -> list[Person]:
    if not ids:
        return []
    query = _BY_ID if is_sqlite(connection) else _BY_ID_IN_RANGE
    asked = bulk.listed(ids, tenant=tenant, lowest=min(ids), highest=max(ids))
    return [_person(row) for row in connection.execute(query, asked).all()]


def search(
    connection: Connection,
    tenant: str,
    *,
    role: str | None = None,
    after: str = "",
    limit: int = _PAGE,
    offset: int = 0,
) -> list[Person]:
    """Sorted by id."""
    query = select(*_COLUMNS).where(*matching(tenant, role), people.c.id > after).order_by(people.c.id)
    return [_person(row) for row in connection.execute(query.limit(limit).offset(offset))]


def save(connection: Connection, tenant: str, whole: Sequence[Person]) -> None:
    """Adds or replaces each person entirely."""
    rows = [
        (
            tenant,
            *(getattr(person, name) for name in _OWN),
            bulk.as_json([(held.role, held.scope_type, held.scope) for held in person.roles]),
        )
        for person in whole
    ]
    bulk.insert(connection, people, ("tenant", *_OWN, "roles"), rows, _UPSERT)
    _drop_details(connection, tenant, [person.key for person in whole])
    reached = [
        (person.id, tenant, kind, address)
        for person in whole
        for kind in CONTACT_FIELDS
        if (address := getattr(person, kind))
    ]
    bulk.insert(connection, addresses, ("person", "tenant", "kind", "address"), reached)
    held = {
        (tenant, role.role.casefold(), person.id, (role.scope_type or "").casefold(), (role.scope or "").casefold())
        for person in whole
        for role in person.roles
    }
    bulk.insert(connection, holdings, ("tenant", "role", "person", "scope_type", "scope"), list(held))


def remove(connection: Connection, tenant: str, person_id: str) -> bool:
    _drop_details(connection, tenant, [person_id])
    return connection.execute(people.delete().filter_by(tenant=tenant, id=person_id)).rowcount > 0


def anyone_chose(connection: Connection, tenant: str) -> bool:
    return bool(connection.scalar(_ANYONE_CHOSE, {"tenant": tenant}))


def chosen(connection: Connection, tenant: str, public_ids: Collection[str]) -> dict[str, dict[str, str]]:
    """For each of the people who chose something, the `Person` fields that they chose."""
    return {
        row.person: {name: value for name in ("locale", "telegram") if (value := getattr(row, name))}
        for row in connection.execute(_CHOSEN, bulk.listed(public_ids, tenant=tenant))
    }


def choose(connection: Connection, tenant: str, public_id: str, now: Millis, **fields: str | None) -> None:
    """Sets a person's own `locale` or `telegram`."""
    bulk.insert(connection, choices, ("tenant", "person"), [(tenant, public_id)], "ON CONFLICT DO NOTHING")
    connection.execute(choices.update().filter_by(tenant=tenant, person=public_id).values(**fields, changed_at=now))


def _drop_details(connection: Connection, tenant: str, ids: Collection[str]) -> None:
    for table in (holdings, addresses):
        connection.execute(table.delete().where(table.c.tenant == tenant, bulk.among(table.c.person, ids)))


def _holding(tenant: str, role: str, scope: str | None) -> list[ColumnElement[bool]]:
    """`Holding.covers`, in SQL."""
    conditions = [holdings.c.tenant == tenant, holdings.c.role == role.casefold()]
    if scope is not None:
        scope_type, value = split_scope(scope.casefold())
        conditions.append(holdings.c.scope.in_(["", value]))
        if scope_type:
            conditions.append(holdings.c.scope_type.in_(["", scope_type]))
    return conditions


def matching(tenant: str, role: str | None) -> list[ColumnElement[bool]]:
    """`role` may have a scope, as in `CLERK:ward=7`."""
    conditions = [people.c.tenant == tenant]
    if role:
        name, _, scope = (part.strip() for part in role.partition(":"))
        conditions.append(people.c.id.in_(select(holdings.c.person).where(*_holding(tenant, name, scope or None))))
    return conditions


def _person(row: Row[Any]) -> Person:
    # It was validated when it was saved.
    return Person.model_construct(**dict(zip(_FIELDS, row, strict=False)), roles=_roles(row[-1]))


@lru_cache(maxsize=1024)
def _roles(stored: str) -> tuple[Holding, ...]:
    return tuple(Holding(role=role, scope_type=kind, scope=scope) for role, kind, scope in json.loads(stored))
