"""Schedules, quiet hours, reminders and digests, through the store."""

from concurrent.futures import ThreadPoolExecutor
from datetime import datetime

import pytest
from sqlalchemy import event as engine_events
from sqlalchemy import select

from tests.support.town import PEOPLE, event, rule
from tidings import InvalidInput
from tidings.history import old_rows
from tidings.outbox import tables
from tidings.outbox.sending.claims import Claims

QUIET = {"start": "21:00", "end": "07:00", "channels": ["sms"]}
OPENED = {"action": "APPLY"}
LISTING = {"list": {"en": {"body": "{{ digest.key }}:{% for item in digest.items %} {{ item.event.id }}{% endfor %}"}}}
BY_CASE = rule(digest={"window": "5m", "key": "{{ case }}", "template": "list"})


def at_once(*towns):
    with ThreadPoolExecutor(len(towns)) as threads:
        list(threads.map(lambda town: town.deliver(), towns))
    return [text for town in towns for text in town.texts()]


def test_a_scheduled_message_waits_across_a_restart(open_town):
    town = open_town().with_defaults(rule(channels=["sms", "inapp"], delay="1h"))
    town.emit(send_at="2027-01-05T09:00:00Z")
    assert {(one.reason, one.not_before) for one in town.log()} == {
        ("scheduled", datetime.fromisoformat("2027-01-05T10:00Z"))
    }
    restarted = open_town(clock=town.clock)
    assert [restarted.deliver(after=span).sent for span in ("24h59m", "1m")] == [0, 2]
    assert town.log(channel="inapp")[0].status == "delivered"


def test_a_senders_fast_clock_holds_nothing_back(town):
    town.emit(occurred_at="2027-01-04T09:05:00Z")
    assert town.deliver().sent == 1


@pytest.mark.parametrize("limit", [{"expires_at": "2027-01-04T10:00:00Z"}, {}])
def test_an_expired_message_is_never_sent_late(open_town, limit):
    town = open_town().with_defaults(rule() if limit else rule(expires_after="1h"))
    town.provider.answer("retry")
    town.emit(**limit)
    town.deliver()
    town.deliver(after="1h")
    assert (town.states(), town.provider.sent) == ([("asha", "sms", "cancelled", "expired")], [])


@pytest.mark.parametrize("field", ["send_at", "expires_at", "occurred_at"])
def test_a_time_with_no_zone_is_refused_by_name(open_sqlite_town, field):
    with pytest.raises(InvalidInput, match=f"{field}: has no time zone"):
        open_sqlite_town().emit(**{field: "2027-01-05T09:00:00"})


def test_a_case_can_be_cancelled_with_its_reminders(open_town):
    town = open_town().with_defaults(rule(delay="1h"), rule("late", if_still_after="2h"))
    town.emit(to_state="OPEN")
    town.emit(to_state="OPEN", reference="PG-10")
    assert town.app.cancel("PG-1") == 2
    town.deliver(after="1d")
    assert town.texts() == ["Case PG-10: APPLY"] * 2


def test_quiet_hours_end_by_the_persons_own_clock_on_the_night_it_changes(open_town):
    town = open_town().with_defaults(quiet_hours=QUIET)
    town.app.import_people([{"id": "asha", "timezone": "Europe/Berlin"}])
    town.clock.set("2027-03-27T23:30:00Z")
    town.emit()
    town.clock.set("2027-03-28T04:59:59Z")
    assert town.deliver().sent == 0
    assert (town.log()[0].reason, town.log()[0].not_before) == (
        "quiet_hours",
        datetime.fromisoformat("2027-03-28T05:00Z"),
    )
    assert [town.deliver(after="1s").sent, town.deliver(after="1d").sent] == [1, 0]


def test_retries_respect_quiet_hours_and_urgent_messages_pass(open_town):
    town = open_town().with_defaults(
        rule(when=OPENED), rule("now", when={"action": "FLOOD"}, priority="urgent"), quiet_hours=QUIET
    )
    town.clock.set("2027-01-04T20:59:59Z")
    town.provider.answer("retry")
    town.emit()
    town.deliver()
    town.clock.advance("1m")
    town.emit("FLOOD")
    town.deliver()
    assert town.texts() == ["Case PG-1: FLOOD"]
    assert (town.log()[0].reason, town.log()[0].attempts) == ("quiet_hours", 1)
    assert town.deliver(after="10h").sent == 1


