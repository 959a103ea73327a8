"""Telling a provider that is down, or that refuses our account, from one that has trouble with a single message.

After a run of faults, messages go one at a time, further and further apart, until one gets through.
"""

from datetime import timedelta
from typing import Literal, NamedTuple

from tidings.model.outcomes import Outcome, Result
from tidings.model.privacy import keyed_hash
from tidings.model.time import Millis, millis
from tidings.outbox.provider_state import FAULTS, Health, Pause, ProviderState, longer
from tidings.outbox.queue import Claim
from tidings.providers.registry import AnyProvider
from tidings.runtime import Runtime

# This many failures in a row are more than chance.
RUN = 3
_ACCOUNT_FAULT_PAUSE = 300_000

# A refusal may be about a few barred numbers at the head of the queue, so this many others are tried at once.
_IMMEDIATE_PROBES = 3
_LONGEST_WAIT = timedelta(minutes=1)
# Where a probe that fails cannot be sent again, each one costs a message.
_LONGEST_COSTLY_WAIT = timedelta(minutes=10)

# What may be claimed: anything, one probe, one probe that has not been tried before, or nothing.
Admission = Literal["all", "probe", "untried_probe", "none"]


class Start(NamedTuple):
    """How things stood when a message was claimed."""

    at: Millis
    last_failure: int = 0
    is_probe: bool = False
    # Its claim took as many as it could.
    had_backlog: bool = False


def admission(state: ProviderState, now: Millis) -> tuple[Admission, Millis | None]:
    """Also when that may next change by itself."""
    pause, health = state.pause, state.health
    if pause is None:
        return "probe" if health.probing else "all", None
    early = health.untried_probe_at if health.probing and pause.cause in FAULTS else None
    if early is None or early > now:
        return "none", min(pause.until, early or pause.until)
    return "untried_probe", pause.until


def fails_alone(health: Health, claim: Claim, outcome: Outcome) -> bool:
    """Whether a failure is the message's own: it failed in the same way before, and others have got through since."""
    if outcome.only_this_recipient:
        return True
    if claim.last_failure != outcome.result or health.probing:
        return False
    # Without a number it has come from another provider, whose judgement stands.
    return claim.fails_alone if claim.failure_number is None else claim.failure_number <= health.outlived_failure


def note_success(state: ProviderState, start: Start, now: Millis) -> bool:
    """True if it ends a run of failures, so that what waits for another attempt should go now."""
    health = state.health
    health.outlived_failure = max(health.outlived_failure, start.last_failure)
    if not health.probing:
        health.refusals = {}
    if health.run_from is None:
        return False
    if start.last_failure < health.run_from and health.faults >= RUN:
        # It started before the trouble did, so it proves nothing. It is a reason to probe without waiting.
        if not health.failed_probes:
            health.late_successes, health.untried_probe_at = True, now
            _end_pause(state, ("account_fault",))
        return False
    return (bool(health.probing) or start.last_failure >= health.run_from) and _end_run(state)


def blame_recipients(state: ProviderState, claim: Claim, start: Start) -> bool:
    """Ends a run of refusals that came in the midst of successes, once no other message is left to probe with."""
    health = state.health
    if not (start.is_probe and health.late_successes and claim.last_failure == Result.ACCOUNT_FAULT == health.probing):
        return False
    health.outlived_failure = health.last_failure
    return _end_run(state)


def _end_run(state: ProviderState) -> bool:
    health = state.health
    state.health = Health(
        health.last_failure,
        health.outlived_failure,
        receipt_refusals=health.receipt_refusals,
        no_extra_slots_before=health.no_extra_slots_before,
    )
    _end_pause(state, FAULTS)
    return bool(health.probing) or health.failures >= RUN


def _end_pause(state: ProviderState, causes: tuple[str, ...]) -> None:
    if state.pause and state.pause.cause in causes:
        state.pause = None


def note_failure(health: Health, claim: Claim, outcome: Outcome, start: Start, *, counts: bool, costly: bool) -> None:
    """`counts`: it could befall every message. `costly`: an unknown outcome that takes from it a chance of arriving."""
    health.last_failure += 1
    if not counts:
        return
    health.run_from = health.run_from or health.last_failure
    health.failures += 1
    health.faults += costly or outcome.result is Result.ACCOUNT_FAULT
    if start.is_probe:
        health.late_successes = False
        health.failed_probes += 1
        health.failed_untried_probes += claim.last_failure != health.probing


def pause_for_outage(state: ProviderState, provider: AnyProvider, claim: Claim, detail: str, now: Millis) -> None:
    health = state.health
    free = provider.settings.on_unknown == "retry" and not provider.resends_once
    longest = _LONGEST_WAIT if free else _LONGEST_COSTLY_WAIT
    if not health.probing or claim.last_failure != health.probing:
        health.untried_probe_at = now + _wait(provider, health.failed_untried_probes, longest)
    health.probing = Result.UNKNOWN
    state.pause = longer(state.pause, Pause(now + _wait(provider, health.failed_probes, longest), "outage", detail))


def pause_for_account(
    state: ProviderState,
    provider: AnyProvider,
    claim: Claim,
    outcome: Outcome,
    pause: Pause,
    now: Millis,
    *,
    has_worked: bool,
) -> None:
    """Where the refusals may be about their recipients, other messages are tried before the pause ends."""
    health, tried = state.health, state.health.failed_untried_probes
    if not (has_worked or outcome.may_be_recipient):
        health.untried_probe_at = None
    elif health.probing and claim.last_failure == outcome.result:
        pass
    elif outcome.may_be_recipient:
        # Such a probe costs nothing, and any message may be the one with a good number.
        health.untried_probe_at = now + (_wait(provider, 0, _LONGEST_WAIT) if tried >= _IMMEDIATE_PROBES else 0)
    else:
        health.untried_probe_at = now + _wait(provider, tried, _LONGEST_COSTLY_WAIT)
    health.probing = Result.ACCOUNT_FAULT
    state.pause = longer(state.pause, pause)


def _wait(provider: AnyProvider, failed_probes: int, longest: timedelta) -> int:
    policy = provider.settings.retry
    return min(millis(policy.first) << min(failed_probes, 30), millis(min(policy.longest, longest)))


def settings_hash(runtime: Runtime, name: str) -> str:
    settings = runtime.providers[name].settings
    return keyed_hash(
        runtime.secret, repr((settings, settings.secret_values(), runtime.settings.egress)).encode().hex()
    )


def account_pause(runtime: Runtime, provider: str, detail: str, now: Millis) -> Pause:
    return Pause(now + _ACCOUNT_FAULT_PAUSE, "account_fault", detail, settings_hash(runtime, provider))
