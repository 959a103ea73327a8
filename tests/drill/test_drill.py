"""Real worker processes, killed, frozen and cut off while they send to a sink that hangs and resets.

Each fault strikes when the sink has seen a further part of the traffic, so the drill does not depend on the machine's
speed. `make drill` runs the long form, and `make drill SIZE=million` the longest.
"""

import json
import os
import random
import signal
import sqlite3
import subprocess
import sys
import time
from collections import Counter
from contextlib import ExitStack, closing, suppress

import pytest

from tests.support.postgres import PostgresCluster, find_programs
from tests.support.rough_sink import RoughSink
from tests.support.town import rule, rules
from tests.support.waiting import eventually
from tidings import Event, Tidings, Unavailable
from tidings.events import intake
from tidings.history import log
from tidings.model.deliveries import Status
from tidings.outbox import records
from tidings.outbox.filters import Selection

ROUND = ["kill", "freeze", "kill", "restart", "kill"]
DELIVERIES, FAULTS, CONCURRENCY, SECONDS = {
    "short": (3000, ["kill", "freeze", "restart", "kill"], 96, 400),
    "long": (20_000, ROUND * 4, 96, 1800),
    "million": (1_000_000, ROUND * 8, 250, 7200),
}[os.environ.get("TIDINGS_DRILL", "short")]
WORKERS = 3
POOL = 10
EVENTS_A_CASE = 5
LEASE_MILLIS = 3000

pytestmark = pytest.mark.timeout(SECONDS)


