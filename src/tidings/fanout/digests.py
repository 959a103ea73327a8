"""Folding the messages whose window has closed into digests."""

from functools import partial

from sqlalchemy import Connection

from tidings.consent import quiet_hours
from tidings.consent.preference_links import preferences_url
from tidings.db import bulk
from tidings.db.database import advisory_lock
from tidings.events import cases, event_rows, new_event
from tidings.fanout import digest_rows
from tidings.fanout.digest_rows import Member, Opener
from tidings.model.channels import personal_channels
from tidings.model.deliveries import Priority
from tidings.model.events import DIGEST_SOURCE, Event
from tidings.model.reasons import Reason
from tidings.model.time import Millis, to_datetime
from tidings.outbox import unsent
from tidings.outbox.tables import deliveries
from tidings.runtime import Runtime

# Any more go into a further digest, straight away.
LARGEST_DIGEST = 200
_DIGESTS_IN_A_COMMIT = 100


def fold_due(runtime: Runtime) -> int:
    """Each digest becomes a derived event, in the commit that takes its messages, so none is lost or listed twice."""
    now, folded = runtime.now(), 0
    while True:
        with runtime.database.read() as connection:
            if _due(connection, now) is None:
                return folded
        with runtime.database.write() as connection:
            advisory_lock(connection, "digests")
            for _ in range(_DIGESTS_IN_A_COMMIT):
                if opener := _due(connection, now):
                    _fold(runtime, connection, opener, now)
                    folded += 1
                else:
                    break


def _due(connection: Connection, now: Millis) -> Opener | None:
    opener = digest_rows.first_due(connection)
    return opener if opener and opener.due_at <= now else None


def _fold(runtime: Runtime, connection: Connection, opener: Opener, now: Millis) -> None:
    rules, priority = runtime.configuration(connection).rules(opener.tenant), list(Priority)[opener.priority]
    who = opener.tenant, opener.recipient
    own = quiet_hours.find(connection, [who]).get(who) if opener.channel in personal_channels() else None
    if morning := quiet_hours.held_until(own, rules, opener.channel, priority, opener.timezone, now):
        # Folded now, it would wait with items that expire or are cancelled in the night.
        digest_rows.keep_open(connection, opener, morning)
        return
    members = digest_rows.members(connection, opener, LARGEST_DIGEST)
    if outdated := cases.moved_on(connection, {one.event_seq for one in members if one.withdraw_on_move}):
        left_out = [one.id for one in members if one.withdraw_on_move and one.event_seq in outdated]
        unsent.cancel(runtime, connection, bulk.among(deliveries.c.id, left_out), Reason.CASE_MOVED)
    carried = [one for one in members if not (one.withdraw_on_move and one.event_seq in outdated)]
    if not carried:
        return
    carried = _as_many_as_fit(runtime, connection, opener, carried, now)
    ends = [one.expires_at for one in carried if one.expires_at is not None]
    event = Event(
        id=f"digest:{carried[0].id}:{now}",
        action="DIGEST",
        tenant=opener.tenant,
        source=DIGEST_SOURCE,
        expires_at=to_datetime(max(ends)) if len(ends) == len(carried) else None,
    )
    derivation = {"recipient": opener.recipient, "channel": opener.channel, "priority": priority}
    [(_, seq)] = event_rows.add(
        connection, [new_event.encode(event, now)._replace(derivation=bulk.as_json(derivation))]
    )
    digest_rows.fold(runtime, connection, [one.id for one in carried], seq)


def _as_many_as_fit(
    runtime: Runtime, connection: Connection, opener: Opener, members: list[Member], now: Millis
) -> list[Member]:
    """A digest that would be too long for its channel is cut in two, and the rest follow straight away."""
    planner = runtime.configuration(connection).planner(opener.tenant)
    items = digest_rows.items_of(connection, [one.id for one in members]) if len(members) > 1 else {}
    event = Event(id="digest", action="DIGEST", tenant=opener.tenant)
    link = partial(preferences_url, runtime, opener.tenant)
    while len(members) > 1 and (listed := [items[one.id] for one in members if one.id in items]):
        planned = planner.plan_digest(
            event,
            listed,
            recipient=opener.recipient,
            channel=opener.channel,
            priority=Priority.NORMAL,
            now=now,
            link=link,
        )
        if planned.reason is not Reason.TOO_LONG:
            break
        members = members[: len(members) // 2]
    return members
