"""What the pages of a rule and of a text share: a template's fields, its placeholders and its preview.

The preview is for made-up people and, where there is one, the data of a recent event.
"""

from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, partial
from html import escape

from fastapi import Response
from fastapi.responses import HTMLResponse

from tidings.console.configure.mail_preview import besides_words, own_mailbox, sample_files, sample_links, shut_in
from tidings.console.configure.rules_editor import RulesEditor
from tidings.console.configure.text_form import TextForm, common_languages, language_name
from tidings.model.channels import known_channels
from tidings.model.deliveries import Content
from tidings.model.errors import InvalidInput
from tidings.model.events import Event
from tidings.model.mentions import each_text
from tidings.model.people import Person
from tidings.model.privacy import mask
from tidings.planning.event_people import EventPeople
from tidings.planning.not_planned import NotPlanned
from tidings.planning.render import Renderer
from tidings.planning.views import Scopes, View, event_view, person_view
from tidings.provider_admin.test_mail import queue_test_mail
from tidings.rules.editing import users_of
from tidings.rules.schema import LINK_KEY, UNFOLLOW_KEY, Rule, RulesDocument, When
from tidings.rules.steps import declared_steps, fires_on
from tidings.rules.text_parts import parts_of
from tidings.rules.text_schema import Template, Text
from tidings.templates.liquid import TemplateError, parse_template
from tidings.templates.sms import SmsCost, segments

_NAME = "sample"
_PERSON = {"id": "asha", "name": "Asha Rao", "email": "asha@example.org", "phone": "+12025550143"}
_OTHER = {"id": "ravi", "name": "Ravi Kumar", "email": "ravi@example.org", "phone": "+12025550144"}
_MOST_OFFERED = 40
_ALWAYS_OFFERED = {
    "recipient.name": "Their name",
    "event.reference": "Case number",
    "event.to_state": "New state",
    "event.occurred_at | date": "Date",
    "actor.name": "Who acted",
}
_DIGEST_LIST = "{% for item in digest.items %}- {{ item.reference }}\n{% endfor %}"

_WITHOUT_A_CHANNEL = ["sms", "email"]


@dataclass(frozen=True, slots=True)
class ChannelPreview:
    channel: str
    content: Content | None = None
    # The locale of the text that was chosen, which is another if the wanted one has none.
    locale: str | None = None
    fault: str = ""
    text: Text | None = None

    @property
    def lines(self) -> list[tuple[str, str]]:
        name = self.content and self.content.mail and self.content.mail.sender_name
        return [*([("From", name)] if isinstance(name, str) else []), *(besides_words(self.text) if self.text else ())]

    @property
    def cost(self) -> SmsCost | None:
        return segments(self.content.body) if self.content and self.channel == "sms" else None


class Sample:
    def __init__(self, editor: RulesEditor, when: When, *, is_digest: bool = False) -> None:
        self._editor, self._is_digest = editor, is_digest
        rules = editor.rules
        self._mask = partial(mask, region=rules.region)
        # An event may hold more than its messages say, and a viewer sees only those.
        self.example = None if editor.locked else editor.traffic.example(when)
        steps = [step for step in declared_steps(rules) if fires_on(when, step)]
        self._step = self.example.step if self.example else next(iter(steps), when)
        workflows = dict.fromkeys(step.workflow for step in steps if step.workflow)
        declared = [key.partition(".")[0] for name in workflows for key in rules.workflows[name].data or ()]
        if not workflows or any(rules.workflows[name].data is None for name in workflows):
            declared += data_in_use(rules)
        self._data = {key: f"<{key}>" for key in declared if key not in rules.vars}
        self._data |= each_text(self.example.data, self._mask) if self.example else {}
        named = [rule.to.participant for rule in rules.rules if rule.to.participant]
        self._participants = list(dict.fromkeys(self.example.participants if self.example else named))

    def placeholders(self) -> list[tuple[str, str]]:
        """The words on each button, and what it writes."""
        names = [*self._data, *self._editor.rules.vars][:_MOST_OFFERED]
        paths = _ALWAYS_OFFERED | {self._path_of(name): name for name in names if name.isidentifier()}
        paths |= {f"participants.{part}.name": f"Name of {part}" for part in self._participants if part.isidentifier()}
        if self._editor.visit.runtime.settings.public_url:
            paths[f"recipient.{LINK_KEY}"] = "Preferences link"
            if any(rule.to.followers for rule in self._editor.rules.rules):
                paths[f"recipient.{UNFOLLOW_KEY}"] = "Link to stop following"
        offered = [(words, f"{{{{ {path} }}}}") for path, words in paths.items()]
        if master := self._editor.master:
            offered = [(words, source) for words, source in offered if master.can_hold_text(source)]
        digest = [("Number of cases", "{{ digest.count }}"), ("List of cases", _DIGEST_LIST)]
        return offered + digest if self._is_digest else offered

    def _path_of(self, name: str) -> str:
        """Liquid keeps some words, such as `limit`, for itself."""
        try:
            parse_template(f"{{{{ {name} }}}}")
        except TemplateError:
            return f'{"data" if name in self._data else "vars"}["{name}"]'
        return name

    def render(self, template: Template, locale: str, channels: list[str]) -> list[ChannelPreview]:
        rules = self._editor.rules
        templates = rules.templates | {_NAME: template}
        renderer = Renderer(rules.model_copy(update={"on_missing": "keep", "templates": templates}))
        person, event = Person.model_validate(_PERSON | {"locale": locale}), self._event()
        view = event_view(event, self._editor.visit.runtime.now(), None)
        view |= {"reminder": 1, "due_at": view["occurred_at"], "waited": "2 days", "waited_hours": 48}
        view |= {"waited_days": 2, "waited_working_days": 2}
        scopes = Scopes(event, view, EventPeople(event, None), renderer.vars, rules.default_locale)
        link = f"{self._editor.visit.base_url}/preferences/{'x' * 60}"
        recipient = person_view(person) | {LINK_KEY: link, UNFOLLOW_KEY: f"{link}/following"}
        shown = []
        for channel in channels:
            try:
                chosen, text = renderer.choose(_NAME, locale, channel)
            except NotPlanned:
                shown.append(ChannelPreview(channel))
                continue
            scope = scopes.get(chosen, recipient) | sample_files(text, self._editor.visit.base_url)
            scope |= sample_links(text, scope)
            try:
                content = renderer.content(text, scope | self._digest(scope), channel, chosen, person)
                shown.append(ChannelPreview(channel, content, chosen, text=text))
            except NotPlanned as refusal:
                shown.append(ChannelPreview(channel, fault=refusal.detail))
        return shown

    def _event(self) -> Event:
        example = self.example
        event = Event.model_validate(
            self._step.model_dump()
            | {
                "id": _NAME,
                "action": self._step.action or "UPDATE",
                "tenant": self._editor.visit.tenant,
                "actor": _OTHER if example is None or example.has_actor else None,
            }
            | {"participants": {part: _OTHER if part == "assignee" else _PERSON for part in self._participants}}
        )
        reference = mask(example.reference) if example and example.reference else "CASE-0042"
        by_locale = each_text(example.data_by_locale, self._mask) if example else {}
        return event.model_copy(update={"reference": reference, "data": self._data, "data_by_locale": by_locale})

    def _digest(self, scope: View) -> View:
        if not self._is_digest:
            return {}
        item = scope["data"] | {name: scope[name] for name in ("event", "data", "actor")}
        item |= {"reference": scope["event"]["reference"], "subject": "<subject>", "body": "<message>"}
        return {"digest": {"count": 2, "key": "<group>", "items": [item, item]}}


