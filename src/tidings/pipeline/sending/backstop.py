"""Ending the sends of a plug-in that ignores its own deadline."""

import asyncio
import time

from tidings.model.outcomes import Message, Outcome, Result
from tidings.providers.registry import AnyProvider

_GRACE_SECONDS = 5


class Backstop:
    """Its owner calls `sweep` now and then, which is far cheaper than a timer for each send."""

    def __init__(self) -> None:
        self._deadlines: dict[asyncio.Task[object], float] = {}

    async def send(self, provider: AnyProvider, message: Message) -> Outcome:
        task = asyncio.current_task()
        assert task is not None
        self._deadlines[task] = time.monotonic() + provider.settings.timeout.total_seconds() * 3 + _GRACE_SECONDS
        try:
            return await provider.send(message)
        except asyncio.CancelledError:
            if task in self._deadlines or task.uncancel():
                raise
            return Outcome(Result.UNKNOWN, "the provider did not keep to its timeout")
        finally:
            self._deadlines.pop(task, None)

    def sweep(self) -> None:
        now = time.monotonic()
        for task in [task for task, deadline in self._deadlines.items() if deadline <= now]:
            del self._deadlines[task]
            task.cancel()
