"""Tidings from `emit` to the last acknowledgement, in messages a second."""

import time
from contextlib import ExitStack

from bench import servers, work


def in_one_process(latency_ms: int = 0, *, action: str = "CREW", concurrency: int = work.CONCURRENCY) -> float:
    count = work.EVENTS if action == "CREW" else work.MESSAGES
    events = [work.event(action, number) for number in range(count)]
    with servers.sink(latency_ms) as sink, work.site(sink, concurrency=concurrency) as site:
        start = time.time()
        site.tidings.emit(events)
        site.tidings.deliver()
        seconds = time.time() - start
        sink.confirm(work.MESSAGES)
        _confirm_recorded(site)
    return work.MESSAGES / seconds


def with_two_workers() -> float:
    events = [work.event("CREW", number) for number in range(work.EVENTS)]
    with (
        servers.sink() as sink,
        servers.postgresql() as database,
        work.site(sink, database) as site,
        ExitStack() as stack,
    ):
        for number in range(2):
            log = site.folder / f"worker-{number}.log"
            stack.enter_context(
                servers.python("tidings", "worker", cwd=site.folder, stderr=stack.enter_context(log.open("w")))
            )
            servers.wait_until(lambda log=log: "worker_started" in log.read_text())
        start = time.time()
        site.tidings.emit(events)
        sink.wait_for(work.MESSAGES)
        servers.wait_until(lambda: not site.tidings.log(status="sending", limit=1), every=0.01)
        seconds = time.time() - start
        sink.confirm(work.MESSAGES)
        _confirm_recorded(site)
    return work.MESSAGES / seconds


def _confirm_recorded(site: work.Site) -> None:
    if (sent := len(site.tidings.log(status="sent", limit=2 * work.MESSAGES))) != work.MESSAGES:
        raise RuntimeError(f"only {sent} deliveries are recorded as sent")