def data_in_use(rules: RulesDocument) -> list[str]:
    """Where nothing declares an event's data, what the saved texts rely on is the best guide."""
    names: set[str] = set()
    for text in (text for template in rules.templates.values() for text in template.values()):
        for source in (source for source in parts_of(text).values() if isinstance(source, str)):
            with suppress(TemplateError):
                found = parse_template(source).placeholders()
                names.update(each.path[0] for each in found if len(each.path) == 1 and not each.optional)
    return sorted(names)


@dataclass
class TextEditor:
    editor: RulesEditor
    text: TextForm
    sample: Sample
    channels: list[str]
    # The page's path, under which its previews are served.
    path: str

    known_channels = staticmethod(known_channels)
    common_languages = staticmethod(common_languages)
    language_name = staticmethod(language_name)

    @property
    def users(self) -> list[Rule]:
        return users_of(self.editor.rules, self.text.name)

    @cached_property
    def shown(self) -> list[ChannelPreview]:
        channels = [channel for channel in known_channels() if channel in (self.channels or _WITHOUT_A_CHANNEL)]
        try:
            return self.sample.render(self.text.template(self.editor.opened.rules), self.text.shown, channels)
        except InvalidInput as error:
            return [ChannelPreview(channel, fault=str(error)) for channel in channels]

    def preview(self) -> Response:
        return self.editor.visit.fragment("configure/preview.html", text_editor=self, editor=self.editor)

    def email(self) -> Response:
        content = next((one.content for one in self.shown if one.content and one.content.html), None)
        return shut_in(HTMLResponse(_as_a_page(content) if content else ""), self.editor.rules)

    def widths(self) -> Response:
        content, _, lines = self._finished_email()
        page = self.editor.visit.fragment(
            "configure/mail_widths.html", content=content, lines=lines, page=_as_a_page(content)
        )
        return shut_in(page, self.editor.rules)

    def send_test(self) -> Response:
        visit, (content, text, _) = self.editor.visit, self._finished_email()
        delivery = queue_test_mail(visit.runtime, visit.tenant, visit.actor, own_mailbox(visit), content, text)
        return visit.redirect(visit.url(f"log/messages/{delivery.id}"), "The test is in the outbox.", "info")

    def _finished_email(self) -> tuple[Content, Text, list[tuple[str, str]]]:
        email = next((one for one in self.shown if one.channel == "email"), None)
        if not (email and email.content and email.text):
            raise InvalidInput((email and email.fault) or "there is no email yet; write the message, and tick Email")
        return email.content, email.text, email.lines


def _as_a_page(content: Content) -> str:
    if "<html" in (html := content.html or f'<p style="white-space: pre-wrap">{escape(content.body)}</p>'):
        return html
    return f'<!doctype html><body dir="auto" style="font: 14px/1.5 sans-serif; margin: 14px">{html}'
