"""The keys that the forms show, each with the words beside its field. Reviews and errors use the same words.

To show another key of a rule, add a line here and `{{ keyed("name") }}` to rule.html. A key with no line is kept as it
is when a form is saved.
"""

from collections.abc import Mapping
from copy import deepcopy
from dataclasses import dataclass
from typing import Any, Literal

from tidings.console.configure.fields import joined, listed
from tidings.console.visit import Visit
from tidings.rules.text_parts import Written


@dataclass(frozen=True, slots=True)
class Key:
    # As in `digest.window`.
    dotted: str
    label: str
    # A flag is a tick box, names have commas between, and yes_no may also be left unstated.
    kind: Literal["text", "flag", "names", "yes_no"] = "text"

    @property
    def path(self) -> tuple[str, ...]:
        return tuple(self.dotted.split("."))

    def shown(self, written: Written) -> str:
        value: Any = written
        for key in self.path:
            value = value.get(key) if isinstance(value, dict) else None
        if isinstance(value, bool):
            return ("yes" if value else "no") if self.kind == "yes_no" else "on" if value else ""
        return joined(map(str, value)) if isinstance(value, list) else "" if value is None else str(value)

    def read(self, text: str) -> Any:
        """None for a key that is not to be stated."""
        match self.kind:
            case "flag":
                return bool(text)
            case "names":
                return listed(text) or None
            case "yes_no":
                return {"yes": True, "no": False}.get(text)
        return text or None


# By the name of the field.
RULE = {
    "id": Key("id", "Name of the rule"),
    "workflow": Key("when.workflow", "Workflow"),
    "action": Key("when.action", "Action"),
    "from_state": Key("when.from_state", "From the state"),
    "to_state": Key("when.to_state", "To the state"),
    "if": Key("if", "Only if"),
    "participant": Key("to.participant", "Their part in the case"),
    "role": Key("to.role", "Role"),
    "person": Key("to.person", "Their id"),
    "followers": Key("to.followers", "Those who follow the case", "flag"),
    "scope": Key("to.scope", "Only within"),
    "assignee_only": Key("to.assignee_only", "Only the assignee", "flag"),
    "include_parents": Key("to.include_parents", "Also those who hold it in a parent tenant", "flag"),
    "shared": Key("shared", "One in-app notice for them all", "flag"),
    "sensitive": Key("sensitive", "It holds a secret", "flag"),
    "delay": Key("delay", "Wait before sending"),
    "expires_after": Key("expires_after", "Give up after"),
    "due_after": Key("due_after", "The case is due after"),
    "withdraw_on_move": Key("withdraw_on_move", "Cancel what is unsent when the case moves on", "flag"),
    "if_still_after": Key("if_still_after", "Remind if the case has not moved for"),
    "repeat": Key("repeat", "Reminders in all"),
    "repeat_every": Key("repeat_every", "Time between reminders"),
    "at": Key("at", "Remind of the time in"),
    "before": Key("before", "This long before it"),
    "after": Key("after", "Or this long after it"),
    "ends_on": Key("ends_on", "Only these actions or states end it", "names"),
    "digest_window": Key("digest.window", "Collect for"),
    "digest_at": Key("digest.at", "Or send at"),
    "digest_days": Key("digest.days", "On these days", "names"),
    "digest_key": Key("digest.key", "One digest for each"),
    "digest_template": Key("digest.template", "Text of the digest"),
    "provider": Key("provider", "Only through the provider"),
    "fallback_channels": Key("fallback.channels", "Channels to try next", "names"),
    "fallback_after": Key("fallback.after", "Also if neither delivered nor read in"),
    "topic": Key("topic", "Topic"),
    "priority": Key("priority", "Priority"),
    "skip_actor": Key("skip_actor", "Leave out whoever acted", "yes_no"),
    "active": Key("active", "The rule is switched on", "flag"),
}
RULE_SECTIONS = {
    "when": "When",
    "to": "Who",
    "channels": "Channels",
    "digest": "Digest",
    "fallback": "Fallback",
    "template": "Text",
}

