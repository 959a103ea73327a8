"""Holding each person to their topics' limits. A message takes its place in the commit that claims it."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import asdict, replace

from sqlalchemy import Connection, select

from tidings.db import bulk
from tidings.db.database import advisory_lock
from tidings.events.event_rows import tenants
from tidings.model.deliveries import Priority, Status
from tidings.model.events import DIGEST_SOURCE
from tidings.model.names import is_within
from tidings.model.outcomes import Outcome, Result
from tidings.model.parents import at_home, id_in_children
from tidings.model.plans import DigestItem
from tidings.model.reasons import Reason
from tidings.model.time import Millis, millis
from tidings.outbox.delivery_rows import decode_content
from tidings.outbox.queue import Claim, Settlement
from tidings.outbox.sending.verdicts import without_attempt
from tidings.outbox.tables import deliveries, messages
from tidings.planning.summary import summary_item
from tidings.revisions.configuration import Configuration
from tidings.rules.topics import Limit

# When each event's message took its place. The copies for a person's several devices are one message.
Places = dict[int, Millis]

_OF_THE_EVENT = ("tenant", "source", "workflow", "action", "from_state", "to_state", "reference")
_MAY_ARRIVE = (
    deliveries.c.status.not_in(["failed", "skipped", "cancelled"])
    | deliveries.c.unconfirmed
    | (deliveries.c.reason == Reason.SHARED_PHONE.value)
)


def note_unconfirmed(connection: Connection, ended: Iterable[tuple[Claim, Outcome | None]]) -> None:
    """After an error that did not say that nothing was sent, a message may arrive whatever its status comes to be."""
    failed = ((claim, outcome) for claim, outcome in ended if claim.topic and outcome)
    if ids := [claim.id for claim, outcome in failed if outcome.result is Result.RETRY and not outcome.nothing_sent]:
        connection.execute(deliveries.update().where(bulk.among(deliveries.c.id, ids)).values(unconfirmed=True))


def places_taken(
    connection: Connection, tenant: str, channel: str, topic: str, recipients: Collection[str], since: Millis
) -> defaultdict[str, Places]:
    """A person has one count, in their own tenant and in all of its children that reach them."""
    by_home: defaultdict[str, dict[str, str]] = defaultdict(dict)
    for recipient in recipients:
        home, person = at_home(tenant, recipient)
        by_home[home][person] = recipient
    query = select(deliveries.c.recipient, deliveries.c.event_seq, deliveries.c.counted_at)
    query = query.filter_by(channel=channel, topic=topic).where(deliveries.c.counted_at > since, _MAY_ARRIVE)
    found: defaultdict[str, Places] = defaultdict(dict)
    for home, people in by_home.items():
        children = [name for name in tenants(connection) if name != home and is_within(name, home)]
        visiting = {id_in_children(home, person): recipient for person, recipient in people.items()}
        for names, ids in [([home], people), *([(children, visiting)] if children else [])]:
            theirs = query.where(deliveries.c.tenant.in_(names), deliveries.c.recipient.in_(ids))
            for shown, seq, at in connection.execute(theirs.order_by(deliveries.c.counted_at)):
                found[ids[shown]][seq] = at
    return found


class TopicLimits:
    """For the claims that one transaction has made."""

    def __init__(
        self, configuration: Configuration, connection: Connection, claims: Sequence[Claim], now: Millis
    ) -> None:
        self._connection = connection
        self._now = now
        self._limits: dict[int, tuple[Limit, Places]] = {}
        self._counted: list[int] = []
        self._summarised: list[tuple[Claim, DigestItem]] = []
        groups: dict[tuple[str, str, str], tuple[Limit, list[Claim]]] = {}
        # A notice that a role shares, or a message to a fixed route, is no person's.
        for claim in (one for one in claims if one.topic and not one.recipient.startswith(("role:", "route:"))):
            rules = configuration.rules(claim.tenant)
            if claim.topic and rules and (limit := rules.limit_on(claim.topic, claim.channel)):
                groups.setdefault((claim.tenant, claim.channel, claim.topic), (limit, []))[1].append(claim)
        if groups:
            # The provider's own lock is not enough, since a channel can have several.
            advisory_lock(connection, "topic_limits")
        # Several tenants' claims can be for one person.
        shared: defaultdict[tuple[str, ...], Places] = defaultdict(dict)
        for about, (limit, theirs) in groups.items():
            stored = places_taken(connection, *about, {one.recipient for one in theirs}, now - millis(limit.per))
            for one in theirs:
                places = shared[*at_home(one.tenant, one.recipient), *about[1:]]
                places |= stored[one.recipient]
                self._limits[one.id] = limit, places

    def obstacle(self, claim: Claim) -> Settlement | None:
        if claim.id not in self._limits:
            return None
        limit, places = self._limits[claim.id]
        room_at = limit.room_at([at for seq, at in places.items() if seq != claim.event_seq], self._now)
        if room_at <= self._now:
            return None
        if limit.then == "skip" or claim.sensitive:
            state, _ = without_attempt(claim, Status.SKIPPED, Reason.OVER_LIMIT, self._now)
            return state._replace(detail=limit.reached), None
        mail = decode_content(claim.content or "{}").mail
        may_have_left = claim.doubtful or claim.unconfirmed
        if claim.source == DIGEST_SOURCE or may_have_left or (mail and mail.has_files):
            # It is a summary already, may have left and can only be repeated, or has files that a summary would drop.
            return without_attempt(claim, Status.QUEUED, Reason.OVER_LIMIT, room_at)
        self._summarised.append((claim, _summary_item(claim, limit)))
        state, _ = without_attempt(claim, Status.QUEUED, Reason.DIGEST, room_at)
        return state._replace(provider=None, detail=limit.reached), None

    def note_passed(self, claim: Claim) -> None:
        """It is about to be sent, or has gone to their phone as another person's copy."""
        if claim.id in self._limits:
            self._limits[claim.id][1][claim.event_seq] = self._now
            self._counted.append(claim.id)

    def save(self) -> None:
        connection, now = self._connection, self._now
        bulk.update(connection, deliveries, ("id", "counted_at"), [(one, now) for one in self._counted], match=("id",))
        # A summary leaves when there is room, at any hour, so it must not pass quiet hours as urgent.
        rows = [
            (one.id, item.group, now, max(one.priority, Priority.NORMAL.rank), None) for one, item in self._summarised
        ]
        bulk.update(
            connection, deliveries, ("id", "digest_group", "digest_from", "priority", "counted_at"), rows, match=("id",)
        )
        items = [(one.id, bulk.as_json(asdict(item))) for one, item in self._summarised]
        bulk.update(connection, messages, ("delivery_id", "digest_item"), items, match=("delivery_id",))


def _summary_item(claim: Claim, limit: Limit) -> DigestItem:
    event = {name: getattr(claim, name) for name in _OF_THE_EVENT} | {"id": claim.event_id}
    person = {"id": claim.recipient, "name": claim.name, "locale": claim.locale, "timezone": claim.timezone}
    content = decode_content(claim.content or "{}")
    item = summary_item(claim.topic or "", limit.template, event, content, person, claim.channel, claim.address)
    # Its rule named the provider.
    return replace(item, group=f"{item.group}:{claim.provider}", provider=claim.provider) if claim.pinned else item
