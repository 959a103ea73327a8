import pytest
import turbohtml
from hypothesis import given
from hypothesis import strategies as st

from tests.support.mail import html_of, mail_rules
from tests.support.planning import plan, planner, rule
from tidings.rules.checker import check
from tidings.rules.editing import Draft
from tidings.rules.merge import merge
from tidings.rules.schema import RulesDocument
from tidings.rules.text_parts import parts_of, text_of
from tidings.rules.text_schema import LocaleText
from tidings.rules.texts import for_channel

LAYOUT = {"name": "{{ town }}", "logo": "https://example.org/logo.png", "footer": "Call **100**"}
TOWN = {"town": {"en": "Neemganj & Co", "hi": "नीमगंज"}}


def mail(text, data=None, locale="en", **document):
    rules = planner(
        rule(channels=["email"]), templates={"t": {locale: {"subject": "S"} | text}}, default_locale=locale, **document
    )
    [planned], _ = plan(rules, {"data": data or {}})
    return planned.content or planned


def test_markdown_gives_both_parts_inside_the_letterhead(office, smtp):
    words = "# Offer\n\nDear {{ recipient.name }},\n\n"
    words += "{% for one in steps %}- **{{ one }}**\n{% endfor %}\n[Reply]({{ url }})"
    town = office({}, text={"markdown": words}, layouts={"default": LAYOUT}, vars=TOWN)
    town.emit(data={"steps": ["Sign", "Return"], "url": "https://example.org/?a=1&reg=2"})
    town.deliver()
    [sent] = smtp.mails
    page = turbohtml.parse(html_of(sent))
    assert [one.text for one in page.select("li strong")] == ["Sign", "Return"]
    reply, choose = (str(one.attrs["href"]) for one in page.select("a"))
    assert reply == "https://example.org/?a=1&reg=2" and "/preferences/" in choose
    assert page.select("[role=banner]")[0].text.strip() == "Neemganj & Co" and page.select("[role=banner] img")
    assert not page.select("style") and "max-width" in page.select(".page")[0].attrs["style"]
    assert "Dear Asha," in sent.text and "- Sign" in sent.text and reply in sent.text and "Hello" not in sent.text
    assert sent.text.endswith(f"\n\n-- \nNeemganj & Co\nCall 100\nChoose which messages you get: {choose}")


@given(
    st.lists(st.sampled_from([*"*_`[]()<>#!&|\\\"'\n -1.", "a", "http://x", "&amp;", "    ", "{{ v }}", "<b>"])).map(
        "".join
    )
)
def test_a_value_stays_text_wherever_it_stands(value):
    words = (
        "{{ v }}.\n\n> a{{ v }}\n\n`a{{ v }}`\n\n| a |\n|---|\n| a{{ v }} |\n\n[a{{ v }}](https://example.org/{{ v }})"
    )
    words += "\n\n{% capture c %}{{ v }}{% endcapture %}a{{ c }}"
    got, plain = (turbohtml.parse(mail({"markdown": words}, {"v": one}).html) for one in (value, "x"))
    assert [one.tag for one in got.select(":not(br)")] == [one.tag for one in plain.select(":not(br)")]
    assert got.select("code")[0].text == f"a{value}"
    assert dict(got.select("a")[0].attrs) == {"href": f"https://example.org/{value.strip()}"}


@pytest.mark.parametrize("words", ["[a]({{ v }})", "![a]({{ v }})", "{% ifchanged %}{{ v }}{% endifchanged %}"])
def test_a_value_cannot_become_a_script(words):
    assert mail({"markdown": words}, {"v": " JavaScript:alert(1)"}).reason == "render_error"


