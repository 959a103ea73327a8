"""Telling idle workers, in any process, that there is new work."""

import logging
import threading
from collections.abc import Callable
from typing import Any

from sqlalchemy import Connection

from tidings.db.database import Database, is_sqlite
from tidings.db.postgresql import is_pooled

_CHANNEL = "tidings_work"
_SQLITE_POLL_SECONDS = 0.05
# Waking is most of what an idle worker costs, so it polls more slowly once so many polls have found no change.
_POLLS_UNTIL_QUIET = 40
_QUIET_POLL_SECONDS = 0.25
_RECONNECT_SECONDS = 1.0

log = logging.getLogger(__name__)


def wake_workers(connection: Connection) -> None:
    """Takes effect at the commit. On SQLite the commit is itself the signal."""
    if not is_sqlite(connection):
        connection.exec_driver_sql(f"NOTIFY {_CHANNEL}")


def watch(database: Database, on_change: Callable[[], None], stop: threading.Event) -> None:
    """Calls `on_change` after others' commits, and after an outage, until `stop` is set. It blocks."""
    while not stop.is_set():
        try:
            borrowed = database.engine.raw_connection()
            connection: Any = borrowed.driver_connection
            pooled = is_pooled(borrowed)
            borrowed.detach()
            try:
                if database.is_sqlite:
                    _poll(connection, "PRAGMA data_version", _SQLITE_POLL_SECONDS, on_change, stop)
                    continue
                connection.rollback()
                connection.autocommit = True
                if pooled:
                    # A LISTEN would stay on a server connection that others then get. Any commit changes the snapshot.
                    _poll(connection, "SELECT txid_current_snapshot()::text", _QUIET_POLL_SECONDS, on_change, stop)
                else:
                    _listen(connection, on_change, stop)
            finally:
                connection.close()
        except Exception as error:  # Whatever the driver raises, the remedy is a new connection.
            log.debug("watch_interrupted", extra={"error": type(error).__name__})
            stop.wait(_RECONNECT_SECONDS)


def _poll(connection: Any, question: str, seconds: float, on_change: Callable[[], None], stop: threading.Event) -> None:
    seen, unchanged = None, 0
    while not stop.wait(seconds if unchanged < _POLLS_UNTIL_QUIET else _QUIET_POLL_SECONDS):
        version, unchanged = connection.execute(question).fetchone(), unchanged + 1
        if version != seen:
            seen, unchanged = version, 0
            on_change()


def _listen(connection: Any, on_change: Callable[[], None], stop: threading.Event) -> None:
    connection.execute(f"LISTEN {_CHANNEL}")
    on_change()
    while not stop.is_set():
        if list(connection.notifies(timeout=0.25, stop_after=1)):
            on_change()
