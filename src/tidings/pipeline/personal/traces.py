"""Recognising one person in stored events and texts."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import phonenumbers

from tidings.model.people import CONTACT_FIELDS
from tidings.model.privacy import hashed_id, possible_ids
from tidings.planning.addresses import normalized

# A person in an event's JSON: an id, or the fields of an inline person.
Mention = str | dict[str, Any]

_STRUCK = "***"
# A shorter chat id or number would be found in case numbers and amounts.
_SHORTEST_ADDRESS = 6
_BETWEEN_DIGITS = r"[\s().-]{0,2}"


def mentions(people: dict[str, Any]) -> Iterator[Mention]:
    direct = (message.get("to") for message in people.get("messages", ()))
    for named in (people.get("actor"), *people.get("participants", {}).values(), *direct):
        yield from filter(None, named if isinstance(named, list) else [named])


class Identity:
    """The ids, names and addresses under which one person is known."""

    def __init__(self, secret: bytes, person_id: str, region: str | None) -> None:
        self._secret = secret
        self._region = region
        self._own_ids = set(possible_ids(secret, person_id))
        # Also those under which they were told when they came without an id.
        self.public_ids = set(self._own_ids)
        self.names: set[str] = set()
        self.addresses: set[str] = set()

    def learn(self, person: dict[str, Any]) -> None:
        if person.get("name"):
            self.names.add(person["name"])
        for address in self._addresses_of(person):
            self.add_address(address)

    def add_address(self, address: str) -> None:
        self.addresses.add(address.casefold())
        self.public_ids.add(hashed_id(self._secret, address))

    def is_named(self, mention: Mention) -> bool:
        """By id, or by the address that stands in for one."""
        if isinstance(mention, str):
            return not self._own_ids.isdisjoint(possible_ids(self._secret, mention))
        return self.is_named(mention.get("id") or next(self._addresses_of(mention), ""))

    def is_them(self, mention: Mention) -> bool:
        """Someone with another id is someone else, even on the same phone."""
        if isinstance(mention, str) or mention.get("id"):
            return self.is_named(mention)
        return any(address.casefold() in self.addresses for address in self._addresses_of(mention))

    def key_of(self, mention: dict[str, Any]) -> str:
        """The public id of an inline person who has no id."""
        return hashed_id(self._secret, next(self._addresses_of(mention), ""))

    def _addresses_of(self, person: dict[str, Any]) -> Iterator[str]:
        for contact in CONTACT_FIELDS:
            if address := person.get(contact):
                with suppress(ValueError):
                    address = normalized(contact, address, self._region)
                yield address


class Striker:
    """Finds a person's addresses in JSON, however a phone number is grouped, and strikes them out."""

    def __init__(self, identity: Identity) -> None:
        forms = [_form(address) for address in identity.addresses if len(address) >= _SHORTEST_ADDRESS]
        self._hint = _any_of([core for core, _ in forms])
        self._address = _any_of([whole for _, whole in forms])
        names = sorted(identity.names, key=len, reverse=True)
        self._name = _any_of([rf"(?<!\w){re.escape(name)}(?!\w)" for name in names])

    def may_hold(self, stored: str | None) -> bool:
        """A quick look at undecoded JSON."""
        return bool(stored and self._hint.search(stored))

    def holds(self, stored: str | None) -> bool:
        if not stored or not self.may_hold(stored):
            return False
        value = json.loads(stored)
        return bool(_replaced(value, self._address) != value)

    def struck(self, value: Any) -> Any:
        """Without the addresses. Where there was one the name goes too, since it then surely means this person."""
        changed = _replaced(value, self._address)
        return value if changed == value else _replaced(changed, self._name)


def _form(address: str) -> tuple[str, str]:
    """Patterns for the part that every spelling has, and for a whole spelling."""
    if address.startswith("+"):
        with suppress(phonenumbers.NumberParseException):
            number = phonenumbers.parse(address)
            core = _BETWEEN_DIGITS.join(phonenumbers.national_significant_number(number))
            return core, rf"(?<!\d)(?:(?:\+|00)?{number.country_code}[\s().-]{{0,2}})?(?:0[\s().-]{{0,2}})?{core}(?!\d)"
    core = re.escape(address)
    return core, rf"(?<![\w.+-]){core}(?![\w-]|\.\w)" if "@" in address else rf"(?<!\w){core}(?!\w)"


def _any_of(patterns: list[str]) -> re.Pattern[str]:
    return re.compile("|".join(patterns) or "(?!)", re.IGNORECASE)


def _replaced(value: Any, pattern: re.Pattern[str]) -> Any:
    if isinstance(value, dict):
        return {key: _replaced(inner, pattern) for key, inner in value.items()}
    if isinstance(value, list):
        return [_replaced(inner, pattern) for inner in value]
    if isinstance(value, str | int) and pattern.search(str(value)):
        return pattern.sub(_STRUCK, str(value))
    return value