SETTINGS = {
    "mode": Key("mode", "Mode"),
    "default_locale": Key("default_locale", "Default language"),
    "timezone": Key("timezone", "Time zone"),
    "region": Key("region", "Country of phone numbers"),
    "quiet_start": Key("quiet_hours.start", "From"),
    "quiet_end": Key("quiet_hours.end", "Until"),
    "calendar_days": Key("calendar.days", "Working days", "names"),
    "calendar_hours": Key("calendar.hours", "Working hours"),
    "calendar_country": Key("calendar.country", "Public holidays of the country"),
    "calendar_subdivision": Key("calendar.subdivision", "And of its state or region"),
    "calendar_holidays": Key("calendar.holidays", "Further holidays", "names"),
    "expires_after": Key("expires_after", "Give up on a message after"),
    "consent": Key("consent", "Consent"),
    "roles": Key("roles", "Further roles", "names"),
    "skip_actor": Key("skip_actor", "Do not tell whoever acted", "flag"),
    "on_missing": Key("on_missing", "When a placeholder has no value"),
}
SETTING_SECTIONS = {"quiet_hours": "Quiet hours", "calendar": "Working time", "vars": "Shared values"}

# By the name of the column. A row also has a name for each locale, as `name:hi`.
TOPIC = {
    "topic": "Id",
    "choice": "For each person it is",
    "count": "At most this many",
    "per": "In any",
    "channels": "Only on these channels",
    "then": "What is over the limit",
    "template": "Text of the summary",
}
OF_A_LIMIT = ("count", "per", "channels", "then", "template")

# The parts of a text that are words, or a list of them.
TEXT_PARTS = {
    "subject": "Subject",
    "body": "Message",
    "html": "HTML",
    "markdown": "Markdown",
    "template": "Approved template id",
    "parameters": "Template values",
    "sender": "Sender id",
    "attach": "Files to attach",
    "invite": "Invitation",
    "cc": "Copy to",
    "bcc": "Blind copy to",
    "reply_to": "Replies go to",
    "sender_name": "Sender's name",
    "layout": "Letterhead",
    "url": "Link",
}


def shown_values(keys: Mapping[str, Key], written: Written) -> dict[str, str]:
    return {name: key.shown(written) for name, key in keys.items()}


def posted_values(keys: Mapping[str, Key], visit: Visit, opened: Mapping[str, str]) -> dict[str, str]:
    """A field that the page did not have stays as it was. A browser does not post a box that is not ticked."""
    return {
        name: visit.field(name) if name in visit.form or key.kind == "flag" else opened[name]
        for name, key in keys.items()
    }


def with_changes(keys: Mapping[str, Key], old: Written, opened: Mapping[str, str], typed: Mapping[str, str]) -> Written:
    """`old`, with only the fields that were changed. A group whose fields are all emptied goes."""
    written = deepcopy(old)
    for name, key in keys.items():
        if typed[name] == opened[name].strip():
            continue
        *groups, last = key.path
        within = written
        for group in groups:
            within[group] = within.get(group) or {}
            within = within[group]
        within[last] = key.read(typed[name])
        if within[last] is None:
            del within[last]
    for group in {key.path[0] for key in keys.values() if key.path[1:]} - {"to"}:
        names = [name for name, key in keys.items() if key.path[0] == group]
        if any(opened[name] for name in names) and not any(typed[name] for name in names):
            written.pop(group, None)
    return written


def label_of(keys: Mapping[str, Key], sections: Mapping[str, str], path: tuple[str | int, ...]) -> str:
    """The words for a key: its field's, after those of its group."""
    own = next((key.label for key in keys.values() if key.path == path[: len(key.path)]), None)
    words = [sections.get(str(path[0])), own]
    return ", ".join(filter(None, words)) or ".".join(map(str, path))
