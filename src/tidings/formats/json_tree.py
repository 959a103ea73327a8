"""JSON with line numbers. The standard parser vouches for the syntax, but tells no positions."""

import json
import re

from tidings.formats.tree import Tree, unquoted

_TOKEN = re.compile(r'"(?:[^"\\]++|\\.)*+"|[][{}\n]|[^][{}\s,:"]++')
_ADVICE = {
    "Expecting property name": "a key in double quotes is expected. Remove any comment, or comma before the '}'",
    "Expecting value": "a value is expected. Put text in double quotes, and remove any comma before a ']'",
    "Expecting ','": 'a comma or a closing bracket is missing. Add it; inside a text, write a quote as \\"',
    "Expecting ':'": "a colon is missing after the key. Add it",
    "Illegal trailing comma": "a comma stands before a closing bracket. Remove it",
    "Unterminated string": "a text has no closing quote. Add it",
    "Invalid control": "a text holds a line break or a tab. Close the quote, or write \\n or \\t",
    "Invalid \\": "a backslash starts no known escape. Write it as \\\\",
    "Extra data": "more follows the end of the document. Keep one document in a file",
}


def _syntax_error(text: str) -> json.JSONDecodeError | None:
    try:
        json.loads(text, parse_int=str)
    except json.JSONDecodeError as error:
        return error
    except RecursionError:
        pass  # Building the tree refuses the depth before it gets as far as this.
    return None


def is_json(text: str) -> bool:
    return _syntax_error(text) is None


def json_tree(text: str, name: str) -> Tree:
    tree = Tree(name)
    if not text.strip():
        return tree
    if error := _syntax_error(text):
        advice = next((advice for start, advice in _ADVICE.items() if error.msg.startswith(start)), "check its syntax")
        raise tree.refusal(f"is not valid JSON at column {error.colno}: {advice}.", error.lineno)
    line = 1
    for match in _TOKEN.finditer(text):
        token = match[0]
        if token == "\n":
            line += 1
        elif token in ("{", "["):
            tree.open({} if token == "{" else [], line)
        elif token in ("}", "]"):
            tree.close()
        elif tree.wants_key:
            tree.add_key(json.loads(token), line)
        else:
            tree.add(json.loads(token) if token[0] == '"' else unquoted(token), line)
    return tree
