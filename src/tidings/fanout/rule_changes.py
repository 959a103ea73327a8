"""Looking at waiting reminders again when their tenant's rules or calendar have changed."""

import hashlib
from collections.abc import Iterable, Iterator
from datetime import timedelta

from sqlalchemy import Connection

from tidings.db import options
from tidings.events import case_rows, event_rows
from tidings.events.case_rows import Name
from tidings.fanout import reminder_rows
from tidings.fanout.reminders import Review
from tidings.outbox.filters import tenants_within
from tidings.planning.plan import Planner
from tidings.revisions.configuration import Configuration
from tidings.runtime import Periodic, Runtime

_EVERY = timedelta(seconds=30)
_PAGE = 200
# The tenant's option that says under which timing its reminders were last looked at.
_REVIEWED = "reminder_timing"
_NOT_TIMING = {"channels", "template", "priority", "condition", "digest", "delay", "expires_after", "due_after"}


def install(runtime: Runtime) -> None:
    runtime.periodic.append(Periodic("reminders", _EVERY, _Walk(runtime).step, in_steps=True))


class _Walk:
    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self._done_for: Configuration | None = None
        self._pages: Iterator[bool] | None = None

    def step(self) -> bool:
        """Says whether more is left. Unless the rules have changed, it costs one lookup."""
        pages, self._pages = self._pages or self._review_pages(), None
        if next(pages, False):
            self._pages = pages
        return self._pages is not None

    def _review_pages(self) -> Iterator[bool]:
        runtime, database = self._runtime, self._runtime.database
        if (configuration := runtime.configuration()) is self._done_for:
            return
        with database.read() as connection:
            changed = not_taken_in(connection, configuration, event_rows.tenants(connection))
        for tenant in changed:
            with database.read() as connection:
                seqs = [seq for seq, _ in reminder_rows.waiting(connection, [tenant])]
            for start in range(0, len(seqs), _PAGE):
                if start:
                    yield True
                page = seqs[start : start + _PAGE]
                with database.write() as connection:
                    case_rows.lock(
                        connection, {Name(tenant, row.reference) for row in case_rows.headers(connection, page)}
                    )
                    Review(runtime, connection, page).carry_out()
            with database.write() as connection:
                options.put(connection, tenant, _REVIEWED, changed[tenant])
        self._done_for = configuration


def not_taken_in(connection: Connection, configuration: Configuration, tenants: Iterable[str]) -> dict[str, str]:
    """Those whose waiting reminders may still have the times of earlier rules, each with its present timing."""
    timings = {name: timing for name in tenants if (timing := _timing(configuration.planner(name)))}
    return {name: timing for name, timing in timings.items() if timing != options.get(connection, name, _REVIEWED)}


def moved_and_ended(runtime: Runtime, tenant: str | None, proposed: Configuration) -> tuple[int, int]:
    """How many waiting reminders of the tenant and its children the proposal would move, and how many it would end."""
    current, moved, ended = runtime.configuration(), 0, 0
    with runtime.database.read() as connection:
        tenants = tenants_within(connection, tenant)
        changed = [name for name in tenants if _timing(current.planner(name)) != _timing(proposed.planner(name))]
        seqs = [seq for seq, _ in reminder_rows.waiting(connection, changed)]
    for start in range(0, len(seqs), _PAGE):
        page = seqs[start : start + _PAGE]
        with runtime.database.read() as connection:
            reviews = [Review(runtime, connection, page, proposed=rules) for rules in (current, proposed)]
        before, after = ({one.kept.seq: one.reminder.due_at for _, one in each.next if one.kept} for each in reviews)
        standing = before.keys() & page
        moved += sum(after[seq] != before[seq] for seq in standing & after.keys())
        ended += len(standing - after.keys())
    return moved, ended


def _timing(planner: Planner) -> str | None:
    """A hash of all that decides when reminders are due. None if there are no rules that remind."""
    if not planner.reminders or planner.rules is None:
        return None
    parts = [rule.model_dump_json(exclude=_NOT_TIMING) for rule in planner.reminders.values()]
    parts.append(planner.rules.model_dump_json(include={"calendar", "timezone", "vars"}))
    return hashlib.sha256("".join(parts).encode()).hexdigest()[:16]
