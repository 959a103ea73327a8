"""What the newest events say of a tenant: which steps happen, who takes part, and which data comes along."""

import json
from collections import Counter
from dataclasses import dataclass
from time import perf_counter
from typing import Any

from tidings.model.time import to_datetime
from tidings.pipeline.impact import Impact, impact
from tidings.pipeline.runtime import Runtime
from tidings.rules.schema import RulesDocument, When
from tidings.rules.steps import fires_on
from tidings.store import events, log
from tidings.store.filters import Selection

_LOOKED_AT = 200
_REPLAY_DAYS = 30
_DAY = 86_400_000
_FIRST_TRY = 10
# The most events, and the seconds to aim for: on the way to a save, and when asked for more.
_QUICK, _THOROUGH = (200, 0.1), (5000, 10.0)


@dataclass(frozen=True, slots=True)
class Seen:
    step: When
    reference: str | None
    data: dict[str, Any]
    data_by_locale: dict[str, dict[str, Any]]
    participants: list[str]


class Traffic:
    def __init__(self, runtime: Runtime, tenant: str) -> None:
        with runtime.database.read() as connection:
            seqs = log.reported_events(connection, Selection(tenant=tenant), _LOOKED_AT)
            stored = events.load(connection, seqs, "planned")
        # Newest first.
        self.seen: list[Seen] = []
        for one in reversed(stored):
            fields = json.loads(one.body or "{}") | json.loads(one.people or "{}")
            if fields and "messages" not in fields:
                step = When(
                    workflow=one.workflow, action=one.action, from_state=fields.get("from_state"), to_state=one.to_state
                )
                data = fields.get("data", {}), fields.get("data_by_locale", {})
                self.seen.append(Seen(step, one.reference, *data, list(fields.get("participants", {}))))

    def steps(self) -> Counter[When]:
        """In the order in which they first happened."""
        return Counter(one.step for one in reversed(self.seen))

    def example(self, when: When) -> Seen | None:
        return next((one for one in self.seen if fires_on(when, one.step)), None)


@dataclass(frozen=True, slots=True)
class Replay:
    impact: Impact
    days: int
    # Whether the period may hold more events than were replayed.
    is_cut: bool


def replay(runtime: Runtime, tenant: str, proposed: RulesDocument, *, thorough: bool) -> Replay:
    """An event may reach one person or thousands, so a few are timed to see how many fit."""
    most, seconds = _THOROUGH if thorough else _QUICK
    since, started, limit = to_datetime(runtime.now() - _REPLAY_DAYS * _DAY), perf_counter(), _FIRST_TRY
    result = impact(runtime, tenant, proposed, since=since, limit=limit)
    fitting = min(most, int(limit * seconds / (perf_counter() - started)))
    if fitting >= 2 * limit:
        limit = fitting
        result = impact(runtime, tenant, proposed, since=since, limit=limit)
    with runtime.database.read() as connection:
        held = log.reported_events(connection, Selection(tenant=tenant, since=since), limit + 1)
    return Replay(result, _REPLAY_DAYS, len(held) > limit)
