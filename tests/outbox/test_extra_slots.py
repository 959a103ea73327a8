"""A gateway with no `concurrency` of its own gets more slots while it is quick. No request is made here."""

import resource
from contextlib import contextmanager

import pytest

from tests.support.town import event, rule
from tidings.model.outcomes import Outcome, Result
from tidings.outbox.sending.claims import LARGEST_CLAIM, Claims
from tidings.outbox.sending.recording import AnsweredAttempt
from tidings.provider_admin import overrides

GATEWAY = {"type": "gateway", "channels": ["sms"], "url": "https://sms.example.org/send"}


class Traffic:
    def __init__(self, open_town, backlog=1800, others=None, **keys):
        self.town = open_town(providers={"texts": GATEWAY | keys} | (others or {}))
        self.town.with_defaults(rule(to={"role": "crew"}))
        self.town.app.import_people({"id": f"p{n}", "phone": f"+9198{n:08}", "roles": "CREW"} for n in range(backlog))
        self.town.app.emit(event())
        self.workers = [Claims(self.town.runtime, "texts") for _ in range(3)]

    def round_trip(self, takes="100ms", first=Result.SENT, then_idle="0s"):
        """Three workers claim all that they may, and every send is answered. Returns how many were in flight."""
        claimed = [worker.settle_and_claim([], LARGEST_CLAIM) for worker in self.workers]
        self.town.clock.advance(takes)
        now = self.town.clock.now()
        answers = [
            AnsweredAttempt(send.claim, send.provider, Outcome(Result.SENT), now, one.starts["default"])
            for one in claimed
            for send in one.sends
        ]
        answers[0].outcome = Outcome(first)
        self.workers[0].settle_and_claim(answers, 0)
        self.town.clock.advance(then_idle)
        return len(answers)


@contextmanager
def open_files(most):
    before = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, before)


def test_they_double_up_to_a_limit_for_all_workers_together(open_town):
    traffic = Traffic(open_town)
    with open_files(4096):
        assert [traffic.round_trip() for _ in range(5)] == [64, 128, 256, 500, 500]
    with open_files(1024):
        assert traffic.round_trip() == 256


@pytest.mark.parametrize("keys", [{"concurrency": 64}, {"on_unknown": "hold"}, {"payload": {"to": "{{to}}"}}])
def test_they_stay_under_a_stated_limit_and_where_a_crash_would_cost_messages(open_sqlite_town, keys):
    traffic = Traffic(open_sqlite_town, 300, **keys)
    assert [traffic.round_trip(), traffic.round_trip()] == [64, 64]


def test_they_end_when_an_administrator_changes_the_payload(open_sqlite_town):
    traffic = Traffic(open_sqlite_town, 300)
    traffic.round_trip()
    overrides.override(traffic.town.runtime, "default", "texts", {"payload": '{"to": {{to}}}'}, "admin")
    assert traffic.round_trip() == 64


def test_gateways_share_the_open_files(open_sqlite_town):
    traffic = Traffic(open_sqlite_town, 400, others={"chat": GATEWAY | {"channels": ["whatsapp"]}})
    with open_files(1024):
        assert [traffic.round_trip() for _ in range(3)] == [64, 128, 128]


def test_they_follow_the_time_that_answers_take(open_sqlite_town):
    traffic = Traffic(open_sqlite_town)
    times = ["400ms", "100ms", "400ms", "1100ms", "100ms"]
    assert [traffic.round_trip(takes) for takes in times] == [64, 64, 128, 128, 64]


def test_each_burst_starts_without_them(open_sqlite_town):
    traffic = Traffic(open_sqlite_town, 400)
    assert [traffic.round_trip(), traffic.round_trip(then_idle="3s"), traffic.round_trip()] == [64, 128, 64]


@pytest.mark.parametrize("failure", [Result.UNKNOWN, Result.RETRY, Result.RATE_LIMITED])
def test_one_failure_ends_them_for_ten_minutes(open_sqlite_town, failure):
    traffic = Traffic(open_sqlite_town, 800)
    assert [traffic.round_trip(), traffic.round_trip(first=failure, then_idle="9m")] == [64, 128]
    assert traffic.round_trip(first=failure, then_idle="9m") == 64
    later = [traffic.round_trip(), traffic.round_trip(then_idle="1m"), traffic.round_trip(), traffic.round_trip()]
    assert later == [64, 64, 64, 128]
