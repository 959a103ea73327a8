"""The processes that a measurement starts on loopback, and ends."""

import json
import os
import socket
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing, contextmanager
from http.client import HTTPConnection
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from tests.support.postgres import PostgresCluster

ROOT = Path(__file__).parents[1]


def wait_until(check: Callable[[], object], every: float = 0.02) -> None:
    deadline = time.monotonic() + 600
    while not check():
        if time.monotonic() > deadline:
            raise TimeoutError("a measurement made no end in ten minutes")
        time.sleep(every)


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def is_listening(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@contextmanager
def running(*command: object, cwd: Path = ROOT, env: Mapping[str, str] = {}, **options: Any) -> Iterator[Any]:
    options.setdefault("stdout", subprocess.DEVNULL)
    with subprocess.Popen(list(map(str, command)), cwd=cwd, env={**os.environ, **env}, text=True, **options) as process:
        try:
            yield process
        finally:
            process.kill()


def python(*arguments: object, **options: Any) -> Any:
    return running(sys.executable, "-m", *arguments, **options)


class Sink:
    def __init__(self, port: int) -> None:
        self.port, self.url = port, f"http://127.0.0.1:{port}/send"

    def tally(self) -> dict[str, Any]:
        with closing(HTTPConnection("127.0.0.1", self.port)) as connection:
            connection.request("GET", "/")
            return json.load(connection.getresponse())

    def wait_for(self, messages: int) -> None:
        wait_until(lambda: self.tally()["distinct"] >= messages)

    def confirm(self, messages: int) -> None:
        tally = self.tally()
        if (tally["distinct"], tally["requests"]) != (messages, messages):
            raise RuntimeError(f"{messages} were due; the sink got {tally['requests']}, with {tally['distinct']} keys")


@contextmanager
def sink(latency_ms: int = 0) -> Iterator[Sink]:
    port = free_port()
    with python("bench.sink", port, latency_ms):
        wait_until(lambda: is_listening(port))
        yield Sink(port)


@contextmanager
def postgresql(**settings: str) -> Iterator[str]:
    with PostgresCluster(durable=True, shared_buffers="512MB", **settings) as cluster:
        yield cluster.url()


@contextmanager
def redis() -> Iterator[str]:
    """It syncs its log once a second, so unlike the databases it may lose what it has acknowledged."""
    port = free_port()
    with TemporaryDirectory() as folder:
        settings = ("--bind", "127.0.0.1", "--port", port, "--save", "", "--appendonly", "yes")
        with running("redis-server", *settings, cwd=Path(folder)):
            wait_until(lambda: is_listening(port))
            yield f"redis://127.0.0.1:{port}/0"


def megabytes(pid: int, measure: str = "VmHWM") -> float:
    """By default, the peak of the process's resident memory."""
    fields = dict(line.split(":", 1) for line in Path(f"/proc/{pid}/status").read_text().splitlines())
    return int(fields[measure].split()[0]) / 1024


def cpu_seconds(pid: int) -> float:
    """Of its living threads. The process's own total is in ticks, which are too coarse for an idle one."""
    return sum(int(path.read_text().split()[0]) for path in Path(f"/proc/{pid}/task").glob("*/schedstat")) / 1e9
