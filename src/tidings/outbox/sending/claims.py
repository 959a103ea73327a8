"""Recording one provider's finished attempts and claiming its next deliveries, in one commit."""

import secrets
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field

from sqlalchemy import Connection

from tidings.model.names import is_within
from tidings.model.time import Millis, millis
from tidings.outbox import provider_state, queue
from tidings.outbox.queue import EVERYTHING, Claiming, Lane, PassFilter
from tidings.outbox.sending import extra_slots, rate_limits
from tidings.outbox.sending.gate import Gate, Send
from tidings.outbox.sending.health import Start
from tidings.outbox.sending.recording import AnsweredAttempt, EndedClaim, Recorder
from tidings.outbox.sending.slots import Slots
from tidings.runtime import Runtime

LARGEST_CLAIM = 250
_LONGEST_HEARTBEAT = 3000


@dataclass(slots=True)
class ClaimResult:
    sends: list[Send] = field(default_factory=list)
    # By tenant.
    starts: dict[str, Start] = field(default_factory=dict)
    # Each with whether its claim still held.
    recorded: list[tuple[EndedClaim, bool]] = field(default_factory=list)
    lease_until: Millis = 0
    # When something may next be claimed, if that is known; and whether a limit holds back what is due already.
    again_at: Millis | None = None
    held_back: bool = False

    def ask_again(self, at: Millis | None) -> None:
        self.again_at = min(filter(None, (self.again_at, at)), default=None)


def heartbeat(runtime: Runtime) -> int:
    """How often, in milliseconds, a worker renews its leases."""
    return min(millis(runtime.settings.lease) // 3, _LONGEST_HEARTBEAT)


class Claims:
    def __init__(self, runtime: Runtime, provider: str, only: PassFilter = EVERYTHING) -> None:
        self._runtime = runtime
        self._name = provider
        self._settings = runtime.providers[provider].settings
        self._only = only
        self._recorder = Recorder(runtime, provider)
        self._turn = 0
        # As of the last claim.
        self._extra = 0

    def settle_and_claim(
        self,
        results: Sequence[AnsweredAttempt | EndedClaim],
        wanted: int,
        renew: Collection[str] = (),
        in_flight: Counter[str] | None = None,
    ) -> ClaimResult:
        """Records `results`, renews the leases of the tokens in `renew`, and claims up to `wanted` more.

        `in_flight` counts, by tenant, what the caller is still sending.
        """
        runtime, result, in_flight = self._runtime, ClaimResult(), in_flight or Counter()
        if not results and not renew:
            # An idle worker takes no lock and writes nothing.
            with runtime.database.read() as connection:
                if not wanted or not self._open_lanes(connection, in_flight, result):
                    return result
        with runtime.database.write() as connection:
            now = runtime.now()
            result.lease_until = now + millis(runtime.settings.lease)
            result.recorded += self._recorder.record(connection, results)
            if renew:
                queue.renew(connection, self._name, renew, now, result.lease_until)
            if wanted and (lanes := self._open_lanes(connection, in_flight, result)):
                self._claim(connection, lanes, min(wanted, LARGEST_CLAIM), in_flight, result)
        return result

    def _open_lanes(self, connection: Connection, in_flight: Counter[str], result: ClaimResult) -> list[Lane]:
        """Those with something due, for a destination whose slots the caller does not fill by itself."""
        lanes, now = queue.lanes(connection, self._name), self._runtime.now()
        if tenant := self._only.tenant:
            lanes = [lane for lane in lanes if is_within(lane.tenant, tenant)]
        result.again_at = min((lane.due_at for lane in lanes if lane.due_at > now), default=None)
        lanes = [lane for lane in lanes if lane.due_at <= now]
        if lanes and in_flight.total() >= self._settings.concurrency + self._extra:
            slots = Slots(self._runtime, self._runtime.configuration(connection), self._name, in_flight, self._extra)
            return [lane for lane in lanes if slots.free(lane.tenant)]
        return lanes

    def _claim(
        self, connection: Connection, lanes: list[Lane], wanted: int, own: Counter[str], result: ClaimResult
    ) -> None:
        runtime, name, settings = self._runtime, self._name, self._settings
        state = provider_state.lock(connection, name, runtime.now())
        now = runtime.now()
        in_flight = queue.in_flight(connection, name, now - 3 * heartbeat(runtime)) | own
        configuration = runtime.configuration(connection)
        self._extra = extra_slots.in_force(runtime.providers, configuration, name, state.health, now)
        slots = Slots(runtime, configuration, name, in_flight, self._extra)
        claiming = Claiming(runtime, connection, name, secrets.token_hex(12), now, result.lease_until, self._only)
        filled = slots.fill(claiming, state, lanes, wanted, self._turn)
        result.ask_again(filled.again_at)
        result.held_back = filled.held_back
        if not filled.taken:
            return
        self._turn += filled.taken
        claims = queue.claimed(connection, name, claiming.token)
        gate, stopped = Gate(runtime, connection, configuration, claims, now), []
        for claim in claims:
            verdict = gate.examine(claim)
            if isinstance(verdict, Send):
                result.sends.append(verdict)
            else:
                stopped.append(EndedClaim(claim, verdict))
        gate.limits.save()
        result.starts = filled.starts
        if result.sends and rate_limits.spend(settings, state, len(result.sends), now):
            provider_state.save(connection, name, state)
        if stopped:
            result.recorded += self._recorder.record(connection, stopped)
            result.ask_again(now)
