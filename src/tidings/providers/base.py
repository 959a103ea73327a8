"""The interface between the outbox and a provider."""

import re
from abc import ABC, abstractmethod
from base64 import b64decode
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import timedelta
from ipaddress import ip_interface
from pathlib import Path
from random import uniform
from typing import Annotated, Any, ClassVar, Generic, Literal, NamedTuple, Self, TypeVar

from pydantic import AfterValidator, BeforeValidator, Field, IPvAnyNetwork, PlainSerializer, SecretStr

from tidings.model.errors import TidingsError
from tidings.model.names import Tenant
from tidings.model.outcomes import Alias, ChatLink, ConsentChange, Message, Outcome, Receipt
from tidings.model.strict import StrictModel
from tidings.model.time import Clock, Duration, Millis, SystemClock, format_duration, parse_duration
from tidings.providers.prices import Price
from tidings.rules.lists import ChannelName
from tidings.rules.schema import Span

_SHORTEST_KEY = 16


def _checked_network(given: Any) -> Any:
    try:
        written = ip_interface(str(given))
    except ValueError:
        raise ValueError("must be an IP address or a network such as 10.2.0.0/16, and not a host name") from None
    if written.ip != written.network.network_address:
        raise ValueError(f"is not the start of a network; write {written.network}, or {written.ip} for one host")
    return written.network


class EgressPolicy(StrictModel):
    allow_http: bool = Field(False, description="Allow `http://` URLs, which travel unencrypted.")
    allow_networks: list[Annotated[IPvAnyNetwork, BeforeValidator(_checked_network)]] = Field(
        default_factory=list, description="Networks that are not public and may be reached, such as `10.2.0.0/16`."
    )


# The IP addresses of a host name. It raises `OSError` if there are none.
Resolver = Callable[[str], Awaitable[Sequence[str]]]


@dataclass(frozen=True, slots=True)
class Rate:
    count: int
    per: timedelta

    def __str__(self) -> str:
        return f"{self.count}/{format_duration(self.per)}"


def _parse_rate(given: Any) -> Rate:
    if isinstance(given, Rate):
        return given
    match = re.fullmatch(r"([1-9]\d{0,8}) ?/ ?([1-9]\d{0,4})?(s|m|h|d)(?:ec|econd|in|inute|our|ay)?", str(given))
    if not match:
        raise ValueError("must be a count and a unit, such as 100/s, 2/m or 500/h")
    return Rate(int(match[1]), parse_duration(f"{match[2] or 1}{match[3]}"))


class RetryPolicy(StrictModel):
    """The defaults keep retrying for at least a day and a half, whatever the jitter."""

    attempts: int = Field(60, ge=1)
    first: Duration = timedelta(seconds=5)
    longest: Duration = timedelta(hours=1)


def _checked_secret(given: SecretStr) -> SecretStr:
    secret = given.get_secret_value().strip()
    encoded = secret.removeprefix("whsec_").rstrip("=")
    try:
        key = b64decode(encoded + "=" * (-len(encoded) % 4), validate=True)
    except ValueError:
        key = b""
    if len(key) < _SHORTEST_KEY:
        raise ValueError(f"must be whsec_ and {_SHORTEST_KEY} or more bytes in base64, as from openssl rand -base64 32")
    return SecretStr(secret)


SigningSecret = Annotated[SecretStr, AfterValidator(_checked_secret)]


