import pytest

from tests.support.planning import ASHA, plan, planner, rule


def one(texts, event=None, channel="email", person=ASHA, **document):
    rules = planner(rule(channels=channel), templates={"t": texts}, **document)
    (planned,), _ = plan(rules, event, people=[person])
    return planned


def test_only_html_is_escaped_and_a_subject_is_one_line():
    texts = {"en": {"subject": "To {{ x }}", "body": "{{ x }}", "email": {"html": "<b>{{ x }}</b>"}}}
    content = one(texts, {"data": {"x": "A & B\r\n<C>\u2028D"}}).content
    assert (content.subject, content.body) == ("To A & B <C> D", "A & B\r\n<C>\u2028D")
    assert content.html == "<b>A &amp; B\r\n&lt;C&gt;\u2028D</b>"


@pytest.mark.parametrize("data", [{}, {"ref": None}])
def test_a_missing_value_is_named(data):
    planned = one({"en": {"subject": "Case {{ ref }}", "body": "x"}}, {"data": data})
    assert (planned.status, planned.reason) == ("failed", "missing_value")
    assert planned.detail == "'ref' has no value, in the subject"


def test_the_empty_string_is_a_value():
    assert one({"en": {"body": "[{{ ref }}]"}}, {"data": {"ref": ""}}).content.body == "[]"


def test_each_person_gets_their_own_language():
    people = [{"id": n, "locale": tag, "roles": "A"} for n, tag in enumerate(["pt_br", "pt-PT", "sw", "", "PT-BR"])]
    texts = {tag: {"body": tag} for tag in ("en", "pt", "pt-BR")}
    planned, _ = plan(planner(rule(to={"role": "A"}, channels="inapp"), templates={"t": texts}), people=people)
    assert [each.content.body for each in planned] == ["pt-BR", "pt", "en", "en", "pt-BR"]


def test_the_locale_is_chosen_before_the_override_unless_it_has_no_text():
    hindi, english = {**ASHA, "locale": "hi"}, {"body": "long", "sms": {"body": "short"}}
    assert one({"en": english, "hi": {"body": "लंबा"}}, channel="sms", person=hindi).content.body == "लंबा"
    assert one({"en": english, "hi": {"html": "<p>लंबा"}}, channel="sms", person=hindi).content.body == "short"
    assert one({"en": {"html": "<p>x"}}, channel="sms").reason == "no_template"


def test_an_email_in_html_alone_gains_a_plain_part_and_a_subject():
    html = "<style>p {}</style><p>Hi {{ x }}</p><a href='https://example.org/1'>Open</a>"
    content = one({"en": {"html": html}}, {"data": {"x": "A & <B>"}}).content
    assert (content.subject, content.body) == ("PG-1", "Hi A & <B>\n\nOpen (https://example.org/1)")


def test_an_approved_template_needs_no_body():
    texts = {"en": {"whatsapp": {"template": "HX1", "parameters": ["{{ event.reference }}", ""]}}}
    content = one(texts, channel="whatsapp").content
    assert (content.template_id, content.parameters) == ("HX1", ("PG-1", ""))


def test_vars_and_data_differ_by_locale_but_other_mappings_do_not():
    body = {"body": "{{ city }} {{ kind }} {{ link.id }} {{ desk }} {{ actor.name }}"}
    variables = {"city": {"en": "Delhi", "hi_IN": "दिल्ली"}, "link": {"id": 1, "to": 2}, "desk": 4, "kind": "-"}
    event = {"actor": "asha", "data": {"kind": "road", "desk": None}, "data_by_locale": {"hi": {"kind": "सड़क"}}}
    texts = {"en": body, "hi": body}
    assert one(texts, event, vars=variables).content.body == "Delhi road 1 4 Asha"
    assert one(texts, event, person={**ASHA, "locale": "hi"}, vars=variables).content.body == "दिल्ली सड़क 1 4 Asha"


def test_shadow_mode_keeps_the_text():
    planned = one({"en": {"body": "x"}}, mode="shadow")
    assert (planned.status, planned.reason, planned.content.body) == ("skipped", "shadow", "x")
