"""The kinds of provider that are installed."""

from functools import cache
from importlib.metadata import EntryPoint, entry_points
from typing import Any

from tidings.model.errors import InvalidInput, did_you_mean
from tidings.providers.base import Provider

_EXTRA_OF_MODULE = {"aiokafka": "kafka", "apprise": "apprise"}


@cache
def _entry_points() -> dict[str, EntryPoint]:
    return {point.name: point for point in entry_points(group="tidings.providers")}


def provider_types() -> list[str]:
    return sorted(_entry_points())


def provider_class(type_name: str) -> type[Provider[Any]]:
    """Imports only the one asked for, so that a broken or heavy plug-in costs nothing to those who do not use it."""
    point = _entry_points().get(type_name)
    if point is None:
        advice = did_you_mean(type_name, provider_types()) or f" The types are: {', '.join(provider_types())}."
        raise InvalidInput(f"{type_name[:60]!r} is not a type of provider.{advice}")
    try:
        loaded = point.load()
    except (ImportError, AttributeError) as error:
        if extra := _EXTRA_OF_MODULE.get(error.name or ""):
            raise InvalidInput(f"the {type_name} provider needs the `{extra}` extra; install Tidings with it") from None
        raise InvalidInput(f"the {type_name} provider could not be loaded ({error}); reinstall its package") from None
    if not (isinstance(loaded, type) and issubclass(loaded, Provider)):
        raise InvalidInput(f"the entry point of the {type_name} provider does not name a subclass of Provider")
    return loaded
