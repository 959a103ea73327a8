"""Measurements of `tidings serve` on SQLite: API, console and worker in one process."""

import statistics
import subprocess
import sys
import time
import timeit
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

from bench import servers, work
from bench.client import Client

_CONNECTIONS = 64
_BACKLOG = 100_000


@contextmanager
def served(site: work.Site, sink: servers.Sink) -> Iterator[tuple[Client, int]]:
    """Yields a client and the process's id, once a first message has gone all the way."""
    create = [sys.executable, "-m", "tidings", "keys", "create", "bench", "--role", "sender"]
    key = subprocess.run(create, cwd=site.folder, capture_output=True, text=True, check=True).stdout.strip()
    port = servers.free_port()
    with servers.python("tidings", "serve", "--port", port, cwd=site.folder, stderr=subprocess.DEVNULL) as process:
        servers.wait_until(lambda: servers.is_listening(port))
        client = Client(port, key)
        client.post_all([work.event("URGENT", 0)])
        sink.wait_for(1)
        yield client, process.pid


def intake_rate(batch: int) -> float:
    """Events a second, while the same process plans and sends them."""
    count = 10_000 if batch == 1 else 40_000
    events = [work.event("ONE", number) for number in range(count)]
    bodies = events if batch == 1 else [events[first : first + batch] for first in range(0, count, batch)]
    with servers.sink() as sink, work.site(sink) as site, served(site, sink) as (client, _):
        return count / client.post_all(bodies, _CONNECTIONS)


def latency_p99() -> float:
    """Milliseconds from the 202 to the sink, at 100 events a second."""
    marks = [f"mark-{number}" for number in range(2000)]
    with servers.sink() as sink, work.site(sink) as site, served(site, sink) as (client, _):
        accepted = client.post_steadily([work.event("ONE", n, mark) for n, mark in enumerate(marks)], per_second=100)
        sink.wait_for(len(marks) + 1)
        arrived = sink.tally()["marks"]
    waits = [arrived[mark] - at for mark, at in zip(marks, accepted, strict=True)]
    return 1000 * statistics.quantiles(waits, n=100)[-1]


def urgent_wait() -> float:
    """Milliseconds for the slowest of five urgent messages, behind a backlog that is half planned and half not."""
    events = [work.event("CREW", number) for number in range(_BACKLOG // work.CREW)]
    planned, unplanned = events[::2], events[1::2]
    marks = [f"mark-{number}" for number in range(1, 6)]
    with servers.sink(100) as sink, work.site(sink) as site:
        site.tidings.emit(planned)
        with served(site, sink) as (client, _):
            client.post_all([unplanned[first : first + 1000] for first in range(0, len(unplanned), 1000)])
            accepted = client.post_steadily([work.event("URGENT", n, m) for n, m in enumerate(marks, 1)], per_second=2)
            servers.wait_until(lambda: len(sink.tally()["marks"]) == len(marks))
            arrived = sink.tally()["marks"]
    return 1000 * max(arrived[mark] - at for mark, at in zip(marks, accepted, strict=True))


def one_large_role(people: int) -> dict[str, float]:
    with servers.sink() as sink, work.site(sink, crew=people) as site:  # noqa: SIM117
        with served(site, sink) as (client, pid):
            start = time.time()
            client.post_all([work.event("CREW", 1, "mark-1")])
            servers.wait_until(lambda: sink.tally()["distinct"] > people, every=0.1)
            sink.confirm(people + 1)
            tally = sink.tally()
            return {
                "first message, ms": 1000 * (tally["marks"]["mark-1"] - start),
                "seconds": tally["last"] - start,
                "MB": servers.megabytes(pid),
            }


def idle() -> dict[str, float]:
    seconds = 20
    with servers.sink() as sink, work.site(sink) as site, served(site, sink) as (_, pid):
        # It is still alert for a moment after the first message.
        time.sleep(3)
        before = servers.cpu_seconds(pid)
        time.sleep(seconds)
        return {"% of a core": 100 * (servers.cpu_seconds(pid) - before) / seconds, "MB": servers.megabytes(pid)}


def lone_event() -> float:
    """Milliseconds of CPU for an event that arrives alone, from its request to the record of its send."""
    count = 150
    with servers.sink() as sink, work.site(sink) as site, served(site, sink) as (client, pid):
        before = servers.cpu_seconds(pid)
        client.post_steadily([work.event("ONE", number) for number in range(count)], per_second=8)
        sink.wait_for(count + 1)
        return 1000 * (servers.cpu_seconds(pid) - before) / count


def command_time(*arguments: str) -> float:
    """Milliseconds for a command in a store of one event, as the median of five."""
    with servers.sink() as sink, work.site(sink) as site:
        site.tidings.emit(work.event("CREW", 1))
        command = [sys.executable, "-m", "tidings", *arguments]
        run = partial(subprocess.run, command, cwd=site.folder, capture_output=True, check=True)
        return 1000 * statistics.median(timeit.repeat(run, number=1, repeat=5))
