"""Planning accepted events: a retried step, which can be cut short or repeated without losing or doubling anything."""

import logging
import time
from collections import Counter, deque
from collections.abc import Callable, Collection
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import islice

from sqlalchemy import Connection

from tidings.events import case_rows, event_rows, unplanned
from tidings.events.case_rows import Name
from tidings.events.event_rows import StoredEvent
from tidings.events.unplanned import Progress
from tidings.fanout import reminder_rows, spans
from tidings.fanout.jobs import PlanningBatch, PlanningJob, record_progress
from tidings.fanout.reminders import Review, lock_cases
from tidings.logs import log_failure
from tidings.model.deliveries import Status
from tidings.model.errors import InvalidInput, RoleRefused, Unavailable
from tidings.model.events import REMINDER_SOURCE
from tidings.model.privacy import mask
from tidings.model.reasons import Reason
from tidings.model.time import Millis, millis
from tidings.outbox import delivery_rows, ordering, restored
from tidings.outbox.delivery_rows import DeliveryRow, NewDelivery
from tidings.rules.schema import SENSITIVE_EXPIRY
from tidings.runtime import Runtime

BATCH = 200
_URGENT_BATCH = 50
# Deliveries in one commit. A larger audience takes turns with other events, so it cannot hold them up.
_PAGE = 1000
# Each half-planned audience keeps its recipients in memory, so only a few are planned side by side.
_MOST_HALF_PLANNED = 4
_LONGEST_HOLD = 30_000
# How many times as long as a part of an announcement took. Planning flat out would take the core from cases' messages.
_REST = 5
_FIRST_WAIT, _LONGEST_WAIT = 1000, 300_000

log = logging.getLogger(__name__)


def hold_until(runtime: Runtime) -> Millis:
    return runtime.now() + min(millis(runtime.settings.lease), _LONGEST_HOLD)


@dataclass(slots=True)
class _Page:
    """What one commit writes."""

    began_at: Millis
    deliveries: list[NewDelivery] = field(default_factory=list)
    progress: list[Progress] = field(default_factory=list)
    jobs: list[PlanningJob] = field(default_factory=list)
    finished: list[PlanningJob] = field(default_factory=list)
    began_ns: int = field(default_factory=time.time_ns)


