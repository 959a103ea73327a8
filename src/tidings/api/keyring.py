"""Knowing a caller by their key, without a query for each request."""

import asyncio

from tidings.model.errors import Unavailable
from tidings.model.time import Millis
from tidings.pipeline.identity import access
from tidings.pipeline.identity.access import Caller
from tidings.pipeline.runtime import Runtime

# Also how long a revoked key may still be honoured.
_TRUSTED_MILLIS = 1000
_PATIENCE_SECONDS = 20


class Keyring:
    """Only live keys are remembered, so a new key works at once and guesses take up no room."""

    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self._known: dict[str, tuple[Caller, Millis]] = {}
        self._asking: dict[str, asyncio.Task[Caller | None]] = {}

    async def caller(self, key: str) -> Caller | None:
        if not key.startswith(access.KEY_PREFIX):
            return None
        digest = access.digest_of(key)
        known = self._known.get(digest)
        if known and 0 <= self._runtime.now() - known[1] < _TRUSTED_MILLIS:
            return known[0]
        if digest not in self._asking:
            self._asking[digest] = asyncio.create_task(self._ask(digest))
        try:
            return await asyncio.wait_for(asyncio.shield(self._asking[digest]), _PATIENCE_SECONDS)
        except TimeoutError:
            raise Unavailable("the database did not answer in time") from None

    async def _ask(self, digest: str) -> Caller | None:
        asked_at = self._runtime.now()
        self._known.pop(digest, None)
        try:
            caller = await asyncio.to_thread(access.caller_of, self._runtime, digest)
        finally:
            del self._asking[digest]
        if caller:
            self._known[digest] = caller, asked_at
        return caller
