"""Collecting, while an event is planned, whom it and its messages mention. Masking and forgetting rely on it."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

from tidings.files.of_events import FoundFiles
from tidings.model.events import DIGEST_SOURCE, OUTCOME_SOURCE, DirectEvent, Event
from tidings.model.mentions import address_mark, id_mark, marks_of, texts_in
from tidings.model.people import CONTACT_FIELDS, Directory, Person
from tidings.model.plans import Planned, Story
from tidings.people.people_rows import StoredDirectory
from tidings.rules.schema import Rule, RulesDocument
from tidings.rules.text_parts import parts_of
from tidings.runtime import Runtime

_DETAILS = frozenset(("name", *CONTACT_FIELDS))
_LIQUID = re.compile(r"\{[{%].*?[}%]\}", re.DOTALL)
_OF_RECIPIENT = re.compile(r"\brecipient\.\w+")
_PEOPLE = re.compile(r"(?<![\w.])(?:actor|participants)\b")
_WORD = re.compile(r"\w+")


@dataclass(slots=True)
class EventMentions:
    """The marks, printed details, recipients and files of one event."""

    marks: set[int] = field(default_factory=set)
    # These three hold what has come since the last commit.
    unsaved_marks: set[int] = field(default_factory=set)
    printed: list[dict[str, Any]] = field(default_factory=list)
    recipients: list[str] = field(default_factory=list)
    files: FoundFiles | None = None

    def add(self, marks: set[int]) -> None:
        self.marks |= marks
        self.unsaved_marks |= marks

    def concerns(self, secret: bytes, marks: set[int]) -> bool:
        return not marks.isdisjoint(self.marks) or any(id_mark(secret, one) in marks for one in self.recipients)


class Indexer:
    """For one batch of events."""

    def __init__(self, runtime: Runtime, directory: Directory) -> None:
        self._secret = runtime.secret
        self._directory = directory
        # Stored people can be searched by address. An outside directory cannot, so its addresses are marked.
        self._marks_recipients = not isinstance(runtime.directory, StoredDirectory)
        self._details: dict[tuple[str, str], set[str]] = {}

    def noting(
        self,
        planned: Iterable[Planned],
        noted: EventMentions,
        *,
        stated: Event,
        enriched: Event,
        rules: RulesDocument | None,
        story: Story,
    ) -> Iterator[Planned]:
        """Yields `planned` unchanged, and fills in `noted` as it goes."""
        if stated.source not in (OUTCOME_SOURCE, DIGEST_SOURCE):
            for event in (stated,) if enriched is stated else (stated, enriched):
                noted.add(self._marks_of(event, with_texts=not story.sensitive))
        for position, one in enumerate(planned):
            if position == 0 and rules:
                noted.printed = self._printed(stated, enriched, self._details_printed(stated.tenant, rules, story))
                noted.add(marks_of(self._secret, noted.printed))
            if self._marks_recipients and one.address:
                noted.unsaved_marks.add(address_mark(self._secret, one.address))
            if one.content and one.content.mail:
                others = one.content.mail.addressees
                noted.add({id_mark(self._secret, other.recipient) for other in others if other.recipient})
            noted.recipients.append(one.recipient)
            yield one

    def _marks_of(self, event: Event, *, with_texts: bool) -> set[int]:
        """A long code looks like a phone, and could be found from its mark."""
        people = (one if isinstance(one, str) else vars(one) for one in event.mentioned())
        contents = [one.content for one in event.messages] if isinstance(event, DirectEvent) else []
        texts = [(one.subject, one.body, one.html, one.parameters, one.extra) for one in contents]
        return marks_of(self._secret, people, [event.data, event.data_by_locale, texts] if with_texts else [])

    def _details_printed(self, tenant: str, rules: RulesDocument, story: Story) -> set[str]:
        details: set[str] = set()
        for rule_id in story.rules:
            if (tenant, rule_id) not in self._details:
                rule = next(rule for rule in rules.rules if rule.id == rule_id)
                self._details[tenant, rule_id] = _details_in(rule, rules)
            details |= self._details[tenant, rule_id]
        return details

    def _printed(self, stated: Event, enriched: Event, details: set[str]) -> list[dict[str, Any]]:
        if not details:
            return []
        mentioned = list(enriched.mentioned())
        ids = {person_id: None for one in mentioned if (person_id := one if isinstance(one, str) else one.id)}
        people = list(self._directory.people(stated.tenant, ids))
        if enriched is not stated:
            given = set(map(id, stated.mentioned()))
            people += [one for one in mentioned if isinstance(one, Person) and id(one) not in given]
        return [
            {"id": person.id} | values
            for person in people
            if (values := {name: value for name in sorted(details) if (value := getattr(person, name))})
        ]


def _details_in(rule: Rule, rules: RulesDocument) -> set[str]:
    """Which details of the actor and the participants the rule's texts may print. Only these are stored."""
    texts = rules.templates.get(rule.template, {}).values()
    sources = texts_in([*map(parts_of, texts), *(layout.model_dump() for layout in rules.layouts.values())])
    liquid = _OF_RECIPIENT.sub("", " ".join(tag for source in sources for tag in _LIQUID.findall(source)))
    details = {"name"} if rule.digest else set()
    if _PEOPLE.search(liquid):
        details |= _DETAILS.intersection(_WORD.findall(liquid))
    return details
