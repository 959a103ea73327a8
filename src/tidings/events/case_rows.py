"""The queries behind cases. Each goes through an index to the rows that it needs, however long a case has grown."""

import json
import zlib
from collections.abc import Collection, Iterator, Sequence
from typing import Any, NamedTuple

from sqlalchemy import Connection, Row, Table, select, text

from tidings.db import bulk
from tidings.db.database import is_sqlite
from tidings.events.tables import cases, events
from tidings.model.time import Millis
from tidings.planning.cases.case_event import CaseEvent, Position

PAGE = 500

_NAME = ("tenant", "reference")
_ID = (*_NAME, "case_key")
_LOCKS = text("SELECT pg_advisory_xact_lock(:kind, number) FROM unnest(CAST(:numbers AS integer[])) AS number")
_CASE_LOCK = zlib.crc32(b"tidings:case") >> 1
_HEADER = ("tenant", "source", "id", "reference", "workflow", "action", "from_state", "to_state")


class Name(NamedTuple):
    tenant: str
    reference: str


class CaseId(NamedTuple):
    tenant: str
    reference: str
    key: str

    @property
    def name(self) -> Name:
        return Name(self.tenant, self.reference)


def lock(connection: Connection, names: Collection[Name]) -> None:
    """Waits until no other transaction is changing these references' cases. Call it before locking any row."""
    if names and not is_sqlite(connection):
        numbers = sorted({zlib.crc32("\n".join(name).encode()) >> 1 for name in names})
        connection.execute(_LOCKS, {"kind": _CASE_LOCK, "numbers": numbers})


def matching(
    connection: Connection,
    table: Table,
    columns: str,
    keys: Collection[Sequence[str]],
    where: str = "true",
) -> Sequence[Row[Any]]:
    """The rows of some references or, if the keys are `CaseId`s, of some cases."""
    if not keys:
        return []
    sqlite, names = is_sqlite(connection), _ID[: len(next(iter(keys)))]
    given = f"({bulk.incoming(sqlite, table, names)}) AS given"
    agrees = " AND ".join(f"found.{name} = given.{name}" for name in names)
    # Either form makes the database look up each key. Given a plain join, it may read the whole table.
    if sqlite:
        chosen = ", ".join(f"found.{name}" for name in columns.split(", "))
        query = f"SELECT {chosen} FROM {given} CROSS JOIN {table.name} found WHERE {agrees} AND {where}"
    else:
        each = f"SELECT {columns} FROM {table.name} found WHERE {agrees} AND {where} OFFSET 0"
        query = f"SELECT found.* FROM {given} CROSS JOIN LATERAL ({each}) AS found"
    return connection.execute(text(query), {"rows": bulk.as_json(list(map(tuple, keys)))}).all()


def stored_cases(connection: Connection, keys: Collection[Name] | Collection[CaseId]) -> Sequence[Row[Any]]:
    return matching(connection, cases, "tenant, reference, case_key, facts, division", keys)


def save(connection: Connection, rows: Sequence[tuple[str, str, str, str, str | None]]) -> None:
    replace = f"ON CONFLICT ({', '.join(_ID)}) DO UPDATE SET facts = excluded.facts, division = excluded.division"
    bulk.insert(connection, cases, (*_ID, "facts", "division"), rows, replace)


def places(connection: Connection, names: Collection[Name], where: str = "true") -> list[Row[Any]]:
    """The events of some references, without their contents, earliest first."""
    found = matching(connection, events, "order_at, occurred_at, seq, parent_seq, case_key", names, where)
    return sorted(found, key=lambda row: row[:3])


def since(connection: Connection, name: Name, keys: Collection[str] | None, at: Millis) -> list[int]:
    """A reference's events from this time on. With `keys`, only those of these cases and those of none yet."""
    where = f"found.parent_seq IS NULL AND found.order_at >= {int(at)}"
    if keys is None:
        return [row.seq for row in places(connection, [name], where)]
    filed = matching(connection, events, "seq", [CaseId(*name, key) for key in keys], where)
    return [row.seq for row in (*filed, *places(connection, [name], f"found.case_key IS NULL AND {where}"))]


def headers(connection: Connection, seqs: Collection[int], *names: str) -> Iterator[Row[Any]]:
    """Some columns of those of the events that have a reference."""
    ordered, columns = sorted(seqs), [events.c[name] for name in ("seq", *_NAME, *names)]
    for start in range(0, len(ordered), PAGE):
        rows = connection.execute(select(*columns).where(events.c.seq.in_(ordered[start : start + PAGE])))
        yield from (row for row in rows.all() if row.reference is not None)


def case_events(connection: Connection, seqs: Collection[int]) -> Iterator[CaseEvent]:
    columns = (*(name for name in _HEADER if name not in _NAME), "order_at", "occurred_at")
    for row in headers(connection, seqs, *columns, "body", "people", "state", "story"):
        people = json.loads(row.people or "{}")
        yield CaseEvent(
            Position(row.order_at, row.occurred_at, row.seq),
            **{name: getattr(row, name) for name in _HEADER},
            body=json.loads(row.body or "{}"),
            people=people,
            sets_reminders=row.state != "cancelled" and "messages" not in people,
            matched=json.loads(row.story or "{}").get("rules", []) if row.state == "planned" else None,
        )


def file_events(connection: Connection, keys: Sequence[tuple[int, str]]) -> None:
    only_if = "coalesce(tidings_events.case_key, '') <> given.case_key"
    bulk.update(connection, events, ("seq", "case_key"), keys, match=("seq",), only_if=only_if)


def watched(connection: Connection, ids: Collection[CaseId], columns: str, *, reminders: bool) -> Sequence[Row[Any]]:
    # As a range, which the index can answer.
    kind = "found.parent_seq > 0" if reminders else "found.parent_seq IS NULL"
    return matching(connection, events, columns, ids, f"watched AND {kind}")


def with_any_watched(connection: Connection, names: Collection[Name], where: str = "true") -> set[Name]:
    """Those of the references that have a watched event."""
    if not names:
        return set()
    agrees = " AND ".join(f"found.{name} = given.{name}" for name in _NAME)
    first = f"SELECT seq FROM tidings_events found WHERE watched AND {agrees} AND {where} LIMIT 1"
    given = bulk.incoming(is_sqlite(connection), events, _NAME)
    query = bulk.statement(f"SELECT tenant, reference FROM ({given}) AS given WHERE ({first}) IS NOT NULL")
    return set(map(Name._make, connection.execute(query, {"rows": bulk.as_json(list(map(tuple, names)))})))
