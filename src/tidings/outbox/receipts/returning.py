"""A vendor can take a message and report its error only later. The error then counts as it would in a reply."""

from collections.abc import Sequence
from copy import deepcopy

from sqlalchemy import Connection, exists, select

from tidings.db import bulk
from tidings.model.deliveries import Status
from tidings.model.outcomes import Outcome, Result
from tidings.model.reasons import Reason
from tidings.model.time import millis
from tidings.outbox import provider_state, refusals
from tidings.outbox.provider_state import Pause, ProviderState
from tidings.outbox.receipts.receipt_rows import Match
from tidings.outbox.sending.health import account_pause
from tidings.outbox.sending.verdicts import rate_limit_ends
from tidings.outbox.states import Cause, transition
from tidings.outbox.tables import deliveries, messages
from tidings.runtime import Runtime

_REASONS: dict[str | None, Reason] = {
    Result.ACCOUNT_FAULT: Reason.ACCOUNT_FAULT,
    Result.RATE_LIMITED: Reason.RATE_LIMITED,
    Result.RETRY: Reason.RETRY,
}
_later = deliveries.alias("later")
# Sent again now, it would arrive after a later message about its case.
_OVERTAKEN = exists().where(
    _later.c.tenant == deliveries.c.tenant,
    _later.c.recipient == deliveries.c.recipient,
    _later.c.order_key == deliveries.c.order_key,
    _later.c.id > deliveries.c.id,
    _later.c.status == Status.DELIVERED.value,
)


def return_to_queue(runtime: Runtime, connection: Connection, found: Sequence[Match]) -> None:
    """Queues again what failed for a fault that may pass, and pauses a provider whose fault it is."""
    telling = [one for one in found if one.provider in runtime.providers and (one.delivered or one.result)]
    for name in sorted({one.provider for one in telling}):
        state = provider_state.lock(connection, name, runtime.now())
        before = deepcopy(state)
        for match in (one for one in telling if one.provider == name):
            if match.delivered:
                _arrived(state)
            elif match.of_latest_copy and not match.opted_out:
                _failed(runtime, connection, state, match, {one.delivery_id for one in telling})
        if state != before:
            provider_state.save(connection, name, state)


def _arrived(state: ProviderState) -> None:
    tally, pause = state.health.receipt_refusals, state.pause
    if pause and pause.cause == "account_fault" and refusals.run_of(tally, pause.detail, refusals.IN_RECEIPTS):
        state.pause = None
    tally.clear()


def _failed(runtime: Runtime, connection: Connection, state: ProviderState, match: Match, reported: set[int]) -> None:
    """`reported` are the deliveries whose receipts are being applied now."""
    now, detail, tally = runtime.now(), match.detail or "", state.health.receipt_refusals
    row = connection.execute(select(deliveries.c.status, deliveries.c.failures).filter_by(id=match.delivery_id)).one()
    if row.status not in (Status.SENT, Status.UNKNOWN):
        return
    reason, pauses, ids = _REASONS.get(match.result), not match.alone, [match.delivery_id]
    if match.result == Result.PERMANENT and detail and not match.alone:
        # One that has come back before may just be a bad number, so it starts no run and no pause.
        pauses = not row.failures
        if pauses and not refusals.run_of(tally, detail, refusals.IN_RECEIPTS):
            refusals.note(tally, detail, f"{match.tenant} {match.recipient}", match.delivery_id, refusals.IN_RECEIPTS)
            ids += refusals.run_of(tally, detail, refusals.IN_RECEIPTS)
        reason = Reason.ACCOUNT_FAULT if refusals.run_of(tally, detail, refusals.IN_RECEIPTS) else None
    if reason is None:
        return
    if pauses and reason is Reason.ACCOUNT_FAULT:
        state.pause = provider_state.longer(state.pause, account_pause(runtime, match.provider, detail, now))
    elif pauses and reason is Reason.RATE_LIMITED:
        slower = Pause(rate_limit_ends(Outcome(Result.RATE_LIMITED), now), "rate_limited", detail)
        state.pause = provider_state.longer(state.pause, slower)
    waits_for_pause = pauses and reason is not Reason.RETRY
    wait = runtime.providers[match.provider].retry_delay(1 if waits_for_pause else row.failures + 1)
    if wait is None and not waits_for_pause:
        return
    due_at = now + millis(wait) if wait and not waits_for_pause else now
    kept = select(deliveries.c.id).join(messages, messages.c.delivery_id == deliveries.c.id)
    # An earlier one of the run may have been sent again by hand since.
    kept = kept.where(bulk.among(deliveries.c.id, reported) | (deliveries.c.status == "undelivered"))
    chosen = connection.scalars(kept.where(bulk.among(deliveries.c.id, ids), ~_OVERTAKEN))
    transition(
        runtime,
        connection,
        Cause.RETURNED,
        ("id", "status", "reason", "detail", "due_at"),
        [(one, Status.QUEUED, reason, detail or None, due_at) for one in chosen],
        also_set="doubtful = false, last_failure = NULL, follow_up_at = NULL, generation = generation + 1,"
        " failures = failures + :spent",
        spent=int(not waits_for_pause or match.result == Result.PERMANENT),
    )
