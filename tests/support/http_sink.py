"""A real HTTP server on loopback that records requests and answers as it is told.

with HttpSink() as sink:
    sink.answer(Reply(429, headers={"Retry-After": "30"}), Reply(hang=True), Reply(reset=True))
    ...  # send to sink.url, with `egress: LOOPBACK`
    assert sink.requests[0].json["to"] == "+15005550006"
"""

import json
import socket
import struct
import threading
from collections import deque
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from email.message import Message
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit

LOOPBACK = {"allow_http": True, "allow_networks": ["127.0.0.0/8"]}


@dataclass
class Reply:
    status: int = 200
    # Bytes and text go as they are, and anything else as JSON.
    body: object = b""
    headers: dict = field(default_factory=dict)
    # Wait for `sink.release()` before answering.
    hang: bool = False
    # Read the request, then reset the connection.
    reset: bool = False
    # Promise more of the body than is sent, then close.
    cut_short: bool = False


@dataclass
class Request:
    method: str
    target: str
    # Names match in any case.
    headers: Message
    body: bytes
    # Equal for requests that shared a connection.
    client_port: int

    @property
    def path(self):
        return urlsplit(self.target).path

    @property
    def query(self):
        return dict(parse_qsl(urlsplit(self.target).query, keep_blank_values=True))

    @property
    def form(self):
        return dict(parse_qsl(self.body.decode(), keep_blank_values=True))

    @property
    def json(self):
        return json.loads(self.body)


class HttpSink:
    """Replies queued by `answer` come first. After them `respond` holds: a Reply, or a function of the Request."""

    def __init__(self, respond=None, tls=None):
        self.respond = respond or Reply()
        self.requests = []
        self._queued = deque()
        self._arrived = threading.Condition()
        self._released = threading.Event()
        self._connections = set()
        self._server = _Server(("127.0.0.1", 0), _Handler)
        self._server.sink = self
        if tls:
            self._server.socket = tls.wrap_socket(self._server.socket, server_side=True)
        self.port = self._server.server_address[1]
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self.port}"

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.stop()

    def answer(self, *replies):
        self._queued.extend(Reply(reply) if isinstance(reply, int) else reply for reply in replies)

    def release(self):
        """Lets every hanging reply go, now and from now on."""
        self._released.set()

    def wait_for(self, count, timeout=30):
        with self._arrived:
            assert self._arrived.wait_for(lambda: len(self.requests) >= count, timeout), "too few requests arrived"
        return self.requests

    def stop(self):
        self._server.shutdown()
        self._server.server_close()
        for connection in list(self._connections):
            with suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)
        self.release()

    def _reply_to(self, request):
        with self._arrived:
            self.requests.append(request)
            self._arrived.notify_all()
            reply = self._queued.popleft() if self._queued else self.respond
        return reply(request) if callable(reply) else reply


@contextmanager
def refusing_port():
    """A loopback port that refuses connections. It stays bound, so that nothing else can come to listen there."""
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield held.getsockname()[1]


class _Server(ThreadingHTTPServer):
    request_queue_size = 1024


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self):
        self.server.sink._connections.add(self.connection)
        with suppress(OSError):
            super().handle()
        self.server.sink._connections.discard(self.connection)

    def _serve(self):
        sink = self.server.sink
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        reply = sink._reply_to(Request(self.command, self.path, self.headers, body, self.client_address[1]))
        if reply.hang:
            sink._released.wait()
        if reply.reset:
            self.connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
            self.rfile.close()
            self.connection.close()
            self.close_connection = True
        else:
            self._write(reply)

    def _write(self, reply):
        body, headers = reply.body, reply.headers
        if not isinstance(body, bytes | str):
            body, headers = json.dumps(body), {"Content-Type": "application/json", **headers}
        body = body.encode() if isinstance(body, str) else body
        self.send_response(reply.status)
        for name, value in {"Content-Length": len(body) + reply.cut_short, **headers}.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(body)
        self.close_connection |= reply.cut_short

    do_GET = do_POST = do_PUT = do_PATCH = do_DELETE = _serve

    def log_message(self, *_):
        pass
