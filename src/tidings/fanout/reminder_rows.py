"""Reminders in the store. Each is a derived event, which is planned when it falls due."""

import json
import secrets
from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import asdict
from typing import NamedTuple

from sqlalchemy import Connection, func, select, text

from tidings.db import bulk
from tidings.db.signals import wake_workers
from tidings.events import case_rows, event_rows
from tidings.events.case_rows import CaseId
from tidings.events.event_rows import StoredEvent
from tidings.events.new_event import NewEvent
from tidings.events.tables import events
from tidings.model.events import REMINDER_SOURCE
from tidings.model.plans import Reminder
from tidings.model.reasons import Reason
from tidings.model.time import Millis
from tidings.outbox.tables import deliveries
from tidings.planning.cases.case_event import parts_in
from tidings.planning.cases.misdirected import Fired
from tidings.planning.cases.review import Next

_WAITING = text("state = 'pending' AND parent_seq IS NOT NULL")
# What follows from a reminder's wait, and changes with it.
_OF_THE_WAIT = (
    "parent_seq",
    "workflow",
    "action",
    "to_state",
    "occurred_at",
    "due_at",
    "order_at",
    "derivation",
    "story",
)


class KeptRow(NamedTuple):
    seq: int
    state: str
    start: int
    reminder: Reminder


def decode(derivation: str | None) -> Reminder:
    fields = json.loads(derivation or "{}")
    return Reminder(**fields | {"obstacle": fields.get("obstacle") and Reason(fields["obstacle"])})


def encode(reminder: Reminder) -> str:
    return bulk.as_json({name: value for name, value in asdict(reminder).items() if value not in (None, "")})


def kept(connection: Connection, ids: Collection[CaseId], refiled: Mapping[int, CaseId]) -> dict[CaseId, list[KeptRow]]:
    """The cases' reminders whose wait is not over, oldest first."""
    columns = ("case_key", "state", "parent_seq", "derivation", "watched")
    filed = case_rows.watched(connection, ids, ", ".join(("seq", "tenant", "reference", *columns)), reminders=True)
    rows = {row.seq: row for row in (*filed, *case_rows.headers(connection, refiled, *columns)) if row.watched}
    found: dict[CaseId, list[KeptRow]] = {}
    for seq, row in sorted(rows.items()):
        case_id = refiled.get(seq) or CaseId(row.tenant, row.reference, row.case_key)
        found.setdefault(case_id, []).append(KeptRow(seq, row.state, row.parent_seq, decode(row.derivation)))
    return found


def still_unsent(connection: Connection, seqs: Collection[int]) -> dict[int, Fired]:
    """For those of the reminders that may still send a message, the facts with which they fired."""
    if not seqs:
        return {}
    # Joined to nothing, the status cannot be used to choose the index of the whole queue.
    its_own = select(deliveries.c.id).where(deliveries.c.event_seq == events.c.seq).limit(1)
    queued = its_own.where(deliveries.c.status + "" == "queued")
    unneeded = its_own.where(deliveries.c.reason == Reason.NOT_NEEDED.value, ~deliveries.c.recalled)
    query = select(events.c.seq, events.c.body, events.c.people, queued.scalar_subquery(), unneeded.scalar_subquery())
    rows = connection.execute(query.where(bulk.among(events.c.seq, seqs)))
    return {
        seq: Fired(json.loads(body or "{}").get("data", {}), parts_in(json.loads(people or "{}")), bool(unsent))
        for seq, body, people, unsent, fallback in rows
        if unsent or fallback
    }


def add(connection: Connection, new: Sequence[tuple[CaseId, Next]], now: Millis) -> list[int]:
    return [seq for _, seq in event_rows.add(connection, [_row(*one, now) for one in new])] if new else []


def change(connection: Connection, changed: Sequence[tuple[CaseId, Next]], now: Millis) -> None:
    """Gives waiting reminders another time, number or rule."""
    rows = [
        (one.kept.seq, *(getattr(row, name) for name in _OF_THE_WAIT))
        for case_id, one in changed
        if one.kept and (row := _row(case_id, one, now))
    ]
    only_if = "tidings_events.state = 'pending'"
    if bulk.update(connection, events, ("seq", *_OF_THE_WAIT), rows, match=("seq",), only_if=only_if):
        wake_workers(connection)


def rename(connection: Connection, renamed: Mapping[int, Reminder]) -> None:
    rows = [(seq, encode(reminder)) for seq, reminder in renamed.items()]
    bulk.update(connection, events, ("seq", "derivation"), rows, match=("seq",))


def save_facts(connection: Connection, fired: Sequence[StoredEvent]) -> None:
    """A reminder that fires keeps the facts that it read, as any event keeps its own. Until then it holds none."""
    rows = [(one.seq, one.body, one.people) for one in fired]
    bulk.update(connection, events, ("seq", "body", "people"), rows, match=("seq",))


def changed_since_read(connection: Connection, read: Sequence[StoredEvent]) -> set[int]:
    then = {one.seq: (one.parent_seq, decode(one.derivation)) for one in read}
    now = case_rows.headers(connection, then, "parent_seq", "derivation")
    return {row.seq for row in now if then[row.seq] != (row.parent_seq, decode(row.derivation))}


def waiting(
    connection: Connection, tenants: Collection[str], until: Millis | None = None
) -> Iterator[tuple[int, Millis]]:
    """The tenants' waiting reminders, each with its time, the soonest first."""
    query = select(events.c.seq, events.c.due_at).where(_WAITING, events.c.tenant.in_(tenants))
    query = query if until is None else query.where(events.c.due_at <= until)
    return ((seq, due_at) for seq, due_at in connection.execute(query.order_by(events.c.due_at, events.c.seq)))


def waiting_by_rule(connection: Connection, tenants: Collection[str]) -> dict[str, Counter[str]]:
    """By tenant. Until a reminder fires, its story holds only its rule's name."""
    columns = events.c.tenant, events.c.story
    query = select(*columns, func.count()).where(_WAITING, events.c.tenant.in_(tenants)).group_by(*columns)
    found: dict[str, Counter[str]] = {}
    for tenant, story, count in connection.execute(query):
        found.setdefault(tenant, Counter()).update(dict.fromkeys(json.loads(story or "{}").get("rules", ()), count))
    return found


def _row(case_id: CaseId, coming: Next, now: Millis) -> NewEvent:
    start, reminder = coming.wait.start, coming.reminder
    return NewEvent(
        tenant=case_id.tenant,
        source=REMINDER_SOURCE,
        # The same wait can come about twice, as when an appointment is moved and moved back.
        id=f"{reminder.rule[:200]}:{start.seq}:{reminder.number}:{secrets.token_hex(6)}",
        fingerprint="",
        time_stated=False,
        workflow=start.workflow,
        action=start.action,
        from_state=None,
        to_state=start.to_state,
        reference=case_id.reference,
        occurred_at=start.position.occurred_at,
        accepted_at=now,
        body=None,
        people=None,
        due_at=reminder.due_at,
        order_at=reminder.due_at,
        watched=True,
        unindexed=False,
        parent_seq=start.seq,
        derivation=encode(reminder),
        story=bulk.as_json({"rules": [reminder.rule]}),
        case_key=case_id.key,
    )
