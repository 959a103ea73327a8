"""One provider's dealings with the outbox: recording what has ended and claiming what is next, in one commit."""

import secrets
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field

from sqlalchemy import Connection

from tidings.model.names import is_within
from tidings.model.outcomes import Outcome, Result
from tidings.model.privacy import keyed_hash
from tidings.model.time import Millis, millis
from tidings.pipeline.choices import consent
from tidings.pipeline.outcomes import announce
from tidings.pipeline.runtime import Runtime
from tidings.pipeline.sending import flow, receipts
from tidings.pipeline.sending.gate import Gate, Send
from tidings.pipeline.sending.verdicts import rate_limit_ends
from tidings.store import flow as flow_store
from tidings.store import outbox
from tidings.store.flow import Pause
from tidings.store.outbox import EVERYTHING, Claim, Lane, Only, Settlement

LARGEST_CLAIM = 250
_LONGEST_HEARTBEAT = 3000
_ACCOUNT_FAULT_PAUSE = 300_000
# When other workers fill the provider's slots, nothing signals that one has come free.
_SLOT_POLL = 50


@dataclass(slots=True)
class Ended:
    claim: Claim
    settlement: Settlement
    # None if no attempt was made.
    outcome: Outcome | None = None


@dataclass(slots=True)
class Exchange:
    sends: list[Send] = field(default_factory=list)
    # Each with whether its claim still held.
    recorded: list[tuple[Ended, bool]] = field(default_factory=list)
    lease_until: Millis = 0
    # When something may next be claimed, if that is known; and whether a limit holds back what is due already.
    again_at: Millis | None = None
    held_back: bool = False


def heartbeat(runtime: Runtime) -> int:
    """How often, in milliseconds, a worker renews its leases."""
    return min(millis(runtime.settings.lease) // 3, _LONGEST_HEARTBEAT)


def settings_hash(runtime: Runtime, name: str) -> str:
    settings = runtime.providers[name].settings
    return keyed_hash(
        runtime.secret, repr((settings, settings.secret_values(), runtime.settings.egress)).encode().hex()
    )


class Claims:
    def __init__(self, runtime: Runtime, provider: str, only: Only = EVERYTHING) -> None:
        self._runtime = runtime
        self._name = provider
        self._settings = runtime.providers[provider].settings
        self._only = only
        self._turn = 0
        self._blamed_the_account = False

    def exchange(self, ended: Sequence[Ended], wanted: int, renew: Collection[str] = ()) -> Exchange:
        """Records `ended`, renews the leases of the tokens in `renew`, and claims up to `wanted` more."""
        runtime, result = self._runtime, Exchange()
        if not ended and not renew:
            # An idle worker takes no lock and writes nothing.
            with runtime.database.read() as connection:
                if not wanted or not self._due_lanes(connection, result):
                    return result
        with runtime.database.write() as connection:
            now = runtime.now()
            result.lease_until = now + millis(runtime.settings.lease)
            self._record(connection, ended, result)
            if renew:
                outbox.renew(connection, self._name, renew, now, result.lease_until)
            if wanted and (lanes := self._due_lanes(connection, result)):
                self._claim(connection, lanes, min(wanted, LARGEST_CLAIM), result)
        return result

    def _due_lanes(self, connection: Connection, result: Exchange) -> list[Lane]:
        lanes, now = outbox.lanes(connection, self._name), self._runtime.now()
        if tenant := self._only.tenant:
            lanes = [lane for lane in lanes if is_within(lane.tenant, tenant)]
        result.again_at = min((lane.due_at for lane in lanes if lane.due_at > now), default=None)
        return [lane for lane in lanes if lane.due_at <= now]

    def _claim(self, connection: Connection, lanes: list[Lane], wanted: int, result: Exchange) -> None:
        name, settings, token = self._name, self._settings, secrets.token_hex(12)
        state = flow_store.lock(connection, name, self._runtime.now())
        now = self._runtime.now()
        free = settings.concurrency - outbox.in_flight(connection, name, now - 3 * heartbeat(self._runtime))
        allowed = flow.allowance(settings, state, min(wanted, free), now)
        if allowed.slots <= 0:
            result.again_at, result.held_back = allowed.again_at or now + _SLOT_POLL, True
            return

        def take(lane: Lane, limit: int) -> int:
            lease = result.lease_until
            return outbox.claim(
                connection, name, lane, limit=limit, token=token, now=now, lease_until=lease, only=self._only
            )

        taken = flow.share_out(lanes, allowed.slots, self._turn, take)
        if not taken:
            return
        self._turn += taken
        if taken == allowed.slots:
            result.again_at = now
        claims = outbox.claimed(connection, name, token)
        gate, stopped = Gate(self._runtime, connection, claims, now), []
        for claim in claims:
            verdict = gate.examine(claim)
            if isinstance(verdict, Send):
                result.sends.append(verdict)
            else:
                stopped.append(Ended(claim, verdict))
        self._record(connection, stopped, result)
        if result.sends and flow.spend(settings, state, len(result.sends), now):
            flow_store.save_sends(connection, name, state)

    def _record(self, connection: Connection, ended: Sequence[Ended], result: Exchange) -> None:
        if not ended:
            return
        runtime, now = self._runtime, self._runtime.now()
        held = outbox.settle(connection, [one.settlement for one in ended], now)
        result.recorded += [(one, one.claim.id in held) for one in ended]
        announce(runtime, connection, held)
        for one in ended:
            if one.outcome and one.outcome.result is not Result.SENT:
                self._heed(connection, one, one.outcome, now)
            elif one.outcome and self._blamed_the_account:
                self._clear_the_account(connection, now)
        if runtime.providers[self._name].reports_receipts or self._settings.receipt_secret:
            receipts.match_waiting(runtime, connection)

    def _heed(self, connection: Connection, ended: Ended, outcome: Outcome, now: Millis) -> None:
        """Acts on what a reply says about more than its own message."""
        claim, detail = ended.claim, ended.settlement[0].detail or ""
        if outcome.result is Result.OPTED_OUT and claim.address:
            how = f"refused by {self._name}"
            consent.record_for_address(self._runtime, connection, self._name, claim.channel, claim.address, False, how)
        elif outcome.only_this_recipient:
            return
        elif outcome.result is Result.RATE_LIMITED:
            flow_store.pause(connection, self._name, Pause(rate_limit_ends(outcome, now), "rate_limited", detail), now)
        elif outcome.result is Result.ACCOUNT_FAULT:
            self._blamed_the_account = True
            faulty = settings_hash(self._runtime, self._name)
            flow_store.pause(
                connection, self._name, Pause(now + _ACCOUNT_FAULT_PAUSE, "account_fault", detail, faulty), now
            )

    def _clear_the_account(self, connection: Connection, now: Millis) -> None:
        """A message has left since the fault, which may then have been about its recipient alone."""
        self._blamed_the_account = False
        pause = flow_store.lock(connection, self._name, now).pause
        if pause and pause.cause == "account_fault":
            flow_store.resume(connection, self._name)
