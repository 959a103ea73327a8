"""Two worker processes are killed in turn while they send under a limit, and fall back after refusals and bounces."""

import json
import os
import subprocess
import sys
import time
from collections import Counter
from contextlib import ExitStack

import pytest

from tests.support.rough_sink import RoughSink
from tests.support.town import rule, rules
from tests.support.waiting import eventually
from tidings import Event, Tidings
from tidings.events import intake
from tidings.model.outcomes import Receipt
from tidings.outbox.receipts import matching

LONG = "TIDINGS_DRILL" in os.environ
PEOPLE, KILLS = (60, 8) if LONG else (15, 2)
# The plain texts leave each person three places, for which the fallbacks compete.
CHAINS, PLAIN, LIMIT = 24, 12, 15
CREW = {"role": "crew"}
RULES = rules(
    rule("chain", ["whatsapp"], CREW, when={"action": "CHAIN"}, topic="work", fallback={"channels": ["sms"]}),
    rule("plain", ["sms"], CREW, when={"action": "PLAIN"}, topic="work"),
    body="{{ event.id }} {{ recipient.id }}",
    topics={"work": {"limit": {"count": LIMIT, "per": "1d"}}},
)

pytestmark = pytest.mark.timeout(400)


def settings(database_url, sinks):
    common = {"type": "gateway", "on_unknown": "hold", "timeout": "2s", "concurrency": 8}
    retry = {"attempts": 1, "first": "100ms", "longest": "1s"}
    return {
        "database": database_url,
        "lease": "3s",
        "egress": {"allow_http": True, "allow_networks": ["127.0.0.0/8"]},
        "providers": {name: common | {"channels": [name], "url": sinks[name].url, "retry": retry} for name in sinks},
    }


@pytest.mark.parametrize("database_url", ["postgresql", *["sqlite"] * LONG], indirect=True)
def test_a_limit_is_never_passed_and_a_fallback_never_doubles(database_url, tmp_path):
    with ExitStack() as stack:
        sinks = {"whatsapp": stack.enter_context(RoughSink(busy=150)), "sms": stack.enter_context(RoughSink())}
        (tmp_path / "tidings.yaml").write_text(json.dumps(settings(database_url, sinks)))
        app = stack.enter_context(Tidings(folder=tmp_path))
        runtime, bounced = app._runtime, set()
        app.apply(RULES)
        app.import_people({"id": f"p{n}", "phone": f"+9198765432{n:02}", "roles": "CREW"} for n in range(PEOPLE))

        def start():
            worker = subprocess.Popen(
                [sys.executable, "-m", "tidings", "worker"], cwd=tmp_path, stderr=subprocess.DEVNULL
            )
            stack.callback(worker.wait)
            stack.callback(worker.kill)
            return worker

        def bounce_some():
            """Each receipt comes again at every call."""
            chosen = sinks["whatsapp"].received[::5]
            bounced.update(body["text"] for body in chosen)
            with runtime.database.write() as connection:
                matching.record(
                    runtime, connection, "whatsapp", [Receipt(False, one["idempotency_key"]) for one in chosen]
                )

        def settled():
            log = app.log(limit=10_000)
            missed = {(one.event, one.recipient) for one in log if one.status in ("failed", "undelivered")}
            owed = [one for one in log if one.reason == "not_needed" and (one.event, one.recipient) in missed]
            unknown = {(one.event, one.recipient) for one in log if one.status == "unknown"}
            waiting = (one for one in log if one.status in ("queued", "sending"))
            idle = all(one.reason == "standby" and (one.event, one.recipient) in unknown for one in waiting)
            return idle and not owed and len(log) == PEOPLE * (2 * CHAINS + PLAIN) and log

        workers = [start(), start()]
        intake.accept(runtime, [Event(id=f"e{n}", action="CHAIN" if n % 3 else "PLAIN") for n in range(CHAINS + PLAIN)])
        for kill in range(KILLS):
            eventually(lambda: len(sinks["whatsapp"].received) >= PEOPLE * LIMIT * (kill + 1) // (KILLS + 2), 120)  # noqa: B023
            bounce_some()
            workers.pop(0).kill()
            workers.append(start())
        log = eventually(lambda: time.sleep(0.5) or settled(), 200)

    arrived = {name: Counter(body["text"] for body in sink.received) for name, sink in sinks.items()}
    for texts in arrived.values():
        assert set(texts.values()) == {1}
        assert max(Counter(text.split()[1] for text in texts).values()) == LIMIT
    assert arrived["whatsapp"].keys() & arrived["sms"].keys() <= bounced
    causes = Counter(one.fallback_cause for one in log if one.fallback_for and one.status == "sent")
    assert causes.keys() == {f"whatsapp was not reached ({why})" for why in ("bounced", "attempts_exhausted")}
    killed = sum("worker stopped" in (one.detail or "") for one in log)
    assert killed, "no kill caught a worker in the middle of a send"
    print(f"\n{Counter(str(one.reason or one.status) for one in log)}, {causes.total()} fallbacks, {killed} cut short")
