"""Whether a person agrees to a channel: how decisions are filed, and which of them counts."""

import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from sqlalchemy import Connection

from tidings.model.names import DEFAULT_TENANT, is_within
from tidings.model.outcomes import ConsentChange
from tidings.model.privacy import hashed_id, keyed_hash
from tidings.model.time import Millis
from tidings.model.tokens import sign, verify
from tidings.pipeline.runtime import Runtime
from tidings.store import consents
from tidings.store.consents import Decision
from tidings.store.outbox import Claim

# The tenant of a STOP sent to a provider that serves everyone.
EVERY_TENANT = ""

_PREFERENCES_PURPOSE = "preferences"
_MAY_BE_AN_ADDRESS = re.compile(r".*@.*|[+\d ().-]+")
_DAY = 86_400_000
# A reply that reaches us within this time is dated by our clock: a vendor's is coarser, and may be behind.
_PROMPT = 10_000


class PreferencesLink(NamedTuple):
    tenant: str
    person: str
    # The channel of the message that carried the link, which one click stops.
    channel: str | None
    issued_at: Millis


def person_subject(secret: bytes, person: str) -> str:
    """How a person's decision is filed. A number is hashed in the log only while it is their phone; here, always."""
    return hashed_id(secret, person) if _MAY_BE_AN_ADDRESS.fullmatch(person) else person


def address_subject(secret: bytes, address: str) -> str:
    """How a decision that came from an address is filed, without keeping the address."""
    return f"address:{keyed_hash(secret, address)}"


def record_for_address(
    runtime: Runtime, connection: Connection, provider: str, channel: str, address: str, granted: bool, how: str
) -> None:
    """It holds for whoever has the address, in every tenant that the provider serves."""
    decision = Decision(address_subject(runtime.secret, address), EVERY_TENANT, channel, granted, how, runtime.now())
    _record_for_tenants(runtime, connection, provider, decision)


def record_reply(runtime: Runtime, connection: Connection, provider: str, reply: ConsentChange, address: str) -> None:
    """A STOP or START counts from when it was sent. A START counts once, or its repeat would undo a later STOP."""
    subject, now = address_subject(runtime.secret, address), runtime.now()
    report = None
    if reply.granted and reply.reply_id:
        report = keyed_hash(runtime.secret, f"{provider}:{reply.reply_id}".encode(errors="replace").hex())
        if consents.was_reported(connection, subject, reply.channel, report):
            return
    how = f"{'START' if reply.granted else 'STOP'} through {provider}"
    at = now if reply.sent_at is None else min(reply.sent_at + _PROMPT, now)
    decision = Decision(subject, EVERY_TENANT, reply.channel, reply.granted, how, at, report)
    _record_for_tenants(runtime, connection, provider, decision)


def _record_for_tenants(runtime: Runtime, connection: Connection, provider: str, decision: Decision) -> None:
    tenants = runtime.providers[provider].settings.tenants or [EVERY_TENANT]
    consents.record(connection, [decision._replace(tenant=tenant) for tenant in tenants])


def applying(decisions: Iterable[Decision], tenant: str, person: str, channel: str) -> list[Decision]:
    """Of decisions under a person's subject and their address's, those that bear on this tenant and channel."""
    return [
        decision
        for decision in decisions
        if decision.channel == channel
        and (
            decision.tenant == tenant
            if decision.subject == person
            else decision.tenant == EVERY_TENANT or is_within(tenant, decision.tenant)
        )
    ]


def last_word(said: Iterable[Decision], tenant: str, person: str) -> Decision | None:
    """Of the decisions that apply, oldest first, the one that counts.

    A START sent to a number that many tenants share does not say which of them is welcome. So outside the provider's
    own tenant it only takes back a STOP: it is no opt-in, and it leaves the person's own no standing.
    """
    standing: list[Decision] = []
    for decision in said:
        if decision.granted and decision.subject != person and (decision.tenant or DEFAULT_TENANT) != tenant:
            standing = [earlier for earlier in standing if not _takes_back(decision, earlier)]
        else:
            standing.append(decision)
    return standing[-1] if standing else None


def _takes_back(start: Decision, earlier: Decision) -> bool:
    reaches = earlier.tenant == EVERY_TENANT or is_within(start.tenant, earlier.tenant)
    return reaches and earlier.subject == start.subject and not earlier.granted


def decided(runtime: Runtime, connection: Connection, claims: Sequence[Claim]) -> dict[int, bool]:
    """For each claim whose recipient has said yes or no, which they said last."""
    if not claims or not consents.any_recorded(connection):
        return {}
    secret = runtime.secret
    subjects = {
        claim.id: (person_subject(secret, claim.recipient), address_subject(secret, claim.address or ""))
        for claim in claims
    }
    by_subject: dict[str, list[tuple[int, Decision]]] = {}
    everyone = {subject for pair in subjects.values() for subject in pair}
    for order, decision in enumerate(consents.about(connection, everyone)):
        by_subject.setdefault(decision.subject, []).append((order, decision))
    answers = {}
    for claim in claims:
        person, address = subjects[claim.id]
        theirs = sorted(by_subject.get(person, []) + by_subject.get(address, []))
        said = applying((decision for _, decision in theirs), claim.tenant, person, claim.channel)
        if last := last_word(said, claim.tenant, person):
            answers[claim.id] = last.granted
    return answers


def preferences_url(runtime: Runtime, tenant: str, person: str, channel: str | None) -> str | None:
    """The person's own page. The link never runs out, since people unsubscribe from old mail."""
    if runtime.settings.public_url is None:
        return None
    token = sign(runtime.secret, _PREFERENCES_PURPOSE, [tenant, person, channel, runtime.now() // _DAY])
    return f"{runtime.settings.public_url}/preferences/{token}"


def read_preferences_link(runtime: Runtime, token: str) -> PreferencesLink | None:
    claims = verify(runtime.secret, _PREFERENCES_PURPOSE, token, runtime.now())
    if claims is None:
        return None
    tenant, person, channel, day = claims
    return PreferencesLink(tenant, person, channel, day * _DAY)
