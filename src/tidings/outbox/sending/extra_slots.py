"""Slots beyond a provider's default `concurrency`, for as long as it answers quickly and has a backlog.

They follow from its answers and soon lapse, so no more than about a second of work is in flight in them.
"""

import os
from collections.abc import Sequence

from tidings.model.outcomes import Result
from tidings.model.time import Millis
from tidings.outbox.provider_state import Health
from tidings.outbox.sending.health import Start
from tidings.providers.registry import AnyProvider, Registry
from tidings.revisions.configuration import Configuration

_MOST_SLOTS = 500
# From the claim to the answer, in milliseconds.
_QUICK, _SLOW = 300, 1000
_LIFE_SECONDS = 3
_WAIT_AFTER_A_FAILURE = 600_000
_ANSWERS = (Result.SENT, Result.PERMANENT, Result.OPTED_OUT)


def in_force(providers: Registry, configuration: Configuration, name: str, health: Health, now: Millis) -> int:
    provider = providers[name]
    # An administrator's payload or URL may not recognise a repeat.
    is_allowed = provider.concurrency_may_grow and not configuration.is_overridden(name)
    if not is_allowed or now >= health.extra_slots_until:
        return 0
    # Each slot is a socket, and intake and the store must still be able to open theirs.
    sharing = sum(one.concurrency_may_grow for one in providers.values())
    sockets = os.sysconf("SC_OPEN_MAX") // 4 // sharing if hasattr(os, "sysconf") else _MOST_SLOTS
    return max(min(health.extra_slots, sockets - provider.settings.concurrency), 0)


def adjust(provider: AnyProvider, health: Health, ended: Sequence[tuple[Start, Millis, Result]], now: Millis) -> None:
    """During a backlog each quick answer adds a slot, so they double with each round trip."""
    if not provider.concurrency_may_grow:
        return
    if any(result not in _ANSWERS for _, _, result in ended):
        # The failure may come from too many requests at once, which must not be tried again and again.
        health.extra_slots, health.no_extra_slots_before = 0, now + _WAIT_AFTER_A_FAILURE
    elif now < health.no_extra_slots_before or any(at - start.at > _SLOW for start, at, _ in ended):
        health.extra_slots = 0
    elif times := [at - start.at for start, at, _ in ended if start.had_backlog]:
        extra = (health.extra_slots if now < health.extra_slots_until else 0) + sum(one <= _QUICK for one in times)
        health.extra_slots = min(extra, _MOST_SLOTS - provider.settings.concurrency)
        # In whole seconds, so that the provider's row is seldom written.
        health.extra_slots_until = (now // 1000 + _LIFE_SECONDS) * 1000
