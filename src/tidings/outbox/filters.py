"""Choosing deliveries and events, for the log and for changes by hand."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from sqlalchemy import ColumnElement, Connection, Select, and_, case, literal_column, select, true

from tidings.db import bulk, options
from tidings.db.columns import starts_with
from tidings.db.database import Database
from tidings.events.event_rows import tenants
from tidings.events.tables import events
from tidings.model.deliveries import Status
from tidings.model.events import DERIVED_SOURCE
from tidings.model.names import is_within
from tidings.model.privacy import possible_ids
from tidings.model.reasons import Reason
from tidings.model.time import Millis, to_millis
from tidings.outbox.tables import batches, deliveries

UNDER_WAY = (Status.QUEUED, Status.SENDING)
# When a delivery ended or, while it is under way, when it was created.
ENDED_AT = case((deliveries.c.status.in_(UNDER_WAY), deliveries.c.created_at), else_=deliveries.c.updated_at)


@dataclass(frozen=True, slots=True, kw_only=True)
class Selection:
    """Every field that is set must match."""

    # The tenant and its children. None is every tenant, and is for the operator alone.
    tenant: str | None
    ids: Sequence[int] | None = None
    event: str | None = None
    source: str | None = None
    reference: str | None = None
    reference_prefix: str | None = None
    person: str | None = None
    # Further ids under which the log knows that person.
    also_known_as: Sequence[str] = ()
    # Those that one change by hand touched.
    batch: str | None = None
    channel: str | None = None
    provider: str | None = None
    statuses: Sequence[Status] = ()
    reason: Reason | None = None
    since: datetime | None = None
    until: datetime | None = None
    # Whether those two are about `ENDED_AT`, and not about when a delivery was created.
    by_ending: bool = False
    # When someone looked at the matches. What has come or has ended since then is left out.
    seen_at: Millis | None = None

    @property
    def names_events(self) -> bool:
        return any(value is not None for value in (self.event, self.source, self.reference, self.reference_prefix))

    @property
    def names_deliveries(self) -> bool:
        return bool(self.statuses) or any(
            value is not None for value in (self.ids, self.batch, self.person, self.channel, self.provider)
        )

    def __str__(self) -> str:
        names = (name for name in self.__slots__ if name not in ("tenant", "seen_at", "by_ending", "also_known_as"))
        stated = {name: value for name in names if (value := getattr(self, name))}
        if self.statuses:
            stated["statuses"] = "/".join(self.statuses)
        return ", ".join(f"{name} {str(value)[:200]}" for name, value in stated.items()) or "all"


def matching_events(connection: Connection, selection: Selection) -> ColumnElement[bool]:
    """The event-level fields of a selection, as a condition on events."""
    conditions = [
        events.c.tenant.in_(tenants_within(connection, selection.tenant)),
        *_period(events.c.accepted_at, selection),
        *_of_event(selection),
    ]
    if selection.reason:
        conditions.append(events.c.reason == selection.reason.value)
    if selection.seen_at is not None:
        conditions.append(events.c.accepted_at <= selection.seen_at)
    return and_(*conditions)


def matching_deliveries(connection: Connection, selection: Selection) -> ColumnElement[bool]:
    chosen = tenants_within(connection, selection.tenant)
    conditions = period_of_deliveries(selection)
    if selection.names_events:
        # The tenant is tested on the events alone, or the query planner would scan all of its deliveries.
        named = select(events.c.seq).where(events.c.tenant.in_(chosen), *_of_event(selection)).correlate(None)
        conditions.append(deliveries.c.event_seq.in_(named))
    elif selection.batch is not None:
        conditions.append(deliveries.c.tenant.concat("").in_(chosen))
    else:
        conditions.append(deliveries.c.tenant.in_(chosen))
    if selection.batch is not None:
        conditions.append(deliveries.c.id.in_(select(batches.c.delivery_id).filter_by(batch=selection.batch)))
    if selection.ids is not None:
        conditions.append(bulk.among(deliveries.c.id, selection.ids))
    conditions.append(of_person(connection, selection.person, selection.also_known_as))
    if selection.channel is not None:
        conditions.append(deliveries.c.channel == selection.channel.lower())
    if selection.provider is not None:
        conditions.append(deliveries.c.provider == selection.provider)
    if selection.statuses:
        # As literals, which partial indexes need. `Status` admits nothing but its own words.
        words: list[ColumnElement[str]] = [literal_column(f"'{Status(status)}'") for status in selection.statuses]
        conditions.append(deliveries.c.status == words[0] if len(words) == 1 else deliveries.c.status.in_(words))
    if selection.reason:
        conditions.append(deliveries.c.reason == selection.reason.value)
    if selection.seen_at is not None:
        conditions.append(selection.seen_at >= ENDED_AT)
    return and_(*conditions)


def of_person(connection: Connection, person: str | None, also: Sequence[str] = ()) -> ColumnElement[bool]:
    if person is None:
        return true()
    return deliveries.c.recipient.in_([*possible_ids(options.secret(connection) or b"", person), *also])


def tenants_within(connection: Connection, tenant: str | None) -> list[str]:
    """By name, since with a single name an index also gives the order."""
    return [name for name in tenants(connection) if tenant is None or is_within(name, tenant)]


def period_of_deliveries(selection: Selection) -> list[ColumnElement[bool]]:
    return _period(ENDED_AT if selection.by_ending else deliveries.c.created_at, selection)


def _period(column: ColumnElement[Any], selection: Selection) -> list[ColumnElement[bool]]:
    since = [column >= to_millis(selection.since)] if selection.since else []
    return since + ([column < to_millis(selection.until)] if selection.until else [])


def among_newest(column: ColumnElement[str], chosen: list[str]) -> ColumnElement[bool]:
    """For reading newest first. One tenant's index gives that order; those of several would have to be sorted."""
    return (column if len(chosen) == 1 else column.concat("")).in_(chosen)