class Drill:
    def __init__(self, folder, cluster, sink, on_unknown):
        self.folder, self.cluster, self.sink = folder, cluster, sink
        texts = {"type": "gateway", "channels": ["sms"], "url": sink.url, "on_unknown": on_unknown, "timeout": "2s"}
        settings = {
            "database": cluster.create_database() if cluster else "sqlite:///tidings.db",
            "lease": f"{LEASE_MILLIS}ms",
            "egress": {"allow_http": True, "allow_networks": ["127.0.0.0/8"]},
            "providers": {"texts": texts | {"concurrency": CONCURRENCY, "retry": {"first": "100ms", "longest": "1s"}}},
        }
        (folder / "tidings.yaml").write_text(json.dumps(settings))
        self.app = Tidings(folder=folder)
        self.runtime = self.app._runtime
        self.app.apply(rules(rule(to={"role": "crew"}), body="{{ event.id }}"))
        self.app.import_people({"id": f"p{n}", "phone": f"+9198765432{n:02}", "roles": "CREW"} for n in range(POOL))
        self.accepted = 0
        self.random = random.Random(1)
        self.logs = {}
        self.workers = [self.start_worker() for _ in range(WORKERS)]

    def start_worker(self):
        path = self.folder / f"worker-{len(self.logs)}.log"
        with path.open("w") as output:
            worker = subprocess.Popen([sys.executable, "-m", "tidings", "worker"], cwd=self.folder, stderr=output)
        self.logs[worker] = path
        return worker

    def wait_for_workers(self):
        """One that cannot open the database as it starts ends with an error, for its supervisor to try again."""
        eventually(lambda: all("worker_started" in self.logs[worker].read_text() for worker in self.workers))

    def accept(self, count):
        """As an application would: the same events again, until the answer is not an outage."""
        numbers = range(self.accepted, self.accepted + count)
        events = [Event(id=f"e{n}", action="NEWS", reference=f"case-{n // EVENTS_A_CASE}") for n in numbers]
        eventually(lambda: unless_down(lambda: intake.accept(self.runtime, events)))
        self.accepted += count

    def kill(self):
        victim = self.workers.pop(self.random.randrange(len(self.workers)))
        victim.kill()
        victim.wait()
        if len(self.workers) < WORKERS:
            self.workers.append(self.start_worker())

    def freeze(self):
        """All but a fresh one, since which of them holds claims cannot be told from outside."""
        frozen = list(self.workers)
        for worker in frozen:
            worker.send_signal(signal.SIGSTOP)
        self.workers.append(self.start_worker())
        self.outlast_the_lease()
        for worker in frozen:
            worker.send_signal(signal.SIGCONT)

    def restart(self):
        if self.cluster:
            self.cluster.restart(crash=True)
            return
        # SQLite lives in its processes, so its restart is all of them dying at once, and then a long wait for the file.
        self.kill_all()
        self.workers = [self.start_worker() for _ in range(WORKERS)]
        with closing(sqlite3.connect(self.folder / "tidings.db", timeout=60)) as outsider:
            outsider.execute("BEGIN IMMEDIATE")
            self.outlast_the_lease()

    def outlast_the_lease(self):
        end = self.runtime.now() + 1.5 * LEASE_MILLIS
        eventually(lambda: self.runtime.now() > end)

    def count(self, *statuses):
        return log.count(self.runtime, Selection(tenant=None, statuses=statuses))

    def is_drained(self):
        return self.count() == self.accepted * POOL and not self.count(Status.QUEUED, Status.SENDING)

    def run(self):
        share, began = DELIVERIES // POOL // len(FAULTS), time.monotonic()
        for fault in FAULTS:
            self.wait_for_workers()
            # A third of a share from now, and late enough for the faults to span the whole run.
            moment = max(len(self.sink.received) + share * POOL // 3, 0.9 * self.accepted * POOL)
            self.accept(share)
            eventually(lambda: len(self.sink.received) >= moment, SECONDS / 3)  # noqa: B023
            print(f"{time.monotonic() - began:.0f} s: {fault} after {len(self.sink.received):,}")
            getattr(self, fault)()
        eventually(lambda: time.sleep(0.2) or unless_down(self.is_drained), SECONDS * 0.75)
        print(f"{time.monotonic() - began:.0f} s: drained")

    def kill_all(self):
        for worker in self.workers:
            worker.kill()
            worker.wait()

    def end(self):
        self.kill_all()
        self.app.close()


def unless_down(action):
    with suppress(Unavailable):
        return action()


@pytest.mark.parametrize("on_unknown", ["retry", "hold"])
@pytest.mark.parametrize("store", ["sqlite", "postgresql"])
def test_nothing_is_lost_and_nothing_repeats_without_a_recorded_doubt(store, on_unknown, tmp_path):
    if store == "postgresql" and find_programs() is None:
        pytest.skip("PostgreSQL's server programs are not installed")
    with ExitStack() as stack:
        cluster = stack.enter_context(PostgresCluster(durable=True)) if store == "postgresql" else None
        sink = stack.enter_context(RoughSink())
        drill = Drill(tmp_path, cluster, sink, on_unknown)
        stack.callback(drill.end)
        drill.run()
        assert [worker.poll() for worker in drill.workers] == [None] * len(drill.workers)
        deliveries = drill.app.log(limit=2 * DELIVERIES)
        attempts = {}
        for start in range(0, len(deliveries), 1000):
            with drill.runtime.database.read() as connection:
                attempts |= records.attempts_of(connection, [one.id for one in deliveries[start : start + 1000]])

    planned = {(one.event, one.recipient) for one in deliveries}
    assert planned == {(f"e{event}", f"p{person}") for event in range(DELIVERIES // POOL) for person in range(POOL)}
    assert len(deliveries) == DELIVERIES

    arrivals = Counter((body["text"], f"p{int(body['to'][-2:])}", body["idempotency_key"]) for body in sink.received)
    assert set(arrivals) <= {(one.event, one.recipient, one.idempotency_key) for one in deliveries}
    for one in deliveries:
        arrived = arrivals[one.event, one.recipient, one.idempotency_key]
        doubts = sum(attempt.result == "unknown" for attempt in attempts[one.id])
        assert arrived <= 1 + (doubts if on_unknown == "retry" else 0)
        assert (one.status == "sent" and arrived) or (one.status == "unknown" and doubts and on_unknown == "hold")

    # A frozen worker can finish a send after its claim was taken back, and nothing can stop that.
    lapsed = {
        one.idempotency_key
        for one in deliveries
        for made in attempts[one.id]
        if "worker stopped" in (made.detail or "")
    }
    sequences = {}
    for body in sink.received:
        if body["idempotency_key"] not in lapsed:
            number = int(body["text"][1:])
            sequences.setdefault((number // EVENTS_A_CASE, body["to"]), []).append(number)
    assert [sequence for sequence in sequences.values() if sequence != sorted(sequence)] == []
    assert len(sequences) > 0.9 * DELIVERIES / EVENTS_A_CASE

    causes = Counter(attempt.detail for made in attempts.values() for attempt in made if attempt.result == "unknown")
    assert any("worker stopped" in cause for cause in causes), "no fault caught a worker in the middle of a send"
    assert {"HTTP 500", "HTTP 502", "HTTP 504"} <= causes.keys()
    assert not any("98765432" in path.read_text() for path in drill.logs.values())
    print(
        f"\n{store}, {on_unknown}: {dict(Counter(str(one.status) for one in deliveries))},"
        f" {causes.total()} unknown attempts, {arrivals.total() - len(arrivals)} repeats"
    )