def test_which_texts_are_wrapped():
    layouts = {
        "default": {"name": "Town"},
        "own": {"html": "<style>p{color:red}</style>{{ content }}", "text": "> {{ content }}"},
    }
    body, page = {"body": "a <b>\n\nc"}, "<html><body>Mine</body></html>"
    assert mail(body).html is None
    assert mail(body | {"email": {"layout": "none"}}, layouts=layouts).html is None
    assert "<p>a &lt;b&gt;</p><p>c</p>" in mail(body, layouts=layouts).html
    assert mail({"html": page}, layouts=layouts).html == page
    assert 'dir="rtl"' in mail(body, locale="ar", layouts=layouts).html
    own = mail({"html": "<p>Hi</p>", "email": {"layout": "own"}}, layouts=layouts)
    assert own.body == "> Hi" and '<p style="color: red;">Hi</p>' in own.html


def test_a_summary_of_mails_over_a_limit_has_the_letterhead_once(office, smtp):
    topics = {"news": {"name": "News", "limit": {"count": 1, "per": "1h", "then": "digest"}}}
    told = {"id": "tell", "to": {"person": "asha"}, "channels": ["email"], "template": "note", "topic": "news"}
    town = office({}, told, topics=topics, layouts={"default": {"name": "Neemganj"}})
    for _ in range(3):
        town.emit()
    town.deliver()
    town.deliver("1h")
    assert [mail.text.count("Neemganj") for mail in smtp.mails] == [1, 1]


def test_a_layout_reads_no_file_and_fetches_nothing(tmp_path):
    (sheet := tmp_path / "a.css").write_text("p{color:red}")
    layout = {"html": f'<link rel="stylesheet" href="{sheet}"><style>@import "{sheet}";</style>{{{{ content }}}}'}
    assert "red" not in mail({"body": "a"}, layouts={"default": layout}).html.replace(str(sheet), "")


def test_a_city_changes_only_what_it_states():
    text = {"markdown": "**State**", "email": {"attach": ["offer"], "body": "State, plain"}}
    parent = RulesDocument.model_validate(mail_rules(text=text, layouts={"default": LAYOUT}, vars=TOWN))

    def city(text):
        child = {"extends": "parent", "layouts": {"default": {"name": "City"}}, "templates": {"note": {"en": text}}}
        merged = merge(parent, RulesDocument.model_validate(child))
        assert (merged.layouts["default"].name, merged.layouts["default"].logo) == ("City", LAYOUT["logo"])
        own = for_channel(merged.templates["note"]["en"], "email")
        assert own.attach == ["offer"]
        return own.body, own.html or None, own.markdown

    assert city({"body": "City"}) == city({"email": {"body": "City"}}) == ("City", None, None)
    assert city({"markdown": "City"}) == city({"email": {"markdown": "City"}}) == (None, None, "City")
    assert city({"html": "City"})[1:] == city({"email": {"html": "City"}})[1:] == ("City", None)


def test_an_edit_of_the_words_keeps_all_else():
    email = {
        "attach": ["offer"],
        "invite": {"start": '{{ a | date: "%F" }}', "cancel": True},
        "cc": [{"person": "007"}],
    }
    rules = RulesDocument.model_validate(mail_rules(email | {"reply_to": "a@example.org", "bcc": []}))
    text = rules.templates["note"]["en"]
    assert LocaleText.model_validate(text_of(parts_of(text))) == text
    draft = Draft(None, rules)
    draft.put_template("note", {"en": LocaleText.model_validate(text_of(parts_of(text) | {(None, "body"): "New"}))})
    assert draft.written["templates"] == {"note": {"en": {"body": "New"}}}


def test_the_checker_knows_layouts_and_copies():
    rules = mail_rules(
        {"cc": {"person": "gita"}}, rule(channels=["email"], to={"role": "GRO"}, template="note"), roles=["GRO"]
    )
    rules["layouts"] = {"default": {"html": "<p>{{ contents }}</p>"}}
    rules["templates"]["note"]["hi"] = {
        "subject": "S",
        "body": "{{ attachments.offer.url }}",
        "email": {"attach": "offer"},
    }
    assert sorted(one.code for one in check(RulesDocument.model_validate(rules))) == ["R39", "R41", "R42", "R7"]
