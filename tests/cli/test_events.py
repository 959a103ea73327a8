"""emit and preview."""

import json

import pytest

from tests.support.cli import Shell
from tests.support.town import event, rule, rules

PEOPLE = "id,name,phone,timezone,roles\nasha,Asha,+4915123456789,Europe/Berlin,\ngita,Gita,,,GRO\n"
SHEET = ("--action", "SHORTLISTED", "--participant", "citizen", "--batch", "drive-1")
FROM_FILES = ("--rules", "rules.json", "--people", "people.csv")
HOSTILE = "[red]\x1b[2J\x9b1m\u202e:smile:[/]"


@pytest.fixture
def tidings(tmp_path):
    shell = Shell(tmp_path)
    shell.write("people.csv", PEOPLE)
    shell.write("event.json", event(id="e-1"))
    shell.write("rules.json", rules(rule(channels=["inapp", "sms"]), rule("pool", ["sms"], {"role": "GRO"})))
    return shell


def test_a_preview_from_files_needs_no_database(tidings, tmp_path):
    planned = tidings("preview", "event.json", *FROM_FILES, "--json").ok().json
    fields = ("recipient", "channel", "locale", "body", "status", "reason", "not_before")
    assert [tuple(one[name] for name in fields) for one in planned] == [
        ("asha", "inapp", "en", "Case PG-1: APPLY", "planned", None, None),
        ("asha", "sms", "en", "Case PG-1: APPLY", "planned", None, None),
        ("gita", "sms", None, None, "skipped", "no_address", None),
    ]
    assert planned[0]["subject"] == "News"
    assert not (tmp_path / "data").exists()


@pytest.mark.parametrize("stored", [False, True])
def test_a_preview_at_night_shows_when_each_message_may_leave(tidings, stored):
    tidings.write("rules.json", rules(quiet_hours={"start": "21:00", "end": "07:00"}))
    if stored:
        tidings("apply", "rules.json").ok()
        tidings("people", "import", "people.csv").ok()
    command = ("preview", "event.json", "--at", "2027-03-27T23:30:00Z", *([] if stored else FROM_FILES))
    [planned] = tidings(*command, "--json").ok().json
    assert (planned["reason"], planned["not_before"]) == ("quiet_hours", "2027-03-28T05:00:00Z")
    assert "not before 2027-03-28 05:00:00Z" in tidings(*command).stdout
    assert tidings("log", "--events", "--json").json == []


def test_a_preview_says_why_an_event_tells_nobody_and_counts_an_event_once(tidings):
    tidings.write("rules.json", rules(rule(when={"action": "APPLY"})))
    events = json.dumps([event("REJECT"), event(id="twice"), event(id="twice")])
    shown = tidings("preview", "-", *FROM_FILES, "--json", stdin=events).ok()
    assert [one["event"] for one in shown.json] == ["twice"]
    assert "no_match" in shown.stderr


def test_previewed_people_with_no_tenant_serve_any_and_those_with_one_only_theirs(tidings):
    tidings.write("event.json", event(tenant="pb.amritsar"))
    shown = tidings("preview", "event.json", *FROM_FILES, "--json").ok()
    assert "gita" in [one["recipient"] for one in shown.json]
    assert "--tenant pb.amritsar" in shown.stderr
    tidings.write("people.csv", "id,tenant,roles\ngita,pb,GRO\n")
    assert "gita" not in tidings("preview", "event.json", *FROM_FILES, "--json").ok().stdout


@pytest.mark.parametrize("command", [["emit"], ["preview", *FROM_FILES]])
def test_one_bad_event_refuses_the_file_with_its_line_and_the_fix(tidings, command):
    tidings.write("events.jsonl", '{"id": 1, "action": "APPLY"}\n{"id": 2, "action": "APPLY", "refrence": "x"}\n')
    refused = tidings(*command, "events.jsonl")
    assert (refused.code, refused.stdout) == (1, "")
    assert "events.jsonl, line 2" in refused.stderr
    assert "Did you mean 'reference'" in refused.stderr
    assert tidings("log", "--events", "--json").json == []


def test_a_conflict_is_named_by_its_line_and_the_other_events_are_kept(tidings):
    assert "no_rules" in tidings("emit", "event.json").ok().stderr
    lines = [event(id="e-1"), event(id="e-2"), event("RESOLVE", id="e-1")]
    emitted = tidings("emit", "-", "--json", stdin="\n".join(map(json.dumps, lines)))
    assert [one["status"] for one in emitted.json] == ["duplicate", "accepted", "conflict"]
    assert emitted.code == 1
    assert "line 3: the id 'e-1'" in emitted.stderr


def test_a_second_run_of_a_spreadsheet_tells_only_its_new_rows(tidings):
    tidings("apply", tidings.write("slots.json", rules(rule(channels=["inapp"]), body="At {{ slot_time }}"))).ok()
    tidings("emit", tidings.write("slots.csv", "ID,Slot time\n007,09:30\n"), *SHEET).ok()
    tidings.write("slots.csv", "ID;Slot time\r\n008;010\r\n007;09:30\r\n")
    assert len(tidings("preview", "slots.csv", *SHEET, "--json").ok().json) == 2
    assert "1 accepted, 1 already known" in tidings("emit", "slots.csv", *SHEET).ok().stdout
    told = tidings("log", "--text", "--json").json
    assert [(one["recipient"], one["body"]) for one in told] == [("008", "At 010"), ("007", "At 09:30")]

    changed = tidings("emit", tidings.write("slots.csv", "ID,Slot time\n007,11:00\n"), *SHEET)
    assert changed.code == 1
    assert "slots.csv, row 2" in changed.stderr
    assert "new --batch" in changed.stderr


def test_the_ids_of_a_spreadsheets_events_differ_between_installations(tmp_path):
    ids = set()
    for name in ("one", "other"):
        (tmp_path / name).mkdir()
        emitted = Shell(tmp_path / name)("emit", "-", *SHEET, "--json", stdin="phone\n+919876543210\n").ok()
        ids.add(emitted.json[0]["id"])
    assert len(ids) == 2


def test_a_users_text_cannot_steer_the_terminal_and_stays_whole_in_json(tidings):
    tidings("apply", tidings.write("rules.json", rules(rule(channels=["inapp"]), body="{{ remark }}"))).ok()
    tidings.write("event.json", event(data={"remark": HOSTILE}))
    tidings("emit", "event.json").ok()
    for command in (["preview", "event.json"], ["log", "--text"]):
        assert r"[red]\u001b[2J\u009b1m\u202e:smile:[/]" in tidings(*command).ok().stdout
        as_json = tidings(*command, "--json")
        assert as_json.stdout.isascii()
        assert as_json.json[0]["body"] == HOSTILE
    assert "\x1b" not in tidings("emit", f"{HOSTILE}.json").stderr
