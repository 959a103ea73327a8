"""Warnings about a change that the checker cannot give, since it sees no providers or events."""

from collections.abc import Iterator

from tidings.console.configure.rules_editor import RulesEditor
from tidings.console.wording import channel_name
from tidings.fanout.recent_events import Replay
from tidings.model.channels import INAPP
from tidings.model.wording import counted
from tidings.provider_admin.named_providers import unusable
from tidings.rules.editing import users_of
from tidings.rules.schema import RulesDocument
from tidings.rules.steps import fires_on
from tidings.rules.text_parts import Parts, parts_of


def cautions(editor: RulesEditor, new: RulesDocument, replay: Replay) -> list[str]:
    return [
        *_channels_without_a_provider(editor, new),
        *unusable(editor.visit.runtime.providers, editor.visit.tenant, new),
        *_rules_that_reach_nobody(editor, new, replay),
        *_edits_that_are_not_sent(editor.rules, new),
        *(editor.master.cautions(new) if editor.master else ()),
    ]


def _routes(rules: RulesDocument) -> set[tuple[str, str]]:
    return {
        (rule.id, channel)
        for rule in rules.rules
        if rule.active
        for channel in rule.all_channels
        if not rule.provider_on(channel)
    }


def _channels_without_a_provider(editor: RulesEditor, new: RulesDocument) -> Iterator[str]:
    for channel in sorted({channel for _, channel in _routes(new) - _routes(editor.rules)} - {INAPP}):
        if not editor.visit.runtime.providers.route(editor.visit.tenant, channel):
            yield f"No provider sends {channel_name(channel)} for this tenant yet, so those messages will not go out."


def _rules_that_reach_nobody(editor: RulesEditor, new: RulesDocument, replay: Replay) -> Iterator[str]:
    """A mistyped participant or person is no error, since only events and the directory know the right ones."""
    known = {rule.id for rule in editor.rules.rules} | {line.rule for line in replay.impact.lines}
    replayed = editor.traffic.seen[: replay.impact.events]
    # A rule under a new name sends what it sent before, and a reminder may not be due yet.
    audiences = [(rule.when, rule.to) for rule in editor.rules.rules]
    for rule in new.rules:
        is_new = rule.id not in known and (rule.when, rule.to) not in audiences
        matching = sum(fires_on(rule.when, one.step) for one in replayed) if is_new else 0
        if matching and rule.active and not rule.is_reminder:
            yield (
                f"Rule '{rule.id}' matches {counted(matching, 'recent event')}, but would have told nobody new."
                " Check the spelling of who is told, their addresses, and any condition."
            )


def _edits_that_are_not_sent(old: RulesDocument, new: RulesDocument) -> Iterator[str]:
    for name, template in new.templates.items():
        for locale, text in template.items():
            was, now = parts_of(old.templates.get(name, {}).get(locale)), parts_of(text)
            if was != now:
                channels = {channel for rule in users_of(new, name) for channel in rule.all_channels}
                for cause in _why_not_sent(was, now, channels):
                    yield f"The message of '{name}' ({locale}) changes but {cause}."


def _why_not_sent(was: Parts, now: Parts, channels: set[str]) -> Iterator[str]:
    changed = {owner for (owner, part), text in now.items() if part == "body" and was.get((owner, part)) != text}
    if None in changed and channels and all((channel, "body") in now for channel in channels):
        yield "each channel has words of its own, which are sent in its place"
    for (owner, part), value in now.items():
        if was.get((owner, part)) != value:
            continue
        if part == "html" and owner in changed:
            yield "its HTML does not. Mail programs show the HTML"
        elif part == "markdown" and owner is None and None in changed and channels == {"email"}:
            yield "its Markdown does not, which the email is made from"
        elif part == "template" and (owner if (owner, "body") in now else None) in changed:
            yield f"its approved template id for {owner} does not. The provider goes by the words that were approved"