@pytest.fixture
def reminding(open_town):
    return open_town().with_defaults(
        rule("late", to={"role": "SUPERVISOR"}, when=OPENED, if_still_after="48h", repeat=2)
    )


def hire_supervisor(town):
    town.app.import_people([{"id": "sup", "phone": "+919876543299", "roles": "SUPERVISOR"}])


def test_a_reminder_finds_its_audience_when_it_fires_and_repeats_a_bounded_number_of_times(reminding):
    reminding.emit(to_state="OPEN")
    hire_supervisor(reminding)
    reminding.emit("COMMENT", from_state="OPEN", to_state="open")
    assert [reminding.deliver(after=span).sent for span in ("47h", "1h", "47h", "1h", "30d")] == [0, 1, 0, 1, 0]


def test_with_two_workers_a_reminder_fires_once_if_the_case_stays_and_never_if_it_moved(reminding, open_town):
    hire_supervisor(reminding)
    reminding.app.emit(event(to_state="OPEN", reference=f"PG-{number}") for number in range(40))
    reminding.clock.advance("47h59m")
    reminding.accept(*(event("ASSIGN", to_state="IN_FIELD", reference=f"PG-{number}") for number in range(0, 40, 2)))
    reminding.clock.advance("1m")
    texts = at_once(reminding, open_town(clock=reminding.clock))
    assert sorted(texts) == sorted(f"Case PG-{number}: APPLY" for number in range(1, 40, 2))


@pytest.mark.parametrize(("moved_at", "fires"), [("08:30", False), ("07:30", True)])
@pytest.mark.parametrize("order", [1, -1])
def test_what_counts_is_when_a_move_occurred_not_when_it_arrived(reminding, order, moved_at, fires):
    hire_supervisor(reminding)
    opened = event(to_state="OPEN", occurred_at="2027-01-04T08:00:00Z")
    for one in [opened, event("ASSIGN", to_state="IN_FIELD", occurred_at=f"2027-01-04T{moved_at}:00Z")][::order]:
        reminding.app.emit(one)
    assert sum(story.state == "pending" for story in reminding.app.why("PG-1")) == fires
    assert reminding.deliver(after="48h").sent == fires


def test_a_case_that_comes_back_starts_its_wait_afresh(reminding):
    hire_supervisor(reminding)
    reminding.emit(to_state="OPEN")
    reminding.clock.advance("24h")
    reminding.emit("REJECT", to_state="REJECTED")
    reminding.emit(to_state="OPEN")
    assert [reminding.deliver(after="24h").sent for _ in range(2)] == [0, 1]


def test_a_move_withdraws_unsent_messages_even_before_it_is_planned(open_town):
    town = open_town().with_defaults(rule(when=OPENED, withdraw_on_move=True), rule("kept", ["email"], when=OPENED))
    town.emit(to_state="OPEN")
    town.accept(event("ASSIGN", to_state="IN_FIELD"))
    assert Claims(town.runtime, "memory").settle_and_claim([], 5).sends[0].message.channel == "email"
    assert town.states(channel="sms") == [("asha", "sms", "cancelled", "case_moved")]


def test_a_move_closes_a_shared_notice(open_town):
    town = open_town().with_defaults(
        rule("pool", ["inapp"], {"role": "GRO"}, when=OPENED, shared=True, withdraw_on_move=True)
    )

    def closed():
        with town.runtime.database.read() as connection:
            return connection.scalar(select(tables.deliveries.c.read_at)) is not None

    town.emit(to_state="OPEN")
    assert not closed()
    town.emit("ASSIGN", to_state="IN_FIELD")
    assert closed()


def test_digests_fold_by_key_through_two_workers_and_a_late_event_starts_another(open_town):
    one = open_town().with_defaults(BY_CASE, templates=LISTING)
    other = open_town(clock=one.clock)
    with ThreadPoolExecutor(2) as threads:
        for town, case in ((one, "A"), (other, "B")):
            threads.submit(town.app.emit, [event(id=f"{case}{n}", data={"case": case}) for n in (1, 2)])
    assert one.deliver(after="299s").sent == 0
    one.clock.advance("1s")
    one.emit(id="A3", data={"case": "A"})
    assert sorted(at_once(one, other)) == ["A: A1 A2", "B: B1 B2"]
    one.deliver(after="5m")
    assert sorted(one.texts() + other.texts()) == ["A: A1 A2", "A: A3", "B: B1 B2"]

    carriers = {delivery.id: delivery for delivery in one.log(status="sent")}
    carried_by = {story.id: story.deliveries[0].digest for story in one.app.why("PG-1")}
    assert carried_by["A1"] == carried_by["A2"] != carried_by["B1"]
    assert set(carried_by.values()) == set(carriers)


