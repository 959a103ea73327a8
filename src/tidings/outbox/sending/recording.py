"""Recording how one provider's attempts ended, and what they say about the provider itself."""

from collections import defaultdict
from collections.abc import Sequence
from copy import deepcopy
from dataclasses import dataclass, replace

from sqlalchemy import Connection

from tidings.consent import stop
from tidings.model.outcomes import Outcome, Result
from tidings.model.time import Millis
from tidings.outbox import metering, provider_state, queue, refusals, unsent
from tidings.outbox.provider_state import Pause, ProviderState
from tidings.outbox.queue import Claim, Settlement
from tidings.outbox.receipts import matching
from tidings.outbox.sending import extra_slots, health, rate_limits, topic_limits
from tidings.outbox.sending.destinations import after_claims
from tidings.outbox.sending.health import Start
from tidings.outbox.sending.overtaking import Overtaking
from tidings.outbox.sending.verdicts import after_failure, after_success, rate_limit_ends, safe_detail
from tidings.providers.registry import AnyProvider
from tidings.runtime import Runtime

# Answers about a message that the provider has read and judged. They say nothing about its health.
_FINAL = (Result.PERMANENT, Result.OPTED_OUT)
_NOTHING_LEFT = (Result.RETRY, Result.RATE_LIMITED, Result.ACCOUNT_FAULT)


@dataclass(slots=True)
class AnsweredAttempt:
    """An attempt that has been made, and is still to be recorded."""

    claim: Claim
    # With the tenant's overrides.
    provider: AnyProvider
    outcome: Outcome
    at: Millis
    start: Start
    # Its place among the sends that its worker has begun.
    place: int = 0


@dataclass(slots=True)
class EndedClaim:
    claim: Claim
    settlement: Settlement
    # None if no attempt was made.
    outcome: Outcome | None = None
    # When it was counted against the provider's limits, if it was and no attempt followed.
    counted_at: Millis | None = None


def wake_waiting(runtime: Runtime, connection: Connection, provider: str, *, by_hand: bool = False) -> None:
    """Makes due what waits for another attempt on a provider, or on one that it can stand in for."""
    channels = set(runtime.providers[provider].settings.channels)
    peers = [name for name, other in runtime.providers.items() if channels & set(other.settings.channels)]
    unsent.wake(connection, provider, peers, runtime.now(), everything=by_hand)


