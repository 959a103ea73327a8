"""YAML 1.2 in and out. The library parses; what an unquoted word means is decided in `tree`."""

import io
import re
from typing import Any

from ruamel.yaml import YAML, events
from ruamel.yaml.error import MarkedYAMLError, YAMLError
from ruamel.yaml.reader import ReaderError
from ruamel.yaml.representer import SafeRepresenter

from tidings.formats.tree import Tree, unquoted
from tidings.model.errors import InvalidInput

_TEXT_TAG = "tag:yaml.org,2002:str"
_MERGE_KEY = "<<"
_TIGHT_COMMENT = re.compile(r" #[{\d]")
_NEEDS_QUOTES = "a text that starts with '{' must be in quotes, as in \"{{ name }}\""
# The library's own messages quote the document, so each is replaced by ours.
_ADVICE = {
    "'\\t'": "a tab is used where YAML allows only spaces. Replace it with spaces",
    "cannot start any token": "a value starts with a sign that YAML reserves. Put the value in quotes",
    "mapping values are not allowed": "a colon is out of place. Quote a text that holds ': ', or mend the indent",
    "could not find expected ':'": "a key has no colon and space after it. Add them, or indent the line",
    "escape": "a backslash in double quotes starts no known escape. Write it twice, or use single quotes",
    "quoted scalar": "a quote is never closed. Close it",
    "flow": "a bracket is not closed, or a comma is missing. Put a text that holds , { } [ or ] in quotes",
    "block scalar": "a value starts with | or >. Put it in quotes, or start the text on the next line",
}
_GENERAL_ADVICE = "the indent does not line up, or a quote ends early. Line the keys up, and put a whole text in quotes"


def yaml_tree(text: str, name: str) -> Tree:
    tree = Tree(name)
    try:
        _Reader(tree, text).read()
    except ReaderError as error:
        line = text.count("\n", 0, error.position) + 1
        raise tree.refusal("holds a control character. Remove it.", line) from None
    except MarkedYAMLError as error:
        said = f"{error.context} {error.problem}"
        advice = next((advice for sign, advice in _ADVICE.items() if sign in said), _GENERAL_ADVICE)
        starts_earlier = any(sign in said for sign in ("end of stream", "stream end", "simple key", "flow"))
        mark = error.context_mark if starts_earlier and error.context_mark else error.problem_mark
        raise tree.refusal(f"is not valid YAML: {advice}.", mark.line + 1) from None
    return tree


class _Reader:
    def __init__(self, tree: Tree, text: str) -> None:
        self._tree = tree
        self._text = text
        self._anchors: dict[str, Any] = {}
        self._open_anchors: list[str | None] = []
        # The depths of the open mappings that have an unquoted merge key.
        self._merging: set[int] = set()
        self._line = 1

    def read(self) -> None:
        stream = YAML(typ="safe", pure=True).parse(self._text)
        while event := self._next(stream):
            self._line = event.start_mark.line + 1
            if isinstance(event, events.NodeEvent):
                self._node(event)
            elif isinstance(event, events.CollectionEndEvent):
                self._close()

    def _next(self, stream: Any) -> Any:
        try:
            return next(stream, None)
        except (MarkedYAMLError, ReaderError):
            raise
        except (YAMLError, ValueError, OverflowError, AssertionError):
            # How the library meets an escape past the last character, or a %YAML version that it does not know.
            raise self._refusal("is not valid YAML 1.2. Check the escapes and any % line near here.") from None

    def _refusal(self, message: str) -> InvalidInput:
        return self._tree.refusal(message, self._line)

    def _node(self, event: Any) -> None:
        if self._tree.lines and not self._open_anchors:
            if isinstance(event, events.ScalarEvent) and not event.value:
                return
            raise self._refusal("holds a second document. Remove the '---' line, or use two files.")
        if getattr(event, "tag", None) not in (None, _TEXT_TAG):
            raise self._refusal("a value starts with '!', which YAML takes for a tag. Put the value in quotes.")
        if isinstance(event, events.ScalarEvent):
            self._scalar(event)
        elif self._tree.wants_key:
            raise self._refusal(f"a key must be plain text; {_NEEDS_QUOTES}.")
        elif isinstance(event, events.AliasEvent):
            if event.anchor not in self._anchors:
                raise self._refusal("a value starts with '*' but names no earlier anchor. Put the value in quotes.")
            self._tree.add_copy(self._anchors[event.anchor], self._line)
        else:
            self._tree.open({} if isinstance(event, events.MappingStartEvent) else [], self._line)
            self._open_anchors.append(event.anchor)

    def _scalar(self, event: Any) -> None:
        is_bare = event.style is None and event.tag is None
        value = unquoted(event.value) if is_bare else event.value
        if event.anchor:
            self._anchors[event.anchor] = value
        if self._tree.wants_key:
            self._tree.add_key(event.value, self._line)
            if is_bare and event.value == _MERGE_KEY:
                self._merging.add(len(self._open_anchors))
        elif self._open_anchors or event.value:
            path = self._tree.add(value, self._line)
            if is_bare and _TIGHT_COMMENT.match(self._text, event.end_mark.index):
                self._tree.cut_by_comments.append(path)

    def _close(self) -> None:
        value = self._tree.close()
        if isinstance(value, dict) and len(self._open_anchors) in self._merging:
            self._merging.remove(len(self._open_anchors))
            given = value.pop(_MERGE_KEY)
            for defaults in given if isinstance(given, list) else [given]:
                if not isinstance(defaults, dict):
                    raise self._refusal("'<<' takes the alias of a mapping, as in '<<: *defaults'.")
                value.update({key: item for key, item in defaults.items() if key not in value})
        if anchor := self._open_anchors.pop():
            self._anchors[anchor] = value


# Words and numbers that an older YAML reader would take for something other than text.
_RISKY_UNQUOTED = re.compile(r"<<|y|n|yes|no|on|off|[-+.]?\d[\d_:.]*|[?:].*", re.IGNORECASE)
_JOINERS = str.maketrans("", "", "\n\u200c\u200d\xa0")


class _Representer(SafeRepresenter):
    def ignore_aliases(self, data: Any) -> bool:
        return True

    def represent_text(self, text: str) -> Any:
        style = None
        if not text.translate(_JOINERS).isprintable() or text != text.lstrip() or text.endswith("\n\n"):
            style = '"'
        elif "\n" in text:
            style = "|"
        elif _RISKY_UNQUOTED.fullmatch(text) or unquoted(text) != text:
            style = "'"
        return self.represent_scalar(_TEXT_TAG, text, style=style)

    def represent_fraction(self, number: float) -> Any:
        return self.represent_scalar("tag:yaml.org,2002:float", repr(number))

    def represent_items(self, items: list[Any]) -> Any:
        on_one_line = all(isinstance(item, str) and re.fullmatch(r"[\w.-]+", item) for item in items)
        return self.represent_sequence("tag:yaml.org,2002:seq", items, flow_style=on_one_line)


_Representer.add_representer(str, _Representer.represent_text)
_Representer.add_representer(float, _Representer.represent_fraction)
_Representer.add_representer(list, _Representer.represent_items)


def dump_yaml(data: Any) -> str:
    """JSON-shaped data as YAML that reads back the same, keys in their order."""
    yaml = YAML(typ="safe", pure=True)
    yaml.Representer = _Representer
    yaml.default_flow_style = False
    yaml.sort_base_mapping_type_on_output = False  # type: ignore[assignment]
    yaml.width = 2**30
    yaml.indent(mapping=2, sequence=4, offset=2)
    written = io.StringIO()
    yaml.dump(data, written)
    return written.getvalue()
