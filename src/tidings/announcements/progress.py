"""Announcements that were submitted, and how far each has got."""

from collections import Counter
from dataclasses import dataclass
from datetime import datetime
from typing import Any, Literal

from pydantic_core import from_json
from sqlalchemy import Connection, Row, func, select, text

from tidings.announcements.draft import TEMPLATE, Draft, rule_id
from tidings.announcements.quote import Quote, Quoting, Sample
from tidings.db import bulk
from tidings.events import event_rows
from tidings.events.announcement_states import WAITING, State
from tidings.events.tables import announcements, events
from tidings.fanout.announcement_parts import parts_of
from tidings.history.usage import ReasonCount
from tidings.model.deliveries import Priority, Status
from tidings.model.errors import NotFound
from tidings.model.events import ANNOUNCEMENT_SOURCE
from tidings.model.money import Costs, total_of
from tidings.model.outcomes import Result
from tidings.model.reasons import Reason
from tidings.model.records import Record
from tidings.model.time import Millis, to_datetime, to_millis
from tidings.outbox.tables import deliveries, usage
from tidings.rules.schema import RulesDocument
from tidings.runtime import Runtime

Stage = Literal["awaiting_approval", "scheduled", "sending", "paused", "stopped", "finished"]


@dataclass(frozen=True, slots=True)
class Announcement(Record):
    id: str
    tenant: str
    state: Stage
    audience: str
    channels: list[str]
    topic: str | None
    # By locale, as written.
    texts: dict[str, dict[str, Any]]
    send_at: datetime | None
    expires_at: datetime | None
    author: str
    approver: str | None
    created_at: datetime
    # As it was when it was submitted.
    quote: Quote


@dataclass(frozen=True, slots=True)
class Progress(Record):
    announcement: Announcement
    sent: int
    # Its deliveries by status. Those of parts that have not been planned are not among them.
    deliveries: dict[Status, int]
    # Why messages wait, or were not sent.
    reasons: list[ReasonCount]
    # So far, as in the usage report.
    messages: int
    segments: int
    cost: str | None
    currency: str | None
    costs: Costs


def stored_row(connection: Connection, tenant: str, announcement: str, *, lock: bool = False) -> Row[Any]:
    query = select(announcements).filter_by(tenant=tenant, id=announcement)
    if announcement.isprintable() and (row := connection.execute(query.with_for_update() if lock else query).first()):
        return row
    raise NotFound(f"the tenant {tenant} has no announcement with that id")


def page(runtime: Runtime, tenant: str, *, limit: int, offset: int = 0) -> tuple[int, list[Announcement]]:
    """How many the tenant has, and some of them: first those that wait for approval, then the newest."""
    order = (
        announcements.c.state != State.AWAITING_APPROVAL.value,
        announcements.c.created_at.desc(),
        announcements.c.id,
    )
    with runtime.database.read(snapshot=True) as connection:
        total = connection.execute(select(func.count()).where(announcements.c.tenant == tenant)).scalar_one()
        query = select(announcements).filter_by(tenant=tenant).order_by(*order).limit(limit).offset(offset)
        rows = connection.execute(query).all()
        busy = under_way(connection, tenant, [row.id for row in rows])
    return total, [_announcement(row, row.id in busy, runtime.now()) for row in rows]


def progress_of(runtime: Runtime, tenant: str, announcement: str) -> Progress:
    statuses, reasons, costs, billed = Counter[Status](), Counter[Reason](), Counter[str](), Counter[str]()
    with runtime.database.read(snapshot=True) as connection:
        row = stored_row(connection, tenant, announcement)
        found = connection.execute(select(*events.c["seq", "state", "reason"]).where(parts_of(tenant, row.id))).all()
        parts = {part.seq: part.state for part in found}
        fates = select(deliveries.c.status, deliveries.c.reason, func.count()).group_by("status", "reason")
        for status, reason, count in connection.execute(fates.where(bulk.among(deliveries.c.event_seq, parts))):
            statuses[Status(status)] += count
            reasons.update({Reason(reason): count} if reason else {})
        # A day early, since a month is the tenant's own.
        month = f"{to_datetime(row.created_at - 86_400_000):%Y-%m}"
        for one in connection.execute(
            select(usage).filter_by(tenant=tenant, rule=rule_id(row.id)).where(usage.c.month >= month)
        ):
            costs[one.currency] += one.cost
            billed.update(messages=one.messages, segments=one.segments, sent=one.messages * (one.result == Result.SENT))
    sent = statuses[Status.SENT] + statuses[Status.DELIVERED]
    if any(part.reason == Reason.ERASED for part in found):
        # Retention has taken rows of the log, and left the totals.
        sent = max(sent, billed["sent"])
    busy = bool(statuses[Status.QUEUED] or statuses[Status.SENDING] or {"pending", WAITING} & set(parts.values()))
    return Progress(
        _announcement(row, busy, runtime.now()),
        sent,
        dict(statuses),
        [ReasonCount(*one) for one in reasons.most_common()],
        billed["messages"],
        billed["segments"],
        **total_of(costs),
    )


def samples_of(runtime: Runtime, tenant: str, announcement: str) -> list[Sample]:
    """For whoever is to approve it: real messages, from its first and its last part."""
    with runtime.database.read() as connection:
        rules = RulesDocument.model_validate_json(stored_row(connection, tenant, announcement).rules)
        seqs = sorted(connection.scalars(select(events.c.seq).where(parts_of(tenant, announcement))))
        parts = event_rows.load(connection, {*seqs[:1], *seqs[-1:]}, WAITING)
    quoting = Quoting(runtime, tenant, rules)
    for part in filter(None, (one.event() for one in parts)):
        quoting.add(part.model_copy(update={"occurred_at": None}))
    return quoting.result().samples


def under_way(connection: Connection, tenant: str, ids: list[str]) -> set[str]:
    """It reads the queue, and not the log."""
    unplanned = select(events.c.reference).filter_by(tenant=tenant, source=ANNOUNCEMENT_SOURCE).distinct()
    busy = set(
        connection.scalars(unplanned.where(events.c.reference.in_(ids), events.c.state.in_(["pending", WAITING])))
    )
    for status in (Status.QUEUED, Status.SENDING):
        theirs = select(deliveries.c.rule).where(text(f"status = '{status}'"), deliveries.c.tenant.concat("") == tenant)
        rules = set(connection.scalars(theirs.where(deliveries.c.priority == Priority.BULK.rank).distinct()))
        busy |= {one for one in ids if rule_id(one) in rules}
    return busy


def _announcement(row: Row[Any], is_under_way: bool, now: Millis) -> Announcement:
    draft, state = Draft.model_validate_json(row.draft), row.state
    if state in (State.SENDING, State.PAUSED) and not is_under_way:
        state = "finished"
    elif state == State.SENDING and draft.send_at and to_millis(draft.send_at) > now:
        state = "scheduled"
    return Announcement.from_row(
        row,
        state=state,
        audience=draft.audience,
        channels=draft.channels,
        topic=draft.topic,
        texts=from_json(row.rules)["templates"][TEMPLATE],
        send_at=draft.send_at,
        expires_at=draft.expires_at,
        created_at=to_datetime(row.created_at),
        quote=Quote.from_json(row.quote),
    )
