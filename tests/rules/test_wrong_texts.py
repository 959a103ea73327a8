"""Texts that would come out wrong, and what the checker says of them."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support.town import rule, rules
from tidings.model.people import Person
from tidings.revisions.files import load_rules, load_rules_text
from tidings.rules.editing import Draft
from tidings.rules.schema import RulesDocument
from tidings.rules.text_parts import parts_of, text_of
from tidings.rules.text_schema import LocaleText
from tidings.rules.texts import choose_text

CHANNELS = ["sms", "email", "whatsapp"]
PARTS = [(None, "subject"), (None, "body"), (None, "html"), ("sms", "body")]
PARTS += [("email", part) for part in ("subject", "body", "html")]


def said(loaded):
    return [f"{one.severity} {one.code} {one.message}" for one in loaded.findings]


def checked(body, **keys):
    return said(load_rules([rules(body=body, **keys)]))


@pytest.mark.parametrize(
    ("body", "severity", "advice"),
    [
        ("{{ participants.citizen.nmae }}", "error", "Did you mean 'name'?"),
        ("{{ participants.citizen[0].nmae }}", "error", "Did you mean 'name'?"),
        ("{{ participants.citizen.nmae | default: 'you' }}", "warning", "Did you mean 'name'?"),
        ("{{ participants.citzen.name }}", "warning", "Did you mean 'citizen'?"),
        ("{{ participants.citizen }}", "error", "as in participants.citizen.name"),
        ("{{ recipient.name.first }}", "error", "has no keys"),
        ("{{ event.data.fee }}", "error", "Did you mean 'data.fee'?"),
        ("{{ city }}", "error", "the key 'Punjabi', which is not a language code. Write pa."),
        ("{{ vars.city | upcase }}", "error", "Write pa."),
        ("{{ office }}", "error", "is a group of values"),
        ("{{ office.phnoe }}", "warning", "Did you mean 'phone'?"),
        ("{{ due | date: pattern }}", "error", "Write 'dd/MM'"),
        ("{{ '1,200' | plus: 50 }}", "error", "'1,200' is not a number"),
        ("{{ fee | money }}", "error", "as in money: 'INR'"),
        ("{{ fee | money: 'Rs' }}", "error", "'Rs' is not a currency"),
        ("{{ n | plural: 'file', one: 'a', other: 'b' }}", "error", "name each form"),
        ("{{ n | plural: one: 'a', others: 'b' }}", "error", "Did you mean 'other'?"),
        ("{{ n | plural: zero: 'no', one: 'a', other: 'b' }}", "warning", "never chosen"),
        ("{% if a %}x{% else if b %}y{% endif %}", "error", "write 'elsif'"),
        ("a{% if b %} {% endif %}c", "error", "write a space as {{ ' ' }}"),
        ("{{ a\u00a0| upcase }}", "error", "no-break space"),
        ("{{ a | default: ‘x’ }}", "error", "curly quote"),
    ],
)
def test_what_would_fail_or_mislead_is_found(body, severity, advice):
    variables = {"city": {"en": "Amritsar", "Punjabi": "ਅੰਮ੍ਰਿਤਸਰ"}, "office": {"phone": "155"}, "pattern": "DD/MM"}
    (finding,) = checked(body, vars=variables)
    assert finding.startswith(severity) and advice in finding


@pytest.mark.parametrize(
    "body",
    [
        "{{ participants.witness.name }} {{ participants.citizen.first.name }} {{ recipient.roles.first }}",
        "{{ labels[kind] }} {{ labels.road }} {{ labels | size }} {{ actor.name.size }}",
        "{% case k %}{% when 'a', b.c or d['e'][0], -1 %}x{% else %}{% if y %}1{% else %}2{% endif %}{% endcase %}",
        "{% for x in xs %}{{ x }}{% unless forloop.last %}{{ ' ' }}{% endunless %}{% else %}none{% endfor %}",
        "{{ a | default: 'x', allow_false: true | truncate: 5, '' | escape | remove_last: 'x' | number: 2 }}",
    ],
)
def test_what_is_right_is_let_through(body):
    assert checked(body, vars={"labels": {"road": "Road"}}) == []


@given(st.sampled_from(list(Person.model_fields)), st.integers(0, 1), st.sampled_from(["recipient", "participants.x"]))
def test_any_slip_in_a_persons_field_is_an_error(field, place, owner):
    assert checked(f"{{{{ {owner}.{field} }}}}") == []
    assert checked(f"{{{{ {owner}.{field[:place]}{field[place + 1 :]} }}}}")[0].startswith("error R7")


def test_a_locale_that_is_no_language_is_named():
    texts = {"note": {locale: {"body": "x"} for locale in ("en", "pun", "tl")}}
    assert [finding[:38] for finding in checked("", templates=texts)] == ["warning R29 Template 'note': 'pun' is "]


@pytest.mark.parametrize(
    ("body", "advice"),
    [
        ("शिकायत https://example.org/complaints/status/view", None),
        ("Su trámite está listo", None),
        ("आपकी शिकायत ‘दर्ज’ हो गई है। " * 3, "Shorten it"),
        ("It’s done – thanks", "(U+2013 EN DASH). Replace them"),
        ("Your cаse is closed", "CYRILLIC SMALL LETTER A). Replace it"),
    ],
)
def test_advice_on_an_sms_is_given_only_where_it_can_be_followed(body, advice):
    found = checked(body)
    assert [advice in finding for finding in found] == ([True] if advice else [])


@given(st.text("कखगमिीा्", min_size=1, max_size=60), st.text("ab ’.", max_size=100))
def test_nobody_is_told_to_remove_their_own_letters(letters, rest):
    assert not any("Replace" in finding or "forced" in finding for finding in checked(letters + rest))


def inheriting(state, city, locale="en", channels=CHANNELS):
    parent = RulesDocument.model_validate(rules(rule(channels=channels), templates={"note": {locale: state}}))
    return load_rules([{"extends": "parent", "templates": {"note": {"en": city}}}], parent=parent)


def sent(loaded, channel):
    return choose_text(loaded.effective.templates["note"], "en", "en", channel)[1]


@given(st.sets(st.sampled_from(PARTS)), st.sets(st.sampled_from(PARTS)))
def test_a_citys_words_win_on_every_channel(states, citys):
    state = text_of(dict.fromkeys({*states, (None, "body")}, "state"))
    loaded = inheriting(state, text_of(dict.fromkeys(citys, "city")))
    for channel in ("sms", "email"):
        text = sent(loaded, channel)
        for part in ("subject", "body"):
            assert (getattr(text, part) == "city") == bool({(None, part), (channel, part)} & citys)
        assert not (text.body == "city" and text.html == "state")


@given(
    st.dictionaries(st.sampled_from(PARTS), st.just("a"), min_size=1),
    st.dictionaries(st.sampled_from(PARTS), st.sampled_from("ab"), min_size=1),
)
def test_an_edit_of_an_inherited_text_gives_exactly_what_was_asked(state, wanted):
    draft = Draft(None, RulesDocument.model_validate({"templates": {"t": {"en": text_of(state)}}}))
    draft.put_template("t", {"en": LocaleText.model_validate(text_of(wanted))})
    assert parts_of(draft.effective().templates["t"]["en"]) == wanted


@pytest.mark.parametrize("channel", ["sms", "whatsapp"])
@pytest.mark.parametrize("has_own_body", [True, False])
def test_approved_words_cannot_change_under_the_parents_id(channel, has_own_body):
    state = {"subject": "S", "body": "Old", channel: {"template": "11"} | ({"body": "Old"} if has_own_body else {})}
    for city in ({"body": "New"}, {channel: {"body": "New"}}, {channel: {"body": "New", "template": "11"}}):
        loaded = inheriting(state, city)
        assert [finding[:9] for finding in said(loaded)] == ["error R26"]
        assert (sent(loaded, channel).body, sent(loaded, channel).template) == ("Old", "11")
    own_id = inheriting(state, {"body": "New", channel: {"template": "22"}})
    assert (said(own_id), sent(own_id, channel).body, sent(own_id, channel).template) == ([], "New", "22")
    assert said(inheriting(state, {"body": "New", channel: {"body": "Old"}})) == []
    assert inheriting(state, {"body": "New"}, channels=["email"]).ok


def test_a_citys_text_that_its_parents_region_hides_is_named():
    (finding,) = said(inheriting({"subject": "S", "body": "Old"}, {"subject": "S", "body": "New"}, "en-IN"))
    assert finding.startswith("warning R27") and "write en-IN in place of en" in finding


@pytest.mark.parametrize(
    "text",
    [{"sender": "PBGOVT"}, {"email": {"sender": "PB"}}, {"sms": {"sender": "PB\nGOVT"}}, {"sms": {"sender": "A" * 12}}],
)
def test_a_sender_is_a_short_name_under_sms(text):
    (finding,) = checked("", templates={"note": {"en": {"body": "x"} | text}})
    assert finding.startswith("error R0") and "sender" in finding


RULES = """\
rules:
  - id: a
    to: {role: GRO, scope: x}
    channels: [sms, inapp]
    template: t
