import re

import pytest

from tests.console.configure.support import review, revision, save, typed
from tests.support.console import Console
from tests.support.digit_mdms import ROUTING, TEMPLATE, FakeMdms
from tidings.digit.mdms.pulling import pull

UUID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}")
REJECTED = {"workflow": "PGR", "action": "REJECT", "to_state": "CLOSED", "participant": "citizen", "channels": ["sms"]}
REJECTED["text.en-IN.body"] = "Sorry, {{ id }} is closed."
NAME = "PGR.REJECT.CLOSED.CITIZEN"


@pytest.fixture
def digit():
    with FakeMdms() as digit:
        digit.stock("pb")
        yield digit


@pytest.fixture
def town(open_sqlite_town, digit):
    town = open_sqlite_town(digit=digit.settings(pull=["pb"]))
    pull(town.runtime, "pb")
    return town


@pytest.fixture
def console(town):
    return Console(town.runtime, tenant="pb")


def firing(town):
    """According to MDMS itself."""
    pull(town.runtime, "pb")
    return [rule.id for rule in revision(town, "pb").rules.rules if rule.active and rule.when.action == "REJECT"]


def test_a_live_workflow_shows_its_statuses_and_no_uuid(console):
    pages = [console.get(f"configure{path}") for path in ("", "/rules", "/rule", "/yaml", "/workflow?name=PGR")]
    assert "ASSIGN from OPEN to IN_FIELD" in pages[0]
    assert not any(UUID.search(page.html) for page in pages)


def test_a_rule_is_added_moved_to_another_channel_removed_and_added_again(town, console):
    assert "written to MDMS and read back" in save(console, console.get("configure/rule"), **REJECTED)
    assert firing(town) == [f"{NAME}.SMS"]
    words = {"channels": ["whatsapp"], "text.en-IN.whatsapp.body": "Closed."}
    save(console, console.get("configure/rule", id=f"{NAME}.SMS"), **words)
    assert firing(town) == [f"{NAME}.WHATSAPP"]
    save(console, console.get("configure/rule", id=f"{NAME}.WHATSAPP"), "Remove")
    assert firing(town) == []
    save(console, console.get("configure/rule"), **REJECTED)
    assert firing(town) == [f"{NAME}.SMS"]


def test_a_partial_write_is_reported_and_saving_again_finishes_it(town, console, digit):
    digit.refuse = lambda verb, master, uid: master == ROUTING
    page = console.submit(review(console, console.get("configure/rule"), **REJECTED), "Save")
    assert page.status == 503
    assert "MDMS took only part of this change" in page
    assert TEMPLATE in page
    assert typed(page)["text.en-IN.body"] == REJECTED["text.en-IN.body"]
    digit.refuse = lambda verb, master, uid: False
    save(console, page)
    assert firing(town) == [f"{NAME}.SMS"]


def test_what_mdms_cannot_hold_is_refused_with_the_text_kept(console, digit):
    fields = REJECTED | {"kind": "person", "person": "desk"}
    page = console.submit(review(console, console.get("configure/rule"), **fields), "Save")
    assert "cannot hold this change" in page
    assert (typed(page)["person"], digit.writes) == ("desk", [])
