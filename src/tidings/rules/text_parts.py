"""One locale's text as a flat mapping, as forms and spreadsheets show it, and back."""

import json
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.error import YAMLError

from tidings.rules.mail import STRUCTURED_KEYS
from tidings.rules.text_schema import LocaleText

Written = dict[str, Any]
# One locale's text, by channel and part. The channel is None for the text that all of them share.
Parts = dict[tuple[str | None, str], str | list[str]]


def parts_of(text: LocaleText | None) -> Parts:
    if text is None:
        return {}
    parts: Parts = {
        (None, part): value for part in LocaleText.model_fields if (value := getattr(text, part)) is not None
    }
    for channel, override in text.overrides.items():
        for part, value in override.model_dump(exclude_defaults=True).items():
            parts[channel, part] = _as_one_line(value) if part in STRUCTURED_KEYS else value
    return parts


def _as_one_line(value: Any) -> str:
    """In YAML, so that a part is always text."""
    if isinstance(value, dict):
        return "{" + ", ".join(f"{key}: {_as_one_line(inner)}" for key, inner in value.items()) + "}"
    return (
        f"[{', '.join(map(_as_one_line, value))}]" if isinstance(value, list) else json.dumps(value, ensure_ascii=False)
    )


def text_of(parts: Mapping[tuple[str | None, str], Any]) -> Written:
    written: Written = {}
    for (channel, part), value in parts.items():
        if part in STRUCTURED_KEYS and isinstance(value, str):
            if part in ("attach", "cc", "bcc") and "," in value and not value.startswith("["):
                value = f"[{value}]"
            # What does not parse is left for the schema to refuse.
            with suppress(YAMLError, ValueError, TypeError, RecursionError):
                value = YAML(typ="safe", pure=True).load(value)
        (written.setdefault(channel, {}) if channel else written)[part] = value
    return written
