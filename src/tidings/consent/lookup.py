"""Finding the decisions that apply to a message. Each is stored under a subject: a person's id, or a hashed address."""

import re
from collections.abc import Sequence
from functools import cache, lru_cache
from typing import NamedTuple, Protocol

from sqlalchemy import Connection

from tidings.consent import decision_rows
from tidings.consent.decision_rows import Decision
from tidings.consent.state import ConsentState
from tidings.formats.contacts import phone_forms
from tidings.model.parents import at_home
from tidings.model.privacy import hashed_id, keyed_hash
from tidings.runtime import Runtime

_MAY_BE_AN_ADDRESS = re.compile(r".*@.*|[+\d ().-]+")


class Outgoing(Protocol):
    """A message that is about to be sent."""

    @property
    def id(self) -> int: ...
    @property
    def tenant(self) -> str: ...
    @property
    def recipient(self) -> str: ...
    @property
    def channel(self) -> str: ...
    @property
    def provider(self) -> str: ...
    @property
    def address(self) -> str | None: ...
    @property
    def topic(self) -> str | None: ...


class Unstored(NamedTuple):
    """An `Outgoing` that is only planned. Its `id` is any number that tells it from the others."""

    id: int
    tenant: str
    recipient: str
    channel: str
    provider: str
    address: str | None
    topic: str | None


def person_subject(secret: bytes, person: str) -> str:
    """A numeric id is always hashed here, though the log hashes it only while it is the person's phone."""
    return hashed_id(secret, person) if _MAY_BE_AN_ADDRESS.fullmatch(person) else person


def address_subject(secret: bytes, address: str) -> str:
    return f"address:{keyed_hash(secret, address)}"


def address_subjects(secret: bytes, address: str) -> list[str]:
    """Every subject under which a decision about this address may be stored.

    The first release hashed a phone as it was typed. No migration can undo a hash, so the usual spellings are tried.
    """
    forms = phone_forms(address)
    if len(forms) > 1:
        code, prefixes = _dialling_prefixes(address[1:4])
        forms += [prefix + form[1 + len(code) :] for form in forms if form[0] == "+" for prefix in prefixes]
    return [address_subject(secret, form) for form in dict.fromkeys(forms)]


@cache
def _dialling_prefixes(first_digits: str) -> tuple[str, set[str]]:
    """The country code of a phone that starts with these digits, and what people type before its national number."""
    from phonenumbers import COUNTRY_CODE_TO_REGION_CODE, ndd_prefix_for_region

    code = next(code for size in (1, 2, 3) if int(code := first_digits[:size]) in COUNTRY_CODE_TO_REGION_CODE)
    trunk = ndd_prefix_for_region(COUNTRY_CODE_TO_REGION_CODE[int(code)][0], strip_non_digits=True) or "0"
    return code, {"", "0", trunk, code, f"{code} ", f"00{code}", f"00{code} "}


def address_subject_of_id(hashed: str) -> str:
    """The `address_subject` of the address that a hashed id stands for, even once the address has been erased."""
    return f"address:{hashed.removeprefix('p_')}"


def states_of(
    runtime: Runtime, connection: Connection, claims: Sequence[Outgoing], *, of_topic: bool = False
) -> dict[int, ConsentState]:
    """By delivery id, for each message whose recipient has decided about its channel or, with `of_topic`, its topic."""
    if not claims or not decision_rows.any_recorded(connection):
        return {}
    here = {claim.id: (claim.tenant, claim.recipient) for claim in claims}
    states = _states(runtime, connection, claims, here, of_topic)
    # A parent tenant's person has decided in that tenant. A refusal in either holds.
    homes = {claim.id: at_home(claim.tenant, claim.recipient) for claim in claims}
    if visiting := [claim for claim in claims if homes[claim.id] != here[claim.id]]:
        for delivery, state in _states(runtime, connection, visiting, homes, of_topic).items():
            if state.last and not (delivery in states and states[delivery].refuses("opt_out")):
                states[delivery] = state
    return states


# Staff get many messages, and each takes about nine hashes.
@lru_cache(maxsize=1024)
def _subjects(secret: bytes, person: str, address: str) -> tuple[str, ...]:
    return person_subject(secret, person), *address_subjects(secret, address)


def _states(
    runtime: Runtime,
    connection: Connection,
    claims: Sequence[Outgoing],
    people: dict[int, tuple[str, str]],
    of_topic: bool,
) -> dict[int, ConsentState]:
    """`people` has the tenant and the id under which to look up each message's recipient."""
    secret = runtime.secret
    subjects = {claim.id: _subjects(secret, people[claim.id][1], claim.address or "") for claim in claims}
    by_subject: dict[tuple[str, str, str | None], list[tuple[int, Decision]]] = {}
    everyone = {subject for theirs in subjects.values() for subject in theirs}
    for order, decision in enumerate(decision_rows.about(connection, everyone, topics_too=of_topic)):
        by_subject.setdefault((decision.subject, decision.channel, decision.topic), []).append((order, decision))
    states = {}
    for claim in claims if by_subject else ():
        about = claim.channel, claim.topic if of_topic else None
        if said := [one for subject in subjects[claim.id] for one in by_subject.get((subject, *about), ())]:
            senders = [claim.provider, *runtime.providers.route(claim.tenant, claim.channel)]
            states[claim.id] = ConsentState(people[claim.id][0], subjects[claim.id][:1], senders)
            states[claim.id].add(decision for _, decision in sorted(said))
    return states
