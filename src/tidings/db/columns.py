"""What every table is declared with, and the conditions on names that its indexes can serve.

Every name starts with `tidings_`, so that the store can share an application's database.
"""

from typing import Any

from sqlalchemy import BigInteger, Boolean, Column, ColumnElement, Index, Integer, MetaData, Text, text
from sqlalchemy.types import TypeEngine

metadata = MetaData()
# SQLite numbers rows by itself only for a plain INTEGER key.
SERIAL = BigInteger().with_variant(Integer(), "sqlite")
# Byte order on both stores, so that a prefix is a range of an index.
KEY = Text().with_variant(Text(collation="C"), "postgresql")
MILLIS = BigInteger()

_LAST_CHARACTER = "\U0010ffff"


def required(name: str, kind: TypeEngine[Any] | type[TypeEngine[Any]]) -> Column[Any]:
    return Column(name, kind, nullable=False)


def counter(name: str, kind: TypeEngine[Any] | type[TypeEngine[Any]] = Integer) -> Column[Any]:
    return Column(name, kind, nullable=False, server_default=text("0"))


def flag(name: str) -> Column[Any]:
    return Column(name, Boolean, nullable=False, server_default=text("false"))


def partial_index(name: str, *columns: str, where: str) -> Index:
    """An index of live rows alone, which history cannot slow. A query uses it only if it repeats `where` literally."""
    # Migrations make the index. A `postgresql_where` here would load that dialect for every command.
    return Index(name, *columns, info={"where": where})


def starts_with(column: Column[Any], prefix: str) -> ColumnElement[bool]:
    """A range, not LIKE: it uses the index, and no character of the prefix is special."""
    return (column >= prefix) & (column < prefix + _LAST_CHARACTER)


def within(column: Column[Any], tenant: str) -> ColumnElement[bool]:
    return (column == tenant) | starts_with(column, f"{tenant}.")