def test_a_digest_leaves_out_what_expired_or_was_cancelled_and_keeps_people_apart(open_town):
    town = open_town().with_defaults(BY_CASE, templates=LISTING)
    same = {"data": {"case": "A"}}
    town.emit(id="expired", expires_at="2027-01-04T09:01:00Z", **same)
    town.emit(id="cancelled", reference="PG-2", **same)
    town.emit(id="kept", **same)
    town.emit(id="gitas", participants={"citizen": "gita"}, **same)
    town.app.cancel("PG-2")
    town.deliver(after="5m")
    assert [(message.to, message.text) for message in town.provider.sent] == [
        (PEOPLE[0]["phone"], "A: kept"),
        (PEOPLE[1]["phone"], "A: gitas"),
    ]


def test_an_overfull_digest_is_followed_by_another(open_sqlite_town):
    town = open_sqlite_town().with_defaults(BY_CASE, templates=LISTING)
    town.app.emit(event(id=number, data={"case": "A"}) for number in range(250))
    town.deliver(after="5m")
    assert [word for text in town.texts() for word in text.split()[1:]] == [str(number) for number in range(250)]


def test_what_waits_for_later_adds_no_work_to_what_is_due_now(open_sqlite_town):
    """Counted in SQLite's own steps, which unlike time do not depend on the machine."""
    town = open_sqlite_town().with_defaults(rule(), rule("late", if_still_after="48h", when={"action": "LATER"}))
    steps = [0]

    def count(connection, *_):
        connection.set_progress_handler(lambda: steps.__setitem__(0, steps[0] + 1), 10)

    def cost():
        steps[0] = 0
        town.accept(event(reference="NOW"))
        assert town.deliver().sent == 1
        return steps[0]

    engine_events.listen(town.runtime.database.engine, "checkout", count)
    later = {"send_at": "2028-01-01T00:00:00Z", "expires_at": "2028-02-01T00:00:00Z", "to_state": "OPEN"}
    # Enough to fill the one page that retention looks at in each pass.
    town.app.emit(event("LATER", reference=f"K-{number}", **later) for number in range(old_rows.PAGE))
    with_few = cost()
    town.app.emit(event("LATER", reference=f"L-{number}", **later) for number in range(2 * old_rows.PAGE))
    assert cost() < 1.1 * with_few


def test_a_digest_stays_open_through_quiet_hours_so_nothing_stale_leaves_in_the_morning(open_town):
    town = open_town().with_defaults(BY_CASE, templates=LISTING, quiet_hours=QUIET)
    town.clock.set("2027-01-04T22:00:00Z")
    same, morning = {"data": {"case": "A"}}, datetime.fromisoformat("2027-01-05T07:00:00Z")
    assert town.app.preview(event(**same))[0].not_before == morning
    town.emit(id="first", **same)
    town.emit(id="expired", expires_at="2027-01-05T02:00:00Z", **same)
    town.emit(id="cancelled", reference="PG-2", **same)
    town.deliver(after="1h")
    assert {one.not_before for one in town.log()} == {morning}
    town.emit(id="later", **same)
    town.deliver(after="1h")
    assert town.app.cancel("PG-2") == 1
    town.deliver(after="7h")
    assert town.texts() == ["A: first later"]


def test_an_urgent_digest_neither_waits_for_the_morning_nor_takes_others_along(open_sqlite_town):
    urgent = BY_CASE | {"id": "flood", "when": {"action": "FLOOD"}, "priority": "urgent"}
    town = open_sqlite_town().with_defaults(urgent, BY_CASE, templates=LISTING, quiet_hours=QUIET)
    town.clock.set("2027-01-04T22:00:00Z")
    town.emit(id="usual", data={"case": "A"})
    town.emit("FLOOD", id="flood", data={"case": "A"})
    town.deliver(after="5m")
    assert town.texts() == ["A: flood"]


def test_a_digest_expires_with_the_last_of_its_items(open_sqlite_town):
    town = open_sqlite_town().with_defaults(BY_CASE | {"expires_after": "1h"}, templates=LISTING)
    town.emit(data={"case": "A"})
    town.provider.answer("retry")
    town.deliver(after="5m")
    town.deliver(after="1h")
    assert (town.texts(), town.states()[-1][2:]) == ([], ("cancelled", "expired"))


