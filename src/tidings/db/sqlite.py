"""Connections to a SQLite file, and the upkeep of its write-ahead log."""

import sqlite3
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from sqlalchemy import URL, Connection, Engine, StaticPool, create_engine, event

from tidings.db.outages import InUse, is_busy
from tidings.model.errors import Unavailable

_BUSY_SECONDS = 30
_OLDEST = (3, 35)
_LOG_BYTES = 4 * 1024 * 1024


class Sqlite:
    def __init__(self, file: Path, alone: bool) -> None:
        self.engine = _engine(file, alone)
        self._alone = alone
        self._log = Path(f"{file.resolve()}-wal")
        # SQLite has one writer. Threads queue here, which is quicker than its own sleep and retry.
        self._writer = threading.RLock()

    @contextmanager
    def read(self, snapshot: bool) -> Iterator[Connection]:
        with self.engine.connect() as connection:
            connection.exec_driver_sql("BEGIN")
            yield connection

    @contextmanager
    def write(self) -> Iterator[Connection]:
        with self._writer:
            if not self._alone and self._log_is_full():
                self._checkpoint()
            with self.engine.begin() as connection:
                connection.exec_driver_sql("BEGIN IMMEDIATE")
                yield connection

    def empty_log(self, wait_seconds: float | None) -> bool:
        # This kind of checkpoint takes SQLite's write lock itself.
        with self._writer, self.engine.connect() as connection:
            connection.exec_driver_sql(f"PRAGMA busy_timeout = {int((wait_seconds or _BUSY_SECONDS) * 1000)}")
            try:
                return not connection.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)").one()[0]
            finally:
                connection.exec_driver_sql(f"PRAGMA busy_timeout = {_BUSY_SECONDS * 1000}")

    def close(self) -> None:
        self.engine.dispose()

    def _log_is_full(self) -> bool:
        with suppress(FileNotFoundError):
            return self._log.stat().st_size > _LOG_BYTES
        return False

    def _checkpoint(self) -> None:
        """Copies the log into the file, while a second connection keeps every writer of every process out.

        SQLite's automatic checkpoints run beside writers. With the WAL-reset bug, that can lose commits.
        """
        with self.engine.connect() as holder, self.engine.connect() as copier:
            holder.exec_driver_sql("BEGIN IMMEDIATE")
            copier.exec_driver_sql("PRAGMA wal_checkpoint(PASSIVE)").one()


def has_wal_reset_bug(version: tuple[int, ...]) -> bool:
    """See sqlite.org/wal.html#walresetbug."""
    return version < {(3, 44): (3, 44, 6), (3, 50): (3, 50, 7)}.get((version[0], version[1]), (3, 51, 3))


def _engine(path: Path, alone: bool) -> Engine:
    if sqlite3.sqlite_version_info < _OLDEST:
        raise Unavailable(f"this Python has SQLite {sqlite3.sqlite_version}, and Tidings needs 3.35 or later")
    try:
        if not path.exists():
            path.parent.mkdir(parents=True, exist_ok=True)
            path.touch(mode=0o600)
    except OSError as error:
        raise Unavailable(f"the database file cannot be created: {error.strerror}") from None
    # A connection loses its cache of pages when another one writes, so the last to be used is used again.
    pool: dict[str, Any] = {"poolclass": StaticPool} if alone else {"max_overflow": -1, "pool_use_lifo": True}
    engine = create_engine(
        URL.create("sqlite", database=str(path)),
        connect_args={"isolation_level": None, "timeout": 0, "check_same_thread": False, "cached_statements": 256},
        hide_parameters=True,
        **pool,
    )
    if alone:
        event.listen(engine, "connect", _lock)
    event.listen(engine, "connect", _prepare)
    return engine


def _lock(connection: sqlite3.Connection, _: object) -> None:
    """In WAL mode every open connection holds a shared lock on the file, even while it is idle."""
    connection.execute("PRAGMA locking_mode = EXCLUSIVE")
    try:
        connection.executescript("BEGIN EXCLUSIVE; COMMIT")
    except sqlite3.Error as error:
        connection.close()
        raise (InUse() if is_busy(error) else error) from None


def _prepare(connection: sqlite3.Connection, _: object) -> None:
    deadline = time.monotonic() + _BUSY_SECONDS
    while True:
        try:
            connection.execute("PRAGMA journal_mode = WAL")
            break
        except sqlite3.OperationalError as error:
            # SQLite's own busy wait ignores signals, and does not cover two processes that race to switch to WAL.
            if not is_busy(error) or time.monotonic() > deadline:
                raise
            time.sleep(0.01)
    connection.execute(f"PRAGMA busy_timeout = {_BUSY_SECONDS * 1000}")
    connection.execute("PRAGMA synchronous = FULL")
    # `Sqlite` checkpoints instead. The limit cuts the log back when it starts over, so its size says when.
    connection.execute("PRAGMA wal_autocheckpoint = 0")
    connection.execute(f"PRAGMA journal_size_limit = {_LOG_BYTES}")
    # Erased addresses must not linger in free pages.
    connection.execute("PRAGMA secure_delete = ON")
    connection.execute("PRAGMA cache_size = -16384")
    connection.execute("PRAGMA temp_store = MEMORY")
