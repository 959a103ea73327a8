"""Keeping addresses out of what is stored for long, logged or shown."""

import hmac
import re
from collections.abc import Iterable

from tidings.model.people import Person

_EMAIL = re.compile(r"(?<![\w.+%'-])[\w.+%'-]{1,64}(?:@|%40)[\w-]{1,63}(?:\.[\w-]{1,63}){1,8}")
# With a plus, any grouping. Without, only a bare run of digits, so that dates and case numbers stay readable.
_PHONE = re.compile(r"(?:\+|%2B)\d(?:[ ().-]{0,2}\d){6,14}|(?<![\w/-])\d{10,15}(?![\w/-])")
# Whoever holds the link to a person's preference page can change their choices.
_LINK_TOKEN = re.compile(r"(?<=/preferences/)[\w.-]{40,}")
_WRITTEN_PHONE = re.compile(r"\+?[\d ().-]{7,25}")
_NOT_DIGIT = re.compile(r"\D")


def keyed_hash(secret: bytes, text: str) -> str:
    return hmac.digest(secret, text.casefold().encode(), "sha256")[:12].hex()


def hashed_id(secret: bytes, person_id: str) -> str:
    return f"p_{keyed_hash(secret, person_id)}"


def id_is_address(person: Person) -> bool:
    """A bare number is an address only if it is this person's phone: roll numbers look much the same."""
    key = person.key
    if person.id is None or "@" in key or key == person.telegram:
        return True
    if not _WRITTEN_PHONE.fullmatch(key):
        return False
    return key[0] == "+" or _NOT_DIGIT.sub("", key)[-7:] == _NOT_DIGIT.sub("", person.phone or "x")[-7:] != ""


def public_id(secret: bytes, person: Person) -> str:
    """The id under which a person appears in deliveries, logs and exports."""
    return hashed_id(secret, person.key) if id_is_address(person) else person.key


def possible_ids(secret: bytes, person_id: str) -> list[str]:
    """Both ids under which the deliveries of a person, known only by id, may be stored."""
    return [person_id, hashed_id(secret, person_id)]


def mask(text: str, known: Iterable[str | None] = ()) -> str:
    """The text without the `known` addresses or secrets, and without anything shaped like an address."""
    text = _LINK_TOKEN.sub("***", text)
    for hidden in sorted(filter(None, known), key=len, reverse=True):
        text = text.replace(hidden, "***")
    return _PHONE.sub("***", _EMAIL.sub("***", text))
