"""What holds for all of a tenant's rules: mode, language, quiet hours, working time and shared values."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial
from typing import Any
from zoneinfo import available_timezones

from fastapi import Response
from pydantic import ValidationError

from tidings.console.configure.fields import InvalidForm, listed, posted_rows, with_spare_rows
from tidings.console.configure.keys import (
    SETTING_SECTIONS,
    SETTINGS,
    label_of,
    posted_values,
    shown_values,
    with_changes,
)
from tidings.console.configure.review import Change
from tidings.console.configure.rules_editor import FormErrors, Proposal, RulesEditor
from tidings.console.configure.text_form import common_languages
from tidings.console.guards import EditingRules, Reading, tenant_router
from tidings.formats.document_builder import unquoted
from tidings.model.channels import known_channels
from tidings.model.languages import locale_named
from tidings.model.places import country_named, zone_named
from tidings.rules.editing import Draft
from tidings.rules.schema import RulesDocument
from tidings.rules.text_parts import Written
from tidings.rules.variables import is_language

router = tenant_router("configure")

_KEYS = {key.path[0] for key in SETTINGS.values()}
_COLUMNS = ("var", "language", "value")


@dataclass
class SettingsForm:
    values: dict[str, str]
    quiet_channels: list[str]
    rows: list[dict[str, str]]

    @classmethod
    def stored(cls, rules: RulesDocument) -> "SettingsForm":
        quiet = rules.quiet_hours
        rows = [row for name, value in rules.vars.items() for row in _rows(name, value)]
        return cls(shown_values(SETTINGS, _written(rules)), (quiet and quiet.channels) or [], rows)

    def page(self, editor: RulesEditor, errors: FormErrors | None = None) -> Response:
        return editor.page(
            "settings",
            errors,
            form=self,
            rows=with_spare_rows(self.rows, *_COLUMNS),
            uneditable_vars=[
                name for name, value in editor.opened.rules.vars.items() if value is not None and not _rows(name, value)
            ],
            channels=list(known_channels()),
            languages=common_languages(),
            zones=_zones(),
        )

    def proposal(self, editor: RulesEditor) -> Proposal:
        opened, old = self.stored(editor.rules), _written(editor.rules)
        keys = with_changes(SETTINGS, old, opened.values, self._as_codes(opened.values))
        if keys.get("quiet_hours"):
            # A missing time is then told how one is written.
            keys["quiet_hours"] = {"start": "", "end": ""} | keys["quiet_hours"]
            if set(opened.quiet_channels) != set(self.quiet_channels):
                keys["quiet_hours"].pop("channels", None)
                keys["quiet_hours"] |= {"channels": self.quiet_channels} if self.quiet_channels else {}
        keys = dict.fromkeys(_KEYS) | {"roles": []} | keys | {"vars": _vars(self.rows, editor.rules.vars)}
        keys |= {key: "" for key in ("default_locale", "timezone") if not keys[key]}
        try:
            wanted = RulesDocument.model_validate(keys)
        except ValidationError as error:
            raise InvalidForm.of(error, partial(label_of, SETTINGS, SETTING_SECTIONS)) from None
        draft = editor.draft()
        draft.put_settings(wanted)
        return Proposal.of(editor, draft)

    def _as_codes(self, opened: dict[str, str]) -> dict[str, str]:
        """People write Punjabi and India, where the rules have pa, IN and Asia/Kolkata."""
        values = dict(self.values)
        for name, read in _READERS.items():
            if values[name] != opened[name]:
                values[name] = read(values[name]) or values[name]
        return values


def _with_commas(text: str) -> str:
    return ", ".join(listed(",".join(text.split())))


_READERS: dict[str, Callable[[str], str | None]] = {
    "default_locale": locale_named,
    "timezone": zone_named,
    "region": country_named,
    "calendar_country": country_named,
    "calendar_days": _with_commas,
    "calendar_holidays": _with_commas,
}


def _written(rules: RulesDocument) -> Written:
    """Every setting, but within a group only the keys that are stated."""
    return rules.model_dump(mode="json", include=_KEYS) | rules.model_dump(
        mode="json", include=_KEYS, exclude_unset=True
    )


@cache
def _zones() -> list[str]:
    return sorted(available_timezones())


def _rows(name: str, value: Any) -> list[dict[str, str]]:
    """None for a value that rows cannot show, such as a list."""
    if isinstance(value, str) or type(value) in (int, float):
        return [{"var": name, "language": "", "value": str(value)}]
    if isinstance(value, dict) and all(key and isinstance(text, str) for key, text in value.items()):
        return [{"var": name, "language": key, "value": text} for key, text in value.items()]
    return []


def _language(name: str, typed: str, stored: Any) -> str:
    """A value that a file made a group of other keys, such as `phone` and `address`, stays one."""
    if not typed or (isinstance(stored, dict) and typed in stored):
        return typed
    if (locale := locale_named(typed)) and is_language(locale):
        return locale
    if isinstance(stored, dict) and not any(is_language(locale_named(key) or "?") for key in stored):
        return typed
    raise InvalidForm.at(("vars",), f"'{typed[:40]}' is not a language. Write its name or code, such as Hindi or hi.")


def _vars(rows: list[dict[str, str]], stored: dict[str, Any]) -> dict[str, Any]:
    by_name: dict[str, dict[str, str]] = {}
    for row in rows:
        name = row["var"].strip()
        language = _language(name, row["language"].strip(), stored.get(name))
        texts = by_name.setdefault(name, {})
        if not name:
            raise InvalidForm.at(("vars",), "A shared value has no name. Give it one, or empty its row.")
        if language in texts or (texts and "" in (language, *texts)):
            raise InvalidForm.at(("vars",), f"'{name}' has two rows. Give each its own language, or empty one.")
        texts[language] = row["value"]
    values = {name: value for name, value in stored.items() if not _rows(name, value)}
    for name, texts in by_name.items():
        # A condition may compare it with a number, so a number stays one.
        is_number = "" in texts and {type(stored.get(name)), type(unquoted(texts[""]))} <= {int, float}
        values[name] = unquoted(texts[""]) if is_number else texts.get("", texts)
    return values


@router.get("/settings")
def settings_page(visit: Reading) -> Response:
    editor = RulesEditor(visit)
    return SettingsForm.stored(editor.opened.rules).page(editor)


@router.post("/settings")
def change_settings(visit: EditingRules) -> Response:
    editor = RulesEditor(visit)
    values = posted_values(SETTINGS, visit, SettingsForm.stored(editor.opened.rules).values)
    form = SettingsForm(values, list(map(str, visit.form.getlist("quiet_channels"))), posted_rows(visit, *_COLUMNS))
    onward = editor.url("settings")
    return Change(editor, "Change the settings", form.proposal, onward, form.page).answer()


@router.post("/settings/stand-alone")
def stand_alone(visit: EditingRules) -> Response:
    editor = RulesEditor(visit)
    return Change.by(editor, "Stop following the parent tenant", Draft.stand_alone, editor.url("settings")).answer()


@router.post("/settings/follow")
def follow_the_parent(visit: EditingRules) -> Response:
    editor = RulesEditor(visit)
    proposal = Proposal.of(editor, Draft(None, editor.parent or RulesDocument()))
    title = "Use the parent tenant's rules as they are"
    return Change(editor, title, lambda _: proposal, editor.url(), as_written=True).answer()
