"""The last checks before a send. Much can change while a message waits."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from sqlalchemy import Connection

from tidings.consent import lookup, preference_links, quiet_hours
from tidings.consent.topics import topic_refusal
from tidings.events import cases
from tidings.extensions import code_sources
from tidings.model.channels import INAPP, known_channels
from tidings.model.deliveries import Content, Priority, Status
from tidings.model.devices import kind_of
from tidings.model.errors import InvalidInput
from tidings.model.events import OPERATOR_SOURCES
from tidings.model.outcomes import Message, Result
from tidings.model.reasons import Reason
from tidings.model.time import Millis
from tidings.outbox import checks
from tidings.outbox.delivery_rows import decode_content
from tidings.outbox.fallbacks.guard import Chains
from tidings.outbox.queue import Claim, Settlement
from tidings.outbox.sending import mail
from tidings.outbox.sending.destinations import Destinations
from tidings.outbox.sending.holds import Holds
from tidings.outbox.sending.topic_limits import TopicLimits
from tidings.outbox.sending.verdicts import without_attempt
from tidings.providers.registry import AnyProvider
from tidings.revisions.configuration import Configuration
from tidings.rules.schema import ConsentPolicy, RulesDocument
from tidings.runtime import Runtime

_PRIORITIES = list(Priority)
_BAD_OVERRIDE_WAIT = 300_000
_CARRIER_WAIT = 60_000


@dataclass(slots=True)
class Send:
    claim: Claim
    message: Message
    provider: AnyProvider
    # An outside source is still to be asked about consent; and whether its silence is a no.
    ask_consent: bool = False
    needs_yes: bool = False
    # The people in a mail's To and Cc, about whom that source is asked too, each with their `needs_yes`.
    named: Mapping[str, bool] | None = None
    # For the log, once it is sent.
    remark: str = ""


class Gate:
    def __init__(
        self,
        runtime: Runtime,
        connection: Connection,
        configuration: Configuration,
        claims: Sequence[Claim],
        now: Millis,
    ) -> None:
        self._runtime = runtime
        self._connection = connection
        self._now = now
        self._configuration = configuration
        self._destinations = Destinations(runtime, connection, claims, now)
        self._holds = Holds(runtime, connection, claims, now)
        self._moved = cases.moved_on(connection, {claim.event_seq for claim in claims if claim.withdraw_on_move})
        self._decided = lookup.states_of(runtime, connection, [claim for claim in claims if _is_personal(claim)])
        on_a_topic = [claim for claim in claims if _is_their_topic(claim)]
        self._chosen = lookup.states_of(runtime, connection, on_a_topic, of_topic=True)
        patient = (one for one in claims if _is_personal(one) and one.priority != Priority.URGENT.rank)
        self._own_hours = quiet_hours.find(connection, {(one.tenant, one.recipient) for one in patient})
        self._chains = Chains(runtime, connection, claims, now)
        self.limits = TopicLimits(self._configuration, connection, claims, now)

    def examine(self, claim: Claim) -> Send | Settlement:
        now = self._now
        rules = None if claim.source in OPERATOR_SOURCES else self._configuration.rules(claim.tenant)
        if claim.content is None:
            return without_attempt(claim, Status.CANCELLED, Reason.ERASED, now)
        if claim.recalled:
            return without_attempt(claim, Status.CANCELLED, Reason.CANCELLED, now)
        moved = claim.withdraw_on_move and claim.event_seq in self._moved
        if obstacle := checks.too_late(claim.expires_at, now, case_moved=moved):
            return without_attempt(claim, *obstacle, now)
        if rules and rules.mode != "live":
            return without_attempt(claim, Status.SKIPPED, Reason(rules.mode), now)
        if stopped := self._holds.of_announcement(claim) or self._destinations.obstacle(claim):
            if (stopped[0].status, stopped[0].reason) == (Status.SKIPPED, Reason.SHARED_PHONE):
                # They have the text too.
                self.limits.note_passed(claim)
            return stopped
        if out_of_turn := self._chains.obstacle(claim):
            return out_of_turn
        if later := self._quiet_until(claim, rules):
            return without_attempt(claim, Status.QUEUED, Reason.QUIET_HOURS, later)
        # The operator may since have bound the provider to other tenants, or given this one its own.
        providers, content = self._runtime.providers, decode_content(claim.content)
        chosen = providers.choose(claim.tenant, claim.channel, claim.provider, pinned=claim.pinned)
        if claim.device and not claim.pinned:
            chosen = providers.for_device(claim.tenant, kind_of(claim.device))
        if chosen and chosen != claim.provider:
            return without_attempt(claim._replace(provider=chosen, failure_number=None), Status.QUEUED, None, now)
        may_move = content.mail and not claim.pinned
        if chosen and may_move and (able := checks.carrier(providers, claim.tenant, chosen, content)) != chosen:
            # It has failed over from that provider, so it waits before it goes back.
            back = claim._replace(provider=able, failure_number=None)
            return without_attempt(back, Status.QUEUED, Reason.RETRY, now + _CARRIER_WAIT)
        if obstacle := checks.unsendable(providers[chosen] if chosen else None, claim.channel, content):
            return without_attempt(claim, *obstacle, now)
        verdict = self._with_consent(claim, content, rules)
        return (self._holds.of_budget(claim) or self._passed(verdict)) if isinstance(verdict, Send) else verdict

    def _passed(self, send: Send) -> Send:
        claim = send.claim
        self._destinations.note_passed(claim)
        self.limits.note_passed(claim)
        if address := self._destinations.push_address(claim):
            # Only a provider that is made for the device learns its endpoint or token.
            to, keys = address if send.provider.device_kind else (claim.device, None)
            send.message = replace(send.message, to=to, push_keys=keys, expires_at=claim.expires_at)
        return send

    def _quiet_until(self, claim: Claim, rules: RulesDocument | None) -> Millis | None:
        own = self._own_hours.get((claim.tenant, claim.recipient)) if self._own_hours and _is_personal(claim) else None
        return quiet_hours.held_until(own, rules, claim.channel, _PRIORITIES[claim.priority], claim.timezone, self._now)

    def _with_consent(self, claim: Claim, content: Content, rules: RulesDocument | None) -> Send | Settlement:
        # Someone has just asked for a login code, and may have no account in which to have said yes.
        is_unasked = _is_personal(claim) and claim.source not in code_sources()
        policy: ConsentPolicy = (rules.consent if rules else "opt_out") if is_unasked else "off"
        standing = self._decided.get(claim.id)
        ask = policy != "off" and self._runtime.preferences is not None
        needs_yes = policy == "opt_in" and not (standing and standing.last)
        if standing and standing.refuses(policy):
            return without_attempt(claim, Status.SKIPPED, Reason.OPTED_OUT, self._now)
        topic, can_opt_out = None, policy != "off"
        if claim.topic and _is_their_topic(claim):
            topic = rules.topics.get(claim.topic) if rules else None
            can_opt_out = not (topic and topic.essential)
            if refusal := topic_refusal(topic, self._chosen.get(claim.id), was_off=claim.topic_off):
                return without_attempt(claim, Status.SKIPPED, refusal, self._now)
        if needs_yes and not ask:
            return without_attempt(claim, Status.SKIPPED, Reason.NO_CONSENT, self._now)
        try:
            overrides = self._configuration.provider_overrides(claim.tenant, claim.provider)
            provider = self._runtime.providers.overridden(claim.provider, overrides)
        except InvalidInput:
            # The operator's settings have changed so that the administrator's are no longer allowed.
            return without_attempt(claim, Status.QUEUED, Reason.ACCOUNT_FAULT, self._now + _BAD_OVERRIDE_WAIT)
        if claim.last_failure == Result.UNKNOWN and provider.settings.on_unknown == "hold":
            # It was queued again under settings that allowed a resend.
            return without_attempt(claim, Status.UNKNOWN, Reason.OUTCOME_UNKNOWN, self._now)
        if over_limit := self.limits.obstacle(claim):
            return over_limit
        if not checks.can_carry(provider, content):
            return without_attempt(claim, Status.FAILED, Reason.CANNOT_CARRY, self._now)
        named, remark = None, ""
        if content.mail:
            numbered, remark = mail.with_number(self._connection, claim, content.mail)
            content = replace(content, mail=numbered)
        message = self._message(claim, content, can_opt_out=can_opt_out)
        if content.mail and (content.mail.to or content.mail.cc):
            named = mail.reachable(self._runtime, self._connection, claim, content.mail, policy, topic)
            message = mail.naming_only(message, named)
        if provider.writes_headers:
            message = replace(message, thread=mail.thread_of(self._runtime, self._connection, claim))
        return Send(claim, message, provider, ask, needs_yes, named, remark)

    def _message(self, claim: Claim, content: Content, *, can_opt_out: bool) -> Message:
        offers_link = can_opt_out and claim.channel == "email"
        return Message(
            idempotency_key=claim.idempotency_key,
            channel=claim.channel,
            to=claim.address or ("" if claim.recipient.startswith("route:") else claim.recipient),
            content=content,
            recipient=claim.recipient,
            recipient_name=claim.name,
            tenant=claim.tenant,
            locale=claim.locale,
            template=claim.template,
            notification={
                "id": claim.event_id,
                "tenant": claim.tenant,
                "workflow": claim.workflow,
                "action": claim.action,
                "from_state": claim.from_state,
                "to_state": claim.to_state,
                "reference": claim.reference,
            },
            attempt=claim.attempts,
            generation=claim.generation,
            unsubscribe_url=preference_links.preferences_url(
                self._runtime, claim.tenant, claim.recipient, claim.channel, claim.topic
            )
            if offers_link
            else None,
        )


def _is_personal(claim: Claim) -> bool:
    """Consent is about a person's own address: not the inbox, a display board or an office's fixed route."""
    channel = known_channels().get(claim.channel)
    return (
        bool(channel and channel.contact and (claim.address or claim.device)) and claim.source not in OPERATOR_SOURCES
    )


def _is_their_topic(claim: Claim) -> bool:
    """A notice that a role shares is no one person's to turn off."""
    if not claim.topic:
        return False
    return not claim.recipient.startswith("role:") if claim.channel == INAPP else _is_personal(claim)
