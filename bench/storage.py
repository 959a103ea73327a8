"""What a message costs on disk, and whether a store levels off when retention erases while workers send."""

import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import NamedTuple

from sqlalchemy import text

from bench import servers, work

_KEPT_SECONDS = 30
_SAMPLE_SECONDS = 30
# Messages that are planned and not yet sent. It keeps the workers busy, and the sender of events no further ahead.
_BACKLOG = 5000
_EVENTS_A_CALL = 200
_BYTES = {
    True: "SELECT page_count * page_size FROM pragma_page_count, pragma_page_size",
    False: "SELECT sum(pg_total_relation_size(relid)) FROM pg_stat_user_tables",
}


class _Sample(NamedTuple):
    at: float
    sent: int
    erased: int
    bytes: int


def bytes_a_message(store: str, action: str) -> float:
    """Tables and indexes, straight after sending, so on PostgreSQL before it has vacuumed."""
    count = work.EVENTS if action == "CREW" else work.MESSAGES
    with servers.sink() as sink, _database(store, autovacuum="off") as url, work.site(sink, url) as site:
        before = _ask(site, _BYTES[store == "SQLite"])
        site.tidings.emit(work.event(action, number) for number in range(count))
        site.tidings.deliver()
        sink.confirm(work.MESSAGES)
        return (_ask(site, _BYTES[store == "SQLite"]) - before) / work.MESSAGES


def steady_state(store: str, minutes: float) -> dict[str, float]:
    """Compares the last third of the time with the middle third. In the first, the store fills up."""
    retention = dict.fromkeys(("content", "records"), f"{_KEPT_SECONDS}s")
    with (
        servers.sink() as sink,
        _database(store) as url,
        work.site(sink, url, retention=retention) as site,
        work.workers(site, 1 if store == "SQLite" else 2),
    ):
        samples, events = [_Sample(time.time(), 0, 0, 0)], 0
        while len(samples) <= minutes * 60 / _SAMPLE_SECONDS:
            sent = sink.tally()["distinct"]
            if events * work.CREW - sent < _BACKLOG:
                site.tidings.emit(work.event("CREW", events + number) for number in range(_EVENTS_A_CALL))
                events += _EVENTS_A_CALL
            else:
                time.sleep(0.1)
            if time.time() >= samples[0].at + len(samples) * _SAMPLE_SECONDS:
                kept = _ask(site, "SELECT count(*) FROM tidings_deliveries")
                size = _ask(site, _BYTES[store == "SQLite"])
                samples.append(_Sample(time.time(), sent, events * work.CREW - kept, size))
                rate = _rate(samples[-2:])
                print(f"  {rate:,.0f} a second, {kept:,} kept, {size / 1e6:,.0f} MB", file=sys.stderr)
    third = len(samples) // 3
    middle, last = samples[-2 * third - 1 : -third], samples[-third - 1 :]
    return {
        "sent a second": _rate(last),
        "erased / sent": (last[-1].erased - middle[0].erased) / (last[-1].sent - middle[0].sent),
        "rate, last / middle": _rate(last) / _rate(middle),
        "size, last / middle": last[-1].bytes / middle[-1].bytes,
        "MB": last[-1].bytes / 1e6,
    }


def _rate(samples: list[_Sample]) -> float:
    return (samples[-1].sent - samples[0].sent) / (samples[-1].at - samples[0].at)


@contextmanager
def _database(store: str, **settings: str) -> Iterator[str]:
    with ExitStack() as stack:
        yield "sqlite:///tidings.db" if store == "SQLite" else stack.enter_context(servers.postgresql(**settings))


def _ask(site: work.Site, question: str) -> int:
    with site.tidings._runtime.database.read() as connection:
        return int(connection.scalar(text(question)))
