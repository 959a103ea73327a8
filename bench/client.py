"""Posting events as cheaply as possible, since the client shares its two cores with what it measures."""

import asyncio
import json
import re
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import uvloop


@dataclass(frozen=True)
class Client:
    port: int
    key: str

    def post_all(self, bodies: Sequence[Any], connections: int = 1) -> float:
        """Returns the seconds until the last 202."""
        requests = iter([self._request(body) for body in bodies])

        async def post() -> float:
            start = time.time()
            await asyncio.gather(*(self._converse(requests) for _ in range(connections)))
            return time.time() - start

        return uvloop.run(post())

    def post_steadily(self, bodies: Sequence[Any], per_second: int) -> list[float]:
        """Returns the time of each 202. A slow answer does not hold back the next request."""

        async def post(place: int, request: bytes) -> float:
            await asyncio.sleep(place / per_second)
            await self._converse(iter([request]))
            return time.time()

        async def post_each() -> list[float]:
            return await asyncio.gather(*(post(place, self._request(body)) for place, body in enumerate(bodies)))

        return uvloop.run(post_each())

    def _request(self, body: Any) -> bytes:
        text = json.dumps(body)
        return (
            f"POST /v1/events HTTP/1.1\r\nHost: 127.0.0.1\r\nAuthorization: Bearer {self.key}\r\n"
            f"Content-Type: application/json\r\nContent-Length: {len(text)}\r\n\r\n{text}"
        ).encode()

    async def _converse(self, requests: Iterator[bytes]) -> None:
        reader, writer = await asyncio.open_connection("127.0.0.1", self.port)
        for request in requests:
            writer.write(request)
            head = await reader.readuntil(b"\r\n\r\n")
            body = await reader.readexactly(int(re.findall(rb"(?i)content-length: (\d+)", head)[0]))
            if not head.startswith(b"HTTP/1.1 202"):
                raise RuntimeError(f"an event was not accepted: {body.decode()}")
        writer.close()
