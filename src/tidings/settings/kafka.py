"""The `kafka` settings."""

import re
from datetime import timedelta
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, SecretStr, model_validator

from tidings.model.names import DEFAULT_TENANT, Name, Tenant, is_within
from tidings.model.strict import StrictModel
from tidings.settings.digit import Interval, variable

ENVELOPES_TOPIC = "complaints.domain.events"


def _listed(given: Any) -> Any:
    return [part.strip() for part in given.split(",") if part.strip()] if isinstance(given, str) else given


def _checked_broker(text: str) -> str:
    match = re.fullmatch(r"(?:[\w.-]+|\[[0-9A-Fa-f:]+\])(?::(\d{1,5}))?", text, re.ASCII)
    if not match or not 0 < int(match[1] or 1) < 65536:
        raise ValueError("must be a host and a port, such as kafka:9092, with no scheme")
    return text


def _checked_topic(text: str) -> str:
    if not re.fullmatch(r"[\w.-]{1,200}", text, re.ASCII):
        raise ValueError("a topic is letters, digits, '.', '-' and '_'")
    return text


def _switch(given: Any) -> Any:
    """`pgr: true`, or a heading with nothing under it, is the feed with its defaults."""
    return {} if given is True or given is None else None if given is False else given


Topic = Annotated[str, AfterValidator(_checked_topic)]
Topics = Annotated[list[Topic], BeforeValidator(_listed), Field(min_length=1)]
Brokers = Annotated[
    list[Annotated[str, AfterValidator(_checked_broker)]], BeforeValidator(_listed), Field(min_length=1)
]
Start = Literal["earliest", "latest"]


class Cluster(StrictModel):
    brokers: Brokers = Field(description="Such as `kafka:9092`, or a list.")
    tls: bool = Field(False, description="Encrypt, and check the brokers' certificates.")
    ca_file: str | None = Field(None, description="The authority to trust, in place of the system's.")
    cert_file: str | None = Field(None, description="Our own certificate, if the brokers ask for one.")
    key_file: str | None = Field(None, description="Its key, unless `cert_file` holds that too.")
    sasl: Literal["plain", "scram-sha-256", "scram-sha-512"] | None = Field(None, description="How to sign in.")
    username: str | None = Field(None, description="With `sasl`.")
    password: SecretStr | None = Field(None, description="With `sasl`.")

    @model_validator(mode="after")
    def _security_is_whole(self) -> Self:
        if len({bool(self.sasl), bool(self.username), bool(self.password)}) > 1:
            raise ValueError("sasl, username and password go together; set all three")
        if (self.ca_file or self.cert_file) and not self.tls:
            raise ValueError("ca_file and cert_file need `tls: true`")
        if self.key_file and not self.cert_file:
            raise ValueError("key_file needs cert_file")
        return self


class Feed(StrictModel):
    """Topics that carry one shape of message."""

    topics: Topics
    group: Name
    # Where a group that has never read a topic begins.
    start: Start
    dead_letters: Topic | None = "tidings.dlq"


class EventsFeed(Feed):
    group: Name = "tidings-events"
    start: Start = "earliest"
    # Given to an event that states none. One that does must be within it.
    tenant: Tenant = DEFAULT_TENANT


class DigitFeed(Feed):
    # What these topics already hold, DIGIT has already sent.
    start: Start = "latest"
    # Other tenants' messages are passed over, and stay with the old stack. Empty: all.
    tenants: Annotated[list[Tenant], BeforeValidator(_listed)] = Field(default_factory=list)

    def takes(self, tenant: str) -> bool:
        return not self.tenants or any(is_within(tenant, ours) for ours in self.tenants)

    def shares_a_tenant(self, others: list[str]) -> bool:
        """Whether any tenant is both this feed's and within `others`, where none means all."""
        inside = any(is_within(ours, other) for ours in self.tenants for other in others)
        return not others or inside or any(map(self.takes, others))


class PgrFeed(DigitFeed):
    topics: Topics = Field(default_factory=lambda: ["save-pgr-request", "update-pgr-request"])
    group: Name = "tidings-pgr"


class BridgeFeed(DigitFeed):
    group: Name = "tidings-bridge"

    @model_validator(mode="before")
    @classmethod
    def _with_environment(cls, given: Any) -> Any:
        if not isinstance(given, dict):
            return given
        topics = [
            variable("NOVU_BRIDGE_KAFKA_INPUT_TOPIC", Topic) or ENVELOPES_TOPIC,
            variable("NOVU_BRIDGE_KAFKA_RETRY_TOPIC", Topic) or "novu-bridge.retry",
        ]
        dead_letters = variable("NOVU_BRIDGE_KAFKA_DLQ_TOPIC", Topic) or "novu-bridge.dlq"
        return {"topics": topics, "dead_letters": dead_letters} | given


class KafkaSettings(Cluster):
    events: Annotated[EventsFeed | None, BeforeValidator(_switch)] = None
    pgr: Annotated[PgrFeed | None, BeforeValidator(_switch)] = None
    bridge: Annotated[BridgeFeed | None, BeforeValidator(_switch)] = None
    # Reading pauses while this many events wait to be planned.
    max_waiting: int = Field(10_000, ge=1)
    # How long the group waits for a reader that has died before it hands its partitions on.
    session_timeout: Interval = timedelta(seconds=30)

    @model_validator(mode="before")
    @classmethod
    def _with_environment(cls, given: Any) -> Any:
        if isinstance(given, dict) and "brokers" not in given:
            brokers = variable("SPRING_KAFKA_BOOTSTRAP_SERVERS", Brokers)
            return given | {"brokers": brokers} if brokers else given
        return given

    @model_validator(mode="after")
    def _tells_nobody_twice(self) -> Self:
        feeds = self.feeds
        if not feeds:
            raise ValueError("names nothing to read; add `events`, `pgr` or `bridge`")
        if self.pgr and self.bridge and self.pgr.shares_a_tenant(self.bridge.tenants):
            raise ValueError(
                "`pgr` and `bridge` carry the same transitions, so people would be told twice; "
                "keep one, or give each its own `tenants`"
            )
        read = [topic for feed in feeds.values() for topic in dict.fromkeys(feed.topics)]
        if twice := next((topic for topic in read if read.count(topic) > 1), None):
            raise ValueError(f"the topic {twice} is in two feeds; keep it in the one whose shape it has")
        if looping := next((feed.dead_letters for feed in feeds.values() if feed.dead_letters in read), None):
            raise ValueError(f"the topic {looping} is both read and written as `dead_letters`, which would loop")
        return self

    @property
    def feeds(self) -> dict[str, Feed]:
        named: dict[str, Feed | None] = {"events": self.events, "pgr": self.pgr, "bridge": self.bridge}
        return {name: feed for name, feed in named.items() if feed}
