"""Erasing what has been kept long enough."""

import logging
from collections import Counter
from collections.abc import Iterator
from datetime import timedelta
from functools import partial
from itertools import islice

from tidings.db.database import Database
from tidings.fanout.reminders import needed_for_reminders
from tidings.history import old_rows
from tidings.model.time import Millis, millis, to_iso
from tidings.outbox import invitation_rows
from tidings.people import followers, mentions
from tidings.runtime import Periodic, Runtime

_EVERY = timedelta(minutes=5)
_PAGES_A_STEP = 2
_BEHIND = timedelta(hours=1)

log = logging.getLogger(__name__)


def install(runtime: Runtime) -> None:
    runtime.periodic.append(Periodic("indexing", _EVERY, partial(_index_unplanned, runtime), in_steps=True))
    runtime.periodic.append(Periodic("followers", _EVERY, partial(followers.take_in_events, runtime)))
    if lifetime := runtime.settings.retention.content:
        every = min(_EVERY, max(lifetime / 10, timedelta(seconds=1)))
        runtime.periodic.append(Periodic("retention", every, _Sweep(runtime).step, in_steps=True))
        runtime.status_checks.append(partial(_warnings, runtime))


def _index_unplanned(runtime: Runtime) -> bool:
    """Indexes the people of events that were cancelled or still wait. Many unindexed ones would slow `forget`."""
    with runtime.database.read() as connection:
        if not mentions.any_unindexed(connection, runtime.now() - millis(_EVERY)):
            return False
    with runtime.database.write() as connection:
        return mentions.index_some(connection, runtime.secret)


class _Sweep:
    """One walk over all that is old, a few pages at a time."""

    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self._pages: Iterator[tuple[str, int]] | None = None

    def step(self) -> bool:
        """Says whether more is left. With nothing to erase, it writes nothing."""
        pages, self._pages = self._pages or _erase_pages(self._runtime), None
        done = list(islice(pages, _PAGES_A_STEP))
        if len(done) == _PAGES_A_STEP:
            self._pages = pages
        erased = sum((Counter({kind: count}) for kind, count in done), Counter[str]())
        if erased:
            log.info("retention_erased", extra=dict(erased))
        return self._pages is not None


def _erase_pages(runtime: Runtime) -> Iterator[tuple[str, int]]:
    """For each page, the kind of row and how many were erased."""
    database, retention, now = runtime.database, runtime.settings.retention, runtime.now()
    for kind, lifetime, walk, erase in (
        ("messages", retention.content, old_rows.old_messages, old_rows.erase_old_messages),
        ("events", retention.content, partial(_old_events, runtime), old_rows.erase_old_events),
        ("deliveries", retention.records, old_rows.old_deliveries, old_rows.delete_old_deliveries),
    ):
        if lifetime:
            cutoff = now - millis(lifetime)
            for ids in walk(database, cutoff):
                count = 0
                if ids:
                    with database.write() as connection:
                        count = erase(connection, ids, cutoff)
                yield kind, count
    if retention.content:
        while count := invitation_rows.erase_past_times(database, now - millis(retention.content)):
            yield "invitations", count
        yield "followers", followers.erase_ended(runtime, now - millis(retention.content))


def _old_events(runtime: Runtime, database: Database, cutoff: Millis) -> Iterator[list[int]]:
    for seqs in old_rows.old_events(database, cutoff):
        needed = needed_for_reminders(runtime, seqs)
        yield [seq for seq in seqs if seq not in needed]


def _warnings(runtime: Runtime, tenant: str | None) -> Iterator[str]:
    retention, now = runtime.settings.retention, runtime.now()
    for lifetime, oldest, what in (
        (retention.content, old_rows.oldest_event_to_erase, "texts and contact details"),
        (retention.records, old_rows.oldest_delivery_to_delete, "rows of the log"),
    ):
        if lifetime:
            with runtime.database.read() as connection:
                since = oldest(connection, tenant, now - millis(lifetime + _BEHIND))
            if since is not None:
                yield (
                    f"Retention is behind: {what} from {to_iso(since)[:10]} are past their time and still kept."
                    " Start `tidings worker` or run `tidings deliver`; one that is running is catching up."
                )
