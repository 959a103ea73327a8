"""The media that a message can travel on, and the contact detail that each one needs."""

from dataclasses import dataclass
from functools import cache
from importlib.metadata import entry_points
from typing import Literal

INAPP = "inapp"


@dataclass(frozen=True, slots=True)
class Channel:
    """A plug-in adds a channel by naming one of these in the entry point group `tidings.channels`."""

    name: str
    contact: Literal["email", "phone", "telegram"] | None = None


_BUILT_IN = (
    Channel(INAPP),
    Channel("email", "email"),
    Channel("sms", "phone"),
    Channel("whatsapp", "phone"),
    Channel("telegram", "telegram"),
    Channel("webhook"),
    Channel("file"),
)


@cache
def known_channels() -> dict[str, Channel]:
    added = [point.load() for point in entry_points(group="tidings.channels")]
    return {channel.name: channel for channel in (*_BUILT_IN, *added)}
