"""What is measured, and what it is held against."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial

from bench import celery_peer, draining, history, pgqueuer_peer, serving, storage

Measure = Callable[[], float | Mapping[str, float]]

_AT_100_MS = "Tidings, SQLite, 100 ms"
_STORES = ("SQLite", "PostgreSQL")

# These are also measured for an earlier commit, with `--against`.
COMPARED: dict[str, Measure] = {
    "A lone event, ms of CPU": serving.lone_event,
    "202 to sink, p99, ms": serving.latency_p99,
    "`tidings log`, ms": partial(serving.command_time, "log"),
    "`tidings why`, ms": partial(serving.command_time, "why", "PG-0000001"),
}
EARLIER = " (earlier commit)"

# By group, in the order of a round. Rates are in messages or events a second.
MEASURES: dict[str, dict[str, Measure]] = {
    "quick": {
        "Tidings, SQLite, 0 ms": draining.in_one_process,
        "PGQueuer, 1 worker, 0 ms": partial(pgqueuer_peer.rate, 0, 1),
        "Tidings, PostgreSQL, 2 workers": draining.with_two_workers,
        "PGQueuer, 2 workers": partial(pgqueuer_peer.rate, 0, 2),
        **COMPARED,
        "Idle": serving.idle,
    },
    "queues": {
        "Celery, gevent, 0 ms": partial(celery_peer.rate, 0, "gevent"),
        "Celery, threads, 0 ms": partial(celery_peer.rate, 0, "threads"),
        "Tidings, SQLite, one person an event": partial(draining.in_one_process, action="ONE"),
        _AT_100_MS: partial(draining.in_one_process, 100),
        "PGQueuer, 1 worker, 100 ms": partial(pgqueuer_peer.rate, 100, 1),
        "Celery, gevent, 100 ms": partial(celery_peer.rate, 100, "gevent"),
        "Celery, threads, 100 ms": partial(celery_peer.rate, 100, "threads"),
    },
    "intake": {
        "Intake, batches of 100": partial(serving.intake_rate, 100),
        "Celery, enqueue": celery_peer.enqueue_rate,
        "Intake, singly": partial(serving.intake_rate, 1),
    },
    "latency": {"Urgent behind 100,000, ms": serving.urgent_wait},
    "role": {
        "Role of 20,000": partial(serving.one_large_role, 20_000),
        "Role of 200,000": partial(serving.one_large_role, 200_000),
    },
    "history": {f"History, {store}": partial(history.compare, store) for store in _STORES},
    "disk": {
        f"Bytes a message, {store}, {reach}": partial(storage.bytes_a_message, store, action)
        for store in _STORES
        for action, reach in (("CREW", "ten an event"), ("ONE", "one an event"))
    },
    "steady": {
        f"Steady, {store}": partial(storage.steady_state, store, minutes)
        for store, minutes in (("SQLite", 3), ("PostgreSQL", 6))
    },
}
# These take minutes, or do not vary.
ONCE = {"history", "disk", "steady"}


@dataclass(frozen=True)
class Goal:
    """With `per`, it is about the ratio of two medians."""

    figure: str
    per: str | None = None
    at_least: float = 0
    at_most: float = float("inf")

    def __str__(self) -> str:
        return f"at least {self.at_least:g}" if self.at_least else f"at most {self.at_most:.4g}"


GOALS = [
    Goal("Tidings, SQLite, 0 ms", per="PGQueuer, 1 worker, 0 ms", at_least=1.5),
    Goal("Tidings, SQLite, 0 ms", per="Celery, gevent, 0 ms", at_least=4),
    Goal("Tidings, SQLite, 0 ms", per="Celery, threads, 0 ms", at_least=4),
    Goal(_AT_100_MS, per="PGQueuer, 1 worker, 100 ms", at_least=1),
    Goal(_AT_100_MS, per="Celery, gevent, 100 ms", at_least=4),
    Goal(_AT_100_MS, per="Celery, threads, 100 ms", at_least=4),
    Goal("Tidings, PostgreSQL, 2 workers", per="PGQueuer, 2 workers", at_least=1.2),
    Goal("Tidings, SQLite, one person an event", per="Celery, threads, 0 ms", at_least=2),
    Goal("Intake, batches of 100", per="Celery, enqueue", at_least=3),
    Goal("Intake, singly", per="Celery, enqueue", at_least=1),
    Goal("202 to sink, p99, ms", at_most=100),
    *(Goal(name, per=name + EARLIER, at_most=1 / 3 if "lone" in name else 0.5) for name in COMPARED),
    Goal("Bytes a message, PostgreSQL, ten an event", at_most=930),
    Goal("Bytes a message, PostgreSQL, one an event", at_most=1670),
    Goal("Urgent behind 100,000, ms", at_most=1000),
    Goal("Role of 200,000: first message, ms", at_most=2000),
    Goal("Role of 200,000: MB", at_most=300),
    Goal("Role of 200,000: seconds", per="Role of 20,000: seconds", at_most=12),
    *(
        goal
        for store in _STORES
        for goal in (
            Goal(f"Steady, {store}: erased / sent", at_least=0.98),
            Goal(f"Steady, {store}: rate, last / middle", at_least=0.9),
            Goal(f"History, {store}: finished / empty", at_least=0.8),
            Goal(f"History, {store}: waiting / empty", at_least=0.8),
            Goal(f"History, {store}: first page, ms", at_most=100),
            Goal(f"History, {store}: why, ms", at_most=100),
            Goal(f"History, {store}: slowest console page, ms", at_most=300),
        )
    ),
    Goal("Idle: MB", at_most=150),
    Goal("Idle: % of a core", at_most=0.5),
]
