"""Reads a translator's sheet into a draft, and checks each changed text against the one that it translates."""

import re
from contextlib import suppress
from typing import Any

from pydantic import ValidationError

from tidings.formats.cells import ERROR_VALUE
from tidings.formats.people_file import CLEAR
from tidings.formats.source import Faults, Source, open_file
from tidings.formats.table import Row, Table
from tidings.model.channels import known_channels
from tidings.model.errors import InvalidInput, Problem, did_you_mean
from tidings.model.languages import locale_named
from tidings.model.names import checked_locale, closest_locale
from tidings.model.strict import problems_of
from tidings.rules.editing import Draft
from tidings.rules.schema import RulesDocument
from tidings.rules.text_parts import parts_of, text_of
from tidings.rules.text_schema import LocaleText
from tidings.rules.text_sheet import (
    COLUMNS,
    VAR,
    TextKey,
    columns_of,
    comparable,
    fingerprint,
    is_words,
    locales_of,
    texts_of,
)
from tidings.rules.texts import for_channel
from tidings.rules.variables import is_language
from tidings.templates.liquid import TemplateError, parse_template

_PART = re.compile(r"(?:(\w+)\.)?(subject|body|html)|(\w+)\.(template|sender|url|parameters\.[1-9][0-9]?)")
_REWRITTEN = re.compile(r"\d([.,]\d+)?E\+\d+|\d+[.,]00?|\d{1,3}(,\d{2,3})+", re.IGNORECASE)

# For one template and locale: the new words of each part, or None to remove it, and where the sheet has them.
Changes = dict[str, tuple[str | None, str]]


def read_texts(source: Source, draft: Draft, encoding: str | None = None) -> list[Problem]:
    """Changes the draft and returns warnings, or raises InvalidInput with the sheet's faults."""
    with open_file(source, encoding) as file:
        reader = _Reader(Table(file, known=COLUMNS, key=["template"]), draft.effective())
        reader.read()
    reader.apply(draft)
    return reader.warnings


