"""Running a pass or a worker on an event loop."""

import asyncio
import signal
import sys
from collections.abc import Coroutine, Iterable
from contextlib import suppress
from typing import Any, Protocol, TypeVar

ResultT = TypeVar("ResultT", covariant=True)


class Stoppable(Protocol[ResultT]):
    async def run(self) -> ResultT: ...

    def stop(self) -> None: ...


def run(work: Coroutine[Any, Any, ResultT]) -> ResultT:
    if sys.platform == "win32":
        return asyncio.run(work)
    import uvloop

    return uvloop.run(work)


def run_until_signalled(work: Stoppable[ResultT]) -> ResultT:
    """For a command's main thread. SIGTERM or Ctrl-C drains it; a second one ends it at once."""

    async def main() -> ResultT:
        loop = asyncio.get_running_loop()

        def drain(number: int, _: object) -> None:
            signal.signal(number, signal.SIG_DFL)
            loop.call_soon_threadsafe(work.stop)

        before = {number: signal.signal(number, drain) for number in (signal.SIGINT, signal.SIGTERM)}
        try:
            return await work.run()
        finally:
            for number, handler in before.items():
                signal.signal(number, handler)

    # At Python's 5 ms, every callback of the loop and every row of a query waits that long for the planner's thread.
    sys.setswitchinterval(0.0005)
    return run(main())


async def wait_at_most(event: asyncio.Event, seconds: float | None) -> None:
    with suppress(TimeoutError):
        async with asyncio.timeout(seconds):
            await event.wait()


class ServiceGroup:
    """When one part ends, the others are drained: half a service would look alive and do nothing."""

    def __init__(self, parts: Iterable[Stoppable[None] | None]) -> None:
        self._parts = [part for part in parts if part is not None]
        self._stopped = False

    async def run(self) -> None:
        for ended in await asyncio.gather(*map(self._run, self._parts), return_exceptions=True):
            if ended is not None:
                raise ended

    def stop(self) -> None:
        if not self._stopped:
            self._stopped = True
            for part in self._parts:
                part.stop()

    async def _run(self, part: Stoppable[None]) -> None:
        try:
            await part.run()
        finally:
            self.stop()
