"""Clocks, moments and durations. Inside Tidings a moment is a whole number of milliseconds since 1970."""

import re
import time
from datetime import UTC, datetime, timedelta
from typing import Annotated, Any, Protocol

from pydantic import BeforeValidator, PlainSerializer, WithJsonSchema

Millis = int

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MILLISECOND = timedelta(milliseconds=1)
_UNITS = {"w": 604_800_000, "d": 86_400_000, "h": 3_600_000, "m": 60_000, "s": 1000, "ms": 1}
_DURATION_PART = re.compile(r"(\d{1,9}(?:\.\d{1,3})?) ?(ms|[wdhms]) ?", re.ASCII)
_LONGEST = timedelta(days=3660)


class Clock(Protocol):
    def now(self) -> Millis: ...


class SystemClock:
    def now(self) -> Millis:
        return time.time_ns() // 1_000_000


class ManualClock:
    """A clock that moves only when told to."""

    def __init__(self, start: datetime | str = "2027-01-04T09:00:00Z") -> None:
        self.set(start)

    def now(self) -> Millis:
        return self._now

    def set(self, moment: datetime | str) -> None:
        self._now = to_millis(parse_moment(moment))

    def advance(self, span: timedelta | str) -> None:
        self._now += millis(parse_duration(span))


def millis(span: timedelta) -> int:
    return span // _MILLISECOND


def to_millis(moment: datetime) -> Millis:
    return millis(moment - _EPOCH)


def to_datetime(moment: Millis) -> datetime:
    return _EPOCH + timedelta(milliseconds=moment)


def to_iso(moment: Millis) -> str:
    precision = "milliseconds" if moment % 1000 else "seconds"
    return to_datetime(moment).isoformat(timespec=precision).replace("+00:00", "Z")


def parse_moment(value: Any) -> datetime:
    example = "2027-01-04T09:00:00+05:30"
    try:
        moment = value if isinstance(value, datetime) else datetime.fromisoformat(value)
    except (TypeError, ValueError):
        raise ValueError(f"must be a date and time such as {example}") from None
    if moment.utcoffset() is None:
        raise ValueError(f"has no time zone; end it with Z or an offset, as in {example}")
    if not 1970 <= moment.year < 3000:
        raise ValueError("must be between the years 1970 and 2999")
    return moment


def parse_duration(value: Any) -> timedelta:
    if isinstance(value, timedelta):
        return value
    text = value.strip() if isinstance(value, str) and len(value) < 40 else ""
    if not text or _DURATION_PART.sub("", text):
        raise ValueError(f"{str(value)[:40]!r} is not a duration; write a number and a unit, as in 30s, 15m, 48h or 7d")
    total = sum(float(amount) * _UNITS[unit] for amount, unit in _DURATION_PART.findall(text))
    if total > millis(_LONGEST):
        raise ValueError("a duration must be at most ten years")
    return timedelta(milliseconds=round(total))


def format_duration(span: timedelta) -> str:
    total = millis(span)
    unit = next(unit for unit in ("d", "h", "m", "s", "ms") if total % _UNITS[unit] == 0) if total else "s"
    return f"{total // _UNITS[unit]}{unit}"


Moment = Annotated[datetime, BeforeValidator(parse_moment)]
Duration = Annotated[
    timedelta,
    BeforeValidator(parse_duration),
    PlainSerializer(format_duration, when_used="json"),
    WithJsonSchema({"type": "string", "examples": ["15m"]}),
]