class _Reader:
    def __init__(self, table: Table, rules: RulesDocument) -> None:
        self._table, self._rules, self._texts = table, rules, texts_of(rules)
        self._faults = Faults()
        self._rows: dict[TextKey, int] = {}
        # By name, whether it is a var, and locale.
        self._changes: dict[tuple[str, bool, str], Changes] = {}
        self._by_name: dict[str, dict[TextKey, dict[str, str]]] = {}
        for key, by_locale in self._texts.items():
            self._by_name.setdefault(key.name, {})[key] = by_locale
        self.warnings = list(table.warnings)
        self._places = self._locale_columns()

    def _locale_columns(self) -> dict[str, int]:
        table, places = self._table, dict[str, int]()
        used = {locale for by_locale in self._texts.values() for locale in by_locale}
        for place, column in enumerate(table.columns):
            if column.name in COLUMNS or not column.heading:
                continue
            locale = locale_named(column.heading[:100])
            # `ID` and `No` head a list of numbers more often than Indonesian or Norwegian.
            if locale not in used and not (locale and is_language(locale) and column.heading not in ("ID", "No")):
                message = f"the column {column.heading[:80]!r} is not a language, and is ignored"
                self.warnings.append(Problem(message, table.header_where))
            elif locale and places.setdefault(locale, place) != place:
                raise InvalidInput(f"two columns are both in {locale}; remove one", table.header_where)
        if not places or all(column.name != "part" for column in table.columns):
            advice = "needs the columns template and part, and one for each language; start from an export"
            raise InvalidInput(advice, table.header_where)
        return places

    def read(self) -> None:
        for row in self._table:
            try:
                if isinstance(row, InvalidInput):
                    raise row
                self._read_row(row)
            except InvalidInput as error:
                self._faults.add(error, "" if isinstance(row, InvalidInput) else self._table.where(row.number))
        self._faults.raise_any()

    def _read_row(self, row: Row) -> None:
        key = self._key_of(row)
        if (first := self._rows.setdefault(key, row.number)) != row.number:
            raise InvalidInput(f"has the template and part of row {first}; remove one")
        exported = dict(re.findall(r"([\w-]+):(\w+)", row.cells.get("exported", "")))
        problems = []
        for locale, place in self._places.items():
            typed = comparable(self._table.exact(row.as_written[place])) if place < len(row.as_written) else ""
            now = comparable(self._texts.get(key, {}).get(locale, ""))
            words = None if typed.lower() == CLEAR else typed
            if not typed or (words or "") == now or exported.get(locale) == fingerprint(typed):
                continue
            if exported and exported.get(locale, fingerprint("")) != fingerprint(now):
                problems.append(
                    f"{locale}: was also changed in the rules since the export; export again, and redo this"
                )
            elif words is not None:
                problems += (f"{locale}: {fault}" for fault in self._faults_in(key, locale, words))
            changes = self._changes.setdefault((key.name, key.part == VAR, locale), {})
            changes[key.part] = words, self._table.where(row.number)
        if problems:
            raise InvalidInput(map(Problem, problems))

    def _key_of(self, row: Row) -> TextKey:
        key = TextKey(row.cells.get("template", ""), row.cells.get("part", "").lower())
        if key in self._texts:
            return key
        if key.name not in self._rules.templates or key.part == VAR:
            advice = did_you_mean(key.name, self._by_name.keys() - {key.name}) or " Add it to the rules first."
            raise InvalidInput(f"there is no {'var' if key.part == VAR else 'template'} {key.name[:80]!r}.{advice}")
        part = _PART.fullmatch(key.part)
        if not part or (part[1] or part[3]) not in (None, *known_channels()):
            raise InvalidInput(f"{key.part[:80]!r} is not a part; write one such as subject, body or sms.body")
        return key

    def _faults_in(self, key: TextKey, locale: str, words: str) -> list[str]:
        if ERROR_VALUE.fullmatch(words):
            return ["is the error of a formula; type the text again"]
        if not is_words(key) and _REWRITTEN.fullmatch(words):
            return ["was rewritten as a number; format the cell as Text, and enter it again"]
        if key.part == VAR and "{{" in words:
            return ["a var is sent as it stands, so it cannot have a placeholder"]
        return self._faults_in_liquid(key, locale, words) if is_words(key) and key.part != VAR else []

    def _faults_in_liquid(self, key: TextKey, locale: str, words: str) -> list[str]:
        try:
            template = parse_template(words)
        except TemplateError as fault:
            return [f"does not parse: {fault.message}"]
        if mistakes := template.mistakes({}):
            return [mistake.message for mistake in mistakes]
        given = {placeholder.name for placeholder in template.placeholders()}
        theirs = (text for by_locale in self._by_name.get(key.name, {}).values() for text in by_locale.values())
        known = set().union(*map(_placeholders, theirs))
        if unknown := sorted(given - known):
            advice = {name: did_you_mean(name, known) or " Do not translate a placeholder." for name in unknown}
            return [f"{{{{ {name} }}}} is in no text of this template.{advice[name]}" for name in unknown]
        return [f"{{{{ {name} }}}} is left out; put it back" for name in sorted(self._needed(key, locale) - given)]

    def _needed(self, key: TextKey, locale: str) -> set[str]:
        """The placeholders of the original, but for those that this language did without already."""
        by_locale = self._texts.get(key) or self._texts.get(key._replace(part=key.part.partition(".")[2]), {})
        original = closest_locale(self._rules.default_locale, by_locale) or next(iter(by_locale), "")
        needed = _placeholders(by_locale.get(original, ""))
        return needed & _placeholders(by_locale[locale]) if by_locale.get(locale, "").strip() else needed

    def apply(self, draft: Draft) -> None:
        templates = {name: dict(self._rules.templates[name]) for name, is_var, _ in self._changes if not is_var}
        variables, locales = dict(self._rules.vars), locales_of(self._rules)
        for (name, is_var, locale), changes in self._changes.items():
            if is_var:
                merged = {checked_locale(key): text for key, text in variables[name].items()}
                written = list(map(checked_locale, self._rules.vars[name]))
                merged[columns_of(written, locales).get(locale, locale)] = changes[VAR][0]
                variables[name] = {key: text for key, text in merged.items() if text is not None}
                continue
            try:
                old = templates[name].pop(locale, None)
                if new := _changed(old, changes, locale):
                    templates[name][locale] = new
            except InvalidInput as error:
                self._faults.add(error, next(iter(changes.values()))[1])
        self._faults.raise_any()
        draft.put_templates(templates)
        draft.put_settings(RulesDocument(vars=variables))


def _placeholders(source: str) -> set[str]:
    with suppress(TemplateError):
        return {placeholder.name for placeholder in parse_template(source).placeholders()}
    return set()


def _changed(old: LocaleText | None, changes: Changes, locale: str) -> LocaleText | None:
    parts: dict[tuple[str | None, str], Any] = dict(parts_of(old))
    for label, (words, _) in changes.items():
        match label.split("."):
            case [channel, "parameters", number]:
                listed = parts[channel, "parameters"] = list(parts.get((channel, "parameters"), ()))
                listed += [None] * (int(number) - len(listed))
                listed[int(number) - 1] = words
            case [channel, part]:
                parts[channel, part] = words
            case _:
                parts[None, label] = words
    for listed in (value for value in parts.values() if isinstance(value, list)):
        while listed and listed[-1] is None:
            listed.pop()
        if None in listed:
            raise InvalidInput(f"{locale}: parameter {listed.index(None) + 1} is empty, though a later one is filled")
    try:
        written = text_of({key: value for key, value in parts.items() if value not in (None, [])})
        new = LocaleText.model_validate(written)
    except ValidationError as error:
        raise InvalidInput(Problem(f"{locale}: {problem.message}") for problem in problems_of(error)) from None
    for channel in old.overrides if old else ():
        was, now = (for_channel(text, channel) for text in (old or new, new))
        if was and now and was.template and was.template == now.template and was.body and was.body != now.body:
            raise InvalidInput(
                f"{locale}: these words are approved for {channel}; register the new ones, and give their id in the "
                f"row {channel}.template"
            )
    return new if written else None