class ProviderSettings(StrictModel):
    """What every provider has. A secret is a `SecretStr`, so that it cannot be shown by accident."""

    # What administrators may see, and what they may override. A subclass names only what it adds.
    shown: ClassVar[frozenset[str]] = frozenset(
        {"type", "channels", "tenants", "concurrency", "rate", "daily_cap", "timeout", "on_unknown", "retry"}
    )
    editable: ClassVar[frozenset[str]] = frozenset()

    type: str = Field(description="The kind of provider.")
    channels: list[ChannelName] = Field(description="The channels that it sends on.")
    tenants: list[Tenant] = Field(default_factory=list, description="Serve only these tenants and their children.")
    concurrency: int = Field(64, ge=1, le=10_000, description="Sends in flight at once, across all workers.")
    rate: Annotated[Rate, BeforeValidator(_parse_rate), PlainSerializer(str)] | None = Field(
        None, description="Such as `100/s` or `2/m`, across all workers."
    )
    daily_cap: int | None = Field(None, ge=1, description="Sends in any 24 hours, across all workers.")
    price: Price | None = Field(None, description="[What it charges](../how-to/costs.md#prices).")
    timeout: Span = Field(timedelta(seconds=15), description="The deadline for one attempt.")
    on_unknown: Literal["retry", "hold"] = Field("hold", description="What follows a send that may have left.")
    retry: RetryPolicy = Field(default_factory=RetryPolicy, description="`attempts`, `first` and `longest` wait.")
    egress: EgressPolicy | None = Field(None, description="Replaces the general egress policy.")
    receipt_secret: SigningSecret | None = Field(
        None, description="Signs receipts that are posted to `/v1/receipts/NAME`."
    )

    def secret_values(self) -> list[str]:
        """What must never be shown, nor be sent to a host that the operator did not name."""
        found = []
        for _, value in self:
            items = value.values() if isinstance(value, dict) else value if isinstance(value, list) else [value]
            found += [item.get_secret_value() for item in items if isinstance(item, SecretStr)]
        return found

    def confined(self, overridden: frozenset[str], folder: Path) -> Self:
        """Applies stricter checks to the fields that an administrator overrode. Raises `InvalidInput`."""
        return self


@dataclass(frozen=True, slots=True)
class ProviderContext:
    """What the installation gives a provider, apart from its settings."""

    name: str
    folder: Path = Path()
    egress: EgressPolicy = field(default_factory=EgressPolicy)
    clock: Clock = field(default_factory=SystemClock)
    # Where this provider's receipts and replies reach us, if the operator has set `public_url`.
    callback_url: str | None = None
    # For signing callback URLs. It is this provider's own, and the same in every worker.
    callback_secret: bytes = field(default=b"", repr=False)
    # None: the system's.
    resolver: Resolver | None = None


@dataclass(frozen=True, slots=True)
class Check:
    """One thing that was looked at. Like an outcome's, the detail holds no address, secret, URL, host or path."""

    name: str
    status: Literal["ok", "warning", "error"]
    detail: str = ""
    # The key that mends a fault. A provider gives one of its own, such as `password`; others give the whole path.
    setting: str | None = None


@dataclass(frozen=True, slots=True)
class Callback:
    """A request to a provider's callback URL. `url` is the public one, with its query; header names are lower case."""

    method: str
    url: str = field(repr=False)
    headers: Mapping[str, str] = field(repr=False)
    body: bytes = field(repr=False)


CallbackItem = Receipt | ConsentChange | ChatLink | Alias


@dataclass(frozen=True, slots=True)
class CallbackNews:
    items: Sequence[CallbackItem] = ()
    reply: str = ""
    content_type: str = "text/plain"
    # Replaces `reply` if a link's token is spent or out of date.
    reply_if_link_refused: str | None = None


class Polled(NamedTuple):
    receipts: Sequence[Receipt]
    # Where to go on from, and whether more is waiting there already.
    position: str | None
    more: bool = False


class BadSignature(TidingsError):
    """A callback could not prove where it came from."""


SettingsT = TypeVar("SettingsT", bound=ProviderSettings)


class Provider(ABC, Generic[SettingsT]):
    """Subclass this, and name the class in the entry point group `tidings.providers`."""

    settings_model: ClassVar[type[ProviderSettings]] = ProviderSettings
    # None: any channel but in-app.
    supported_channels: ClassVar[frozenset[str] | None] = None

    # The capability table is made from these.
    reports_receipts: bool = False
    reports_stop: ClassVar[bool] = False
    carries_key: ClassVar[bool] = False
    local_only: ClassVar[bool] = False
    tried_against: ClassVar[Literal["real", "fake"]] = "fake"
    # Whether it has `find`.
    can_find: ClassVar[bool] = False
    # Its receivers need not recognise a repeat, so `on_unknown: retry` resends a message once at most.
    resends_once: bool = False
    # Its receiver recognises a repeat and the operator has set no limit, so a backlog may get more slots.
    concurrency_may_grow: bool = False
    # Its `retry_delay` alone decides when a message is tried: none waits for another, or for an outage to end.
    fixed_schedule: ClassVar[bool] = False
    # On the push channel: the kind of device that it reaches. With None it takes any, and is given only its id.
    device_kind: ClassVar[str | None] = None
    # It sends `Message.attachments` and an invitation. No other provider is given a message that has either.
    carries_files: bool = False
    # It writes a mail's headers itself, and so uses `Message.thread` and the people in `content.mail`.
    writes_headers: ClassVar[bool] = False
    # How often to call `poll`, if at all.
    polls_every: timedelta | None = None

    def __init__(self, settings: SettingsT, context: ProviderContext) -> None:
        """Opens nothing: a provider is built in processes that never send."""
        self.settings = settings
        self.context = context

    @abstractmethod
    async def send(self, message: Message) -> Outcome:
        """Makes one attempt, within `settings.timeout`. An exception counts as an unknown outcome."""

    async def close(self) -> None:
        """Drops connections. `send` may be called again afterwards, on another event loop."""

    async def inspect(self, message: Message) -> Sequence[Check]:
        """What can be known about sending this message without sending anything."""
        return ()

    async def diagnose(self) -> Sequence[Check]:
        """Tries the account with a call that sends no message and changes nothing. Empty if the vendor has none.

        `doctor` takes a `SendFailure` for a service that cannot be reached, and calls `close` afterwards.
        """
        return ()

    def needs_approved_template(self, channel: str) -> bool:
        return False

    def retry_delay(self, failures: int) -> timedelta | None:
        """The wait after this many failed attempts, or None to give up."""
        policy = self.settings.retry
        if failures >= policy.attempts:
            return None
        seconds = min(policy.first.total_seconds() * 2 ** min(failures - 1, 40), policy.longest.total_seconds())
        return timedelta(seconds=seconds * uniform(0.75, 1.0))

    def read_callback(self, callback: Callback) -> CallbackNews:
        """Verifies a callback's signature, and returns its receipts and replies. Raises `BadSignature`."""
        raise BadSignature("this provider takes no callbacks")

    def poll(self, position: str | None) -> Polled:
        """Fetches the receipts that have come since `position`. It runs in a thread, and may raise `Unavailable`."""
        return Polled((), position)

    def standing_callback_url(self) -> str | None:
        """What the operator enters at the vendor, which may hold a secret. None without `public_url`."""
        return self.context.callback_url

    def chat_link(self, token: str) -> str | None:
        """The link that opens a chat with us and sends the token back as a `ChatLink`."""
        return None

    def push_key(self) -> str | None:
        """The public key that a browser subscribes with."""
        return None

    def check_device(self, address: str) -> None:
        """Raises `InvalidInput` if it would never send to this endpoint or token."""

    async def follow_up(self, idempotency_key: str, vendor_id: str | None) -> Receipt | Literal["pending", "done"]:
        """Asks the vendor what became of a message: `pending` to ask again, `done` if there is no more to learn."""
        return "done"

    async def find(self, message: Message, since: Millis) -> Sequence[Receipt] | None:
        """After an unknown outcome: the vendor's messages from `since` on that look like this one, each with its
        `vendor_id`. None if the vendor cannot say.
        """
        return None
