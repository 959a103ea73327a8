"""Several long-running parts as one."""

import asyncio
from collections.abc import Iterable

from tidings.pipeline.running.looping import Stoppable


class Together:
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
