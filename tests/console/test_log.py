import csv
import io

import pytest

from tests.support.town import event, rule, rules
from tidings.store import traffic


def ending(town, answer, reference="PG-1"):
    town.provider.answer(answer)
    town.emit(reference=reference)
    town.deliver()
    return f"log/messages/{town.log()[-1].id}"


def statuses(town):
    return [one.status for one in town.log()]


def test_the_total_is_of_all_matches_and_pages_miss_none(town, console):
    town.app.emit([event(reference=f"{prefix}-{number:03}") for number in range(60) for prefix in ("PG", "WS")])
    first = console.submit(console.get("log"), "Filter", reference="PG-", person="asha", channel="sms", status="queued")
    second = console.get(first.links["Older"])
    assert "60 messages" in first
    assert "Older" not in second.links
    cases = [words for page in (first, second) for words in page.links if words[:3] in ("PG-", "WS-")]
    assert cases == [f"PG-{number:03}" for number in reversed(range(60))]


def test_a_total_that_is_slow_to_count_is_a_link_away(town, console, monkeypatch):
    monkeypatch.setattr(traffic, "_FEW", 2)
    town.app.emit([event(reference=f"{prefix}-{number}") for number in range(55) for prefix in ("PG", "WS")])
    assert "55 messages" in console.get(console.get("log", reference="PG").links["Count these messages"])


@pytest.mark.parametrize(
    ("query", "said"),
    [({"status": "faild"}, "Did you mean 'failed'?"), ({"since": "0001-01-01"}, "since: must be a date and time")],
)
def test_a_filter_that_cannot_be_read_says_so_and_shows_nothing(town, console, query, said):
    town.emit()
    page = console.get("log", **query)
    assert (page.status, said in page, "PG-1" in page) == (422, True, False)


def test_the_timeline_says_why_she_did_not_get_it(town, console):
    town.app.apply(
        rules(rule("staff", ["email"], {"role": "GRO"}, when={"action": "APPLY"}), rule(when={"action": "ASSIGN"}))
    )
    for action in ("APPLY", "ASSIGN", "COMMENT"):
        town.emit(action)
    page = console.submit(console.get(), "Follow the case", reference="PG-1", person="hari")
    assert "The person has no usable address on this channel" in page
    assert "Nothing was meant for hari" in page
    assert "Nobody was told: no rule matches the event" in page
    assert "No event has this reference" in console.get("log/case", reference="PG-9")


def test_an_event_without_a_reference_has_a_timeline_too(town, console):
    town.emit(id="lone", reference=None, source="portal")
    assert "Rule tell" in console.get(console.get("log").links["Event lone"])


def test_events_that_told_nobody_are_listed_and_can_be_planned_again(town, console):
    town.app.apply(rules(rule(when={"action": "APPLY"})))
    town.emit("COMMENT")
    page = console.get("log/unsent")
    assert "No match · 1" in page
    town.app.apply(rules())
    assert "1 message planned again" in console.submit(console.get(page.links["Plan again…"]), "Plan again: 1 message")
    assert statuses(town) == ["queued"]


@pytest.mark.parametrize(
    ("answer", "button", "status"),
    [
        ("permanent", "Retry", "queued"),
        ("permanent", "Plan again", "queued"),
        ("unknown", "Send again", "queued"),
        ("unknown", "Mark as sent", "sent"),
        ("retry", "Cancel", "cancelled"),
    ],
)
def test_one_message_is_mended_and_its_neighbour_left(town, console, answer, button, status):
    ending(town, answer)
    page, untouched = console.get(ending(town, answer)), statuses(town)[0]
    assert "1 message" in console.submit(page, button)
    assert statuses(town) == [untouched, status]


def test_a_stale_page_does_not_resend_what_has_become_unknown(town, console):
    page = console.get(ending(town, "retry"))
    town.provider.answer("unknown")
    town.deliver("1h")
    assert "Nothing was changed: the message is now unknown" in console.submit(page, "Retry")
    assert statuses(town) == ["unknown"]


def test_all_that_match_are_counted_before_they_are_retried(town, console):
    for answer, reference in (("permanent", "PG-1"), ("permanent", "PG-2"), ("unknown", "PG-3"), ("permanent", "WS-1")):
        ending(town, answer, reference)
    asked = console.get(console.get("log", reference="PG").links["Retry…"])
    assert "queued" not in statuses(town)
    assert "2 messages queued again" in console.submit(asked, "Retry: 2 messages")
    assert statuses(town) == ["queued", "queued", "unknown", "failed"]
    assert "2 messages cancelled" in console.submit(console.get("log/all/cancel", channel="sms"), "Cancel: 2 messages")
    assert "twice" in console.get("log/all/retry", status="unknown")


def test_the_export_holds_every_match_and_no_formula_or_address(town, console):
    town.app.apply(rules(body="=Call +919876543210"))
    town.app.emit([event(reference=f"PG-{number}") for number in range(501)] + [event(reference="WS-1")])
    reply = console.http.get(console.get("log", reference="PG").links["Export CSV"])
    rows = list(csv.DictReader(io.StringIO(reply.content.decode("utf-8-sig"))))
    assert len(rows) == 501
    assert {row["body"] for row in rows} == {"'=Call ***"}
