"""The API, the console and a worker in one process."""

import asyncio
import socket
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

import uvicorn
from fastapi import FastAPI

from tidings.api.app import create_api, prefix_of
from tidings.api.connections import LimitedHttp, counting_requests
from tidings.api.live_inboxes import LiveInboxes
from tidings.console import site
from tidings.db.startup import once_available
from tidings.kafka.reader import intake_for
from tidings.model.errors import Unavailable
from tidings.process import event_loop
from tidings.process.event_loop import ServiceGroup
from tidings.runtime import Runtime
from tidings.worker.service import Worker

LOOPBACK = ("127.0.0.1", "::1")
# For requests under way when the service is told to stop. Sends in flight have their providers' own deadlines.
_DRAIN_SECONDS = 10
# Longer than a proxy keeps an idle connection, or it would now and then send a request into one that is closing.
_KEEP_ALIVE_SECONDS = 75


def create_app(runtime: Runtime) -> FastAPI:
    app = create_api(runtime)
    site.install(app, runtime)
    return app


class Server(ServiceGroup):
    """It holds its port from the start, so that a port in use is an error before anything runs. Port 0 is any."""

    def __init__(
        self,
        runtime: Runtime,
        host: str = "127.0.0.1",
        port: int = 8000,
        *,
        worker: bool = True,
        trusted_proxies: Sequence[str] = LOOPBACK,
    ) -> None:
        self.app = create_app(runtime)
        background = [_worker_for(self.app, runtime), intake_for(runtime)] if worker else []
        listener = _listen(host, port)
        super().__init__([_HttpService(self.app, listener, trusted_proxies), *background])
        shown = {"0.0.0.0": "127.0.0.1", "::": "[::1]"}.get(host, f"[{host}]" if ":" in host else host)
        self.url = f"http://{shown}:{listener.getsockname()[1]}{prefix_of(runtime)}"


def serve(
    runtime: Runtime,
    host: str = "127.0.0.1",
    port: int = 8000,
    *,
    worker: bool = True,
    trusted_proxies: Sequence[str] = LOOPBACK,
    on_ready: Callable[[str], None] | None = None,
) -> None:
    """Runs until SIGTERM or Ctrl-C, then drains. `on_ready` is given the local address."""
    server = Server(runtime, host, port, worker=worker, trusted_proxies=trusted_proxies)
    public = runtime.settings.public_url
    print(
        f"Tidings is at {server.url}" + (f", and for others at {public}" if public not in (None, server.url) else ""),
        flush=True,
    )
    if link := once_available(runtime.database, lambda: site.first_run_link(runtime, public or server.url)):
        print(f"Create the first administrator at {link}", flush=True)
    if on_ready:
        on_ready(server.url)
    event_loop.run_until_signalled(server)


def _worker_for(app: FastAPI, runtime: Runtime) -> Worker:
    worker = Worker(runtime, app.state.counters.count_send)
    worker.watchers.append(app.state.live.wake)
    app.state.commits.on_commit.append(worker.hear_intake)
    return worker


class _HttpService:
    def __init__(self, app: FastAPI, listener: socket.socket, trusted_proxies: Sequence[str]) -> None:
        config = uvicorn.Config(
            counting_requests(app),
            http=LimitedHttp,
            ws="none",
            log_config=None,
            access_log=False,
            server_header=False,
            forwarded_allow_ips=list(trusted_proxies),
            timeout_keep_alive=_KEEP_ALIVE_SECONDS,
            timeout_graceful_shutdown=_DRAIN_SECONDS,
        )
        self._server = _Uvicorn(config)
        self._listener = listener
        self._live: LiveInboxes = app.state.live

    async def run(self) -> None:
        await self._server.serve([self._listener])

    def stop(self) -> None:
        self._server.stop()
        # A stream never ends by itself. Its browser reconnects, to whichever process is there by then.
        self._live.close()


class _Uvicorn(uvicorn.Server):
    def __init__(self, config: uvicorn.Config) -> None:
        super().__init__(config)
        self._stopped = asyncio.Event()

    def stop(self) -> None:
        self.should_exit = True
        self._stopped.set()

    async def main_loop(self) -> None:
        """It sets the Date header once a second. Uvicorn's own loop wakes ten times as often, to look for a signal."""
        while not await self.on_tick(0):
            await event_loop.wait_at_most(self._stopped, 1)

    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        """`run_until_signalled` handles them, so that the worker and the HTTP server drain together."""
        yield


def _listen(host: str, port: int) -> socket.socket:
    try:
        listener = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except (OSError, TypeError) as error:
        cause = getattr(error, "strerror", None) or "that is not a host name"
        cause = cause.partition(" (while")[0].lower()
        raise Unavailable(
            f"cannot listen on {host!r}, port {port}: {cause}. Choose another --host or --port."
        ) from None
    # A reply's head and body are written apart. Connections inherit this.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener
