"""A hundred sends are in flight. Each test says which of them end unknown, and in which commits they are recorded."""

import pytest

from tests.support.town import new_case
from tidings import MemoryProvider
from tidings.model.outcomes import Outcome, Result
from tidings.outbox.provider_state import Health
from tidings.outbox.sending.claims import Claims
from tidings.outbox.sending.overtaking import Overtaking
from tidings.outbox.sending.recording import AnsweredAttempt

ALL = range(100)


def claimable_after(open_town, unknown, commits):
    town = open_town(providers={"texts": MemoryProvider(concurrency=100, on_unknown="hold")}).with_defaults()
    town.app.emit(new_case() for _ in range(200))
    worker = Claims(town.runtime, "texts")
    claimed = worker.settle_and_claim([], 100)
    start, now = claimed.starts["default"], town.clock.now()
    answers = [
        AnsweredAttempt(
            send.claim, send.provider, Outcome(Result.UNKNOWN if place in unknown else Result.SENT), now, start, place
        )
        for place, send in enumerate(claimed.sends)
    ]
    for places in commits:
        worker.settle_and_claim([answers[place] for place in places], 0)
    return len(worker.settle_and_claim([], 100).sends)


def orders(unknown):
    sent = [place for place in ALL if place not in unknown]
    return {"together": [ALL], "failures first": [unknown, sent], "failures last": [sent, unknown]}


@pytest.mark.parametrize("order", orders([]))
def test_scattered_failures_do_not_slow_the_provider(open_sqlite_town, order):
    unknown = [3, 20, 21, 60, 99]
    assert claimable_after(open_sqlite_town, unknown, orders(unknown)[order]) == 100


def test_a_server_that_hangs_on_a_third_of_its_sends_is_paused(open_sqlite_town):
    unknown = range(0, 90, 3)
    assert claimable_after(open_sqlite_town, unknown, orders(unknown)["failures last"]) == 0


def test_a_commit_that_is_tried_again_takes_back_no_more_faults_than_it_counted():
    overtaking, health = Overtaking(), Health(run_from=1, faults=3)
    for _ in range(10):
        overtaking.note_fault(0, health)
    overtaking.note([(place, Result.SENT) for place in range(1, 50)], health)
    assert health.faults == 2


@pytest.mark.parametrize("order", orders([]))
def test_a_server_that_dies_midway_gets_one_probe_at_most(open_sqlite_town, order):
    # Two later sends reached it before earlier ones did.
    unknown = [place for place in range(90, 100) if place not in (97, 99)]
    assert claimable_after(open_sqlite_town, unknown, orders(unknown)[order]) <= 1
