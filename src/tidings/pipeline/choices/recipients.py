"""Who is meant by an id or an address, as far as the store knows.

No directory is asked: an opt-out must be taken even while it is down.
"""

import re
from dataclasses import dataclass, field

from sqlalchemy import Connection

from tidings.formats.contacts import normalize_email, normalize_phone
from tidings.model.channels import known_channels
from tidings.model.errors import InvalidInput
from tidings.model.names import checked_name
from tidings.model.people import CONTACT_FIELDS, Person
from tidings.model.privacy import hashed_id, public_id
from tidings.pipeline.runtime import Runtime
from tidings.store import consents, people

_HASHED_ID = re.compile(r"p_[0-9a-f]{24}")


@dataclass(frozen=True, slots=True)
class Recipient:
    tenant: str
    # As the log shows it.
    id: str
    # Whether they are stored, or have had a delivery.
    known: bool
    # By contact field: their own choice, else what is stored, else what their latest message went to.
    contacts: dict[str, str] = field(repr=False)
    # The `locale` and `telegram` that they chose themselves.
    chosen: dict[str, str] = field(repr=False)

    def address(self, channel: str) -> str | None:
        return self.contacts.get(personal_channels().get(channel, ""))


def is_hashed(shown: str) -> bool:
    """Whether an id of the log stands for an address."""
    return bool(_HASHED_ID.fullmatch(shown))


def personal_channels() -> dict[str, str]:
    """The channels that go to a person's own address, each with its contact field."""
    return {name: channel.contact for name, channel in known_channels().items() if channel.contact}


def identify(runtime: Runtime, connection: Connection, tenant: str, given: str) -> Recipient:
    """`given` is an id, the id that the log shows or, for someone who has none, an email or a phone with its `+`."""
    try:
        given = checked_name(given)
        stored = people.find(connection, tenant, [given])
        person = stored[0] if stored else _unstored(given)
    except ValueError as error:
        raise InvalidInput(str(error), "person") from None
    shown = public_id(runtime.secret, person)
    candidates = [shown] if stored else [shown, hashed_id(runtime.secret, given)]
    addressed = next((one for one in candidates if consents.was_addressed(connection, tenant, one)), None)
    shown = addressed or shown

    chosen = people.chosen(connection, tenant, [shown]).get(shown, {})
    fields = personal_channels()
    recent = consents.recent_addresses(connection, tenant, shown)
    contacts = {fields[channel]: address for channel, address in recent if channel in fields}
    contacts |= {name: address for name in CONTACT_FIELDS if (address := chosen.get(name) or getattr(person, name))}
    return Recipient(tenant, shown, bool(stored or addressed), contacts, chosen)


def _unstored(given: str) -> Person:
    # A bare number is not read as a phone: roll numbers look much the same.
    if given.startswith("+"):
        return Person(phone=normalize_phone(given, None))
    try:
        return Person(email=normalize_email(given)) if "@" in given else Person(id=given)
    except ValueError:
        return Person(id=given)
