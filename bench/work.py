"""What is sent: events for Tidings, and for the job queues the finished messages that Tidings makes of them."""

import json
import secrets
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from bench import servers
from bench.servers import Sink
from tidings import Tidings

EVENTS = 2000
CREW = 10
MESSAGES = EVENTS * CREW
# Sends in flight, for the job queues. At 100 ms a send, fewer would be the limit.
CONCURRENCY = 1000

_TEXT = (
    "Dear {{ recipient.name }}, complaint {{ event.reference }} about a {{ kind }} in ward {{ ward }} waits for you."
)
_RULES = {
    "rules": [
        {"id": action, "when": {"action": action}, "channels": ["sms"], "template": "waits", **keys}
        for action, keys in {
            "CREW": {"to": {"role": "CREW"}},
            "ONE": {"to": {"participant": "citizen"}},
            "URGENT": {"to": {"participant": "citizen"}, "priority": "urgent"},
        }.items()
    ],
    "templates": {"waits": {"en": {"body": _TEXT}}},
}


def event(action: str, number: int, reference: str | None = None) -> dict[str, Any]:
    citizen = {"id": f"c{number}", "name": "Asha Rao", "phone": f"+9198{number:08}"}
    return {
        "id": f"{action}-{number}",
        "action": action,
        "to_state": "OPEN",
        "reference": reference or f"PG-{number:07}",
        "data": {"kind": "streetlight", "ward": "7"},
        "participants": {} if action == "CREW" else {"citizen": citizen},
    }


def finished_messages(count: int) -> list[tuple[str, str]]:
    """Each is a key and a request's body."""
    text = "Dear Asha Rao, complaint PG-0000001 about a streetlight in ward 7 waits for you."
    about = {"id": "CREW-1", "tenant": "default", "workflow": None, "action": "CREW", "from_state": None}
    about |= {"to_state": "OPEN", "reference": "PG-0000001"}
    fields = {"channel": "sms", "to": "+919800000001", "subject": None, "text": text, "notification": about}
    keys = (f"ndk_{secrets.token_hex(16)}" for _ in range(count))
    return [(key, json.dumps({"idempotency_key": key, **fields})) for key in keys]


@dataclass(frozen=True)
class Site:
    folder: Path
    tidings: Tidings


@contextmanager
def site(
    sink: Sink,
    database: str = "sqlite:///tidings.db",
    *,
    crew: int = CREW,
    retention: Mapping[str, str] = {},
    **of_the_provider: Any,
) -> Iterator[Site]:
    """An installation with its rules and people. Its settings are the defaults, unless others are given."""
    settings = {
        "database": database,
        "retention": retention,
        "egress": {"allow_http": True, "allow_networks": ["127.0.0.1/32"]},
        "providers": {"texts": {"type": "gateway", "channels": ["sms"], "url": sink.url, **of_the_provider}},
    }
    with TemporaryDirectory() as name:
        Path(name, "tidings.yaml").write_text(json.dumps(settings))
        with Tidings(folder=name) as tidings:
            tidings.apply(_RULES)
            tidings.import_people(
                {"id": f"p{n}", "name": f"Officer {n}", "phone": f"+9197{n:08}", "roles": "CREW"} for n in range(crew)
            )
            yield Site(Path(name), tidings)


@contextmanager
def workers(site: Site, count: int) -> Iterator[None]:
    with ExitStack() as stack:
        for number in range(count):
            log = site.folder / f"worker-{number}.log"
            output = stack.enter_context(log.open("w"))
            stack.enter_context(servers.python("tidings", "worker", cwd=site.folder, stderr=output))
            servers.wait_until(lambda log=log: "worker_started" in log.read_text())
        yield
