"""Erasing what has been kept long enough."""

import logging
from collections import Counter
from datetime import timedelta
from itertools import islice

from tidings.model.time import millis
from tidings.pipeline.runtime import Periodic, Runtime
from tidings.store import erasure

_EVERY = timedelta(minutes=5)
# A single pass sends, and a worker stops, only after this run, so a long backlog is spread over several.
_PAGES_A_RUN = 100

log = logging.getLogger(__name__)


def install(runtime: Runtime) -> None:
    if runtime.settings.retention.content:
        runtime.periodic.append(Periodic("retention", _EVERY, lambda: erase_old(runtime)))


def erase_old(runtime: Runtime) -> Counter[str]:
    """Counts the `messages`, `events` and `deliveries` erased. With nothing to erase, it writes nothing."""
    database, retention, now = runtime.database, runtime.settings.retention, runtime.now()
    erased: Counter[str] = Counter()
    if retention.content:
        cutoff = now - millis(retention.content)
        for ids in islice(erasure.old_messages(database, cutoff), _PAGES_A_RUN):
            with database.write() as connection:
                erased["messages"] += erasure.erase_old_messages(connection, ids, cutoff)
        for _ in range(_PAGES_A_RUN):
            with database.read() as connection:
                seqs = erasure.old_events(connection, cutoff)
            if not seqs:
                break
            with database.write() as connection:
                erased["events"] += erasure.erase_events(connection, seqs)
    if retention.records:
        cutoff = now - millis(retention.records)
        for ids in erasure.old_deliveries(database, cutoff):
            with database.write() as connection:
                erased["deliveries"] += erasure.delete_old_deliveries(connection, ids, cutoff)
            if erased["deliveries"] >= _PAGES_A_RUN * erasure.PAGE:
                break
    if erased.total():
        log.info("retention_erased", extra=dict(erased))
    return +erased
