"""Each provider's pause and recent sends, shared by all workers."""

import json
from dataclasses import dataclass
from typing import Any, Literal

from sqlalchemy import Connection, Row, bindparam, select

from tidings.model.time import Millis
from tidings.store import bulk
from tidings.store.signals import announce_work
from tidings.store.tables import flow

PauseCause = Literal["by_hand", "account_fault", "rate_limited"]

UNTIL_RESUMED = 2**53

_LOCKED = select(flow).where(flow.c.provider == bindparam("provider")).with_for_update()


@dataclass(frozen=True, slots=True)
class Pause:
    until: Millis
    cause: PauseCause
    detail: str = ""
    settings: str | None = None


@dataclass(slots=True)
class Flow:
    pause: Pause | None
    # For each limit, by name: [when, how many] pairs, oldest first.
    recent_sends: dict[str, list[list[int]]]


def lock(connection: Connection, provider: str, now: Millis) -> Flow:
    """The provider's state, which is the caller's alone until the transaction ends."""
    row = connection.execute(_LOCKED, {"provider": provider}).first()
    if row is None:
        bulk.insert(connection, flow, ("provider",), [(provider,)], "ON CONFLICT DO NOTHING")
        row = connection.execute(_LOCKED, {"provider": provider}).one()
    return Flow(_pause_of(row) if (row.paused_until or 0) > now else None, json.loads(row.recent_sends or "{}"))


def save_sends(connection: Connection, provider: str, state: Flow) -> None:
    _set(connection, provider, recent_sends=bulk.as_json(state.recent_sends))


def pause(connection: Connection, provider: str, asked: Pause, now: Millis) -> None:
    """Never shortens a pause that is already in force."""
    current = lock(connection, provider, now).pause
    if current is None or current.until < asked.until:
        why = {"pause_cause": asked.cause, "pause_detail": asked.detail, "pause_settings": asked.settings}
        _set(connection, provider, paused_until=asked.until, **why)


def resume(connection: Connection, provider: str) -> None:
    _set(connection, provider, paused_until=None, pause_cause=None, pause_detail=None, pause_settings=None)
    announce_work(connection)


def pauses(connection: Connection, now: Millis) -> dict[str, Pause]:
    return {row.provider: _pause_of(row) for row in connection.execute(select(flow).where(flow.c.paused_until > now))}


def _pause_of(row: Row[Any]) -> Pause:
    return Pause(row.paused_until, row.pause_cause, row.pause_detail or "", row.pause_settings)


def _set(connection: Connection, provider: str, **values: object) -> None:
    connection.execute(flow.update().where(flow.c.provider == provider).values(values))
