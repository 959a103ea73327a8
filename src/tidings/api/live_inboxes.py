"""Telling open inboxes that they have changed, at a cost that does not grow with each one that is open."""

import asyncio
import logging
import os
import time
from collections import Counter
from collections.abc import Hashable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from tidings.api.problems import HttpError
from tidings.inbox import notices
from tidings.inbox.notices import Reader
from tidings.logs import log_failure
from tidings.process.event_loop import wait_at_most
from tidings.runtime import Runtime

MOST_STREAMS_EACH = 20
# Half of the files that the process may open, so that inboxes cannot leave intake without sockets.
_MOST_STREAMS = os.sysconf("SC_OPEN_MAX") // 2 if hasattr(os, "sysconf") else 250
# With no worker in this process, nothing signals a change, so the store is also polled on a timer.
_POLL_SECONDS = 2
_SHORTEST_PAUSE_SECONDS = 0.1
# Pause this many times as long as a poll took, so that under heavy traffic polling takes a tenth of the time.
_PAUSE_FACTOR = 9

log = logging.getLogger(__name__)


@dataclass(eq=False)
class Watch:
    reader: Reader
    changed: asyncio.Event = field(default_factory=asyncio.Event)
    version: Hashable = None


class LiveInboxes:
    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self._watches: set[Watch] = set()
        self._open: Counter[Reader] = Counter()
        self._woken = asyncio.Event()
        self._polling: asyncio.Task[None] | None = None
        self.closed = False

    def wake(self) -> None:
        """Asks for a poll, because the store may have changed."""
        self._woken.set()

    def close(self) -> None:
        self.closed = True
        self.wake()
        for watch in self._watches:
            watch.changed.set()

    @contextmanager
    def watching(self, reader: Reader) -> Iterator[Watch]:
        if self._open[reader] >= MOST_STREAMS_EACH or len(self._watches) >= _MOST_STREAMS:
            raise HttpError(429, "too many live inboxes are open; close one, or poll", headers={"Retry-After": "30"})
        watch = Watch(reader)
        self._watches.add(watch)
        self._open[reader] += 1
        if self._polling is None or self._polling.done():
            self._polling = asyncio.create_task(self._keep_polling())
        try:
            yield watch
        finally:
            self._watches.remove(watch)
            self._open -= Counter([reader])

    async def _keep_polling(self) -> None:
        while self._watches and not self.closed:
            self._woken.clear()
            started = time.monotonic()
            try:
                await self._poll()
            except Exception as error:  # The next poll compares versions, so no change is missed.
                log_failure(log, "inboxes_unread", error)
            pause = max(_SHORTEST_PAUSE_SECONDS, _PAUSE_FACTOR * (time.monotonic() - started))
            await asyncio.sleep(min(pause, _POLL_SECONDS))
            await wait_at_most(self._woken, _POLL_SECONDS)

    async def _poll(self) -> None:
        watches = list(self._watches)
        versions = await asyncio.to_thread(notices.versions, self._runtime, {watch.reader for watch in watches})
        for watch in watches:
            if watch.version != versions[watch.reader]:
                watch.version = versions[watch.reader]
                watch.changed.set()
