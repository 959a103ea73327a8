"""DIGIT's texts, with their `{name}` placeholders, as Liquid."""

import json
import re
from typing import Any

from tidings.digit.rows import TemplateRow
from tidings.rules.texts import html_to_text

_NAME = r"[A-Za-z_][A-Za-z0-9_]*"
# A placeholder, or else a brace that Liquid would take for the start of its own markup.
_TOKEN = re.compile(rf"\{{({_NAME})\}}|\{{(?=[{{%#])")
_PLACEHOLDER_IN_LINK = re.compile(r"""href=["']?\{""", re.IGNORECASE)
_MARKUP = re.compile(r"<[A-Za-z/!]|&#?\w+;")
# Names that mean something else to Liquid or to our templates.
_RESERVED = frozenset(
    {"event", "recipient", "participants", "actor", "data", "vars", "digest", "true", "false", "nil", "null"}
    | {"empty", "blank", "and", "or", "not", "contains", "in", "offset", "limit", "reversed", "cols", "continue"}
    | {"with", "for", "as", "if", "else", "required"}
)
_SPECIAL = {"id": "id | default: event.reference", "tenantid": "event.tenant"}
_DEFAULT_SUBJECT = "Complaint {id}"


def placeholder(name: str) -> str:
    is_plain = re.fullmatch(_NAME, name) and name not in _RESERVED
    expression = _SPECIAL.get(name) or (name if is_plain else f"data[{json.dumps(name, ensure_ascii=False)}]")
    return f"{{{{ {expression} }}}}"


def to_liquid(text: str) -> str:
    return _TOKEN.sub(lambda token: placeholder(token[1]) if token[1] else "{{ '{' }}", text)


def text_of(row: TemplateRow) -> dict[str, Any]:
    """The row as one channel's text."""
    subject = row.subject if row.subject and row.subject.strip() else None
    if row.channel.lower() != "email":
        return ({"subject": to_liquid(subject)} if subject else {}) | {"body": to_liquid(row.body)}
    text = {"subject": to_liquid(subject or _DEFAULT_SUBJECT)}
    # A link's target is known only once it is rendered, so then the plain part is left to be made from the HTML.
    if not _PLACEHOLDER_IN_LINK.search(row.body):
        text["body"] = to_liquid(html_to_text(row.body) if _MARKUP.search(row.body) else row.body)
    return text | {"html": to_liquid(row.body)}
