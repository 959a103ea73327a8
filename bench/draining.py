"""Tidings from `emit` to the last acknowledgement, in messages a second."""

import time

from bench import servers, work

# Sent off the clock, as the peers' workers start off it: a process loads its HTTP client at its first send.
_WARMING = [work.event("CREW", work.EVENTS + number) for number in range(50)]
_WARM = len(_WARMING) * work.CREW
_ALL = _WARM + work.MESSAGES


def in_one_process(latency_ms: int = 0, *, action: str = "CREW") -> float:
    count = work.EVENTS if action == "CREW" else work.MESSAGES
    events = [work.event(action, number) for number in range(count)]
    with servers.sink(latency_ms) as sink, work.site(sink) as site:
        _warm(site)
        site.tidings.deliver()
        start = time.time()
        site.tidings.emit(events)
        site.tidings.deliver()
        seconds = time.time() - start
        sink.confirm(_ALL)
        _confirm_recorded(site)
    return work.MESSAGES / seconds


def with_two_workers() -> float:
    events = [work.event("CREW", number) for number in range(work.EVENTS)]
    with (
        servers.sink() as sink,
        servers.postgresql() as database,
        work.site(sink, database) as site,
        work.workers(site, 2),
    ):
        _warm(site)
        sink.wait_for(_WARM)
        start = time.time()
        site.tidings.emit(events)
        sink.wait_for(_ALL)
        servers.wait_until(lambda: not site.tidings.log(status="sending", limit=1), every=0.01)
        seconds = time.time() - start
        sink.confirm(_ALL)
        _confirm_recorded(site)
    return work.MESSAGES / seconds


def _warm(site: work.Site) -> None:
    # With no decision on record, a claim would not look for any.
    site.tidings.record_consent("p0", {"email": False}, how="a letter")
    site.tidings.emit(_WARMING)


def _confirm_recorded(site: work.Site) -> None:
    if (sent := len(site.tidings.log(status="sent", limit=2 * _ALL))) != _ALL:
        raise RuntimeError(f"only {sent} deliveries are recorded as sent")
