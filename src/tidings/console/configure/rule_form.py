"""A rule as the fields of a form, with its text."""

from dataclasses import dataclass
from functools import partial

from pydantic import ValidationError

from tidings.console.configure.fields import InvalidForm, Note
from tidings.console.configure.keys import RULE, RULE_SECTIONS, label_of, posted_values, shown_values, with_changes
from tidings.console.configure.rules_editor import Proposal, RulesEditor
from tidings.console.configure.text_form import TextForm
from tidings.model.privacy import mask
from tidings.rules.editing import rule_named, unused_name
from tidings.rules.schema import Rule, RulesDocument, When
from tidings.rules.text_parts import Written

STEP_KEYS = ("workflow", "action", "from_state", "to_state")
# Each kind of audience, with the fields that go with it.
_KINDS = {
    "participant": ("participant",),
    "role": ("role", "scope", "assignee_only", "include_parents", "shared"),
    "person": ("person",),
    "followers": ("followers",),
}
# The fields that hold no key.
_CHOICES = ("kind", "copy", "new_role", "new_step", "free")
_LONGEST_MADE_NAME = 60


def _values_of(rule: Rule | None) -> dict[str, str]:
    values = shown_values(RULE, rule.model_dump(mode="json", by_alias=True) if rule else {"active": True})
    values["repeat"] = "" if values["repeat"] == "1" else values["repeat"]
    # No kind is chosen for an audience that the form cannot show.
    kind = next((kind for kind in _KINDS if values[kind]), "") if rule else "participant"
    return values | dict.fromkeys(_CHOICES, "") | {"kind": kind}


def _rule_or_none(rules: RulesDocument, name: str) -> Rule | None:
    return next((rule for rule in rules.rules if rule.id == name), None)


@dataclass
class RuleForm:
    # The id of the stored rule. Empty for a new one.
    editing: str
    values: dict[str, str]
    channels: list[str]
    text: TextForm

    @classmethod
    def new(cls, editor: RulesEditor) -> "RuleForm":
        step = {key: editor.visit.query(key) for key in (*STEP_KEYS, "new_step")}
        return cls("", _values_of(None) | step, [], TextForm.of(editor.rules, ""))

    @classmethod
    def stored(cls, rules: RulesDocument, name: str) -> "RuleForm":
        rule = rule_named(rules, name)
        return cls(name, _values_of(rule), rule.channels, TextForm.of(rules, rule.template))

    @classmethod
    def posted(cls, editor: RulesEditor) -> "RuleForm":
        visit, rules = editor.visit, editor.opened.rules
        values = posted_values(RULE, visit, _values_of(_rule_or_none(rules, visit.field("editing"))))
        values |= {field: visit.field(field) for field in _CHOICES}
        channels = [channel for channel in visit.form.getlist("channels") if isinstance(channel, str)]
        return cls(visit.field("editing"), values, list(dict.fromkeys(channels)), TextForm.posted(visit, rules))

    @property
    def is_new(self) -> bool:
        return not self.editing and not self.text.name

    @property
    def when(self) -> When:
        """As far as it can be told from a form that is still being filled in."""
        try:
            return When.model_validate({key: self.values[key] for key in STEP_KEYS})
        except ValidationError:
            return When()

    @property
    def is_digest(self) -> bool:
        return bool((self.values["digest_window"] or self.values["digest_at"]) and not self.values["digest_template"])

    def id(self, editor: RulesEditor) -> str:
        """A rule that was given no name is named after its step and its audience."""
        values = self.values
        who = "followers" if values["kind"] == "followers" else values.get(values["kind"], "")
        # The log shows the name to those who may see no address.
        words = f"{values['action'] or values['to_state'] or 'any'} {who if mask(who) == who else values['kind']}"
        made = "-".join(words.lower().replace("_", " ").split())[:_LONGEST_MADE_NAME]
        return values["id"] or self.editing or unused_name(made, {rule.id for rule in editor.rules.rules})

    def template_name(self, editor: RulesEditor) -> str:
        is_new = not self.text.name or self.values["copy"]
        return unused_name(self.id(editor), editor.rules.templates) if is_new else self.text.name

    def proposal(self, editor: RulesEditor) -> Proposal:
        old = _rule_or_none(editor.rules, self.editing)
        name, template = self.template_name(editor), self.text.template(editor.rules)
        self._require_fields(self.id(editor), old, has_text=bool(template))
        try:
            rule = Rule.model_validate(self._keys(old) | {"id": self.id(editor), "template": name})
        except ValidationError as error:
            raise InvalidForm.of(error, partial(label_of, RULE, RULE_SECTIONS), ("rules", self.id(editor))) from None
        draft = editor.draft()
        draft.put_template(name, template)
        draft.put_rule(rule, old.id if old else None)
        if rule.to.role and self.values["new_role"]:
            draft.add_role(rule.to.role)
        if self.values["new_step"]:
            draft.add_step(rule.when)
        return Proposal.of(editor, draft)

    def _require_fields(self, name: str, old: Rule | None, *, has_text: bool) -> None:
        values = self.values
        has_digest = any(values[field] for field, key in RULE.items() if key.path[0] == "digest")
        repeats = values["repeat"] not in ("", "1") or values["repeat_every"]
        lacks = {
            "to": not values[values["kind"]] if values["kind"] in _KINDS else bool(_values_of(old)["kind"]),
            "channels": not self.channels,
            "template": not has_text,
            "digest": has_digest and bool(values["digest_window"]) == bool(values["digest_at"]),
            "if_still_after": repeats and not values["if_still_after"],
            "at": not values["at"] and any(values[key] for key in ("before", "after", "ends_on")),
        }
        advice = {
            "to": "Say who is told.",
            "channels": "Choose at least one channel.",
            "template": "Write the message.",
            "digest": "Say either for how long a digest collects or at what time it is sent, or empty its fields.",
            "if_still_after": "Say when the first reminder is due, or empty the other reminder fields.",
            "at": "Say where the time is, as in `{{ slot }}`, or empty the other appointment fields.",
        }
        if notes := [Note(advice[key], "bad", ("rules", name, key)) for key in lacks if lacks[key]] + self.text.notes:
            raise InvalidForm(notes)

    def _keys(self, old: Rule | None) -> Written:
        opened, typed, kind = _values_of(old), dict(self.values), self.values["kind"]
        keys = old.model_dump(mode="json", by_alias=True, exclude_defaults=True) if old else {}
        # The page hides the fields of the other kinds, but still posts them.
        typed |= {field: "" for other in _KINDS for field in _KINDS[other] if other != kind}
        if kind != opened["kind"]:
            keys["to"] = {}
            opened |= {field: "" for field, key in RULE.items() if key.path[0] == "to"}
        keys = with_changes(RULE, keys, opened, typed)
        if typed["digest_days"].lower() in ("working", "working days"):
            keys["digest"]["days"] = "working"
        kept = [channel for channel in (old.channels if old else []) if channel in self.channels]
        return keys | {"channels": list(dict.fromkeys([*kept, *self.channels]))}