class PlanningWorker:
    """One thread's planning. If a method raises, call `abandon` before going on."""

    def __init__(
        self,
        runtime: Runtime,
        statuses: Counter[Status] | None = None,
        unsent: Counter[Reason] | None = None,
        takes: Callable[[str], bool] = lambda tenant: True,
        *,
        paced: bool = False,
    ) -> None:
        """`takes` says which tenants' events it looks for. If `paced`, it rests between an announcement's parts."""
        self._paced = paced
        self._takes = takes
        self._runtime = runtime
        self._jobs: deque[PlanningJob] = deque()
        # Reminders that are due. Each becomes a job once its case has been read.
        self._reminders: list[StoredEvent] = []
        self._statuses = Counter() if statuses is None else statuses
        self._unsent = Counter() if unsent is None else unsent
        self._turn = 0
        # At its last look it took every event that was due.
        self._took_all = False
        # The providers that it has queued messages for. The caller may empty it.
        self.queued_for: set[str] = set()

    @property
    def busy(self) -> bool:
        return bool(self._jobs or self._reminders)

    @property
    def caught_up(self) -> bool:
        """It has planned all that was due at its last step."""
        return self._took_all and not self.busy

    def step(self) -> Millis | None:
        """Takes due events and plans a page. Returns when there is next something to do, if that is known."""
        now = self._runtime.now()
        next_due = self._take_due(now)
        if not self.busy:
            return next_due
        self.advance()
        return now

    def urgent_step(self) -> Millis | None:
        """As `step`, but it leaves what is not urgent for later."""
        now, urgent = self._runtime.now(), PlanningWorker(self._runtime, self._statuses, self._unsent)
        self._took_all = False
        with self._runtime.database.read() as connection:
            if not (tenants := self._with_urgent(connection, now)):
                return None
        with self._runtime.database.write() as connection:
            urgent.begin(connection, self._hold_urgent(connection, tenants, now))
        urgent.advance()
        self._jobs.extendleft(urgent._jobs)
        self._reminders += urgent._reminders
        self.queued_for |= urgent.queued_for
        return now

    def begin(self, connection: Connection, seqs: Collection[int]) -> None:
        """Adds those of the events that are still to be planned, ahead of what it has."""
        if not seqs:
            return
        mine = {job.stored.seq for job in self._jobs} | {stored.seq for stored in self._reminders}
        pending = event_rows.load(connection, set(seqs) - mine, "pending")
        self._reminders += (stored for stored in pending if stored.source == REMINDER_SOURCE)
        batch = PlanningBatch(self._runtime, self._runtime.configuration(connection))
        self._jobs.extendleft(
            reversed(batch.jobs(connection, [one for one in pending if one.source != REMINDER_SOURCE]))
        )

    def advance(self) -> None:
        """Plans and commits one page."""
        if self._reminders:
            self._begin_reminders()
        page = _Page(self._runtime.now())
        while self._jobs and len(page.deliveries) < _PAGE:
            job = self._jobs.popleft()
            page.jobs.append(job)
            if not self._fill(page, job):
                crowded = sum(other.started for other in self._jobs) >= _MOST_HALF_PLANNED
                (self._jobs.appendleft if crowded else self._jobs.append)(job)
        if page.jobs:
            self._commit(page)

    def abandon(self) -> None:
        """Forgets half-done work, which is then planned again from its start."""
        seqs = [job.stored.seq for job in self._jobs] + [stored.seq for stored in self._reminders]
        self._jobs.clear()
        self._reminders.clear()
        if seqs:
            # If this fails too, the holds end by themselves.
            with suppress(Unavailable), self._runtime.database.write() as connection:
                unplanned.release_holds(connection, seqs)

    def _begin_reminders(self) -> None:
        """In a transaction of its own, since a case must be locked before any of its rows."""
        runtime, seqs = self._runtime, {stored.seq for stored in self._reminders}
        with runtime.database.write() as connection:
            lock_cases(connection, self._reminders)
            # Read before the facts, so that an erasure in between is noticed when the messages are stored.
            batch = PlanningBatch(runtime, runtime.configuration(connection))
            review = Review(runtime, connection, seqs)
            review.carry_out()
            now = runtime.now()
            due = [stored for stored in event_rows.load(connection, seqs, "pending") if stored.order_at <= now]
            jobs = batch.jobs(connection, review.with_facts(due))
            if put_off := seqs.difference(job.stored.seq for job in jobs):
                unplanned.release_holds(connection, put_off)
        self._reminders.clear()
        self._jobs += jobs

    def _take_due(self, now: Millis) -> Millis | None:
        self._took_all = False
        with self._runtime.database.read() as connection:
            waiting = {tenant: at for tenant, at in unplanned.waiting(connection, now).items() if self._takes(tenant)}
            due = [tenant for tenant, due_at in waiting.items() if due_at <= now]
            urgent = self._with_urgent(connection, now) if due and len(self._jobs) < 2 * BATCH else []
        if not all(job.started for job in self._jobs):
            due = []
        if not (due or urgent):
            return min(waiting.values(), default=None)
        until = hold_until(self._runtime)
        with self._runtime.database.write() as connection:
            first = self._hold_urgent(connection, urgent, now)
            held = [(unplanned.hold(connection, tenant, most, now, until), most) for tenant, most in self._shares(due)]
            self.begin(connection, [seq for seqs, _ in held for seq in seqs])
            self.begin(connection, first)
        self._took_all = bool(due) and all(len(seqs) < most for seqs, most in held)
        return now

    def _with_urgent(self, connection: Connection, now: Millis) -> list[str]:
        return list(filter(self._takes, unplanned.tenants_with_urgent(connection, now)))[:_URGENT_BATCH]

    def _hold_urgent(self, connection: Connection, tenants: list[str], now: Millis) -> list[int]:
        until = hold_until(self._runtime)
        return [
            seq
            for tenant in tenants
            for seq in unplanned.hold_urgent(connection, tenant, _URGENT_BATCH // len(tenants), now, until)
        ]

    def _shares(self, tenants: list[str]) -> list[tuple[str, int]]:
        """Tenants share each batch, so that one tenant's flood does not hold up the others."""
        if not tenants:
            return []
        self._turn += 1
        start = self._turn % len(tenants)
        served = (tenants[start:] + tenants[:start])[:BATCH]
        return [(tenant, BATCH // len(served)) for tenant in served]

    def _fill(self, page: _Page, job: PlanningJob) -> bool:
        """Adds the job's next deliveries, and says whether it has ended."""
        job.started = True
        made: list[NewDelivery] = []
        refusal = None
        try:
            made.extend(islice(job.deliveries, _PAGE))
        except RoleRefused as error:
            # Unlike an outage it will not pass by itself, so those who are known do not wait.
            refusal = error
        except Exception as error:  # One event, whatever is wrong with it, must not stop the others.
            page.progress.append(self._after_failure(job, error))
            return True
        page.deliveries += made
        job.withdraws = job.withdraws or any(row.withdraw_on_move for row, _ in made)
        stored, now = job.stored, self._runtime.now()
        if refusal:
            page.progress.append(self._after_failure(job, refusal))
            return True
        if len(made) == _PAGE:
            page.progress.append(Progress(stored.seq, "pending", now, hold_until(self._runtime), 0, job.withdraws))
            return False
        page.finished.append(job)
        page.progress.append(job.done(now))
        return True

    def _after_failure(self, job: PlanningJob, error: Exception) -> Progress:
        stored, now, job.failed = job.stored, self._runtime.now(), True
        job.story.notes = (
            [mask(str(error))] if isinstance(error, Unavailable | InvalidInput) else [type(error).__name__]
        )
        if isinstance(error, InvalidInput):
            self._unsent[Reason.INVALID_EVENT] += 1
            return Progress(stored.seq, "cancelled", now, 0, 0, job.is_reminder, Reason.INVALID_EVENT, job.story_json())
        reason = Reason.DIRECTORY_DOWN if isinstance(error, Unavailable) else Reason.PLANNING_ERROR
        reason = Reason.ROLE_REFUSED if isinstance(error, RoleRefused) else reason
        log_failure(log, "planning_postponed", error, event_seq=stored.seq, tenant=stored.tenant)
        self._unsent[reason] += 1
        due_at = now + min(_FIRST_WAIT << min(stored.failures, 20), _LONGEST_WAIT)
        if job.story.sensitive:
            due_at = min(due_at, job.story.worthless_at or stored.order_at + millis(SENSITIVE_EXPIRY))
            if due_at <= now:
                return Progress(stored.seq, "cancelled", now, reason=Reason.EXPIRED, story=job.story_json())
        return Progress(stored.seq, "pending", due_at, 0, stored.failures + 1, job.withdraws, reason, job.story_json())

    def _commit(self, page: _Page) -> None:
        runtime = self._runtime
        with runtime.database.write() as connection:
            followed = _followed(connection, page.jobs)
            lock_cases(connection, followed)
            fired = [job.stored for job in page.jobs if job.is_reminder]
            if changed := reminder_rows.changed_since_read(connection, fired):
                unplanned.release_holds(connection, changed)
            progress, now = [one for one in page.progress if one.seq not in changed], runtime.now()
            next_part_at = now + _REST * (now - page.began_at) if self._paced else None
            live = record_progress(connection, progress, page.jobs, next_part_at)
            if found := [(job.stored.seq, job.story.from_state) for job in page.jobs if job.story.from_state]:
                unplanned.record_from_states(connection, found)
            review = Review(runtime, connection, [one.seq for one in followed], in_full=True) if followed else None
            watched = [job.stored for job in page.jobs if job.withdraws]
            outdated = review.outdated(watched) if review else {}
            new = [one for one in page.deliveries if one[0].event_seq in live]
            at_once = {row.event_seq for row, _ in new if row.status == Status.DELIVERED}
            early = ordering.behind_unplanned(connection, at_once)
            new = [(_as_of_now(row, outdated, early), message) for row, message in new]
            delivery_rows.add(runtime, connection, new)
            finished = [job for job in page.finished if job.stored.seq in live]
            restored.hold_planned(runtime, connection, [job.stored.seq for job in page.jobs if job.restored])
            if review:
                self.begin(connection, review.carry_out(watched))

        for job in page.jobs:
            if job.stored.seq not in live and job in self._jobs:
                self._jobs.remove(job)
        if runtime.tracer:
            spans.record(runtime.tracer, page.jobs, page.progress, new, live, page.began_ns)
        self.queued_for.update(row.provider for row, _ in new if row.provider and row.status == Status.QUEUED)
        self._statuses.update(Status(row.status) for row, _ in new)
        self._unsent.update(job.story.reason for job in finished if job.story.reason)


def _followed(connection: Connection, jobs: list[PlanningJob]) -> list[StoredEvent]:
    """The events whose case matters. Under rules that follow no case, a move may still end what earlier rules left."""
    followed = [job.stored for job in jobs if job.follows_case or job.is_reminder]
    others = (job.stored for job in jobs if not (job.follows_case or job.is_reminder))
    moves = [(Name(one.tenant, one.reference), one) for one in others if one.reference and one.to_state]
    watched = case_rows.with_any_watched(connection, {name for name, _ in moves})
    return followed + [stored for name, stored in moves if name in watched]


def _as_of_now(row: DeliveryRow, outdated: dict[int, Reason], early: set[int]) -> DeliveryRow:
    """Takes in what has happened to the case while the event was being planned."""
    if row.withdraw_on_move and row.event_seq in outdated and row.status in (Status.QUEUED, Status.DELIVERED):
        return row._replace(status=Status.CANCELLED, reason=outdated[row.event_seq])
    # An in-app notice goes through the queue if it would otherwise overtake an earlier event of its case.
    return row._replace(status=Status.QUEUED) if row.event_seq in early and row.status == Status.DELIVERED else row
