"""True totals and pages of the log, however long it has grown.

Deliveries that have ended are counted in an index of their own, which costs sending one entry a message. Those still
under way are few, and are read through the outbox's indexes.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise
from typing import Any, NamedTuple

from sqlalchemy import ColumnElement, Connection, Index, and_, case, func, literal_column, select, text

from tidings.model.deliveries import Status
from tidings.model.names import is_within
from tidings.model.time import Millis, to_millis
from tidings.store import bulk
from tidings.store.database import is_sqlite
from tidings.store.events import tenants
from tidings.store.filters import Selection, matching_deliveries, starts_with
from tidings.store.tables import deliveries, events

_UNDER_WAY = (Status.QUEUED, Status.SENDING)
_ENDED = text("status NOT IN ('queued', 'sending')")
# Up to this many matches are sorted. Among more, walking back from the newest soon fills a page.
_FEW = 20_000

_c = deliveries.c
Index(
    "tidings_deliveries_ended",
    *(_c.status, _c.channel, _c.tenant, _c.created_at, _c.id, _c.reason),
    sqlite_where=_ENDED,
    postgresql_where=_ENDED,
)


class Cell(NamedTuple):
    period: int
    channel: str
    status: Status


class Matches(NamedTuple):
    # None if counting would hold up the page, as with a prefix of very many references. `total` then gives it.
    total: int | None
    # Newest first.
    ids: list[int]


class _Part(NamedTuple):
    """One condition, worded for its own index and for a walk by id."""

    indexed: ColumnElement[bool]
    walked: ColumnElement[bool]


def by_period(connection: Connection, tenant: str, edges: Sequence[Millis]) -> Counter[Cell]:
    """The deliveries of the tenant and its children that were created between each edge and the next."""
    names, counts = _tenants(connection, tenant), Counter[Cell]()
    periods = [(at, start, end) for at, (start, end) in enumerate(pairwise(edges))]
    given = bulk.incoming(is_sqlite(connection), deliveries, ("id", "created_at", "updated_at"))
    spans = text(given).columns(_c.id, _c.created_at, _c.updated_at).subquery("spans")
    within = (_c.created_at >= spans.c.created_at) & (_c.created_at < spans.c.updated_at)
    for status, channel in _lanes(connection):
        lane = (_ENDED, _c.status == status, _c.channel == channel, _c.tenant.in_(names))
        query = select(spans.c.id, select(func.count()).select_from(deliveries).where(*lane, within).scalar_subquery())
        for period, count in connection.execute(query, {"rows": bulk.as_json(periods)}):
            counts[Cell(period, channel, Status(status))] = count

    # Newest first, since most that wait are recent.
    period_of = case(*((_c.created_at >= start, at) for at, start, _ in reversed(periods))).label("period")
    for status in _UNDER_WAY:
        waiting = (_is(status), _unindexed(_c.tenant).in_(names), _c.created_at >= edges[0], _c.created_at < edges[-1])
        grouped = select(period_of, _c.channel, func.count()).where(*waiting).group_by("period", _c.channel)
        for period, channel, count in connection.execute(grouped):
            counts[Cell(period, channel, status)] = count
    return +counts


def total(connection: Connection, selection: Selection) -> int:
    return sum(_count(connection, part.indexed) for part in _parts(connection, selection))


def matches(connection: Connection, selection: Selection, *, limit: int, before: int | None = None) -> Matches:
    """How many deliveries match, and the newest of them with an id below `before`."""
    of_case = _broad_prefix(connection, selection)
    counts: list[int | None] = []
    ids: list[int] = []
    for part in _parts(connection, replace(selection, reference_prefix=None) if of_case else selection):
        count = _count(connection, part.indexed)
        if count > _FEW:
            counts.append(None if of_case else count)
            ids += _walk(connection, part, of_case, limit, before)
        elif count:
            counts.append(_count(connection, part.indexed, *of_case) if of_case else count)
            query = select(_c.id).where(part.indexed, *of_case, *([_c.id + 0 < before] if before else []))
            ids += connection.scalars(query.order_by((_c.id + 0).desc()).limit(limit))
    return Matches(None if None in counts else sum(filter(None, counts)), sorted(ids, reverse=True)[:limit])


def unsent_events(connection: Connection, tenant: str) -> Counter[str]:
    """How many events have told nobody, by reason."""
    query = select(events.c.reason, events.c.tenant, func.count()).where(events.c.reason.is_not(None))
    counts = Counter[str]()
    for reason, name, count in connection.execute(query.group_by(events.c.reason, events.c.tenant)):
        counts[reason] += count if is_within(name, tenant) else 0
    return +counts


def _count(connection: Connection, *conditions: ColumnElement[bool]) -> int:
    return connection.scalar(select(func.count()).select_from(deliveries).where(*conditions)) or 0


def _walk(
    connection: Connection, part: _Part, also: list[ColumnElement[bool]], limit: int, before: int | None
) -> Sequence[int]:
    """Most pages are filled close to where they start. If not, the index says where the next match is."""
    query = select(_c.id).where(part.walked, *also).order_by(_c.id.desc()).limit(limit)
    start = before - 1 if before else connection.scalar(select(func.max(_c.id))) or 0
    near = connection.scalars(query.where(_c.id.between(start - _FEW, start))).all()
    if len(near) == limit:
        return near
    newest = connection.scalar(select(func.max(_c.id + 0)).where(part.indexed, _c.id + 0 <= start))
    return connection.scalars(query.where(_c.id <= (newest or 0))).all()


def _broad_prefix(connection: Connection, selection: Selection) -> list[ColumnElement[bool]]:
    """If the prefix names too many events to start from, the conditions that test it on each delivery instead."""
    if not selection.reference_prefix:
        return []
    prefixed = starts_with(events.c.reference, selection.reference_prefix)
    named = events.c.tenant.in_(_tenants(connection, selection.tenant)) & prefixed
    count, last = connection.execute(select(func.count(), func.max(events.c.seq + 0)).where(named)).one()
    if count <= _FEW // 2:
        return []
    return [_c.event_seq + 0 <= last, select(prefixed).where(events.c.seq == _c.event_seq).scalar_subquery().is_(True)]


def _parts(connection: Connection, selection: Selection) -> list[_Part]:
    """Between them they hold each match once."""
    if selection.names_events or any(one is not None for one in (selection.person, selection.ids, selection.provider)):
        condition = matching_deliveries(connection, selection)
        return [_Part(condition, condition)]
    names = _tenants(connection, selection.tenant)
    wanted = set(selection.statuses or Status)
    channel = selection.channel and selection.channel.lower()
    rest = [_c.reason == selection.reason.value] if selection.reason else []
    rest += [_c.created_at >= to_millis(selection.since)] if selection.since else []
    rest += [_c.created_at < to_millis(selection.until)] if selection.until else []
    ours = _unindexed(_c.tenant).in_(names)

    lanes = [lane for lane in _lanes(connection) if lane[0] in wanted and channel in (None, lane[1])]
    statuses, channels = ({lane[at] for lane in lanes} for at in (0, 1))
    parts = [
        _Part(
            and_(_ENDED, _c.status.in_(statuses), _c.channel.in_(channels), _c.tenant.in_(names), *rest),
            and_(_unindexed(_c.status).in_(statuses), _c.channel.in_(channels), ours, *rest),
        )
    ]
    rest += [_c.channel == channel] if channel else []
    for status in wanted.intersection(_UNDER_WAY):
        parts.append(_Part(and_(_is(status), ours, *rest), and_(_unindexed(_c.status) == status.value, ours, *rest)))
    return parts


def _lanes(connection: Connection) -> list[tuple[str, str]]:
    """Each status and channel that deliveries have ended in, at one probe of the index each."""
    first = select(_c.status, _c.channel).where(_ENDED).order_by(_c.status, _c.channel).limit(1)
    found: list[tuple[str, str]] = []
    for status in sorted(set(Status).difference(_UNDER_WAY)):
        after = ""
        while row := connection.execute(first.where(_c.status == status.value, _c.channel > after)).first():
            found.append((row.status, after := row.channel))
    return found


def _tenants(connection: Connection, tenant: str | None) -> list[str]:
    return [name for name in tenants(connection) if tenant is None or is_within(name, tenant)]


def _is(status: Status) -> ColumnElement[bool]:
    """As a literal, which a partial index needs."""
    return _c.status == literal_column(f"'{status}'")


def _unindexed(column: ColumnElement[Any]) -> ColumnElement[Any]:
    return column.concat("")
