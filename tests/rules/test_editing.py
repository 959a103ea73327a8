import pytest

from tests.support.town import rule, rules
from tidings.formats.documents import parse_document
from tidings.model.errors import InvalidInput
from tidings.rules.editing import Draft
from tidings.rules.rewriting import rewritten
from tidings.rules.schema import Rule, RulesDocument
from tidings.rules.text_parts import parts_of
from tidings.rules.text_schema import LocaleText

TEXT = {"body": "Old", "html": "<b>Old</b>", "whatsapp": {"template": "HX1", "parameters": ["a"]}}
PARENT = RulesDocument.model_validate(
    rules(
        rule(when={"action": "A"}, delay="1h", priority="bulk"),
        templates={"note": {"en": TEXT, "fr": {"body": "Vieux"}}},
        vars={"city": "State", "desk": "1"},
        quiet_hours={"start": "21:00", "end": "07:00"},
    )
)


@pytest.mark.parametrize(
    "wanted",
    [
        rule(when={"action": "A"}),
        rule(delay="1h", priority="bulk"),
        rule(channels=["email"], to={"role": "GRO"}, template="other", when={"action": "A"}, delay="1h"),
    ],
)
def test_an_inherited_rule_ends_up_as_asked_and_can_return_to_the_parents(wanted):
    draft = Draft(None, PARENT)
    draft.put_rule(Rule.model_validate(wanted), "tell")
    stored = RulesDocument.model_validate(RulesDocument.model_validate(draft.written).as_written())
    assert [each.model_dump() for each in Draft(stored, PARENT).effective().rules] == [
        Rule.model_validate(wanted).model_dump()
    ]
    draft.remove_rule("tell")
    assert draft.written == {"extends": "parent"}


def test_an_inherited_rule_keeps_its_name():
    with pytest.raises(InvalidInput, match="keeps its name"):
        Draft(None, PARENT).put_rule(Rule.model_validate(rule("other")), "tell")


@pytest.mark.parametrize(
    "wanted",
    [
        TEXT | {"body": "New", "whatsapp": {"template": "HX2"}},
        TEXT | {"whatsapp": {"body": "Old"}, "email": {"body": "E"}},
        {"body": "New"},
        {"body": "Old"},
        {"sms": {"body": "S"}},
    ],
)
def test_an_inherited_text_ends_up_as_asked(wanted):
    draft, text = Draft(None, PARENT), LocaleText.model_validate(wanted)
    draft.put_template("note", {"en": text})
    merged = draft.effective().templates["note"]
    assert (parts_of(merged["en"]), parts_of(merged["fr"])) == (parts_of(text), {})
    draft.put_template("note", PARENT.templates["note"])
    assert draft.written == {"extends": "parent"}


def test_inherited_settings_are_stated_only_where_they_differ():
    draft = Draft(None, PARENT)
    draft.put_settings(RulesDocument(mode="live", quiet_hours=None, vars={"city": "North", "desk": "1"}))
    assert draft.written == {"extends": "parent", "quiet_hours": None, "vars": {"city": "North"}}
    draft.put_settings(RulesDocument(quiet_hours=PARENT.quiet_hours, vars=PARENT.vars))
    assert draft.written == {"extends": "parent"}


SOURCE = """\
# Head.
mode: live  # For now.

rules:
# About a.
- id: a
  to: {role: GRO}
  channels: sms
  template: t
# About b.
- {id: b, to: {role: CLERK}, channels: [sms], template: t}

templates:
    t:
        en_in:
            body: |
                One
                # Not a comment
        # About Hindi.
        hi: {body: Ek}
# Tail.
"""


def read(text):
    return RulesDocument.model_validate(parse_document(text, "rules").data)


def patched(edit, source=SOURCE):
    draft = Draft(read(source), None)
    edit(draft)
    return rewritten(source, read(source), RulesDocument.model_validate(draft.written))


def test_a_changed_value_keeps_every_other_line():
    assert patched(lambda draft: draft.put_settings(RulesDocument(mode="shadow"))) == SOURCE.replace("live", "shadow")
    switched = patched(lambda draft: draft.switch_rule("a", False), SOURCE.replace("\n", "\r\n"))
    assert switched == SOURCE.replace("  template: t\n", "  template: t\n  active: false\n")


def test_comments_go_with_their_rule():
    a = "# About a.\n- id: a\n  to: {role: GRO}\n  channels: sms\n  template: t\n"
    assert patched(lambda draft: draft.remove_rule("a")) == SOURCE.replace(a, "")
    assert patched(lambda draft: draft.move_rule_up("b")) == SOURCE.replace(a, "").replace("t}\n", "t}\n" + a)


def test_a_text_is_replaced_at_its_own_indent():
    texts = {"en-IN": LocaleText(body="Two"), "hi": LocaleText(body="Ek")}
    block = "body: |\n                One\n                # Not a comment\n"
    assert patched(lambda draft: draft.put_template("t", texts)) == SOURCE.replace(block, "body: Two\n")


def test_a_source_that_cannot_be_patched_faithfully_is_given_up():
    aliased = SOURCE.replace("to: {role: GRO}", "to: &all {role: GRO}").replace("to: {role: CLERK}", "to: *all")
    other = Rule.model_validate(rule("a", to={"role": "MAYOR"}, template="t"))
    assert patched(lambda draft: draft.put_rule(other, "a"), aliased) is None
