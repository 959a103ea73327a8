"""Erasing a person's devices, the cases that they follow, and the marks on their addresses."""

from collections.abc import Collection

from sqlalchemy import Connection

from tidings.consent.lookup import person_subject
from tidings.outbox import dead_address_rows, device_rows
from tidings.outbox.device_rows import Owner
from tidings.outbox.tables import dead_addresses
from tidings.people import follower_rows
from tidings.runtime import Runtime


def erase_reach(runtime: Runtime, connection: Connection, tenant: str, public_ids: Collection[str]) -> int:
    """Returns how many rows held anything of theirs."""
    people = {person_subject(runtime.secret, one) for one in public_ids}
    marks = dead_addresses.delete().where(dead_address_rows.of_people(tenant, public_ids))
    return (
        sum(device_rows.remove(connection, Owner(tenant, person), runtime.now()) for person in sorted(people))
        + follower_rows.erase(connection, tenant, people)
        + connection.execute(marks).rowcount
    )
