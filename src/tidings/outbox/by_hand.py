"""What a person may do to deliveries and providers. Every change is audited."""

from collections import Counter
from dataclasses import dataclass, field, replace

from sqlalchemy import Connection, func, select

from tidings.db import audit, bulk
from tidings.events import announcement_states, sensitive, unplanned
from tidings.events.tables import events
from tidings.model.deliveries import Priority, Status
from tidings.model.errors import InvalidInput, NotFound, did_you_mean
from tidings.model.names import DEFAULT_TENANT
from tidings.model.reasons import Reason
from tidings.model.records import Record
from tidings.model.time import millis
from tidings.outbox import filters, provider_state, queue, unsent
from tidings.outbox.batches import Batch, new_batch
from tidings.outbox.fallbacks import guard
from tidings.outbox.filters import Selection, matching_events
from tidings.outbox.provider_state import UNTIL_RESUMED, Pause
from tidings.outbox.sending.gate import Gate, Send
from tidings.outbox.sending.recording import wake_waiting
from tidings.outbox.tables import deliveries
from tidings.outbox.unsent import Candidate, Requeue
from tidings.rules.schema import DEFAULT_EXPIRY
from tidings.runtime import Runtime

RETRIABLE = (Status.FAILED, Status.QUEUED, Status.SKIPPED, Status.UNDELIVERED, Status.UNKNOWN)
# Another system was sending in those days, or the person said no or had had enough: sending now needs the reason or
# the id to be named.
_HELD_BACK = (
    Reason.SHADOW,
    Reason.MODE_OFF,
    Reason.OPTED_OUT,
    Reason.UNSUBSCRIBED,
    Reason.OVER_LIMIT,
    Reason.NOT_NEEDED,
    Reason.FELL_BACK,
)


@dataclass(slots=True)
class RetryReport(Record):
    # Now queued or, in-app, delivered.
    requeued: int = 0
    # Those that still cannot be sent, by reason.
    left: Counter[str] = field(default_factory=Counter)
    # Of those that were named by id, case or event: the ones that a retry is not for, by status.
    untouched: Counter[str] = field(default_factory=Counter)


@dataclass(slots=True)
class CancelReport(Record):
    # Messages and reminders.
    cancelled: int = 0
    # They get no further attempt, but an earlier one may have sent them.
    unknown: int = 0
    # An attempt is under way, and cannot be stopped. No other follows it.
    being_sent: int = 0


# Why a retry leaves a delivery of this status alone.
NOT_RETRIED = {
    Status.QUEUED: "it is queued already, and not waiting after a failure",
    Status.SENDING: "it is being sent",
    Status.SENT: "it was sent; to send it twice, report a new event",
    Status.DELIVERED: "it arrived; to send it twice, report a new event",
    Status.DIGESTED: "a digest carried it; retry that digest",
    Status.CANCELLED: "it was cancelled, which is final unless it expired; report a new event",
    Status.UNKNOWN: "it may have arrived; name it by id or status to send it again",
    Status.UNDELIVERED: "the provider could not deliver it; name it by id or status to send it again",
    Status.SKIPPED: "it was skipped; mend the cause and plan it again, or name it by id or reason",
}


def stays_held_back(selection: Selection, reason: str | None) -> bool:
    return reason in _HELD_BACK and selection.ids is None and reason != selection.reason


