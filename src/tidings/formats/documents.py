"""YAML and JSON documents as plain data that remembers its lines.

No message here quotes a value from the document, since the settings file holds secrets.
"""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from tidings.formats.json_tree import is_json, json_tree
from tidings.formats.tree import MAX_DOCUMENT_BYTES, Tree, too_large
from tidings.formats.yaml_text import dump_yaml, yaml_tree
from tidings.model.errors import InvalidInput
from tidings.model.strict import KeyPath

__all__ = ["Document", "dump_yaml", "parse_document", "read_document"]


@dataclass(frozen=True)
class Document:
    name: str
    data: Any = field(repr=False)
    _tree: Tree = field(repr=False)

    @classmethod
    def of(cls, data: Any, name: str) -> "Document":
        """Data that came from no file, and so has no lines."""
        return cls(name, data, Tree(name))

    def where(self, path: KeyPath = ()) -> str:
        """`file:line` of the key or item, or else of the nearest one that encloses it."""
        lines = self._tree.lines
        for length in range(len(path), -1, -1):
            if line := lines.get(path[:length]):
                return f"{self.name}:{line}"
        return self.name

    @property
    def cut_by_comments(self) -> list[KeyPath]:
        """Unquoted values such as `Case #12`, of which YAML takes the end for a comment."""
        return self._tree.cut_by_comments


def read_document(path: Path | str, encoding: str = "utf-8-sig") -> Document:
    name = str(path)
    try:
        with Path(path).open("rb") as file:
            content = file.read(MAX_DOCUMENT_BYTES + 1)
    except OSError as error:
        raise InvalidInput(f"cannot be read: {error.strerror}. Check the file's name and permissions.", name) from None
    if len(content) > MAX_DOCUMENT_BYTES:
        raise too_large(name)
    try:
        text = content.decode(encoding)
    except LookupError:
        raise InvalidInput(f"{encoding!r} is not an encoding. Use a name such as cp1252 or utf-16.", name) from None
    except UnicodeError as error:
        line = content.count(b"\n", 0, getattr(error, "start", 0)) + 1
        message = f"is not {encoding.removesuffix('-sig').upper()} text. Save the file with the encoding UTF-8."
        raise InvalidInput(message, f"{name}:{line}") from None
    return parse_document(text, name)


def parse_document(text: str, name: str) -> Document:
    """A name that ends in .json means JSON. Any other text may be JSON or YAML 1.2."""
    if len(text) > MAX_DOCUMENT_BYTES:
        raise too_large(name)
    if "\0" in text:
        raise InvalidInput("holds NUL bytes, as UTF-16 and binary files do. Save it as UTF-8 text.", name)
    text = text.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n")
    tree = json_tree(text, name) if name.lower().endswith(".json") or is_json(text) else yaml_tree(text, name)
    return Document(name, tree.data, tree)
