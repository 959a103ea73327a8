"""Whether a person agrees to a channel."""

from collections.abc import Iterable, Sequence

from sqlalchemy import Connection

from tidings.model.names import is_within
from tidings.model.privacy import keyed_hash
from tidings.model.tokens import sign
from tidings.pipeline.runtime import Runtime
from tidings.store import consents
from tidings.store.consents import Decision
from tidings.store.outbox import Claim

PREFERENCES_PURPOSE = "preferences"
# The tenant of a STOP sent to a provider that serves everyone.
EVERY_TENANT = ""


def address_subject(secret: bytes, address: str) -> str:
    """How a decision that came from an address is filed, without keeping the address."""
    return f"address:{keyed_hash(secret, address)}"


def record_for_address(
    runtime: Runtime, connection: Connection, provider: str, channel: str, address: str, granted: bool, how: str
) -> None:
    """It holds for whoever has the address, in every tenant that the provider serves."""
    subject, now = address_subject(runtime.secret, address), runtime.now()
    tenants = runtime.providers[provider].settings.tenants or [EVERY_TENANT]
    consents.record(connection, [Decision(subject, tenant, channel, granted, how, now) for tenant in tenants])


def latest(decisions: Iterable[Decision], tenant: str, person: str, channel: str) -> Decision | None:
    """Of decisions by a person and from their address, the last that applies."""
    applying = [
        decision
        for decision in decisions
        if decision.channel == channel
        and (
            decision.tenant == tenant
            if decision.subject == person
            else decision.tenant == EVERY_TENANT or is_within(tenant, decision.tenant)
        )
    ]
    return applying[-1] if applying else None


def decided(runtime: Runtime, connection: Connection, claims: Sequence[Claim]) -> dict[int, bool]:
    """For each claim whose recipient has said yes or no, which."""
    if not claims or not consents.any_recorded(connection):
        return {}
    subjects = {claim.id: (claim.recipient, address_subject(runtime.secret, claim.address or "")) for claim in claims}
    by_subject: dict[str, list[tuple[int, Decision]]] = {}
    everyone = {subject for pair in subjects.values() for subject in pair}
    for order, decision in enumerate(consents.about(connection, everyone)):
        by_subject.setdefault(decision.subject, []).append((order, decision))
    answers = {}
    for claim in claims:
        theirs = sorted(entry for subject in subjects[claim.id] for entry in by_subject.get(subject, []))
        if last := latest((decision for _, decision in theirs), claim.tenant, claim.recipient, claim.channel):
            answers[claim.id] = last.granted
    return answers


def preferences_url(runtime: Runtime, tenant: str, person: str, channel: str) -> str | None:
    """The person's own page. The link never runs out, since people unsubscribe from old mail."""
    if runtime.settings.public_url is None:
        return None
    token = sign(runtime.secret, PREFERENCES_PURPOSE, [tenant, person, channel])
    return f"{runtime.settings.public_url}/preferences/{token}"