templates:
  t:
    en:
      body: Hello
"""


@pytest.mark.parametrize("place", [place for place, character in enumerate(RULES) if character == " "])
def test_a_no_break_space_in_place_of_any_space_is_named(place):
    (finding,) = load_rules_text(RULES[:place] + "\u00a0" + RULES[place + 1 :], "rules.yaml").findings
    assert "no-break space" in finding.message
    assert finding.where == f"rules.yaml:{RULES.count(chr(10), 0, place) + 1}"


@pytest.mark.parametrize(
    ("text", "name", "named"),
    [
        (f"```yaml\n{RULES}```\n", "rules.yaml:1", "code fence"),
        (f"{RULES}```", "rules.yaml:10", "code fence"),
        ('```json\n{"rules": []}\n```', "rules.json:1", "code fence"),
        ('{\n\u00a0"rules": []}', "rules.json:2", "no-break space"),
    ],
)
def test_what_came_along_with_a_paste_is_named(text, name, named):
    (finding,) = load_rules_text(text, name.partition(":")[0]).findings
    assert (finding.where, named in finding.message) == (name, True)


def test_a_text_may_hold_both():
    loaded = load_rules_text(RULES.replace("Hello", "|\n        Objet\u00a0: x\n        ```"))
    assert loaded.require().templates["t"]["en"].body == "Objet\u00a0: x\n```\n"