def _of_event(selection: Selection) -> list[ColumnElement[bool]]:
    exact = {"id": selection.event, "source": selection.source, "reference": selection.reference}
    conditions = [events.c[name] == value for name, value in exact.items() if value is not None]
    if selection.reference_prefix is not None:
        conditions.append(starts_with(events.c.reference, selection.reference_prefix))
    return conditions


_PAGE = 1000


def id_pages(database: Database, selection: Selection) -> Iterator[list[int]]:
    """Every match, oldest first, with no transaction open between pages."""
    after, order = 0, log_order(selection)
    while True:
        with database.read() as connection:
            query = matching_ids(connection, selection).where(order > after).order_by(order)
            ids = list(connection.scalars(query.limit(_PAGE)))
        if not ids:
            return
        yield ids
        after = ids[-1]


def event_seqs(connection: Connection, selection: Selection) -> list[int]:
    """The events that have a matching delivery, oldest first."""
    query = select(deliveries.c.event_seq).where(matching_deliveries(connection, selection)).distinct()
    return sorted(connection.scalars(query))


def reported_events(connection: Connection, selection: Selection, limit: int | None) -> list[int]:
    """The newest matching events that an application reported and that are not erased, oldest first."""
    reported = ~starts_with(events.c.source, DERIVED_SOURCE) & events.c.body.is_not(None)
    query = select(events.c.seq).where(reported, matching_events(connection, selection))
    return sorted(connection.scalars(query.order_by(events.c.seq.desc()).limit(limit)))


def unsent_events(connection: Connection, selection: Selection) -> dict[int, str]:
    """The matching events that planning left without any delivery, and why."""
    query = select(events.c.seq, events.c.reason).where(events.c.reason.is_not(None), events.c.state == "planned")
    return {seq: reason for seq, reason in connection.execute(query.where(matching_events(connection, selection)))}  # noqa: C416


def ids_of_events(connection: Connection, selection: Selection, seqs: Collection[int]) -> list[int]:
    return list(connection.scalars(matching_ids(connection, selection).where(bulk.among(deliveries.c.event_seq, seqs))))


def matching_ids(connection: Connection, selection: Selection) -> Select[int]:
    return select(deliveries.c.id).where(matching_deliveries(connection, selection))


def log_order(selection: Selection) -> ColumnElement[int]:
    """Adding zero makes the query planner use the index by person, and not scan the log in the order of ids."""
    return deliveries.c.id if selection.person is None else deliveries.c.id + 0
