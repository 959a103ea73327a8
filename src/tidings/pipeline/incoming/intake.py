"""Accepting events. Once a function here returns, they are on disk."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field

from tidings.model.deliveries import Status
from tidings.model.events import Event
from tidings.model.privacy import mask
from tidings.model.reasons import Reason
from tidings.pipeline.incoming.planner import BATCH, Planning, hold_until
from tidings.pipeline.runtime import Runtime
from tidings.store import bulk, events
from tidings.store.events import Arrival, NewEvent

_BATCH_BYTES = 4 * 1024 * 1024


@dataclass(slots=True)
class EmitReport:
    """What became of some events. `deliveries` counts by status; `unsent` counts events without any, by reason."""

    accepted: int = 0
    duplicates: int = 0
    # The positions, from 0, of events whose id is known with another body. They were not stored.
    conflicts: list[int] = field(default_factory=list)
    deliveries: Counter[Status] = field(default_factory=Counter)
    unsent: Counter[Reason] = field(default_factory=Counter)


def accept(runtime: Runtime, given: Sequence[Event]) -> list[Arrival]:
    """Stores events in one commit, for a worker to plan."""
    now = runtime.now()
    return store(runtime, [events.encode(event, now) for event in given])


def store(runtime: Runtime, rows: Sequence[NewEvent]) -> list[Arrival]:
    with runtime.database.write() as connection:
        planner_of = runtime.configuration(connection).planner
        marked = [row._replace(urgent=True) if planner_of(row.tenant).is_urgent(row) else row for row in rows]
        return [arrival for arrival, _ in events.add(connection, marked)]


def emit(runtime: Runtime, given: Iterable[Event], report: EmitReport) -> Iterator[list[tuple[Event, Arrival]]]:
    """Stores and plans events a batch at a time, yielding each batch as it is done."""
    planning = Planning(runtime, report.deliveries, report.unsent)
    position = 0
    for batch in _batches(runtime, given):
        held = hold_until(runtime)
        with runtime.database.write() as connection:
            arrivals = events.add(connection, [row._replace(held_until=held) for _, row in batch])
            # A repeat may be of an event whose planning a crash cut short.
            planning.begin(connection, [seq for arrival, seq in arrivals if arrival != "conflict"])
        for arrival, _ in arrivals:
            report.accepted += arrival == "accepted"
            report.duplicates += arrival == "duplicate"
            if arrival == "conflict":
                report.conflicts.append(position)
            position += 1
        while planning.busy:
            planning.advance()
        yield [(event, arrival) for (event, _), (arrival, _) in zip(batch, arrivals, strict=True)]


def set_aside(runtime: Runtime, stand_ins: Sequence[tuple[Event, str]]) -> list[Arrival]:
    """Logs input that could not be understood: for each, an event that stands in for it, and what was wrong."""
    now = runtime.now()
    rows = [
        events.encode(event, now)._replace(
            state="cancelled", reason=Reason.INVALID_EVENT, story=bulk.as_json({"notes": [mask(fault)[:500]]})
        )
        for event, fault in stand_ins
    ]
    return store(runtime, rows)


def _batches(runtime: Runtime, given: Iterable[Event]) -> Iterator[list[tuple[Event, NewEvent]]]:
    batch: list[tuple[Event, NewEvent]] = []
    size = 0
    for event in given:
        row = events.encode(event, runtime.now())
        batch.append((event, row))
        size += len(row.body or "") + len(row.people or "")
        if len(batch) == BATCH or size > _BATCH_BYTES:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch
