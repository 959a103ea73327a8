"""The shape of a rules document. Whether it makes sense is the checker's business."""

import re
from datetime import time, timedelta
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, ConfigDict, Field, PlainSerializer, model_validator

from tidings.model.deliveries import Priority
from tidings.model.events import Data
from tidings.model.names import Locale, Name, OptionalName, Tenant, TimeZone
from tidings.model.strict import StrictModel
from tidings.model.time import Duration

Mode = Literal["live", "shadow", "off"]
OnMissing = Literal["fail", "blank", "keep"]
ConsentPolicy = Literal["off", "opt_out", "opt_in"]

MAX_REPEATS = 100


def _one_or_more(given: Any) -> Any:
    return [given] if isinstance(given, str) else given


def _checked_region(text: str) -> str:
    from phonenumbers import SUPPORTED_REGIONS  # Slow to import, and most documents name no region.

    if text.upper() not in SUPPORTED_REGIONS:
        raise ValueError("must be a two-letter country code such as IN or KE")
    return text.upper()


def _time_of_day(given: Any) -> Any:
    match = re.fullmatch(r"([01]?\d|2[0-3]):([0-5]\d)", given.strip()) if isinstance(given, str) else None
    if match:
        return time(int(match[1]), int(match[2]))
    if isinstance(given, time):
        return given
    raise ValueError('must be a time of day on the 24-hour clock, such as "21:00"')


def _longer_than_zero(span: timedelta) -> timedelta:
    if not span:
        raise ValueError("must be longer than zero")
    return span


ChannelName = Annotated[Name, AfterValidator(str.lower)]
Channels = Annotated[list[ChannelName], BeforeValidator(_one_or_more), Field(min_length=1)]
Names = Annotated[list[Name], BeforeValidator(_one_or_more)]
Region = Annotated[str, AfterValidator(_checked_region)]
TimeOfDay = Annotated[time, BeforeValidator(_time_of_day), PlainSerializer(lambda at: f"{at:%H:%M}", when_used="json")]
Span = Annotated[Duration, AfterValidator(_longer_than_zero)]


class Transition(StrictModel):
    action: Name
    from_state: OptionalName = None
    to_state: OptionalName = None
    roles: Names = Field(default_factory=list)


class Workflow(StrictModel):
    # With `data` the checker knows the placeholders; with `states`, which states exist.
    data: Names | None = None
    states: Names | None = None
    transitions: list[Transition] = Field(default_factory=list)


class When(StrictModel):
    workflow: OptionalName = None
    action: OptionalName = None
    from_state: OptionalName = None
    to_state: OptionalName = None


class Audience(StrictModel):
    participant: OptionalName = None
    role: OptionalName = None
    person: OptionalName = None
    scope: OptionalName = None
    assignee_only: bool = False

    @model_validator(mode="after")
    def _is_of_one_kind(self) -> Self:
        if sum(kind is not None for kind in (self.participant, self.role, self.person)) != 1:
            raise ValueError("needs exactly one of participant, role and person")
        if self.role is None and (self.scope or self.assignee_only):
            raise ValueError("scope and assignee_only go with a role; remove them or name a role")
        return self


class Digest(StrictModel):
    window: Span
    key: str | None = None
    # Without it, the rule's own template is the digest's.
    template: OptionalName = None


class Rule(StrictModel):
    id: Name
    when: When = Field(default_factory=When)
    to: Audience
    channels: Channels
    template: Name
    active: bool = True
    priority: Priority = Priority.NORMAL
    condition: str | None = Field(None, alias="if")
    skip_actor: bool | None = None
    shared: bool = False
    delay: Duration | None = None
    expires_after: Span | None = None
    if_still_after: Span | None = None
    # How many times a reminder fires in all, and how far apart (by default, `if_still_after` apart).
    repeat: int = Field(1, ge=1, le=MAX_REPEATS)
    repeat_every: Span | None = None
    withdraw_on_move: bool = False
    digest: Digest | None = None

    @model_validator(mode="after")
    def _keys_agree(self) -> Self:
        if self.shared and self.to.role is None:
            raise ValueError("a shared notice goes to a role; name one in `to`, or remove `shared`")
        if self.if_still_after is None and (self.repeat > 1 or self.repeat_every):
            raise ValueError("repeat and repeat_every go with if_still_after")
        if self.shared and self.digest:
            raise ValueError("a shared notice cannot be part of a digest; use two rules")
        return self


class Text(StrictModel):
    """One channel's override. What it leaves out comes from the locale's own text."""

    subject: str | None = None
    body: str | None = None
    html: str | None = None
    # The id under which the text was approved: a WhatsApp template, or a DLT template in India.
    template: OptionalName = None
    parameters: list[str] = Field(default_factory=list)


class LocaleText(StrictModel):
    """A template in one locale. Every further key is a channel."""

    model_config = ConfigDict(extra="allow")
    __pydantic_extra__: dict[str, Text] = Field(init=False)

    subject: str | None = None
    body: str | None = None
    html: str | None = None

    @property
    def overrides(self) -> dict[str, Text]:
        return {channel.lower(): text for channel, text in self.__pydantic_extra__.items()}


class QuietHours(StrictModel):
    start: TimeOfDay
    end: TimeOfDay
    # Absent: every channel but in-app.
    channels: Channels | None = None

    @model_validator(mode="after")
    def _has_a_length(self) -> Self:
        if self.start == self.end:
            raise ValueError("start and end are the same; make them differ, or remove quiet_hours")
        return self


class RulesDocument(StrictModel):
    version: Literal[1] = 1
    tenant: Tenant | None = None
    extends: Literal["parent"] | None = None
    default_locale: Locale = "en"
    timezone: TimeZone = "UTC"
    region: Region | None = None
    mode: Mode = "live"
    on_missing: OnMissing = "fail"
    skip_actor: bool = False
    consent: ConsentPolicy = "opt_out"
    quiet_hours: QuietHours | None = None
    vars: Data = Field(default_factory=dict)
    roles: Names = Field(default_factory=list)
    workflows: dict[Name, Workflow] = Field(default_factory=dict)
    rules: list[Rule] = Field(default_factory=list)
    templates: dict[Name, dict[Locale, LocaleText]] = Field(default_factory=dict)

    def as_written(self) -> dict[str, Any]:
        """Only the keys that the author stated, since under `extends` an unstated key is the parent's."""
        return self.model_dump(mode="json", by_alias=True, exclude_unset=True)
