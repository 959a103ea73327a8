"""Filling one provider's free slots, within its limits and as far as its health allows.

A tenant that has given the provider its own URL has slots of its own, so a server that hangs holds up nobody else.
"""

from collections import Counter
from dataclasses import dataclass, field

from tidings.model.deliveries import Priority
from tidings.model.outcomes import Result
from tidings.model.time import Millis
from tidings.outbox import provider_state
from tidings.outbox.provider_state import FAULTS, ProviderState
from tidings.outbox.queue import Claiming, Lane
from tidings.outbox.sending import health, rate_limits
from tidings.outbox.sending.health import Start
from tidings.revisions.configuration import Configuration
from tidings.runtime import Runtime

# When other workers fill the provider's slots, nothing signals that one has come free.
_SLOT_POLL = 50
# Steps of the golden ratio spread evenly, however many there are.
_SCATTER = 0.618


@dataclass(slots=True)
class Filled:
    taken: int = 0
    # By tenant.
    starts: dict[str, Start] = field(default_factory=dict)
    again_at: Millis | None = None
    # A limit that will soon lift, and not a fault, holds back what is due.
    held_back: bool = False

    def wait(self, until: Millis | None, *, for_a_limit: bool = True) -> None:
        self.again_at = min(filter(None, (self.again_at, until)), default=None)
        self.held_back |= for_a_limit and until is not None


class Slots:
    def __init__(
        self, runtime: Runtime, configuration: Configuration, provider: str, in_flight: Counter[str], extra: int
    ) -> None:
        self._runtime = runtime
        self._configuration = configuration
        self._name = provider
        self._settings = runtime.providers[provider].settings
        self._most = self._settings.concurrency + extra
        self._in_use: Counter[str] = Counter()
        self._in_use_asking: Counter[str] = Counter()
        for tenant, count in in_flight.items():
            self._use(tenant, count)

    def free(self, tenant: str) -> int:
        destination, most = self._destination(tenant), self._most
        free = most - self._in_use[destination]
        if self._asks_consent(tenant):
            # A slow consent source must leave some slots to tenants that do not ask it.
            free = min(free, max(most * 3 // 4, 1) - self._in_use_asking[destination])
        return max(free, 0)

    def fill(self, claiming: Claiming, state: ProviderState, lanes: list[Lane], wanted: int, turn: int) -> Filled:
        filled, now = Filled(), claiming.now
        if state.pause and state.pause.cause == "by_hand":
            return filled
        allowed = rate_limits.allowance(self._settings, state, wanted, now)
        filled.wait(allowed.again_at)
        bulk_slots = allowed.bulk_slots
        lanes = [lane for lane in lanes if bulk_slots or lane.priority != Priority.BULK.rank]
        by_destination: dict[str, list[Lane]] = {}
        for lane in lanes if allowed.slots else ():
            by_destination.setdefault(self._destination(lane.tenant), []).append(lane)
        flowing: list[Lane] = []
        for name, theirs in sorted(by_destination.items()):
            own = state if name == self._name else provider_state.lock(claiming.connection, name, now)
            admitted, until = health.admission(own, now)
            filled.starts |= {lane.tenant: Start(now, own.health.last_failure, admitted != "all") for lane in theirs}
            filled.wait(until, for_a_limit=bool(own.pause and own.pause.cause not in FAULTS))
            if admitted == "all":
                flowing += theirs
            elif admitted != "none" and self._in_use[name]:
                filled.wait(now + _SLOT_POLL)
            elif admitted != "none" and filled.taken < allowed.slots:
                self._probe(claiming, theirs, own, filled, untried_only=admitted == "untried_probe")

        def take(lane: Lane, limit: int) -> int:
            nonlocal bulk_slots
            is_bulk = lane.priority == Priority.BULK.rank
            limit = min(limit, self.free(lane.tenant), bulk_slots if is_bulk else limit)
            taken = claiming.take(lane, limit) if limit else 0
            self._use(lane.tenant, taken)
            bulk_slots -= taken * is_bulk
            return taken

        room = {self._destination(lane.tenant): 0 for lane in flowing}
        for lane in flowing:
            name = self._destination(lane.tenant)
            room[name] = max(room[name], self.free(lane.tenant))
        if flowing and not all(room.values()):
            filled.wait(now + _SLOT_POLL)
        slots = min(allowed.slots - filled.taken, sum(room.values()))
        filled.taken += rate_limits.share_out(flowing, slots, turn, take)
        if filled.taken and filled.taken == allowed.slots and slots < sum(room.values()):
            filled.wait(now, for_a_limit=False)
        if filled.taken == wanted or self._in_use[self._name] >= self._most:
            filled.starts = {tenant: start._replace(had_backlog=True) for tenant, start in filled.starts.items()}
        if claiming.unfinished:
            filled.wait(now if filled.taken else now + 1, for_a_limit=True)
        return filled

    def _probe(
        self, claiming: Claiming, lanes: list[Lane], state: ProviderState, filled: Filled, *, untried_only: bool
    ) -> None:
        """Each probe comes from another part of the queue, so that a few bad messages side by side do not look like an
        outage. Where it may be lost, the least urgent message goes; where it can only be refused, the most urgent.
        """
        health = state.health
        # Every other one is the newest message, which has waited for no other.
        step, is_newest = divmod(health.failed_untried_probes + 1, 2)
        depth = 1 if is_newest else step * _SCATTER % 1
        turn, sign = health.failed_probes % len(lanes), -1 if health.probing == Result.UNKNOWN else 1
        lanes = sorted(lanes[turn:] + lanes[:turn], key=lambda lane: sign * lane.priority)
        for untried in (True,) if untried_only else (True, False):
            for lane in lanes:
                if claiming.take_untried(lane, health.probing or "", depth) if untried else claiming.take(lane, 1):
                    filled.taken += 1
                    self._use(lane.tenant, 1)
                    return

    def _use(self, tenant: str, count: int) -> None:
        self._in_use[self._destination(tenant)] += count
        self._in_use_asking[self._destination(tenant)] += count * self._asks_consent(tenant)

    def _destination(self, tenant: str) -> str:
        return self._configuration.destination(tenant, self._name)

    def _asks_consent(self, tenant: str) -> bool:
        if self._runtime.preferences is None:
            return False
        rules = self._configuration.rules(tenant)
        return rules is None or rules.consent != "off"
