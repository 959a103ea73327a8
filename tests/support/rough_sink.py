"""A loopback gateway that takes a while, and now and then hangs, resets, is too busy, or fails after acting."""

import asyncio
import json
import random
import re
import threading
from contextlib import suppress


class RoughSink:
    def __init__(self, busy=10):
        """`busy` is about how many requests in a thousand it refuses."""
        self._busy = busy
        # Parts of the bodies that it acted on, whether or not it then answered.
        self.received = []
        self._random = random.Random(1)
        self._ready = threading.Event()
        self._thread = threading.Thread(target=lambda: asyncio.run(self._serve()))

    def __enter__(self):
        self._thread.start()
        self._ready.wait()
        return self

    def __exit__(self, *_):
        self._loop.call_soon_threadsafe(self._done.set)
        self._thread.join()

    async def _serve(self):
        self._loop, self._done = asyncio.get_running_loop(), asyncio.Event()
        server = await asyncio.start_server(self._talk, "127.0.0.1", 0, backlog=1024)
        self.url = f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}/send"
        self._ready.set()
        await self._done.wait()
        server.close()

    async def _talk(self, reader, writer):
        with suppress(asyncio.IncompleteReadError, asyncio.CancelledError, OSError):
            while await self._answer(reader, writer):
                pass
        writer.transport.abort()

    async def _answer(self, reader, writer):
        head = await reader.readuntil(b"\r\n\r\n")
        body = await reader.readexactly(int(re.search(rb"(?i)content-length: (\d+)", head)[1]))
        [fate] = self._random.choices([200, 503, "reset", "hang", 500, 502, 504], [966, self._busy, 10, 5, 3, 3, 3])
        if fate != 503:
            fields = json.loads(body)
            self.received.append({name: fields[name] for name in ("idempotency_key", "to", "text")})
        if fate == "hang":
            await reader.read()
        if fate in ("reset", "hang"):
            return False
        await asyncio.sleep(0.05)
        writer.write(b"HTTP/1.1 %d Reply\r\nContent-Length: 0\r\n\r\n" % fate)
        return True
