"""Addresses that a provider said do not exist. Each is kept as a keyed hash, for one tenant and channel."""

from collections.abc import Collection, Iterable
from typing import NamedTuple

from sqlalchemy import ColumnElement, Connection, bindparam, exists, select

from tidings.db import bulk
from tidings.model.privacy import keyed_hash
from tidings.outbox.tables import dead_addresses
from tidings.runtime import Runtime

_COLUMNS = tuple(dead_addresses.c.keys())
_OF_TENANT = dead_addresses.c.tenant == bindparam("tenant")
_ANY = select(exists().where(_OF_TENANT))
_MARKED = select(dead_addresses.c.mark, dead_addresses.c.channel).distinct()
_MARKED = _MARKED.where(_OF_TENANT, bulk.among_listed(dead_addresses.c.mark))


class Failure(NamedTuple):
    delivery_id: int
    tenant: str
    recipient: str
    channel: str
    address: str


def mark_of(secret: bytes, address: str) -> str:
    return keyed_hash(secret, address)


def add(runtime: Runtime, connection: Connection, failures: Iterable[Failure]) -> None:
    now = runtime.now()
    rows = [
        (one.tenant, mark_of(runtime.secret, one.address), one.channel, one.recipient, one.delivery_id, now)
        for one in failures
    ]
    bulk.insert(connection, dead_addresses, _COLUMNS, sorted(rows), "ON CONFLICT DO NOTHING")


def any_in(connection: Connection, tenant: str) -> bool:
    return bool(connection.scalar(_ANY, {"tenant": tenant}))


def among(connection: Connection, tenant: str, marks: Collection[str]) -> set[tuple[str, str]]:
    """The mark and channel of those that are dead."""
    return {(mark, channel) for mark, channel in connection.execute(_MARKED, bulk.listed(marks, tenant=tenant))}


def of_people(tenant: str, recipients: Collection[str]) -> ColumnElement[bool]:
    return (dead_addresses.c.tenant == tenant) & bulk.among(dead_addresses.c.person, recipients)


def drop_changed(secret: bytes, connection: Connection, tenant: str, left: Collection[tuple[str, str]]) -> None:
    """`left` has recipients, each with an address that is no longer theirs. It stays dead for whoever shares it."""
    query = select(dead_addresses.c.person, dead_addresses.c.mark)
    listed = set(map(tuple, connection.execute(query.where(of_people(tenant, {one for one, _ in left})))))
    for person, mark in listed and listed & {(recipient, mark_of(secret, address)) for recipient, address in left}:
        connection.execute(dead_addresses.delete().filter_by(tenant=tenant, person=person, mark=mark))
