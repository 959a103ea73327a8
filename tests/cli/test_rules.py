"""check, apply, pull and impact."""

import json

import pytest

from tests.support.cli import Shell
from tests.support.town import event, rule, rules

RULES = """\
# Ask the front desk before changing this.
workflows:
  pgr: {transitions: [{action: APPLY, roles: [GRO]}, {action: REJECT}]}
rules:
  - {id: new, when: {action: APPLY}, to: {role: GRO}, channels: [sms], template: new}
templates:
  new:
    en: {body: "A new complaint"}
"""


@pytest.fixture
def tidings(tmp_path):
    shell = Shell(tmp_path)
    shell.write("rules.yaml", RULES)
    shell.write("wrong.yaml", RULES.replace("role: GRO", "role: GROO"))
    shell.write("changed.yaml", RULES.replace("A new", "Another"))
    return shell


def test_a_finding_names_its_file_line_and_fix(tidings):
    checked = tidings("check", "wrong.yaml", "--json")
    [finding] = checked.json
    assert (checked.code, checked.stderr) == (1, "")
    assert finding == {"code": "R1", "severity": "error", "where": "wrong.yaml:5", "message": finding["message"]}
    assert "Did you mean 'GRO'" in finding["message"]
    assert "wrong.yaml:5: error R1" in tidings("check", "wrong.yaml").stdout


def test_transitions_that_tell_nobody_are_listed_but_are_no_findings(tidings):
    assert "Transitions that tell nobody:\n  REJECT in pgr\n" in tidings("check", "rules.yaml").ok().stdout
    assert tidings("check", "rules.yaml", "--json").ok().output == ""


def test_a_warning_does_not_fail_and_sms_lengths_can_be_listed(tidings):
    checked = tidings("check", tidings.write("quote.yaml", RULES.replace("A new", "It’s a")), "--sms").ok()
    assert "warning R14" in checked.stdout
    assert ["new", "en", "UCS-2", "16", "1", "’"] in [line.split() for line in checked.stdout.splitlines()]


@pytest.mark.parametrize("content", [b"", b"rules: [", b"\xff\xfe\x00", b"- 1", None])
def test_a_file_that_cannot_be_read_is_a_finding(tidings, content):
    checked = tidings("check", "bad.yaml" if content is None else tidings.write("bad.yaml", content), "--json")
    assert checked.code == 1
    assert checked.json[0]["where"].startswith("bad.yaml")


def test_a_files_own_tenant_can_be_checked_but_is_applied_only_by_name(tidings):
    tidings.write("city.yaml", f"tenant: pb\n{RULES}")
    tidings("check", "city.yaml").ok()
    assert tidings("apply", "city.yaml").code == 1
    assert tidings("apply", "city.yaml", "--tenant", "PB", "--json").ok().json[0]["tenant"] == "pb"


def test_rules_with_errors_leave_the_last_good_ones_in_force(tidings):
    tidings("apply", "rules.yaml").ok()
    refused = tidings("apply", "wrong.yaml", "--force")
    assert refused.code == 1
    assert "wrong.yaml:5" in refused.stderr
    assert tidings("pull").ok().stdout == RULES


def test_a_dry_run_says_the_difference_in_words_and_stores_nothing(tidings):
    tidings("apply", "rules.yaml").ok()
    said = tidings("apply", "changed.yaml", "--dry-run").ok().stdout
    assert '"A new complaint"' in said
    assert '"Another complaint"' in said
    assert tidings("pull", "--json").json[0]["revision"] == 1
    assert "No change" in tidings("apply", "rules.yaml").stdout


@pytest.mark.parametrize("way_on", [["pull", "--output", "theirs.yaml"], ["apply", "rules.yaml", "--force"]])
def test_a_revision_made_elsewhere_is_overwritten_only_when_seen_or_forced(tidings, way_on):
    tidings("apply", "rules.yaml").ok()
    tidings("apply", "changed.yaml").ok()
    refused = tidings("apply", "rules.yaml")
    assert refused.code == 1
    assert "--force" in refused.stderr
    tidings(*way_on).ok()
    assert tidings("apply", "rules.yaml", "--json").ok().json[0]["revision"] == 3


def test_pulling_nothing_keeps_the_file_that_was_to_be_written(tidings, tmp_path):
    assert tidings("pull", "--output", "rules.yaml").code == 1
    assert (tmp_path / "rules.yaml").read_text() == RULES


def test_impact_counts_what_a_change_would_have_done_and_stores_nothing(tidings):
    citizen = {"citizen": {"id": "asha", "phone": "+919876543210", "email": "asha@example.org"}}
    tidings("apply", tidings.write("now.json", rules(rule(channels=["sms", "inapp"]), body="Short"))).ok()
    tidings("emit", "-", stdin=json.dumps([event(participants=citizen) for _ in range(3)])).ok()
    before = tidings("export").stdout
    proposal = tidings.write("next.json", rules(rule(channels=["sms", "email"]), body="Long " * 40))

    [found] = tidings("impact", proposal, "--since", "7d", "--json").ok().json
    counts = {one["channel"]: (one["gained"], one["lost"], one["segments_gained"]) for one in found["lines"]}
    assert counts == {"email": (3, 0, 0), "inapp": (0, 3, 0), "sms": (0, 0, 3)}
    shown = tidings("impact", proposal).ok().stdout
    assert "  - Short\n" in shown
    assert "  + Long Long" in shown
    assert "no stored event" in tidings("impact", proposal, "--since", "2999-01-01T00:00Z").stdout
    assert tidings("impact", "wrong.yaml").code == 1
    assert tidings("export").stdout == before
