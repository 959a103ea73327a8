"""What each type of provider can do, and its settings."""

import inspect
from datetime import timedelta
from typing import Any

from pydantic import BaseModel
from pydantic.fields import FieldInfo

from tidings.model.channels import INAPP
from tidings.model.time import format_duration
from tidings.providers.base import Provider, ProviderSettings
from tidings.providers.catalog import provider_class, provider_types
from tidings.providers.overrides import editable_fields
from tools.reference.markdown import table


def _kinds() -> dict[str, type[Provider[Any]]]:
    return {name: provider_class(name) for name in provider_types() if name != INAPP}


def capabilities() -> str:
    heads = [
        "Type",
        "Channels",
        "Receipts",
        "STOP",
        "Files",
        "Idempotency key",
        "After an unknown outcome",
        "Tested against",
    ]
    rows = [
        [
            f"[`{name}`](#{name})",
            ", ".join(sorted(kind.supported_channels or ["any"])),
            "by asking" if kind.follow_up is not Provider.follow_up else _yes(kind.reports_receipts),
            _yes(kind.reports_stop),
            _yes(kind.carries_files),
            _yes(kind.carries_key),
            kind.settings_model.model_fields["on_unknown"].default
            + (", once" if kind.resends_once else "")
            + (", and ask" if kind.can_find else ""),
            "the real thing" if kind.tried_against == "real" else "a fake",
        ]
        for name, kind in _kinds().items()
    ]
    return table(heads, rows)


def provider_settings() -> str:
    common = ProviderSettings.model_fields
    sections = [f"### Every provider\n\n{_settings(common, [])}"]
    for name, kind in _kinds().items():
        own = {
            key: field
            for key, field in kind.settings_model.model_fields.items()
            if key not in common or _default(field) != _default(common[key]) or _says_more(field, common[key])
        }
        summary = inspect.cleandoc(kind.__doc__ or "").partition("\n\n")[0]
        sections.append(f"### {name}\n\n{summary}\n\n{_settings(own, editable_fields(kind.settings_model))}")
    return "\n\n".join(sections)


def _settings(fields: dict[str, FieldInfo], editable: list[str]) -> str:
    rows = []
    for name, field in fields.items():
        key = field.alias or name
        rows.append([f"`{key}`{' †' if key in editable else ''}", _default(field), field.description or ""])
    return table(["Setting", "Default", "Meaning"], rows)


def _says_more(own: FieldInfo, common: FieldInfo) -> bool:
    return (own.description or "").startswith(f"{common.description} ")


def _default(field: FieldInfo) -> str:
    return "required" if field.is_required() else _written(field.get_default(call_default_factory=True))


def _written(value: Any) -> str:
    if isinstance(value, BaseModel):
        return ", ".join(_written(part) for _, part in value)
    if isinstance(value, timedelta):
        return f"`{format_duration(value)}`"
    if isinstance(value, bool):
        return f"`{str(value).lower()}`"
    return f"`{value}`" if value or value == 0 else ""


def _yes(holds: bool) -> str:
    return "yes" if holds else "no"
