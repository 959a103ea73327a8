"""The gateway that every contender sends to. It runs as a process: `python -m bench.sink PORT LATENCY_MS`."""

import asyncio
import json
import re
import sys
import time
from typing import Any

import httptools
import uvloop

# A text that holds one of these has its time of arrival noted.
_MARK = re.compile(rb"mark-\d+")


class Tally:
    def __init__(self) -> None:
        self.requests = 0
        self.keys: set[bytes] = set()
        self.first = self.last = 0.0
        self.marks: dict[str, float] = {}

    def note(self, key: bytes, body: bytes) -> None:
        self.last = time.time()
        self.first = self.first or self.last
        self.requests += 1
        self.keys.add(key)
        if mark := _MARK.search(body):
            self.marks.setdefault(mark[0].decode(), self.last)

    def as_json(self) -> bytes:
        counts = {"requests": self.requests, "distinct": len(self.keys)}
        return json.dumps({**counts, "first": self.first, "last": self.last, "marks": self.marks}).encode()


class Conversation(asyncio.Protocol):
    """A POST is a message, and a GET asks for the tally."""

    def __init__(self, tally: Tally, latency: float) -> None:
        self._tally, self._latency = tally, latency
        self._parser = httptools.HttpRequestParser(self)
        self._key = self._body = b""

    def connection_made(self, transport: Any) -> None:
        self._transport = transport

    def data_received(self, data: bytes) -> None:
        self._parser.feed_data(data)

    def on_header(self, name: bytes, value: bytes) -> None:
        if name == b"Idempotency-Key":
            self._key = value

    def on_body(self, body: bytes) -> None:
        self._body += body

    def on_message_complete(self) -> None:
        if self._parser.get_method() == b"GET":
            self._answer(self._tally.as_json())
            return
        self._tally.note(self._key, self._body)
        self._key = self._body = b""
        if self._latency:
            asyncio.get_running_loop().call_later(self._latency, self._answer, b"{}")
        else:
            self._answer(b"{}")

    def _answer(self, body: bytes) -> None:
        if not self._transport.is_closing():
            self._transport.write(b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n%s" % (len(body), body))


async def listen(port: int, latency: float) -> None:
    tally, loop = Tally(), asyncio.get_running_loop()
    server = await loop.create_server(lambda: Conversation(tally, latency), "127.0.0.1", port, backlog=4096)
    await server.serve_forever()


if __name__ == "__main__":
    uvloop.run(listen(int(sys.argv[1]), int(sys.argv[2]) / 1000))