def retry(
    runtime: Runtime, selection: Selection, actor: str, *, dry_run: bool = False, batch_id: str | None = None
) -> RetryReport:
    """Queues deliveries again as they were worded, under their old keys.

    Unless the selection names ids, a status or a reason, that is dead letters and those waiting for a retry. An
    unknown outcome is resent only when named by id or status, since the first may have arrived. One whose time
    has passed is sent only when named by id or by the reason `expired`.
    """
    sends_expired = selection.ids is not None or selection.reason is Reason.EXPIRED
    allowed = (*RETRIABLE, *([Status.CANCELLED] if sends_expired else []))
    if refused := [status for status in selection.statuses if status not in allowed]:
        raise InvalidInput(f"a {refused[0]} delivery cannot be retried; choose from {', '.join(RETRIABLE)}")
    if selection.ids is not None:
        usual: tuple[Status, ...] = allowed
    else:
        usual = (Status.FAILED, Status.QUEUED, *([Status.SKIPPED] if selection.reason else []))
        usual += (Status.CANCELLED,) * sends_expired
    report, batch = RetryReport(), Batch(selection, actor, batch_id or new_batch())
    wanted = selection.statuses or usual
    is_named = selection.ids is not None or bool(selection.reference or selection.event)
    for ids in filters.id_pages(runtime.database, selection if is_named else replace(selection, statuses=wanted)):
        with runtime.database.write() as connection:
            now = runtime.now()
            found = unsent.candidates(connection, ids)
            retriable = {one.id: one for one in found if one.status in wanted and _is_retriable(runtime, one)}
            report.untouched.update(one.status for one in found if is_named and one.id not in retriable)
            chosen = [_requeue(runtime, one, selection, report) for one in retriable.values()]
            requests = [request for request in chosen if request]
            late = {request.id for request in requests if request.expires_at is not None and request.expires_at <= now}
            again = now + millis(DEFAULT_EXPIRY)
            requests = [one._replace(expires_at=again) if one.id in late else one for one in requests]
            # First, so that one which an opt-out still stops keeps that reason, and is not offered as only too old.
            requests = _past_the_gate(runtime, connection, requests, report)
            late &= {one.id for one in requests}
            if late and not sends_expired:
                requests = [one for one in requests if one.id not in late]
                report.left[Reason.EXPIRED] += len(late)
                if not dry_run:
                    unsent.mark_expired(runtime, connection, late)
            report.requeued += len(requests) if dry_run else _apply(runtime, connection, requests, batch)
    return report


def _is_retriable(runtime: Runtime, candidate: Candidate) -> bool:
    if candidate.status == Status.QUEUED:
        return candidate.reason in unsent.BACKING_OFF or _is_stranded(runtime, candidate)
    return candidate.status in RETRIABLE or candidate.reason == Reason.EXPIRED


def _is_stranded(runtime: Runtime, candidate: Candidate) -> bool:
    return candidate.provider is not None and candidate.provider not in runtime.providers


def _requeue(runtime: Runtime, candidate: Candidate, selection: Selection, report: RetryReport) -> Requeue | None:
    providers, stranded = runtime.providers, _is_stranded(runtime, candidate)
    expired = candidate.status in (Status.CANCELLED, Status.UNKNOWN) and candidate.reason == Reason.EXPIRED
    request = Requeue(candidate.id, candidate.status, None, pinned=False, expires_at=candidate.expires_at)
    if candidate.has_message and candidate.digest_group and expired:
        return request
    if not candidate.has_message or candidate.digest_group or stays_held_back(selection, candidate.reason):
        report.left[candidate.reason or Reason.ERASED] += 1
        return None
    if candidate.pinned and candidate.provider and not stranded:
        return request._replace(provider=candidate.provider, pinned=True)
    route = providers.route(candidate.tenant, candidate.channel) if candidate.addressed else []
    if not route:
        report.left[Reason.NO_PROVIDER] += 1
        return None
    return request._replace(provider=route[0])


def _past_the_gate(
    runtime: Runtime, connection: Connection, requests: list[Requeue], report: RetryReport
) -> list[Requeue]:
    """Leaves out those that the checks before a send would end at once, such as for an opt-out."""
    wanted = {request.id: request for request in requests if request.provider}
    claims = [
        # As urgent, or a wait for quiet hours would hide the checks that come after it.
        claim._replace(
            provider=wanted[claim.id].provider or "",
            pinned=wanted[claim.id].pinned,
            expires_at=wanted[claim.id].expires_at,
            priority=Priority.URGENT.rank,
            recalled=False,
            last_failure=None,
        )
        for claim in queue.as_if_claimed(connection, wanted)
    ]
    verdicts = map(Gate(runtime, connection, runtime.configuration(connection), claims, runtime.now()).examine, claims)
    states = (verdict[0] for verdict in verdicts if not isinstance(verdict, Send))
    stopped = {state.id: state.reason for state in states if state.status != Status.QUEUED and state.reason}
    report.left.update(stopped.values())
    return [request for request in requests if request.id not in stopped]


