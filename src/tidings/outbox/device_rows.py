"""The devices that take a push. Only this table holds an endpoint or a token: a delivery has the device's id."""

import json
from collections.abc import Collection
from typing import NamedTuple

from sqlalchemy import ColumnElement, Connection, select

from tidings.consent.lookup import person_subject
from tidings.db import bulk
from tidings.model.devices import Device, NewDevice, kind_of
from tidings.model.parents import at_home
from tidings.model.time import Millis, to_datetime
from tidings.outbox.tables import devices

_COLUMNS = ("tenant", "id", "person", "address", "label", "changed_at")
_UPSERT = "ON CONFLICT (tenant, id) DO UPDATE SET " + ", ".join(f"{name} = excluded.{name}" for name in _COLUMNS[2:])


class Owner(NamedTuple):
    tenant: str
    person: str

    @classmethod
    def of(cls, secret: bytes, tenant: str, recipient: str) -> "Owner":
        """The same for an id and for the id that the log shows. A parent tenant's person has their devices there."""
        home, person = at_home(tenant, recipient)
        return cls(home, person_subject(secret, person))

    @property
    def owns(self) -> ColumnElement[bool]:
        return (devices.c.tenant == self.tenant) & (devices.c.person == self.person)


class PushAddress(NamedTuple):
    to: str
    keys: dict[str, str] | None


def save(connection: Connection, owner: Owner, device_id: str, device: NewDevice, now: Millis) -> None:
    """A device has one owner, so whoever had it before loses it."""
    address = bulk.as_json({"to": device.address, "keys": device.keys and device.keys.model_dump()})
    row = (owner.tenant, device_id, owner.person, address, device.label, now)
    bulk.insert(connection, devices, _COLUMNS, [row], _UPSERT)


def of_owner(connection: Connection, owner: Owner) -> list[Device]:
    """The one registered last comes first."""
    rows = connection.execute(select(devices).where(owner.owns).order_by(devices.c.changed_at.desc(), devices.c.id))
    return [Device(row.id, kind_of(row.id), row.label, to_datetime(row.changed_at)) for row in rows]


def ids_of(connection: Connection, owners: Collection[Owner]) -> dict[Owner, list[str]]:
    found: dict[Owner, list[str]] = {}
    for tenant in {owner.tenant for owner in owners}:
        theirs = bulk.among(devices.c.person, {one.person for one in owners if one.tenant == tenant})
        query = select(devices.c.person, devices.c.id).where(devices.c.tenant == tenant, theirs)
        for person, device_id in sorted(map(tuple, connection.execute(query))):
            found.setdefault(Owner(tenant, person), []).append(device_id)
    return found


def addresses(connection: Connection, wanted: Collection[tuple[Owner, str]]) -> dict[tuple[Owner, str], PushAddress]:
    """By owner and id, for the devices that are still registered."""
    found = {}
    for tenant in {owner.tenant for owner, _ in wanted}:
        named = bulk.among(devices.c.id, {device_id for _, device_id in wanted})
        for row in connection.execute(select(devices).where(devices.c.tenant == tenant, named)):
            if row.address:
                found[Owner(tenant, row.person), row.id] = PushAddress(**json.loads(row.address))
    return found


def remove(connection: Connection, owner: Owner, now: Millis, device_id: str | None = None) -> int:
    """Without an id, all of the owner's."""
    statement = devices.update().where(owner.owns).values(person=None, address=None, label=None, changed_at=now)
    return connection.execute(statement.filter_by(id=device_id) if device_id is not None else statement).rowcount
