"""Many rows in one statement. They travel as one JSON value, which is several times quicker than a row at a time."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from functools import lru_cache
from typing import Any

from pydantic_core import from_json, to_json
from sqlalchemy import (
    Boolean,
    ColumnElement,
    Connection,
    Integer,
    Select,
    Table,
    Text,
    TextClause,
    bindparam,
    func,
    select,
    text,
)
from sqlalchemy.ext.compiler import compiles
from sqlalchemy.sql.compiler import SQLCompiler
from sqlalchemy.sql.functions import FunctionElement

from tidings.db.database import is_sqlite

# Sending a value that all rows share only once saves about a seventh of the time of planning and sending.
# With fewer rows, columns agree by chance, and each pattern of them is another statement to compile.
_WORTH_SHARING = 16


@lru_cache(maxsize=512)
def statement(sql: str) -> TextClause:
    """For SQL that is put together anew on each call. SQLAlchemy would otherwise scan it and key it each time."""
    return text(sql)


def as_json(value: Any) -> str:
    return to_json(value).decode()


@lru_cache(maxsize=512)
def incoming(sqlite: bool, table: Table, names: tuple[str, ...], shared: tuple[str, ...] = ()) -> str:
    """SQL that selects the JSON rows in `:rows` as the columns `names`, each with the one row in `:shared`."""

    def values(row: str, columns: tuple[str, ...]) -> Iterator[str]:
        for at, name in enumerate(columns):
            if sqlite:
                yield f"json_extract({row}, '$[{at}]') AS {name}"
            else:
                yield f"CAST(CAST({row} AS jsonb)->>{at} AS {_postgresql_type(table.c[name])}) AS {name}"

    source = "json_each(:rows) WHERE true" if sqlite else "jsonb_array_elements(CAST(:rows AS jsonb))"
    return f"SELECT {', '.join([*values('value', names), *values(':shared', shared)])} FROM {source}"


def _packed(
    connection: Connection, table: Table, names: tuple[str, ...], rows: Sequence[Sequence[Any]], keys: tuple[str, ...]
) -> tuple[str, dict[str, str]]:
    """SQL for the rows as a table `given`, and its parameters. A value that all the rows have travels once.

    `keys` never do: a database that saw a constant there might walk its whole table in search of it.
    """
    columns = dict(zip(names, zip(*rows, strict=True), strict=True))
    shared = {
        name: columns.pop(name)[0]
        for name in (names if len(rows) >= _WORTH_SHARING else ())
        if name not in keys and columns[name].count(columns[name][0]) == len(rows)
    }
    source = incoming(is_sqlite(connection), table, tuple(columns), tuple(shared))
    own = list(zip(*columns.values(), strict=True))
    return f"({source}) AS given", {"rows": as_json(own), "shared": as_json(list(shared.values()))}


def _postgresql_type(of: ColumnElement[Any]) -> str:
    return "boolean" if isinstance(of.type, Boolean) else "bigint" if isinstance(of.type, Integer) else "text"


def insert(
    connection: Connection, table: Table, names: tuple[str, ...], rows: Sequence[Sequence[Any]], tail: str = ""
) -> Sequence[Any]:
    """`tail` may hold ON CONFLICT and RETURNING clauses."""
    if not rows:
        return []
    (given, packed), listed = _packed(connection, table, names, rows, names[:1]), ", ".join(names)
    sql = f"INSERT INTO {table.name} ({listed}) SELECT {listed} FROM {given} WHERE true {tail}"
    result = connection.execute(statement(sql), packed)
    return result.all() if result.returns_rows else []


def update(
    connection: Connection,
    table: Table,
    names: tuple[str, ...],
    rows: Sequence[Sequence[Any]],
    *,
    match: tuple[str, ...],
    computed: Mapping[str, str] | None = None,
    also_set: str = "",
    only_if: str = "true",
    also_return: tuple[str, ...] = (),
    **parameters: Any,
) -> set[Any]:
    """Sets the other columns of each row that agrees on `match`, and returns the first `match` value of those.

    `computed` gives SQL for columns that do not simply take the value in `given`. With `also_return`, each is a
    tuple of that value and these columns.
    """
    if not rows:
        return set()
    values = {name: f"given.{name}" for name in names if name not in match} | dict(computed or {})
    assignments = [f"{name} = {value}" for name, value in values.items()]
    agrees = " AND ".join(f"{table.name}.{name} = given.{name}" for name in match)
    given, packed = _packed(connection, table, names, rows, match)
    returned = ", ".join(f"{table.name}.{name}" for name in (match[0], *also_return))
    sql = (
        f"UPDATE {table.name} SET {', '.join(filter(None, [*assignments, also_set]))}"
        f" FROM {given} WHERE {agrees} AND {only_if} RETURNING {returned}"
    )
    result = connection.execute(statement(sql), packed | parameters)
    return set(map(tuple, result.all()) if also_return else result.scalars().all())


class _InJsonList(FunctionElement[bool]):
    """Takes a column, and a parameter that holds a JSON array."""

    inherit_cache = True


@compiles(_InJsonList)
def _in_json_list(element: _InJsonList, compiler: SQLCompiler, **options: Any) -> str:
    of, parameter = element.clauses
    name, values = compiler.process(of, **options), compiler.process(parameter, **options)
    if compiler.dialect.name == "sqlite":
        return f"({name} IN (SELECT value FROM json_each({values})))"
    source = f"json_array_elements_text(CAST({values} AS json))"
    return f"({name} IN (SELECT CAST(value AS {_postgresql_type(of)}) FROM {source}))"


def among(of: ColumnElement[Any], values: Collection[Any]) -> ColumnElement[bool]:
    """`of IN values`, with no limit on how many there are."""
    return _InJsonList(of, bindparam("listed", as_json(list(values)), type_=Text(), unique=True))


def among_listed(of: ColumnElement[Any]) -> ColumnElement[bool]:
    """`among`, for a statement that is built once and run with `listed`. Building one costs more than running it."""
    return _InJsonList(of, bindparam("listed", type_=Text()))


def listed(values: Collection[Any], **others: Any) -> dict[str, Any]:
    return {"listed": as_json(list(values)), **others}


def fetch(connection: Connection, query: Select[*tuple[Any, ...]]) -> Sequence[Sequence[Any]]:
    """The rows of a query of numbers and flags, in no order.

    Python's SQLite driver hands over the interpreter at each row. Beside a busy thread, that takes half a millisecond.
    """
    if not is_sqlite(connection):
        return connection.execute(query).all()
    rows: list[list[Any]] = from_json(
        connection.scalars(select(func.json_group_array(func.json_array(*query.subquery().c)))).one()
    )
    return rows


def one_of(connection: Connection, key: str, query: str) -> str:
    """SQL for `key` being among a query's rows. The query runs exactly once, which PostgreSQL's IN does not promise."""
    return f"{key} IN ({query})" if is_sqlite(connection) else f"{key} = ANY(ARRAY({query}))"


def first_unlocked(connection: Connection, key: str, ordered_query: str) -> str:
    """SQL for `key` being among a limited query's rows, passing over those that another worker is taking."""
    return one_of(
        connection, key, ordered_query if is_sqlite(connection) else f"{ordered_query} FOR UPDATE SKIP LOCKED"
    )


def distinct_values(connection: Connection, table: Table, name: str, tenant: str | None = None) -> list[str]:
    """A column's values, in the rows of one tenant or of all."""
    values = distinct(name, table, "tenant = :tenant" if tenant else "true")
    return list(
        connection.scalars(text(f"{values} SELECT value FROM found WHERE value IS NOT NULL"), {"tenant": tenant})
    )


def distinct(name: str, table: Table, where: str) -> str:
    """SQL for a table `found` of a column's values, ending in a null. It costs one index probe a value."""
    # Not min(), for which PostgreSQL reads every row while its statistics are out of date.
    values, lowest = f"SELECT {name} FROM {table.name} WHERE {where} AND {name} IS NOT NULL", f"ORDER BY {name} LIMIT 1"
    return (
        f"WITH RECURSIVE found(value) AS (SELECT ({values} {lowest})"
        f" UNION ALL SELECT ({values} AND {name} > found.value {lowest}) FROM found WHERE found.value IS NOT NULL)"
    )
