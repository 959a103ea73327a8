"""Each provider's pause, health and recent sends, shared by all workers.

A tenant that has given a provider its own URL has a pause and a health of its own, under the name `provider@tenant`.
"""

import json
from collections.abc import Collection
from dataclasses import asdict, dataclass, field
from typing import Any, Literal

from sqlalchemy import Connection, Row, bindparam, select

from tidings.db import bulk
from tidings.db.signals import wake_workers
from tidings.model.time import Millis
from tidings.outbox.tables import flow

PauseCause = Literal["by_hand", "account_fault", "rate_limited", "outage"]

# By the provider's words: for each person who was refused in them, the latest such delivery.
Refusals = dict[str, dict[str, int]]

UNTIL_RESUMED = 2**53
# The pauses that say that the provider is not working.
FAULTS: tuple[PauseCause, ...] = ("account_fault", "outage")

_ALL = select(flow)
_LOCKED = _ALL.where(flow.c.provider == bindparam("provider")).with_for_update()


@dataclass(frozen=True, slots=True)
class Pause:
    until: Millis
    cause: PauseCause
    detail: str = ""
    settings: str | None = None


@dataclass(slots=True)
class Health:
    """Failures are numbered, so that a success can be told to have started before or after one."""

    last_failure: int = 0
    # A send that started after this failure has got through.
    outlived_failure: int = 0
    # The first failure of the present run, which only a send that started after it can end.
    run_from: int | None = None
    # The failures of the run that could befall every message, and those of them that cost a message or the account.
    failures: int = 0
    faults: int = 0
    # While messages go one at a time: the result that led to it, `unknown` or `account_fault`.
    probing: str | None = None
    failed_probes: int = 0
    failed_untried_probes: int = 0
    # From then on, a message that has not met the fault may be the probe even while the provider is paused.
    untried_probe_at: Millis | None = None
    # Sends that started before the run got through during it.
    late_successes: bool = False
    # The refusals since the last send that got through, and the failed receipts since the last that arrived.
    refusals: Refusals = field(default_factory=dict)
    receipt_refusals: Refusals = field(default_factory=dict)
    # See `outbox.sending.extra_slots`.
    extra_slots: int = 0
    extra_slots_until: Millis = 0
    no_extra_slots_before: Millis = 0


@dataclass(slots=True)
class ProviderState:
    pause: Pause | None
    health: Health
    # For each limit, by name: [when, how many] pairs, oldest first.
    recent_sends: dict[str, list[list[int]]]

    @property
    def is_failing(self) -> bool:
        """It has failed in a way that could befall every message, and has sent nothing since."""
        return self.health.run_from is not None or bool(self.pause and self.pause.cause in FAULTS)


def lock(connection: Connection, name: str, now: Millis) -> ProviderState:
    """The state under this name, which is the caller's alone until the transaction ends."""
    row = connection.execute(_LOCKED, {"provider": name}).first()
    if row is None:
        bulk.insert(connection, flow, ("provider",), [(name,)], "ON CONFLICT DO NOTHING")
        row = connection.execute(_LOCKED, {"provider": name}).one()
    return _flow_of(row, now)


def states(connection: Connection, now: Millis) -> dict[str, ProviderState]:
    return {row.provider: _flow_of(row, now) for row in connection.execute(_ALL)}


def save(connection: Connection, name: str, state: ProviderState) -> None:
    pause = state.pause
    values = {
        "paused_until": pause and pause.until,
        "pause_cause": pause and pause.cause,
        "pause_detail": pause and pause.detail,
        "pause_settings": pause and pause.settings,
        "health": bulk.as_json(asdict(state.health)),
        "recent_sends": bulk.as_json(state.recent_sends),
    }
    connection.execute(flow.update().where(flow.c.provider == name).values(values))


def pause(connection: Connection, provider: str, asked: Pause, now: Millis) -> None:
    state = lock(connection, provider, now)
    state.pause = longer(state.pause, asked)
    save(connection, provider, state)


def longer(current: Pause | None, asked: Pause) -> Pause:
    """A pause that is in force is never shortened."""
    return asked if current is None or current.until < asked.until else current


def resume(connection: Connection, provider: str, causes: Collection[PauseCause] | None = None) -> None:
    """Ends the pauses of a provider and of its tenants' own URLs: all, or those with one of these causes."""
    statement = flow.update().where(
        (flow.c.provider == provider) | flow.c.provider.startswith(f"{provider}@", autoescape=True)
    )
    if causes is not None:
        statement = statement.where(flow.c.pause_cause.in_(causes))
    connection.execute(statement.values(paused_until=None, pause_cause=None, pause_detail=None, pause_settings=None))
    wake_workers(connection)


def pauses(connection: Connection, now: Millis) -> dict[str, Pause]:
    return {row.provider: _pause_of(row) for row in connection.execute(select(flow).where(flow.c.paused_until > now))}


def _flow_of(row: Row[Any], now: Millis) -> ProviderState:
    pause = _pause_of(row) if (row.paused_until or 0) > now else None
    return ProviderState(pause, Health(**json.loads(row.health or "{}")), json.loads(row.recent_sends or "{}"))


def _pause_of(row: Row[Any]) -> Pause:
    return Pause(row.paused_until, row.pause_cause, row.pause_detail or "", row.pause_settings)
