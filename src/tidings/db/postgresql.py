"""Connections to PostgreSQL, directly or through a pooler.

A pooler may give each transaction another server connection, which other clients use in between. So behind one,
nothing that we set or lock may outlast its transaction.

One advisory lock keeps a restore apart from everything else. A direct connection shares it for as long as it lasts. A
pooled one shares it in each transaction, and a heartbeat sees that there always is a next one.
"""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import timedelta
from typing import Any

from sqlalchemy import URL, Connection, create_engine, event, exc, text
from sqlalchemy.pool import ConnectionPoolEntry, PoolProxiedConnection

from tidings.db.outages import Busy, InUse
from tidings.model.errors import InvalidInput
from tidings.model.time import millis

_LOCK = "hashtext(concat('tidings:', current_schema()))"
_ANYONE_WAITS = text(
    "SELECT EXISTS (SELECT FROM pg_locks WHERE NOT granted AND pg_backend_pid() = ANY (pg_blocking_pids(pid)))"
)
# At the default cost of a random read, PostgreSQL scans a table of 30,000 deliveries to update the 64 of a claim.
_PLANNER_SETTINGS = ("jit = off", "random_page_cost = 1.1")
_HEARTBEAT_SECONDS = 0.5
_SECONDS_TO_HEAR_A_HEARTBEAT = 2.0


def is_pooled(connection: Connection | PoolProxiedConnection) -> bool:
    return bool(connection.info.get("pooled"))


class Postgresql:
    def __init__(self, url: URL, longest_idle: timedelta, alone: bool) -> None:
        try:
            self.engine = create_engine(
                url.set(drivername="postgresql+psycopg"),
                # A prepared statement keeps the plan that it got while the tables were still empty.
                connect_args={"connect_timeout": 5, "prepare_threshold": None, "keepalives_idle": 30},
                hide_parameters=True,
                pool_size=8,
                max_overflow=12,
                pool_timeout=10,
                pool_pre_ping=True,
                pool_use_lifo=True,
            )
        except ImportError:
            raise InvalidInput("PostgreSQL needs the `postgres` extra; install Tidings with it", "database") from None
        event.listen(self.engine, "connect", self._prepare)
        self._settings = (f"idle_in_transaction_session_timeout = {millis(longest_idle)}", *_PLANNER_SETTINGS)
        self._alone = alone
        # With `alone`: the open transaction that holds the lock.
        self._guard: Connection | None = None
        self._heartbeat = threading.Thread(target=self._beat, name="tidings-heartbeat", daemon=True)
        self._heartbeat_begun = threading.Lock()
        self._closed = threading.Event()

    @contextmanager
    def read(self, snapshot: bool) -> Iterator[Connection]:
        with self.engine.connect() as connection:
            if snapshot:
                connection.execution_options(isolation_level="REPEATABLE READ", postgresql_readonly=True)
            self._begin(connection)
            yield connection

    @contextmanager
    def write(self) -> Iterator[Connection]:
        with self.engine.begin() as connection:
            self._begin(connection)
            yield connection
            if self._guard:
                # Raises if the lock has been lost, since others may then have come in.
                self._guard.exec_driver_sql("SELECT 1")

    def empty_log(self, wait_seconds: float | None) -> bool:
        return True

    def close(self) -> None:
        self._closed.set()
        if self._heartbeat.is_alive():
            self._heartbeat.join(_SECONDS_TO_HEAR_A_HEARTBEAT)
        if self._guard:
            with suppress(exc.DBAPIError):
                self._guard.close()
        self.engine.dispose()

    def _prepare(self, connection: Any, record: ConnectionPoolEntry) -> None:
        # A pooler makes up the process id that it gives a client.
        server_id = connection.execute("SELECT pg_backend_pid()").fetchone()[0]
        pooled = record.info["pooled"] = server_id != connection.info.backend_pid
        if not pooled:
            connection.execute("; ".join(f"SET {setting}" for setting in self._settings))
        if not self._alone:
            share = f"SELECT pg_try_advisory{'_xact' if pooled else ''}_lock_shared({_LOCK})"
            if not connection.execute(share).fetchone()[0]:
                connection.close()
                raise Busy("the database is not available: it is being restored")
            if pooled and self._heartbeat_begun.acquire(blocking=False):
                self._heartbeat.start()
        connection.commit()

    def _begin(self, connection: Connection) -> None:
        if self._alone and not self._guard:
            self._guard = self._shut_others_out()
        if is_pooled(connection):
            share = [] if self._alone else [f"SELECT pg_advisory_xact_lock_shared({_LOCK})"]
            connection.exec_driver_sql("; ".join([*(f"SET LOCAL {setting}" for setting in self._settings), *share]))

    def _beat(self) -> None:
        while not self._closed.wait(_HEARTBEAT_SECONDS):
            with suppress(exc.SQLAlchemyError, Busy), self.read(snapshot=False):
                pass

    def _shut_others_out(self) -> Connection:
        guard = self.engine.connect()
        try:
            guard.exec_driver_sql("SET LOCAL idle_in_transaction_session_timeout = 0")
            # The server takes a moment to notice that a client has gone.
            if not _comes_true(guard, text(f"SELECT pg_try_advisory_xact_lock({_LOCK})"), seconds=1):
                raise InUse
            # Only a process that was in before us waits for the lock. A new one is turned away.
            if _comes_true(guard, _ANYONE_WAITS, _SECONDS_TO_HEAR_A_HEARTBEAT):
                raise InUse
        except BaseException:
            guard.close()
            raise
        return guard


def _comes_true(connection: Connection, question: Any, seconds: float) -> bool:
    deadline = time.monotonic() + seconds
    while not (answer := connection.scalar(question)) and time.monotonic() < deadline:
        time.sleep(0.05)
    return bool(answer)
