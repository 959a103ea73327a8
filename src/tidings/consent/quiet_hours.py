"""The hours in which a person has asked to get no message. They hold besides the tenant's own."""

from collections.abc import Collection
from dataclasses import dataclass
from datetime import time

from sqlalchemy import Connection, select, text

from tidings.consent.tables import quiet_hours
from tidings.db import bulk
from tidings.model.deliveries import Priority
from tidings.model.parents import at_home
from tidings.model.records import Record
from tidings.model.time import Millis
from tidings.planning.timing import hours_end, quiet_until
from tidings.rules.schema import RulesDocument

# A tenant, and a person's id as its log shows it.
Who = tuple[str, str]

_ANY = text("SELECT 1 FROM tidings_quiet_hours LIMIT 1")


@dataclass(frozen=True, slots=True)
class OwnQuietHours(Record):
    start: time
    end: time
    timezone: str

    def __str__(self) -> str:
        return f"{self.start:%H:%M} to {self.end:%H:%M} ({self.timezone})"


def find(connection: Connection, people: Collection[Who]) -> dict[Who, OwnQuietHours]:
    """Someone of a parent tenant keeps the hours that they set there, unless they have set others here."""
    if not people or connection.scalar(_ANY) is None:
        return {}
    asked = {*people, *(at_home(*who) for who in people)}
    query = select(quiet_hours).where(
        quiet_hours.c.starts.is_not(None),
        quiet_hours.c.tenant.in_({tenant for tenant, _ in asked}),
        bulk.among(quiet_hours.c.person, {person for _, person in asked}),
    )
    stored = {
        (row.tenant, row.person): OwnQuietHours(
            time.fromisoformat(row.starts), time.fromisoformat(row.ends), row.timezone
        )
        for row in connection.execute(query)
    }
    return {who: hours for who in people if (hours := stored.get(who) or stored.get(at_home(*who)))}


def save(connection: Connection, tenant: str, person: str, hours: OwnQuietHours | None, now: Millis) -> None:
    if erase(connection, tenant, [person]) or hours:
        stated = (f"{hours.start:%H:%M}", f"{hours.end:%H:%M}", hours.timezone) if hours else (None, None, None)
        row = tenant, person, *stated, now
        bulk.insert(connection, quiet_hours, tuple(quiet_hours.c.keys()), [row], "ON CONFLICT DO NOTHING")


def erase(connection: Connection, tenant: str, people: Collection[str]) -> int:
    theirs = (quiet_hours.c.tenant == tenant) & quiet_hours.c.person.in_(people)
    return connection.execute(quiet_hours.delete().where(theirs)).rowcount


def held_until(
    own: OwnQuietHours | None,
    rules: RulesDocument | None,
    channel: str,
    priority: Priority,
    timezone: str | None,
    at: Millis,
) -> Millis | None:
    """When a message may leave, or None if it may at `at`."""
    # If the tenant's hours have since grown to fill the rest of the day, those alone hold.
    if own and priority is not Priority.URGENT and (free := first_free(own, rules, channel, timezone, at)):
        return free if free > at else None
    return quiet_until(rules, channel, priority, timezone, at) if rules else None


def first_free(
    own: OwnQuietHours, rules: RulesDocument | None, channel: str, timezone: str | None, at: Millis
) -> Millis | None:
    """The first moment from `at` that is in nobody's quiet hours, or None if the two together fill the day."""
    for _ in range(4):
        office = quiet_until(rules, channel, Priority.NORMAL, timezone, at) if rules else None
        if (later := office or hours_end(own.start, own.end, own.timezone, at)) is None:
            return at
        at = later
    return None