def test_an_item_that_lacks_a_value_fails_alone_and_its_digest_goes(open_sqlite_town):
    wards = "{% for item in digest.items %}[{{ item.ward }}]{% endfor %}"
    town = open_sqlite_town().with_defaults(rule(digest={"window": "5m"}), body=wards)
    assert town.app.preview(event(data={"ward": 7}))[0].body == "[7]"
    for data in ({"ward": 7}, {}, {"ward": 9}):
        town.emit(data=data)
    town.deliver(after="5m")
    assert (town.texts(), town.states()[1][2:]) == (["[7][9]"], ("failed", "missing_value"))


@pytest.mark.parametrize(("states", "sent"), [(("OPEN", "IN_FIELD"), 0), (("NEW", "OPEN"), 1)])
def test_an_event_with_no_time_follows_one_from_a_fast_clock(open_town, states, sent):
    town = open_town().with_defaults(rule(when={"to_state": "OPEN"}, if_still_after="48h"))
    town.emit(to_state=states[0], occurred_at="2027-01-04T14:30:00Z")
    town.clock.advance("1h")
    town.emit(to_state=states[1])
    assert town.deliver(after="3d").sent == sent


def test_a_comment_sets_no_second_reminder_about_the_same_state(open_sqlite_town):
    overdue = rule(to={"person": "gita"}, when={"to_state": "OPEN"}, if_still_after="48h")
    unanswered = rule("unanswered", to={"person": "hari"}, when={"action": "COMMENT"}, if_still_after="48h")
    town = open_sqlite_town().with_defaults(overdue, unanswered)
    town.emit(to_state="OPEN")
    town.emit("COMMENT", from_state="open", to_state="OPEN")
    town.deliver(after="3d")
    assert sorted((one.recipient, one.action) for one in town.log()) == [("gita", "APPLY"), ("hari", "COMMENT")]


def test_no_reminder_fires_before_its_events_send_at(open_sqlite_town):
    town = open_sqlite_town().with_defaults(rule(if_still_after="1h"))
    town.emit(to_state="OPEN", send_at="2027-01-05T09:00:00Z")
    assert (town.deliver(after="23h").sent, town.deliver(after="1h").sent) == (0, 1)


MORNING = rule(digest={"at": "08:00", "days": "working", "template": "list"})


def test_a_digest_lists_its_items_as_they_happened(open_town):
    town = open_town().with_defaults(BY_CASE, templates=LISTING)
    for name, minute in (("third", 30), ("first", 10), ("second", 20)):
        town.emit(id=name, occurred_at=f"2027-01-04T08:{minute}:00Z", data={"case": "A"})
    town.deliver(after="5m")
    assert town.texts() == ["A: first second third"]


def test_a_morning_digest_leaves_at_each_readers_own_time_on_working_days(open_town):
    town = open_town().with_defaults(MORNING | {"to": {"role": "GRO"}}, templates=LISTING, calendar={"days": ["mon"]})
    town.app.import_people([{"id": "gita", "timezone": "Asia/Kolkata"}])
    town.emit(id="monday", occurred_at="2027-01-04T07:00:00Z")
    town.clock.set("2027-01-11T02:29:00Z")
    town.emit(id="night")
    assert [town.deliver(after=span).sent for span in ("0s", "1m")] == [0, 1]
    town.emit(id="dawn")
    assert [town.deliver(after=span).sent for span in ("5h29m", "1m", "7d")] == [0, 1, 1]
    assert [(one.recipient, one.text) for one in town.provider.sent] == [
        ("gita", ": monday night"),
        ("hari", ": monday night dawn"),
        ("gita", ": dawn"),
    ]


def test_a_morning_digest_leaves_out_cases_that_moved_on_and_is_not_taken_along_by_a_window(open_sqlite_town):
    soon = rule("soon", when={"action": "NOTE"}, digest={"window": "5m", "template": "list"})
    town = open_sqlite_town().with_defaults(
        MORNING | {"when": OPENED, "withdraw_on_move": True}, soon, templates=LISTING
    )
    for reference in ("PG-1", "PG-2", "PG-3"):
        town.emit(id=reference, reference=reference, to_state="OPEN")
    town.emit("NOTE", id="note")
    town.emit("CLOSE", to_state="DONE")
    town.deliver(after="5m")
    town.accept(event("CLOSE", reference="PG-3", to_state="DONE"))
    town.deliver(after="23h")
    assert town.texts() == [": note", ": PG-2"]
