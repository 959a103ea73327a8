"""Builds plain data from the values that a parser meets, noting their lines and holding the limits."""

import re
from dataclasses import dataclass, field
from typing import Any

from tidings.model.errors import InvalidInput
from tidings.model.strict import KeyPath

MAX_DOCUMENT_BYTES = 4 * 1024 * 1024
MAX_DOCUMENT_DEPTH = 40
MAX_DOCUMENT_VALUES = 200_000

_WORDS = {"true": True, "false": False, "null": None}
_CONSTANTS = {spelling: value for word, value in _WORDS.items() for spelling in (word, word.title(), word.upper())}
_CONSTANTS |= {"": None, "~": None}
_WHOLE = re.compile(r"0|-?[1-9][0-9]{0,99}")
_FRACTION = re.compile(r"-?[0-9]{1,20}(\.[0-9]{1,25})?(e[-+][0-9]{1,3})?")
_SURROGATE = re.compile(r"[\ud800-\udfff]")


def too_large(name: str) -> InvalidInput:
    limit = MAX_DOCUMENT_BYTES // 2**20
    return InvalidInput(f"is larger than the limit of {limit} MiB. Check that it is the right file.", name)


def unquoted(text: str) -> Any:
    """What an unquoted word means. It is a number only if that prints as typed: 007, 1.10 and +91 stay text."""
    if text in _CONSTANTS:
        return _CONSTANTS[text]
    if _WHOLE.fullmatch(text):
        return int(text)
    if _FRACTION.fullmatch(text) and repr(float(text)) == text:
        return float(text)
    return text


@dataclass
class _Open:
    path: KeyPath
    value: dict[str, Any] | list[Any]
    key: str | None = None


@dataclass
class Tree:
    name: str
    data: Any = None
    lines: dict[KeyPath, int] = field(default_factory=dict)
    cut_by_comments: list[KeyPath] = field(default_factory=list)
    _open: list[_Open] = field(default_factory=list)
    _values: int = 0
    _characters: int = 0

    def refusal(self, message: str, line: int) -> InvalidInput:
        return InvalidInput(message, f"{self.name}:{line}")

    @property
    def wants_key(self) -> bool:
        return bool(self._open) and isinstance(self._open[-1].value, dict) and self._open[-1].key is None

    def add_key(self, key: str, line: int) -> None:
        mapping = self._open[-1]
        mapping.key = key = self._checked_text(key, line)
        if key in mapping.value:
            first = self.lines[*mapping.path, key]
            raise self.refusal(f"the key {key[:60]!r} is already on line {first}. Remove or rename one.", line)
        self.lines[*mapping.path, key] = line

    def add(self, value: Any, line: int) -> KeyPath:
        self._values += 1
        if self._values > MAX_DOCUMENT_VALUES:
            limit = f"the limit of {MAX_DOCUMENT_VALUES:,} values"
            raise self.refusal(f"holds more than {limit}, counting each use of an alias. Make it smaller.", line)
        if isinstance(value, str):
            value = self._checked_text(value, line)
        path: KeyPath = ()
        if not self._open:
            self.data = value
        elif isinstance((parent := self._open[-1]).value, list):
            path = (*parent.path, len(parent.value))
            parent.value.append(value)
        else:
            key, parent.key = parent.key or "", None
            path = (*parent.path, key)
            parent.value[key] = value
        self.lines.setdefault(path, line)
        return path

    def open(self, empty: dict[str, Any] | list[Any], line: int) -> None:
        if len(self._open) >= MAX_DOCUMENT_DEPTH:
            raise self.refusal(f"is nested deeper than the limit of {MAX_DOCUMENT_DEPTH} levels. Flatten it.", line)
        self._open.append(_Open(self.add(empty, line), empty))

    def close(self) -> dict[str, Any] | list[Any]:
        return self._open.pop().value

    def add_copy(self, value: Any, line: int) -> None:
        """Copies value by value, so that the limits count what an alias expands to."""
        if isinstance(value, dict):
            self.open({}, line)
            for key, item in value.items():
                self.add_key(key, line)
                self.add_copy(item, line)
            self.close()
        elif isinstance(value, list):
            self.open([], line)
            for item in value:
                self.add_copy(item, line)
            self.close()
        else:
            self.add(value, line)

    def _checked_text(self, text: str, line: int) -> str:
        self._characters += len(text)
        if self._characters > MAX_DOCUMENT_BYTES:
            limit = MAX_DOCUMENT_BYTES // 2**20
            raise self.refusal(f"its aliases expand past the limit of {limit} MiB. Use fewer.", line)
        if "\0" in text:
            raise self.refusal("holds the NUL character, which cannot be stored or sent. Remove it.", line)
        if not _SURROGATE.search(text):
            return text
        try:
            return text.encode("utf-16", "surrogatepass").decode("utf-16")
        except UnicodeDecodeError:
            raise self.refusal("holds half of a \\u surrogate pair. Type the character itself.", line) from None
