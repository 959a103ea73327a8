"""The long-running worker: it plans and sends whenever there is work."""

import asyncio
import logging
import threading
import time
from collections.abc import Callable, Collection
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import NamedTuple

from tidings.db import signals
from tidings.events import unplanned
from tidings.fanout.planning_worker import PlanningWorker
from tidings.logs import log_failure
from tidings.model.errors import Unavailable
from tidings.model.names import is_within
from tidings.model.time import Millis
from tidings.outbox import queue
from tidings.outbox.receipts import follow_ups, receipt_rows
from tidings.outbox.sending.recording import EndedClaim
from tidings.outbox.sending.sender import IDLE_SECONDS, Budget, Sender
from tidings.process.event_loop import wait_at_most
from tidings.runtime import Periodic, Runtime
from tidings.worker import maintenance
from tidings.worker.single_pass import Fate, fate_of, run_periodic

_MAINTENANCE_SECONDS = 2.0
_YIELD_SECONDS = 0.1
# However busy intake is, events that are not urgent are planned this often.
_LONGEST_YIELD_SECONDS = 2.0

log = logging.getLogger(__name__)


class _Work(NamedTuple):
    """What waits in the store."""

    events: bool = False
    providers: Collection[str] = ()
    follow_ups: bool = False


class Worker:
    """Any number may run against one store. `wake` and `stop` are for the thread of its event loop."""

    def __init__(self, runtime: Runtime, listener: Callable[[EndedClaim, Fate], None] | None = None) -> None:
        self._runtime = runtime
        self._listener = listener
        self._senders = {name: Sender(runtime, name, self._on_ended, Budget()) for name in runtime.providers}
        # Each with the signal that events may be waiting for it.
        self._plannings = {planning: asyncio.Event() for planning in _plannings(runtime)}
        self._added_senders: list[asyncio.Task[None]] = []
        self._store_changed = asyncio.Event()
        self._follow_ups_waiting = asyncio.Event()
        self._busy_intake_until = 0.0
        self._stopped = asyncio.Event()
        # Also told whenever the store may have changed.
        self.watchers: list[Callable[[], None]] = []

    def wake(self) -> None:
        self._store_changed.set()
        self._tell_watchers()

    def hear_intake(self, crowded: bool) -> None:
        """Events were stored in this process. While many requests wait on intake, planning yields the CPU to them."""
        if crowded:
            self._busy_intake_until = time.monotonic() + _YIELD_SECONDS
        self._wake_plannings()

    def stop(self) -> None:
        """Claims no more. `run` returns once what is in flight has been recorded."""
        self._stopped.set()
        self._wake_plannings()
        self._store_changed.set()
        self._follow_ups_waiting.set()
        for sender in self._senders.values():
            sender.stop()

    async def run(self) -> None:
        runtime, loop, done = self._runtime, asyncio.get_running_loop(), threading.Event()

        def changed() -> None:
            loop.call_soon_threadsafe(self.wake)

        # If the database has just gone, a pause still ends by itself within minutes.
        with suppress(Unavailable):
            await asyncio.to_thread(maintenance.resume_if_settings_changed, runtime)
        # Threads of their own, so that a slow directory or consent source cannot starve the leases' upkeep.
        with ThreadPoolExecutor(3 + len(self._plannings) + len(runtime.periodic), "tidings") as self._threads:
            self._threads.submit(signals.watch, runtime.database, changed, done)
            log.info("worker_started")
            try:
                ends = await asyncio.gather(
                    *(self._plan(*one) for one in self._plannings.items()),
                    self._dispatch(),
                    self._maintain(),
                    self._follow_up(),
                    *(self._periodically(task) for task in runtime.periodic),
                    *(sender.run(until_idle=False) for sender in self._senders.values()),
                    return_exceptions=True,
                )
                ends += await asyncio.gather(*self._added_senders, return_exceptions=True)
            finally:
                done.set()
                await runtime.providers.close()
        for error in filter(None, ends):
            raise error
        log.info("worker_stopped")

    async def _plan(self, planning: PlanningWorker, events_waiting: asyncio.Event) -> None:
        loop, last_turn = asyncio.get_running_loop(), 0.0
        while not self._stopped.is_set():
            events_waiting.clear()
            yielding = time.monotonic() < min(self._busy_intake_until, last_turn + _LONGEST_YIELD_SECONDS)
            next_due = await loop.run_in_executor(self._threads, self._plan_a_page, planning, yielding)
            last_turn = last_turn if yielding else time.monotonic()
            wait = None if next_due is None else (next_due - self._runtime.now()) / 1000
            if wait is not None and wait <= 0:
                self._wake_senders(planning.queued_for)
                if not planning.queued_for:
                    # An event with no messages still frees the later ones of its case, and that signals nothing.
                    self._store_changed.set()
                planning.queued_for.clear()
                self._tell_watchers()
                if planning.caught_up:
                    await events_waiting.wait()
            elif yielding:
                await wait_at_most(self._stopped, _YIELD_SECONDS)
            else:
                await wait_at_most(events_waiting, wait)
        # Others need not wait for the holds of what this worker had begun.
        await loop.run_in_executor(self._threads, planning.abandon)

    def _plan_a_page(self, planning: PlanningWorker, only_if_urgent: bool) -> Millis | None:
        try:
            return planning.urgent_step() if only_if_urgent else planning.step()
        except Exception as error:  # The events stay pending.
            log_failure(log, "planning_interrupted", error)
            planning.abandon()
            return None

    async def _dispatch(self) -> None:
        """One look at the store finds who has work, so that the others cost nothing while they are idle."""
        while not self._stopped.is_set():
            self._store_changed.clear()
            work = await asyncio.get_running_loop().run_in_executor(self._threads, self._find_work)
            if work.events:
                self._wake_plannings()
            if work.follow_ups:
                self._follow_ups_waiting.set()
            self._wake_senders(work.providers)
            await wait_at_most(self._store_changed, IDLE_SECONDS)

    def _find_work(self) -> _Work:
        try:
            with self._runtime.database.read() as connection:
                now = self._runtime.now()
                # A planner that is woken early waits for the very moment.
                soon = now + IDLE_SECONDS * 1000
                return _Work(
                    any(due_at <= soon for due_at in unplanned.waiting(connection, now).values()),
                    queue.providers_in_demand(connection),
                    receipt_rows.any_follow_up_due(connection, now),
                )
        except Unavailable as error:  # It comes round again.
            log_failure(log, "outbox_unavailable", error)
            return _Work()
        except Exception as error:  # A fault in one question must not stop all work.
            log_failure(log, "outbox_unavailable", error)
            return _Work(True, list(self._runtime.providers), True)

    async def _maintain(self) -> None:
        loop = asyncio.get_running_loop()
        while not self._stopped.is_set():
            try:
                for ended in await loop.run_in_executor(self._threads, maintenance.run_maintenance, self._runtime):
                    self._on_ended(ended, True)
            except Exception as error:  # It comes round again.
                log_failure(log, "chore_failed", error)
            await wait_at_most(self._stopped, _MAINTENANCE_SECONDS)

    async def _follow_up(self) -> None:
        while not self._stopped.is_set():
            self._follow_ups_waiting.clear()
            try:
                if await follow_ups.follow_up(self._runtime):
                    continue
            except Exception as error:  # It comes round again.
                log_failure(log, "chore_failed", error)
                await wait_at_most(self._stopped, _MAINTENANCE_SECONDS)
            await self._follow_ups_waiting.wait()

    async def _periodically(self, task: Periodic) -> None:
        while not self._stopped.is_set():
            began = time.monotonic()
            more = await asyncio.get_running_loop().run_in_executor(self._threads, run_periodic, task)
            # Resting as long as a step took leaves half of the store's time to everything else.
            await wait_at_most(self._stopped, time.monotonic() - began if more else task.every.total_seconds())

    def _wake_plannings(self) -> None:
        for events_waiting in self._plannings.values():
            events_waiting.set()

    def _wake_senders(self, providers: Collection[str]) -> None:
        for name in providers:
            if name in self._senders:
                self._senders[name].wake()
            elif name in self._runtime.providers and not self._stopped.is_set():
                # An extension has added it since the worker started.
                self._senders[name] = Sender(self._runtime, name, self._on_ended, Budget())
                self._added_senders.append(asyncio.create_task(self._senders[name].run(until_idle=False)))

    def _tell_watchers(self) -> None:
        for watcher in self.watchers:
            watcher()

    def _on_ended(self, ended: EndedClaim, held: bool) -> None:
        fate, claim = fate_of(ended, held), ended.claim
        level = logging.DEBUG if fate == "sent" else logging.INFO
        if log.isEnabledFor(level):
            fields = {"delivery": claim.id, "provider": claim.provider, "reason": ended.settlement[0].reason}
            log.log(level, f"delivery_{fate}", extra=fields | {"tenant": claim.tenant, "channel": claim.channel})
        if self._listener:
            self._listener(ended, fate)


def _plannings(runtime: Runtime) -> list[PlanningWorker]:
    """Where only some tenants use an outside directory, the others are planned apart, so that it cannot delay them."""
    bounds = runtime.settings.directory.tenants if runtime.settings.directory else ()
    if not bounds:
        return [PlanningWorker(runtime, paced=True)]

    def uses_it(tenant: str) -> bool:
        return any(is_within(tenant, bound) for bound in bounds)

    return [PlanningWorker(runtime, takes=takes, paced=True) for takes in (uses_it, lambda tenant: not uses_it(tenant))]
