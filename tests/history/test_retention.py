import threading

import pytest

from tests.support.stored import everything_in
from tests.support.town import event, rule, rules
from tests.support.waiting import eventually, working
from tidings import Conflict, InvalidInput
from tidings.history import old_rows
from tidings.history.status import report

PRIVATE = ("9876500001", "Meena", "burst pipe")
CASE = {
    "participants": {"citizen": {"id": "c1", "name": "Meena", "phone": "+919876500001"}},
    "data": {"kind": "burst pipe"},
}


def keeping(opener, *listed, **retention):
    town = opener(retention=retention)
    town.app.apply(rules(*listed, body="{{ recipient.name }}: {{ kind }}"))
    return town


def rows_of(town, table):
    with town.runtime.database.read() as connection:
        return connection.exec_driver_sql(f"SELECT count(*) FROM tidings_{table}").scalar()


def kept(town):
    stored = everything_in(town.runtime)
    return tuple(text for text in PRIVATE if text in stored)


def test_after_ninety_days_texts_and_contacts_go_and_the_log_stays(open_town):
    town = keeping(open_town)
    town.emit(**CASE)
    town.deliver()
    log = town.log()

    town.deliver(after="89d")
    assert kept(town) == PRIVATE
    town.deliver(after="2d")

    assert (kept(town), town.log()) == ((), log)
    assert rows_of(town, "mentions") == 0


def test_an_erased_event_is_still_known_when_it_comes_again(open_town):
    town, case = keeping(open_town, content="1d", records="2d"), event(**CASE)
    town.app.emit(case)
    town.deliver()

    town.deliver(after="36h")
    assert len(town.log()) == 1
    town.deliver(after="1d")

    assert (town.log(), town.app.why("PG-1")[0].reason) == ([], "erased")
    assert town.app.emit(case).duplicates == 1
    with pytest.raises(Conflict):
        town.app.emit(case | {"action": "REOPEN"})
    assert town.app.retry(replan=True).requeued == 0
    town.deliver()
    assert len(town.provider.sent) == 1


@pytest.mark.parametrize("waiting", [{"delay": "10d"}, {"if_still_after": "10d"}, {"digest": {"window": "10d"}}])
def test_what_is_still_to_be_sent_outlives_retention(open_town, waiting):
    town = keeping(open_town, rule(**waiting), content="1d", records="1d")
    town.emit(to_state="OPEN", **CASE)

    town.deliver(after="5d")
    town.deliver(after="6d")
    assert town.texts() == ["Meena: burst pipe"]

    town.deliver(after="2d")
    assert kept(town) == ()


def test_a_dead_letter_is_kept_from_when_it_died_and_then_cannot_be_sent_blank(open_sqlite_town):
    town = keeping(open_sqlite_town, rule(delay="5d"), content="3d")
    town.provider.answer("permanent")
    town.emit(**CASE)
    town.deliver(after="5d")

    town.deliver(after="2d")
    assert kept(town) == PRIVATE
    town.deliver(after="2d")

    assert (kept(town), town.app.retry().requeued) == ((), 0)


def test_old_messages_behind_pages_of_waiting_ones_are_reached(open_town, monkeypatch):
    monkeypatch.setattr(old_rows, "PAGE", 2)
    late = rule("late", when={"action": "LATE"}, delay="30d")
    town = keeping(open_town, late, rule(when={"action": "APPLY"}), content="1d")
    town.app.emit([event(action, **CASE) for action in ["LATE"] * 5 + ["APPLY"] * 5])
    town.deliver()
    town.deliver(after="2d")

    assert (rows_of(town, "messages"), rows_of(town, "events WHERE body IS NOT NULL")) == (5, 5)


@pytest.fixture
def backlog(open_town, monkeypatch):
    """More than a hundred pages that are past their time."""
    monkeypatch.setattr(old_rows, "PAGE", 1)
    town = keeping(open_town, content="1d", records="1d")
    town.app.emit([event(reference=f"PG-{number}", **CASE) for number in range(110)])
    town.deliver()
    town.clock.advance("2d")
    return town


def behind(town, tenant=None):
    return [warning for warning in report(town.runtime, tenant).warnings if "Retention is behind" in warning]


def test_one_pass_finishes_the_backlog_and_sends_first(backlog, monkeypatch):
    left_when_sent, send = [], backlog.provider.send

    async def noting(message):
        left_when_sent.append(rows_of(backlog, "messages"))
        return await send(message)

    monkeypatch.setattr(backlog.provider, "send", noting)
    backlog.emit(participants={"citizen": {"phone": "+919876500002", "name": "Ravi"}}, data={"kind": "leak"})

    backlog.deliver()

    assert left_when_sent[0] > 100
    assert (kept(backlog), len(backlog.log())) == ((), 1)


def test_a_worker_finishes_the_backlog_without_waiting_for_its_next_turn(backlog):
    with working(backlog.runtime):
        eventually(lambda: backlog.log() == [], seconds=120)

    assert kept(backlog) == ()


def test_a_worker_stops_in_the_middle_of_the_backlog(backlog, monkeypatch):
    begun, stopped, erase = threading.Event(), threading.Event(), old_rows.erase_old_messages

    def once_stopped(*arguments):
        begun.set()
        stopped.wait(60)
        return erase(*arguments)

    monkeypatch.setattr(old_rows, "erase_old_messages", once_stopped)
    with working(backlog.runtime) as stop:
        begun.wait(60)
        stop()
        stopped.set()

    assert 100 < rows_of(backlog, "messages") < 110


def test_status_says_when_retention_is_behind(open_town):
    town = keeping(open_town, rule(when={"action": "APPLY"}), content="1d", records="3d")
    town.emit(tenant="pb.moga", **CASE)
    town.deliver()
    town.clock.advance("1d")
    town.clock.advance("10m")
    assert behind(town) == []

    town.clock.advance("1h")
    assert "texts and contact details" in behind(town)[0]
    assert (behind(town, "pb"), behind(town, "pb.m"), behind(town, "default")) == (behind(town), [], [])
    town.deliver()
    assert behind(town) == []

    town.clock.advance("2d")
    assert "rows of the log" in behind(town)[0]
    town.deliver()
    assert behind(town) == []


def test_what_still_waits_is_not_behind(open_town):
    town = keeping(open_town, rule(delay="10d"), content="1d", records="1d")
    town.emit(**CASE)
    town.clock.advance("5d")

    assert behind(town) == []


def test_never_keeps_everything(open_sqlite_town):
    town = keeping(open_sqlite_town, content="never")
    town.emit(**CASE)
    town.deliver()
    town.deliver(after="1000d")

    assert kept(town) == PRIVATE


@pytest.mark.parametrize(
    ("retention", "said"),
    [
        ({"content": "soon"}, "or write never"),
        ({"content": "0s"}, "at least 1s"),
        ({"records": "1d"}, "before content"),
    ],
)
def test_a_time_that_makes_no_sense_is_refused(open_sqlite_town, retention, said):
    with pytest.raises(InvalidInput, match=said):
        open_sqlite_town(retention=retention)


def test_a_short_lifetime_is_swept_more_often(open_sqlite_town):
    def seconds(content):
        periodic = open_sqlite_town(retention={"content": content}).runtime.periodic
        return next(task.every.total_seconds() for task in periodic if task.name == "retention")

    assert [seconds(content) for content in ("90d", "10m", "2s")] == [300, 60, 1]