def _apply(runtime: Runtime, connection: Connection, requests: list[Requeue], batch: Batch) -> int:
    if not requests:
        return 0
    for name in sorted({request.provider for request in requests if request.provider}):
        provider_state.resume(connection, name, [*provider_state.FAULTS, "rate_limited"])
    done = unsent.requeue(runtime, connection, requests)
    batch.record(connection, "deliveries.retry", done, runtime.now())
    return len(done)


def cancel(
    runtime: Runtime, selection: Selection, actor: str, *, dry_run: bool = False, batch_id: str | None = None
) -> CancelReport:
    """Cancels what is still waiting. Naming only a case or event also ends its reminders."""
    report, batch = CancelReport(), Batch(selection, actor, batch_id or new_batch())
    if selection.names_events and not selection.names_deliveries:
        # First, so that none of them is planned after its deliveries have been looked for.
        report.cancelled = _cancel_events(runtime, batch, dry_run)
    if selection.statuses and Status.QUEUED not in selection.statuses:
        return report
    if not dry_run:
        with runtime.database.write() as connection:
            guard.recall_unneeded(connection, selection)
    for ids in filters.id_pages(runtime.database, replace(selection, statuses=filters.UNDER_WAY)):
        with runtime.database.write() as connection:
            found = unsent.under_way(connection, ids)
            for _, status, doubtful in found:
                report.being_sent += status == Status.SENDING
                report.unknown += status == Status.QUEUED and doubtful
                report.cancelled += status == Status.QUEUED and not doubtful
            if not dry_run:
                unsent.recall(connection, ids)
                unsent.cancel(runtime, connection, bulk.among(deliveries.c.id, ids), Reason.CANCELLED)
                batch.record(connection, "deliveries.cancel", [one for one, _, _ in found], runtime.now())
    return report


def _cancel_events(runtime: Runtime, batch: Batch, dry_run: bool) -> int:
    with runtime.database.write() as connection:
        chosen = matching_events(connection, batch.selection)
        if dry_run:
            return connection.scalar(select(func.count()).where(chosen, events.c.state == "pending")) or 0
        secrets = sensitive.find_pending(connection, runtime.configuration(connection), chosen)
        count = unplanned.cancel_pending(connection, chosen, Reason.CANCELLED)
        announcement_states.stop_with(connection, chosen)
        sensitive.erase_data(connection, secrets)
        batch.audit(connection, "events.cancel", count, runtime.now())
    return count


def settle(
    runtime: Runtime,
    selection: Selection,
    actor: str,
    *,
    sent: bool,
    dry_run: bool = False,
    batch_id: str | None = None,
) -> int:
    """Records that deliveries of unknown outcome were sent, or were not. Nothing is sent."""
    total, batch = 0, Batch(selection, actor, batch_id or new_batch())
    for ids in filters.id_pages(runtime.database, replace(selection, statuses=[Status.UNKNOWN])):
        if dry_run:
            total += len(ids)
            continue
        with runtime.database.write() as connection:
            if sent:
                done = unsent.mark_sent(runtime, connection, ids, "settled by hand")
            else:
                done = unsent.mark_not_sent(runtime, connection, ids)
            batch.record(connection, "deliveries.settle" if sent else "deliveries.settle_not_sent", done, runtime.now())
        total += len(done)
    return total


def set_paused(runtime: Runtime, provider: str, paused: bool, actor: str) -> None:
    if provider not in runtime.providers:
        raise NotFound(f"there is no provider {provider[:64]!r}.{did_you_mean(provider, runtime.providers)}")
    now = runtime.now()
    with runtime.database.write() as connection:
        if paused:
            provider_state.pause(connection, provider, Pause(UNTIL_RESUMED, "by_hand"), now)
        else:
            provider_state.resume(connection, provider)
            wake_waiting(runtime, connection, provider, by_hand=True)
        for tenant in runtime.providers[provider].settings.tenants or [DEFAULT_TENANT]:
            audit.record(connection, tenant, actor, "provider.pause" if paused else "provider.resume", provider, now)