class Recorder:
    def __init__(self, runtime: Runtime, provider: str) -> None:
        self._runtime = runtime
        self._name = provider
        self._has_sent: set[str] = set()
        self._overtaking: defaultdict[str, Overtaking] = defaultdict(Overtaking)

    def record(
        self, connection: Connection, results: Sequence[AnsweredAttempt | EndedClaim]
    ) -> list[tuple[EndedClaim, bool]]:
        """Returns each ending, with whether its claim still held."""
        runtime = self._runtime
        attempts = [one for one in results if isinstance(one, AnsweredAttempt)]
        certain = [one for one in results if isinstance(one, EndedClaim)] + [
            EndedClaim(one.claim, after_success(one.claim, one.outcome, one.at), one.outcome)
            for one in attempts
            if one.outcome.result is Result.SENT
        ]
        # Before the provider's row is locked, so that other workers need not wait for the bulk of the writing.
        recorded = self._settle(connection, certain)
        refunds = [one.counted_at for one in certain if one.counted_at is not None]
        refunds += [one.start.at for one in attempts if one.outcome.result in _NOTHING_LEFT]
        if attempts or refunds:
            recorded += self._judge(connection, attempts, refunds)
            # Only now, when the provider's row is held anyway, so that the totals add no waiting between workers.
            metering.add_to_totals(
                runtime, connection, [(one.claim, one.settlement[1]) for one, held in recorded if held]
            )
        provider = runtime.providers[self._name]
        if recorded and (provider.reports_receipts or provider.settings.receipt_secret):
            matching.match_waiting(runtime, connection)
        return recorded

    def _settle(self, connection: Connection, ended: list[EndedClaim]) -> list[tuple[EndedClaim, bool]]:
        for one in ended:
            one.settlement = metering.charged(self._runtime, one.claim, one.settlement)
        held = queue.settle(self._runtime, connection, [one.settlement for one in ended])
        after_claims(self._runtime, connection, [(one.claim, one.settlement[0].reason, one.outcome) for one in ended])
        topic_limits.note_unconfirmed(connection, ((one.claim, one.outcome) for one in ended))
        return [(one, one.claim.id in held) for one in ended]

    def _judge(
        self, connection: Connection, attempts: list[AnsweredAttempt], refunds: list[Millis]
    ) -> list[tuple[EndedClaim, bool]]:
        runtime, now = self._runtime, self._runtime.now()
        configuration = runtime.last_configuration()
        tenants = {one.claim.tenant for one in attempts}
        destinations = {tenant: configuration.destination(tenant, self._name) for tenant in tenants}
        states = {
            name: provider_state.lock(connection, name, now) for name in sorted({self._name, *destinations.values()})
        }
        failures: list[EndedClaim] = []
        before, recovered = deepcopy(states), False
        rate_limits.refund(states[self._name], refunds)
        answers = [(one.start, one.at, one.outcome.result) for one in attempts]
        extra_slots.adjust(runtime.providers[self._name], states[self._name].health, answers, now)
        attempts = [
            one if one.outcome.result is Result.SENT else self._narrowed(one, destinations[one.claim.tenant])
            for one in attempts
        ]
        for name, state in states.items():
            theirs = [(one.place, one.outcome.result) for one in attempts if destinations[one.claim.tenant] == name]
            self._overtaking[name].note(theirs, state.health)
        # Refusals first and successes last: a success among them says that the account still works.
        for one in attempts:
            if one.outcome.result is not Result.SENT:
                recovered |= _note_refusal(states[destinations[one.claim.tenant]], one)
        kept: list[int] = []
        for one in sorted(attempts, key=lambda one: one.outcome.result is Result.SENT):
            name = destinations[one.claim.tenant]
            if one.outcome.result is Result.SENT:
                self._has_sent.add(name)
                recovered |= health.note_success(states[name], one.start, now)
                continue
            if run := _run_of_refusals(states[name], one):
                kept += [] if states[name].health.probing else run
                states[name].health.faults = max(states[name].health.faults, health.RUN)
                one.outcome = Outcome(Result.ACCOUNT_FAULT, one.outcome.detail, may_be_recipient=True)
            failures.append(self._failed(connection, one, name, states[name]))
        unsent.keep_refused(runtime, connection, kept, max(state.health.last_failure for state in states.values()))
        for name, state in states.items():
            if state != before[name]:
                provider_state.save(connection, name, state)
        recorded = self._settle(connection, failures)
        if recovered:
            wake_waiting(runtime, connection, self._name)
        return recorded

    def _narrowed(self, attempt: AnsweredAttempt, destination: str) -> AnsweredAttempt:
        """One tenant's own settings must not pause the provider for the others."""
        provider, outcome = attempt.provider, attempt.outcome
        shares_the_server = destination == self._name and provider is not self._runtime.providers[self._name]
        if provider.fixed_schedule or (shares_the_server and outcome.result is not Result.UNKNOWN):
            outcome = replace(outcome, only_this_recipient=True)
        return replace(attempt, outcome=outcome)

    def _failed(
        self, connection: Connection, attempt: AnsweredAttempt, destination: str, state: ProviderState
    ) -> EndedClaim:
        runtime, claim, outcome, provider = self._runtime, attempt.claim, attempt.outcome, attempt.provider
        if outcome.result is Result.OPTED_OUT and claim.address:
            how = f"refused by {self._name}"
            stop.record_for_address(runtime, connection, self._name, claim.channel, claim.address, False, how)
        if outcome.may_be_recipient and (outcome.only_this_recipient or not claim.address):
            outcome = replace(outcome, may_be_recipient=False)
        paused = False
        if outcome.result is Result.RATE_LIMITED and not outcome.only_this_recipient:
            slower = Pause(rate_limit_ends(outcome, attempt.at), "rate_limited", safe_detail(outcome, claim) or "")
            state.pause = provider_state.longer(state.pause, slower)
        elif outcome.result not in (*_FINAL, Result.RATE_LIMITED):
            alone = health.fails_alone(state.health, claim, outcome)
            costly = outcome.result is Result.UNKNOWN and not outcome.only_this_recipient
            costly = costly and (provider.resends_once or claim.last_failure != Result.UNKNOWN)
            overtaking = self._overtaking[destination]
            scattered = outcome.result is Result.UNKNOWN and overtaking.is_scattered(attempt.place)
            counts, costly = (costly or not alone) and not scattered, costly and not scattered
            health.note_failure(state.health, claim, outcome, attempt.start, counts=counts, costly=costly)
            if costly:
                overtaking.note_fault(attempt.place, state.health)
            paused = counts and self._pause_if_faulty(attempt, outcome, destination, state)
            number = state.health.last_failure
            claim = claim._replace(last_failure=outcome.result, failure_number=number, fails_alone=alone)
        # A device knows the keys of one provider, so a push never fails over.
        route = [] if claim.device else runtime.providers.route(claim.tenant, claim.channel)
        return EndedClaim(
            attempt.claim, after_failure(claim, outcome, provider, route, attempt.at, paused=paused), outcome
        )

    def _pause_if_faulty(
        self, attempt: AnsweredAttempt, outcome: Outcome, destination: str, state: ProviderState
    ) -> bool:
        claim, now = attempt.claim, attempt.at
        detail, is_run = (
            safe_detail(outcome, claim) or "",
            bool(state.health.probing) or state.health.faults >= health.RUN,
        )
        if outcome.result is not Result.ACCOUNT_FAULT:
            if is_run:
                health.pause_for_outage(state, attempt.provider, claim, detail, now)
            return is_run
        # An account that worked a moment ago probably still does.
        has_worked = destination in self._has_sent or (outcome.may_be_recipient and state.health.outlived_failure > 0)
        has_worked = has_worked and bool(claim.address)
        if has_worked and not is_run:
            return False
        pause = health.account_pause(self._runtime, self._name, detail, now)
        health.pause_for_account(state, attempt.provider, claim, outcome, pause, now, has_worked=has_worked)
        return True


def _note_refusal(state: ProviderState, attempt: AnsweredAttempt) -> bool:
    """True if it shows that a run of refusals was about its recipients after all."""
    claim, outcome = attempt.claim, attempt.outcome
    refused = outcome.result is Result.PERMANENT or outcome.may_be_recipient
    if refused and health.blame_recipients(state, claim, attempt.start):
        return True
    if _may_be_the_accounts(state, attempt):
        person = f"{claim.tenant} {claim.recipient}"
        refusals.note(state.health.refusals, safe_detail(outcome, claim) or "", person, claim.id, refusals.IN_REPLIES)
    return False


def _run_of_refusals(state: ProviderState, attempt: AnsweredAttempt) -> list[int]:
    if not _may_be_the_accounts(state, attempt):
        return []
    return refusals.run_of(
        state.health.refusals, safe_detail(attempt.outcome, attempt.claim) or "", refusals.IN_REPLIES
    )


def _may_be_the_accounts(state: ProviderState, attempt: AnsweredAttempt) -> bool:
    outcome = attempt.outcome
    if outcome.result is not Result.PERMANENT or not outcome.detail:
        return False
    return not health.fails_alone(state.health, attempt.claim, replace(outcome, result=Result.ACCOUNT_FAULT))
