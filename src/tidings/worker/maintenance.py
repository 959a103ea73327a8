"""Upkeep of the queue: lapsed leases, expiry, digests, receipts, fallbacks and failover.

Each task reads before it writes, so an idle worker takes no lock.
"""

from sqlalchemy import Connection

from tidings.db import bulk, erased_pages
from tidings.db.database import DatabaseClock
from tidings.fanout import digests
from tidings.history import old_files
from tidings.model.errors import InvalidInput
from tidings.model.reasons import Reason
from tidings.model.time import millis
from tidings.outbox import metering, provider_state, queue, unsent
from tidings.outbox.fallbacks.review import review_due
from tidings.outbox.queue import Claim
from tidings.outbox.receipts import receipt_rows
from tidings.outbox.receipts.matching import UNMATCHED_LIFE, match_waiting
from tidings.outbox.sending.health import settings_hash
from tidings.outbox.sending.recording import EndedClaim
from tidings.outbox.sending.verdicts import after_lost_lease, successor
from tidings.outbox.tables import deliveries
from tidings.providers.registry import AnyProvider
from tidings.runtime import Runtime

_PAGE = 1000


def run_maintenance(runtime: Runtime) -> list[EndedClaim]:
    """Returns the claims that were taken back."""
    if isinstance(runtime.clock, DatabaseClock):
        runtime.clock.sync()
    taken_back = take_back_leases(runtime)
    # Before expiry, so that a fallback which was never called for does not count as expired.
    review_due(runtime)
    cancel_expired(runtime)
    digests.fold_due(runtime)
    sweep_receipts(runtime)
    hand_over_backlogs(runtime)
    old_files.erase_ended(runtime)
    erased_pages.clear(runtime.database)
    return taken_back


def take_back_leases(runtime: Runtime) -> list[EndedClaim]:
    ended: list[EndedClaim] = []
    with runtime.database.read() as connection:
        more = bool(queue.abandoned(connection, runtime.now(), 1, lock=False))
    while more:
        with runtime.database.write() as connection:
            now = runtime.now()
            page = [
                EndedClaim(claim, after_lost_lease(claim, _provider_of(runtime, connection, claim), now))
                for claim in queue.abandoned(connection, now, _PAGE)
            ]
            for one in page:
                one.settlement = metering.charged(runtime, one.claim, one.settlement)
            queue.settle(runtime, connection, [one.settlement for one in page])
            metering.add_to_totals(runtime, connection, [(one.claim, one.settlement[1]) for one in page], lapsed=True)
        ended += page
        more = len(page) == _PAGE
    return ended


def _provider_of(runtime: Runtime, connection: Connection, claim: Claim) -> AnyProvider | None:
    """With the tenant's overrides, on which it can depend whether a resend is safe."""
    overrides = runtime.configuration(connection).provider_overrides(claim.tenant, claim.provider)
    try:
        return runtime.providers.overridden(claim.provider, overrides) if claim.provider in runtime.providers else None
    except InvalidInput:
        return None


def cancel_expired(runtime: Runtime) -> None:
    """The gate would stop them too, but only when they fall due, which may be long after."""
    now = runtime.now()
    while True:
        with runtime.database.read() as connection:
            ids = unsent.expired(connection, now, _PAGE)
        if not ids:
            return
        with runtime.database.write() as connection:
            chosen = bulk.among(deliveries.c.id, ids)
            unsent.cancel(runtime, connection, chosen, Reason.EXPIRED)


def sweep_receipts(runtime: Runtime) -> None:
    """Matches receipts that crossed with the record of their send, and drops those that will never match."""
    too_old = runtime.now() - max(UNMATCHED_LIFE, 2 * millis(runtime.settings.lease))
    with runtime.database.read() as connection:
        oldest = receipt_rows.oldest(connection)
        if oldest is None or (oldest >= too_old and not receipt_rows.matches(connection)):
            return
    with runtime.database.write() as connection:
        match_waiting(runtime, connection)
        receipt_rows.drop_older(connection, too_old)


def hand_over_backlogs(runtime: Runtime) -> None:
    """Hands on the untried backlog of a provider that is paused for a fault, or that the settings no longer name."""
    now, providers = runtime.now(), runtime.providers
    with runtime.database.read() as connection:
        states = provider_state.states(connection, now)
        faulty = {name for name, state in states.items() if state.pause and state.pause.cause in provider_state.FAULTS}
        healthy = {name for name in providers if name not in states or not states[name].health.probing}
        moves = [
            (name, tenant, channel, target)
            for name in queue.providers_in_demand(connection)
            if name not in providers or (name in faulty and _has_stand_in(runtime, name))
            for tenant, channel in unsent.movable(connection, name, now)
            if (target := _stand_in(name, providers.route(tenant, channel), healthy))
        ]
    for move in moves:
        with runtime.database.write() as connection:
            unsent.move(connection, *move, now)


def resume_if_settings_changed(runtime: Runtime) -> None:
    """A pause for an account fault ends as soon as the operator starts us with other settings."""
    with runtime.database.read() as connection:
        pauses = provider_state.pauses(connection, runtime.now())
    for destination, pause in pauses.items():
        name = destination.partition("@")[0]
        if (
            pause.cause == "account_fault"
            and name in runtime.providers
            and pause.settings != settings_hash(runtime, name)
        ):
            with runtime.database.write() as connection:
                provider_state.resume(connection, name, ["account_fault"])


def _stand_in(name: str, route: list[str], healthy: set[str]) -> str | None:
    """The next of the route or, for its last, an earlier one that works."""
    return successor(name, route) or next((other for other in route if other in healthy), None)


def _has_stand_in(runtime: Runtime, name: str) -> bool:
    channels = set(runtime.providers[name].settings.channels)
    return any(other != name and channels & set(one.settings.channels) for other, one in runtime.providers.items())
