"""What providers tell us later. Receipts come early, late and twice, so they are stored first and matched after."""

import asyncio
import logging
from collections.abc import Sequence
from dataclasses import replace

from sqlalchemy import Connection

from tidings.model.outcomes import Receipt
from tidings.model.privacy import mask
from tidings.model.time import Millis
from tidings.pipeline.choices import consent
from tidings.pipeline.failures import log_failure
from tidings.pipeline.outcomes import announce
from tidings.pipeline.runtime import Runtime
from tidings.pipeline.sending.verdicts import printable
from tidings.store import consents, receipts
from tidings.store.consents import Decision
from tidings.store.receipts import FollowUp, Match

# A receipt that names no delivery after this long is about somebody else's message.
UNMATCHED_LIFE = 3_600_000
_FOLLOW_UPS_AT_ONCE = 50
_FOLLOW_UP_LEASE = 120_000
_FOLLOW_UP_LIFE = 86_400_000

log = logging.getLogger(__name__)


def record(runtime: Runtime, connection: Connection, provider: str, received: Sequence[Receipt]) -> None:
    if received:
        before = receipts.add(connection, provider, [_storable(receipt) for receipt in received], runtime.now())
        match_waiting(runtime, connection, after=before)


def match_waiting(runtime: Runtime, connection: Connection, after: int = 0) -> None:
    while found := receipts.matches(connection, after):
        found = [match._replace(detail=mask(match.detail or "", [match.address])) for match in found]
        announce(runtime, connection, receipts.apply(connection, found, runtime.now()))
        for match in found:
            if match.opted_out:
                _opt_out(runtime, connection, match)


async def follow_up(runtime: Runtime) -> int:
    """Asks vendors that send no receipts what became of some messages. Returns how many were asked about."""
    due = await asyncio.to_thread(_take_follow_ups, runtime)
    if due:
        answers = await asyncio.gather(*(_ask(runtime, one) for one in due))
        await asyncio.to_thread(_record_answers, runtime, list(zip(due, answers, strict=True)))
    return len(due)


def _opt_out(runtime: Runtime, connection: Connection, match: Match) -> None:
    how = f"reported by {match.provider}"
    if match.address and match.provider in runtime.providers:
        consent.record_for_address(runtime, connection, match.provider, match.channel, match.address, False, how)
    else:
        # The address has been erased, or the provider removed, since the message went.
        subject = consent.person_subject(runtime.secret, match.recipient)
        consents.record(connection, [Decision(subject, match.tenant, match.channel, False, how, runtime.now())])


def _storable(receipt: Receipt) -> Receipt:
    key, vendor_id = (name and printable(name)[:255] for name in (receipt.idempotency_key, receipt.vendor_id))
    detail = printable(mask(receipt.detail[:2000]))[:500]
    return replace(receipt, idempotency_key=key or None, vendor_id=vendor_id or None, detail=detail)


def _take_follow_ups(runtime: Runtime) -> list[FollowUp]:
    now = runtime.now()
    with runtime.database.read() as connection:
        if not receipts.any_follow_up_due(connection, now):
            return []
    with runtime.database.write() as connection:
        due = receipts.follow_ups_due(connection, now, _FOLLOW_UPS_AT_ONCE)
        receipts.follow_up_again(connection, [(one.id, now + _FOLLOW_UP_LEASE) for one in due])
    return due


async def _ask(runtime: Runtime, about: FollowUp) -> Receipt | str:
    if about.provider not in runtime.providers:
        return "pending"
    try:
        return await runtime.providers[about.provider].follow_up(about.idempotency_key, about.vendor_id)
    except Exception as error:  # It is asked again later.
        log_failure(log, "follow_up_failed", error, delivery=about.id)
        return "pending"


def _record_answers(runtime: Runtime, answers: list[tuple[FollowUp, Receipt | str]]) -> None:
    now = runtime.now()
    with runtime.database.write() as connection:
        again = [(about.id, _next_follow_up(about, now) if said == "pending" else None) for about, said in answers]
        receipts.follow_up_again(connection, again)
        for about, said in answers:
            if isinstance(said, Receipt):
                record(runtime, connection, about.provider, [replace(said, idempotency_key=about.idempotency_key)])


def _next_follow_up(about: FollowUp, now: Millis) -> Millis | None:
    age = now - about.updated_at
    return now + max(age, 5000) if age < _FOLLOW_UP_LIFE else None
