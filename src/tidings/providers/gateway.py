"""Any HTTP gateway for SMS or WhatsApp, described by settings alone."""

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Annotated, Any, Literal, Self
from urllib.parse import urlencode

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from tidings.model.outcomes import Message, Outcome, Result
from tidings.providers import dlt, incoming
from tidings.providers.base import Callback, CallbackNews, Check, ProviderContext, ProviderSettings
from tidings.providers.gateway_replies import ReplyTest, ReportFormat, one_or_more
from tidings.providers.http import HttpProvider, HttpReply, HttpRequest, SecretHeaders, SecretUrl, SendFailure, classify
from tidings.providers.http_types import json_bytes, merged_headers
from tidings.providers.payload import Payload, PayloadTemplate, as_text, envelope
from tidings.providers.redact import reveals
from tidings.providers.vendor import unsendable

_CONTENT_TYPES = {"json": "application/json", "form": "application/x-www-form-urlencoded"}
_LONGEST_ID = 200


def _upper(given: Any) -> Any:
    return given.upper() if isinstance(given, str) else given


def _checked_pattern(given: re.Pattern[str]) -> re.Pattern[str]:
    if given.groups != 1:
        raise ValueError(r"needs one pair of brackets, around the id, as in OK:(\w+)")
    return given


class GatewaySettings(ProviderSettings):
    # Not the URL or the payload: gateways often want their password in one of them.
    shown = frozenset(
        {
            "method",
            "format",
            "success",
            "account_fault",
            "dead_address",
            "id_field",
            "error_field",
            "entity_id",
            "sender",
        }
    )
    editable = shown | {"url", "payload"}

    url: SecretUrl | None = Field(None, description="Where to send. Leave it out to let administrators choose.")
    method: Annotated[Literal["POST", "PUT", "GET"], BeforeValidator(_upper)] = Field(
        "POST", description="With `GET`, the payload's fields go in the URL's query."
    )
    format: Literal["json", "form"] = Field("json", description="How the body of a `POST` or `PUT` is encoded.")
    payload: Payload = Field(
        None,
        repr=False,
        description='Replaces the standard envelope: a mapping, or text such as `{"to": {{to}}, "msg": {{text}}}`.',
    )
    headers: SecretHeaders = Field(default_factory=dict, description="Added to each request, such as `Authorization`.")
    success: ReplyTest | None = Field(
        None, description="What a 2xx reply must also say: `field`, and `equals`, `starts_with` or `contains`."
    )
    account_fault: Annotated[list[ReplyTest], BeforeValidator(one_or_more)] = Field(
        default_factory=list, description="Replies that refuse the whole account, each written like `success`."
    )
    dead_address: Annotated[list[ReplyTest], BeforeValidator(one_or_more)] = Field(
        default_factory=list, description="Replies that say there is no such number, each written like `success`."
    )
    id_field: str | None = Field(None, description="Where a JSON reply holds the message's id, such as `data.0.id`.")
    id_pattern: Annotated[re.Pattern[str], AfterValidator(_checked_pattern)] | None = Field(
        None, description=r"A regular expression that finds the id in a reply that is text, such as `OK:(\w+)`."
    )
    error_field: str | None = Field(None, description="Where a JSON reply explains a refusal.")
    receipts: ReportFormat | None = Field(
        None,
        description="How to read its [delivery reports](../how-to/providers/gateway.md#receive-delivery-reports).",
    )
    entity_id: dlt.EntityId | None = Field(None, description=dlt.ENTITY_ID)
    sender: str | None = Field(None, alias="from", description="The sender id for texts that have none of their own.")
    concurrency: int = Field(
        64,
        ge=1,
        le=10_000,
        description="Sends in flight at once, across all workers. If it is not set, it"
        " [can grow](../explanation/sharing-a-provider.md#a-quick-gateway-gets-more-slots) to 500.",
    )
    on_unknown: Literal["retry", "hold"] = Field(
        "retry", description="What follows a send that may have left. With a `payload` of its own, `hold`."
    )

    @model_validator(mode="before")
    @classmethod
    def _holds_with_its_own_payload(cls, given: Any) -> Any:
        """Only a receiver of the standard envelope has agreed to recognise a repeat by its key."""
        if isinstance(given, dict) and given.get("payload") is not None:
            return {"on_unknown": "hold", **given}
        return given

    @model_validator(mode="after")
    def _parts_agree(self) -> Self:
        if self.url and "{{" in self.url.get_secret_value():
            raise ValueError("url takes no placeholders; move those fields to payload, with method: GET")
        if any("{{" in value.get_secret_value() for value in self.headers.values()):
            raise ValueError("headers take no placeholders; the key already travels as Idempotency-Key")
        if self.payload is None:
            return self
        template = PayloadTemplate(self.payload)
        if isinstance(template.shape, list) and (self.method == "GET" or self.format == "form"):
            raise ValueError("payload must be a mapping of fields, since a form or a query cannot be a list")
        if isinstance(self.payload, str) and self.payload.lstrip()[0] not in "{[" and self.sends_json:
            raise ValueError("payload is written as form fields; add format: form or method: GET, or write it as JSON")
        if "entity_id" in template.names and not self.entity_id:
            raise ValueError("payload uses {{entity_id}}; set entity_id")
        if "sender" in template.names and not self.sender:
            raise ValueError("payload uses {{sender}}; set `from`")
        if self.entity_id and not {"entity_id", "template_id"} <= template.names:
            raise ValueError("entity_id is set, so payload must use {{entity_id}} and {{template_id}}")
        return self

    @model_validator(mode="after")
    def _reports_name_their_message(self) -> Self:
        receipts, sends_url = self.receipts, "receipt_url" in self.placeholders
        if receipts is None and sends_url:
            raise ValueError("payload uses {{receipt_url}}; describe the reports under receipts")
        by_id = receipts and receipts.id_field and (self.id_field or self.id_pattern)
        if receipts and not (sends_url or receipts.key_field or by_id):
            raise ValueError(
                "a report must name its message; set receipts.key_field, or put {{receipt_url}} in payload,"
                " or set receipts.id_field together with id_field or id_pattern"
            )
        return self

    @property
    def placeholders(self) -> set[str]:
        return set() if self.payload is None else PayloadTemplate(self.payload).names

    @property
    def sends_json(self) -> bool:
        return self.method != "GET" and self.format == "json"

    def secret_values(self) -> list[str]:
        literals = [] if self.payload is None else PayloadTemplate(self.payload).literals
        return [*super().secret_values(), *(literal for literal in literals if any(map(str.isalnum, literal)))]


