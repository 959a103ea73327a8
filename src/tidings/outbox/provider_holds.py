"""What a queued delivery waits for when that is the state of its provider, which its own row does not record."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from sqlalchemy import Connection, select

from tidings.db import bulk
from tidings.model.deliveries import Priority, Status
from tidings.model.reasons import Reason
from tidings.model.records import Delivery
from tidings.model.time import Millis, to_datetime
from tidings.outbox import provider_state
from tidings.outbox.provider_state import UNTIL_RESUMED, ProviderState
from tidings.outbox.sending.rate_limits import allowance
from tidings.outbox.tables import deliveries
from tidings.runtime import Runtime

_PAUSES = {
    "by_hand": "someone to resume the provider {}, which was paused by hand",
    "account_fault": "the provider {}, which is paused because it refuses our account or settings",
    "outage": "the provider {}, which is paused because it seems to be down",
    "rate_limited": "the provider {}, which asked us to slow down",
}
_NOT_YET_FOR_A_PROVIDER = (Reason.DIGEST, Reason.STANDBY)


class _Hold(NamedTuple):
    until: Millis
    what: str


def with_holds(runtime: Runtime, connection: Connection, found: list[Delivery]) -> list[Delivery]:
    """Fills in `waits_for`, and moves `not_before` to when the hold ends."""
    queued = [one.id for one in found if one.status is Status.QUEUED and one.reason not in _NOT_YET_FOR_A_PROVIDER]
    if not queued:
        return found
    now, c = runtime.now(), deliveries.c
    states, configuration = provider_state.states(connection, now), runtime.configuration(connection)
    query = select(c.id, c.tenant, c.provider, c.priority, c.due_at).where(bulk.among(c.id, queued))
    holds: dict[int, _Hold] = {}
    for row in connection.execute(query.where(c.provider.is_not(None))):
        own = states.get(configuration.destination(row.tenant, row.provider))
        all_holds = _holds(runtime, row.provider, states.get(row.provider), own, row.priority, now)
        if (longest := max(all_holds, default=_Hold(now, "its turn to be sent"))).until >= row.due_at:
            holds[row.id] = longest
    return [_held(one, holds[one.id], now) if one.id in holds else one for one in found]


def _holds(
    runtime: Runtime, name: str, state: ProviderState | None, own: ProviderState | None, priority: int, now: Millis
) -> Iterator[_Hold]:
    """`own` is the state of the URL that the delivery goes to, which may be its tenant's."""
    if name not in runtime.providers:
        yield _Hold(UNTIL_RESUMED, f"a retry to move it, since the settings no longer name the provider {name}")
        return
    for one in (state, own):
        if one and one.pause and (one is own or one.pause.cause == "by_hand"):
            yield _Hold(one.pause.until, _PAUSES[one.pause.cause].format(name))
    for limit, other in (("rate", "daily_cap"), ("daily cap", "rate")) if state else ():
        assert state
        allowed = allowance(runtime.providers[name].settings.model_copy(update={other: None}), state, 1, now)
        if allowed.again_at and not (allowed.bulk_slots if priority == Priority.BULK.rank else allowed.slots):
            yield _Hold(allowed.again_at, f"room under the {limit} of the provider {name}")


def _held(delivery: Delivery, hold: _Hold, now: Millis) -> Delivery:
    not_before = to_datetime(hold.until) if now < hold.until < UNTIL_RESUMED else None
    return replace(delivery, waits_for=hold.what, not_before=not_before if hold.until > now else delivery.not_before)
