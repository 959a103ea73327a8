"""Reading the log of deliveries, and exporting it as CSV with each message's text and no address."""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from datetime import datetime, tzinfo
from itertools import chain
from typing import IO

from sqlalchemy import Connection

from tidings.events import event_rows
from tidings.formats.table import write_table
from tidings.history import search
from tidings.history.masking import masked_contents
from tidings.model.deliveries import Content
from tidings.model.names import is_within
from tidings.model.records import AttemptRecord, Delivery
from tidings.outbox import records
from tidings.outbox.filters import Selection, id_pages, log_order, matching_ids
from tidings.outbox.provider_holds import with_holds
from tidings.runtime import Runtime

# A delivery and its masked text, which is None if it has been erased or was not asked for.
Entry = tuple[Delivery, Content | None]

_PAGE = 1000
# A search by tallies cannot skip ahead, so it reads every id up to the end of the page.
_DEEPEST_BY_TALLIES = 10_000

_OF_DELIVERY = (
    *("id", "created_at", "updated_at", "tenant", "source", "event", "action", "reference", "recipient", "channel"),
    *("status", "reason", "detail", "attempts", "provider", "rule", "template", "locale", "not_before", "digest"),
    "idempotency_key",
)
_OF_CONTENT = ("subject", "body", "html")
EXPORT_COLUMNS = (*_OF_DELIVERY, *_OF_CONTENT)


def count(runtime: Runtime, selection: Selection) -> int:
    with runtime.database.read() as connection:
        return search.total(connection, selection)


def newest(runtime: Runtime, selection: Selection, *, limit: int, offset: int = 0) -> list[Delivery]:
    with runtime.database.read() as connection:
        filtered = selection != Selection(tenant=selection.tenant)
        if filtered and search.is_tallied(selection) and offset + limit <= _DEEPEST_BY_TALLIES:
            ids = search.matches(connection, selection, limit=offset + limit).ids[offset:]
        else:
            query = matching_ids(connection, selection).order_by(log_order(selection).desc())
            ids = list(connection.scalars(query.limit(limit).offset(offset)).all())
        found = _by_id(runtime, connection, ids[:_PAGE])
    # PostgreSQL ends a transaction that is idle for as long as a million records take to build.
    for start in range(_PAGE, len(ids), _PAGE):
        with runtime.database.read() as connection:
            found += _by_id(runtime, connection, ids[start : start + _PAGE])
    return sorted(found, key=lambda one: one.id, reverse=True)


def page(
    runtime: Runtime, selection: Selection, *, limit: int, before: int | None = None
) -> tuple[int | None, list[Delivery]]:
    """The total, unless it is slow to count, and the newest deliveries that follow the one with the id `before`."""
    with runtime.database.read() as connection:
        total, ids = search.matches(connection, selection, limit=limit, before=before)
        return total, sorted(_by_id(runtime, connection, ids), key=lambda one: ids.index(one.id))


def oldest_first(runtime: Runtime, selection: Selection) -> Iterator[Entry]:
    """Every match, with no transaction open between pages."""
    for ids in id_pages(runtime.database, selection):
        yield from _entries(runtime, ids, texts=True)


def newest_first(runtime: Runtime, selection: Selection, *, limit: int | None, texts: bool) -> Iterator[Entry]:
    """As `newest`, for any number of deliveries."""
    if limit and limit <= _PAGE:
        ids = [delivery.id for delivery in newest(runtime, selection, limit=limit)]
    else:
        ids = list(reversed(deque(chain.from_iterable(id_pages(runtime.database, selection)), limit)))
    for start in range(0, len(ids), _PAGE):
        yield from reversed(_entries(runtime, ids[start : start + _PAGE], texts=texts))


def find(runtime: Runtime, tenant: str, delivery_id: int) -> Delivery | None:
    """None unless it belongs to the tenant or a child."""
    with runtime.database.read() as connection:
        return next((one for one in _by_id(runtime, connection, [delivery_id]) if is_within(one.tenant, tenant)), None)


def text_and_attempts(runtime: Runtime, delivery: Delivery) -> tuple[Content | None, list[AttemptRecord]]:
    with runtime.database.read() as connection:
        attempts = records.attempts_of(connection, [delivery.id]).get(delivery.id, [])
    return masked_contents(runtime, [delivery.id]).get(delivery.id), attempts


def tenants_outside(runtime: Runtime, tenant: str) -> list[str]:
    """The tenants that have had events, other than this one and its children."""
    with runtime.database.read() as connection:
        return [name for name in event_rows.tenants(connection) if not is_within(name, tenant)]


def _by_id(runtime: Runtime, connection: Connection, ids: Sequence[int]) -> list[Delivery]:
    return with_holds(runtime, connection, records.by_id(connection, ids))


def _entries(runtime: Runtime, ids: Sequence[int], *, texts: bool) -> list[Entry]:
    contents = masked_contents(runtime, ids) if texts else {}
    with runtime.database.read() as connection:
        return [(delivery, contents.get(delivery.id)) for delivery in _by_id(runtime, connection, ids)]


def export(
    runtime: Runtime, selection: Selection, stream: IO[str], on_progress: Callable[[int], None] | None = None
) -> None:
    """Oldest first. A text that has been erased is blank."""
    write_table(stream, EXPORT_COLUMNS, export_rows(runtime, selection, on_progress))


def export_rows(
    runtime: Runtime, selection: Selection, on_progress: Callable[[int], None] | None = None, zone: tzinfo | None = None
) -> Iterator[list[object]]:
    """Times are in UTC, unless a zone is given."""
    for delivery, content in oldest_first(runtime, selection):
        fields = delivery.as_json()
        for name in _OF_DELIVERY if zone else ():
            if isinstance(moment := getattr(delivery, name), datetime):
                fields[name] = moment.astimezone(zone).isoformat(timespec="seconds")
        yield [*(fields[name] for name in _OF_DELIVERY), *(content and getattr(content, n) for n in _OF_CONTENT)]
        if on_progress:
            on_progress(1)
