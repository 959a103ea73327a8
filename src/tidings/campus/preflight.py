"""Certification and readiness, in the lines that the office's scripts read. Nothing here sends."""

from collections import Counter
from collections.abc import Sequence
from typing import Literal, NamedTuple

from tidings.campus.notices import SOURCE, Notice, freeze
from tidings.campus.provider import provider_name, settings_of
from tidings.campus.settings import MESSAGE_CHANNELS
from tidings.model.deliveries import new_idempotency_key
from tidings.model.outcomes import Message
from tidings.model.reasons import Reason
from tidings.pipeline import looping
from tidings.pipeline.runtime import Runtime
from tidings.providers.base import Check
from tidings.store import campus as store
from tidings.store import stats

Level = Literal["OK", "WARN", "ERROR", "MANUAL"]

_LEVELS: dict[str, Level] = {"ok": "OK", "warning": "WARN", "error": "ERROR"}
_ORDER = (
    *("channel_enabled", "recipient", "handoff_target", "gateway_url", "outbound_http_runtime", "local_outbox"),
    *("authorization_header", "message_template", "payload_json"),
)


class Finding(NamedTuple):
    level: Level
    key: str
    text: str

    def __str__(self) -> str:
        return f"{self.level} {self.key} - {self.text}"


_MANUAL = (
    Finding("MANUAL", "provider_approval", "have the provider, sender id, templates and account approved"),
    Finding("MANUAL", "recipient_consent", "see that opt-outs, quiet hours and the law are respected"),
    Finding("MANUAL", "live_probe", "send the first live message to a test group"),
)


def certify(runtime: Runtime, tenant: str, channel: str, *, live: bool = False) -> list[Finding]:
    if channel not in MESSAGE_CHANNELS:
        return [Finding("ERROR", "channel", "only sms and whatsapp can be certified")]
    enabled = channel in settings_of(runtime.configuration(), tenant).channels
    off = "the channel is off; add it to notification_delivery_channels"
    # These stand where the provider had nothing to look at.
    found = [
        Finding("OK" if enabled else "ERROR" if live else "WARN", "channel_enabled", "it is on" if enabled else off)
    ]
    if live:
        found.append(Finding("ERROR", "gateway_url", "live sending needs a gateway URL"))
        found.append(Finding("WARN", "authorization_header", "none is set; most gateways need one"))
    else:
        found.append(Finding("WARN", "local_outbox", "none is set, so messages cannot be tried without sending them"))
    checks = looping.run(_inspect(runtime, tenant, channel))
    found += [Finding(_LEVELS[check.status], check.name, check.detail) for check in checks]
    by_key = {finding.key: finding for finding in found}
    return [*(by_key[key] for key in _ORDER if key in by_key), *_MANUAL]


def readiness(runtime: Runtime, tenant: str) -> list[str]:
    """The counts of deliveries include the tenant's other messages, since the same cron line sends them."""
    now = runtime.now()
    counts: Counter[str] = Counter()
    with runtime.database.read() as connection:
        still_open = store.count_open(connection, tenant, SOURCE, None)
        for row in (*stats.queued(connection, now), *stats.sending(connection, now)):
            if row.tenant == tenant:
                kind = {Reason.RETRY.value: "failed", Reason.OUTCOME_UNKNOWN.value: "unknown"}.get(row.reason or "")
                counts[kind or "queued"] += row.total
        counts["dead"] = sum(row.total for row in stats.dead_letters(connection, now) if row.tenant == tenant)
        counts["unknown"] += sum(row.total for row in stats.unknown_outcomes(connection) if row.tenant == tenant)
    unsent = f"{counts['queued']} queued, {counts['failed']} failed, {counts['dead']} dead-lettered"
    if counts["unknown"]:
        unsent += f", {counts['unknown']} with an unknown outcome"
    errors = [
        f"{channel} {finding.key} ({finding.text})"
        for channel in settings_of(runtime.configuration(), tenant).channels
        if channel in MESSAGE_CHANNELS
        for finding in certify(runtime, tenant, channel)
        if finding.level == "ERROR"
    ]
    gateways = f"{len(errors)} to mend: {', '.join(errors[:3])}" if errors else "no enabled gateway has an error"
    return [
        f"{'WARN' if count else 'OK'}: {label} - {text}"
        for count, label, text in (
            (still_open, "Open in-app notifications", f"{still_open} open"),
            (counts.total(), "External notification deliveries", unsent),
            (len(errors), "External notification gateway configuration", gateways),
        )
    ]


async def _inspect(runtime: Runtime, tenant: str, channel: str) -> Sequence[Check]:
    sample = Notice(
        recipient_role="control",
        template_key="notification.certification",
        subject="Certification",
        body="This sample is rendered and never sent.",
        source_type="certification",
    )
    message = Message(new_idempotency_key(), channel, "", freeze(sample.payload(0, runtime.now())), tenant=tenant)
    return await runtime.providers[provider_name(channel)].inspect(message)