class GatewayProvider(HttpProvider[GatewaySettings]):
    """Sends each message to an HTTP gateway as JSON, a form or a query, and reads the reply as the settings say."""

    settings_model = GatewaySettings
    reports_receipts = True
    carries_key = True

    def __init__(self, settings: GatewaySettings, context: ProviderContext) -> None:
        super().__init__(settings, context)
        self._template = None if settings.payload is None else PayloadTemplate(settings.payload)
        self.reports_receipts = settings.receipts is not None
        self.concurrency_may_grow = (
            settings.payload is None
            and settings.on_unknown == "retry"
            and "concurrency" not in settings.model_fields_set
        )
        self._secrets = settings.secret_values()
        self._headers = merged_headers(
            {} if settings.method == "GET" else {"Content-Type": _CONTENT_TYPES[settings.format]},
            {name: value.get_secret_value() for name, value in settings.headers.items()},
            {"Idempotency-Key": ""},
        )

    def build_request(self, message: Message) -> HttpRequest:
        settings = self.settings
        if settings.url is None:
            raise SendFailure(
                Outcome(Result.ACCOUNT_FAULT, "the provider has no url; set one", only_this_recipient=True)
            )
        payload = self._payload(message)
        body, query = None, None
        if settings.sends_json:
            body = json_bytes(payload)
        else:
            fields = {name: as_text(value) for name, value in payload.items()}
            if settings.method == "GET":
                query = fields
            else:
                body = urlencode(fields, errors="replace").encode()
        headers = {**self._headers, "Idempotency-Key": message.idempotency_key}
        url = settings.url.get_secret_value()
        judged = bool(settings.success or settings.account_fault or settings.dead_address)
        return HttpRequest(settings.method, url, headers, body, query, needs_reply_body=judged)

    def _payload(self, message: Message) -> Any:
        entity_id, template_id = self.settings.entity_id, message.content.template_id
        if entity_id and message.channel == "sms":
            template_id = dlt.registered_template(message)
        if self._template and message.content.sender and "sender" not in self._template.names:
            raise unsendable("this text has its own sender id; use {{sender}} in the provider's payload")
        if sender := message.content.sender or self.settings.sender:
            message = replace(message, content=replace(message.content, sender=sender))
        if self._template:
            return self._template.fill(message, entity_id, self._receipt_url(message.idempotency_key))
        standard = envelope(message) | ({"sender": sender} if sender else {})
        return standard | {"entity_id": entity_id, "template_id": template_id} if entity_id else standard

    def _receipt_url(self, key: str) -> str | None:
        if not (self.reports_receipts and self.context.callback_url):
            return None
        return f"{self.context.callback_url}?key={key}&proof={incoming.report_proof(self.context, key)}"

    def read_reply(self, reply: HttpReply) -> Outcome:
        settings = self.settings
        # A success comes first, since it may quote a text that has the words of a fault.
        if reply.ok and settings.success and settings.success.holds(reply):
            return self._sent(reply)
        said = _field(reply, settings.error_field)
        if any(fault.holds(reply) for fault in settings.account_fault):
            return Outcome(Result.ACCOUNT_FAULT, f"the gateway refuses the account: {said or reply.text.strip()}")
        if any(fault.holds(reply) for fault in settings.dead_address):
            detail = f"the gateway knows no such address: {said or reply.text.strip()}"
            return Outcome(Result.PERMANENT, detail, only_this_recipient=True, dead_address=True)
        if not reply.ok:
            return classify(reply, said)
        if settings.success:
            said = said or reply.text.strip() or "its reply was empty"
            return Outcome(Result.PERMANENT, f"the gateway did not accept it: {said}")
        return self._sent(reply)

    def _sent(self, reply: HttpReply) -> Outcome:
        vendor_id = _field(reply, self.settings.id_field)
        if pattern := self.settings.id_pattern:
            found = pattern.search(vendor_id if self.settings.id_field else reply.text)
            vendor_id = found[1] if found else ""
        return Outcome(Result.SENT, vendor_id=vendor_id or None)

    async def attempt(self, message: Message) -> Outcome:
        outcome = await super().attempt(message)
        # The id is stored and shown, and `id_field` may point at anything that the gateway echoes.
        found = outcome.vendor_id
        if found and (
            len(found) > _LONGEST_ID or not found.isprintable() or reveals(found, [*self._secrets, message.to])
        ):
            return replace(outcome, vendor_id=None)
        return outcome

    async def inspect(self, message: Message) -> Sequence[Check]:
        callbacks = [incoming.callback_check(self.context, "receipts")] if self.reports_receipts else []
        return [*await super().inspect(message), *callbacks]

    def standing_callback_url(self) -> str | None:
        return incoming.standing_url(self.context)

    def read_callback(self, callback: Callback) -> CallbackNews:
        if (receipts := self.settings.receipts) is None:
            return super().read_callback(callback)
        items = [
            replace(one, detail=self.redact(one.detail)) if one.detail else one
            for one in receipts.read(callback, self.context)
        ]
        return CallbackNews(items, receipts.answer)


def _field(reply: HttpReply, path: str | None) -> str:
    return as_text(reply.find(*path.split("."))) if path else ""
