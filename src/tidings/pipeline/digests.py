"""Folding the messages whose window has closed into digests."""

from sqlalchemy import Connection

from tidings.model.deliveries import Priority
from tidings.model.events import DIGEST_SOURCE, Event
from tidings.model.time import Millis
from tidings.pipeline.outcomes import announce
from tidings.pipeline.runtime import Runtime
from tidings.store import bulk, cases, digests, events
from tidings.store.database import take_turn
from tidings.store.digests import Opener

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
            take_turn(connection, "digests")
            for _ in range(_DIGESTS_IN_A_COMMIT):
                if opener := _due(connection, now):
                    _fold(runtime, connection, opener, now)
                    folded += 1
                else:
                    break


def _due(connection: Connection, now: Millis) -> Opener | None:
    opener = digests.first_due(connection)
    return opener if opener and opener.due_at <= now else None


def _fold(runtime: Runtime, connection: Connection, opener: Opener, now: Millis) -> None:
    members = digests.members(connection, opener, LARGEST_DIGEST)
    if outdated := cases.moved_on(connection, {seq for seq in members.values() if seq}):
        announce(runtime, connection, cases.withdraw(connection, outdated, now))
    carried = [delivery_id for delivery_id, seq in members.items() if seq not in outdated]
    if not carried:
        return
    event = Event(id=f"digest:{carried[0]}:{now}", action="DIGEST", tenant=opener.tenant, source=DIGEST_SOURCE)
    derivation = {"recipient": opener.recipient, "channel": opener.channel, "priority": list(Priority)[opener.priority]}
    [(_, seq)] = events.add(connection, [events.encode(event, now)._replace(derivation=bulk.as_json(derivation))])
    digests.fold(connection, carried, seq, now)
