import pytest

from tests.support.stored import everything_in
from tests.support.town import event, rule, rules
from tidings import Conflict, InvalidInput
from tidings.pipeline.personal.retention import erase_old
from tidings.store import erasure

PRIVATE = ("9876500001", "Meena", "burst pipe")
CASE = {
    "participants": {"citizen": {"id": "c1", "name": "Meena", "phone": "+919876500001"}},
    "data": {"kind": "burst pipe"},
}


def keeping(opener, *listed, **retention):
    town = opener(retention=retention)
    town.app.apply(rules(*listed, body="{{ recipient.name }}: {{ kind }}"))
    return town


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
    assert erase_old(town.runtime) == {}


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
    monkeypatch.setattr(erasure, "PAGE", 2)
    late = rule("late", when={"action": "LATE"}, delay="30d")
    town = keeping(open_town, late, rule(when={"action": "APPLY"}), content="1d")
    town.app.emit([event(action, **CASE) for action in ["LATE"] * 5 + ["APPLY"] * 5])
    town.deliver()
    town.clock.advance("2d")

    assert erase_old(town.runtime) == {"messages": 5, "events": 5}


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
