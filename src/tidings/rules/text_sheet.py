"""A document's texts as a spreadsheet for translators: one row a text, and one column a language."""

import hashlib
import io
from collections.abc import Collection, Iterable, Iterator, Mapping
from typing import NamedTuple

from tidings.formats.table import write_table
from tidings.formats.workbook import workbook_bytes
from tidings.model.names import checked_locale, closest_locale
from tidings.rules.mail import STRUCTURED_KEYS
from tidings.rules.schema import RulesDocument
from tidings.rules.text_parts import parts_of
from tidings.rules.variables import Vars

COLUMNS = ("template", "part", "exported")
WORKBOOK_SUFFIXES = (".xlsx", ".ods")
# In the column `part`, for a var that differs by locale.
VAR = "var"


class TextKey(NamedTuple):
    name: str
    # Such as body, sms.body, whatsapp.parameters.2 or var.
    part: str


def texts_of(rules: RulesDocument) -> dict[TextKey, dict[str, str]]:
    """Each text by locale."""
    texts: dict[TextKey, dict[str, str]] = {}
    for name, template in rules.templates.items():
        for locale, text in template.items():
            for (channel, part), value in parts_of(text).items():
                label = f"{channel}.{part}" if channel else part
                if isinstance(value, str):
                    texts.setdefault(TextKey(name, label), {})[locale] = value
                    continue
                for number, parameter in enumerate(value, 1):
                    texts.setdefault(TextKey(name, f"{label}.{number}"), {})[locale] = parameter
    variables, locales = Vars(rules), locales_of(rules)
    for name, value in rules.vars.items():
        by_locale = variables.translations(value) if isinstance(value, dict) else None
        if by_locale and all(isinstance(words, str) for words in by_locale.values()):
            texts[TextKey(name, VAR)] = {
                column: by_locale[own] for column, own in columns_of(by_locale, locales).items()
            }
    return texts


def locales_of(rules: RulesDocument) -> list[str]:
    return list({locale: None for template in rules.templates.values() for locale in template})


def columns_of(var_locales: Collection[str], locales: list[str]) -> dict[str, str]:
    """A var's locales by column. Its `en` goes in the column of the texts that use it, such as `en-IN`."""
    columns: dict[str, str] = {}
    for own in var_locales:
        nearest = closest_locale(own, locales)
        is_used = nearest and nearest not in var_locales and closest_locale(nearest, var_locales) == own
        columns[nearest if nearest and is_used else own] = own
    return columns


def is_words(key: TextKey) -> bool:
    """Not an id, which is never translated."""
    return key.part.rpartition(".")[2] not in ("layout", *STRUCTURED_KEYS, "template", "sender")


def fingerprint(text: str) -> str:
    """Of a cell as it was exported, so that an import can tell what the translator changed from what others did."""
    return hashlib.sha256(comparable(text).encode()).hexdigest()[:8]


def comparable(text: str) -> str:
    """Without what spreadsheets add and drop by themselves."""
    return text.replace("\r\n", "\n").replace("\r", "\n").strip()


def sheet_bytes(rules: RulesDocument, further_locales: Iterable[str], suffix: str) -> bytes:
    """A workbook for one of `WORKBOOK_SUFFIXES`, and otherwise CSV."""
    header, *rows = _rows(texts_of(rules), [rules.default_locale], list(map(checked_locale, further_locales)))
    if suffix in WORKBOOK_SUFFIXES:
        return workbook_bytes(suffix, "Texts", [header, *rows])
    written = io.StringIO(newline="")
    write_table(written, header, rows)
    # Without a byte order mark, Excel garbles other scripts.
    return written.getvalue().encode("utf-8-sig")


def _rows(texts: Mapping[TextKey, dict[str, str]], first: list[str], last: list[str]) -> Iterator[list[str]]:
    used = {locale: None for by_locale in texts.values() for locale in by_locale}
    locales = list(dict.fromkeys([*(locale for locale in first if locale in used), *used, *last]))
    yield [*COLUMNS[:2], *locales, COLUMNS[2]]
    for key, by_locale in texts.items():
        exported = " ".join(f"{locale}:{fingerprint(words)}" for locale, words in by_locale.items())
        yield [*key, *(by_locale.get(locale, "") for locale in locales), exported]
