from collections.abc import Sequence
from typing import Any

from tidings.model.events import Event


def events_of(value: Any) -> Sequence[Event] | None:
    return None
