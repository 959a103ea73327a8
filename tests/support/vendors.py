"""What the vendors' tests share: settings for a loopback fake, callbacks, and the vendors' own schemas."""

import json
from urllib.parse import urlencode

from jsonschema import Draft202012Validator

from tests.providers.contract import make_message
from tidings.model.deliveries import Content
from tidings.providers.base import Callback

CALLBACK_URL = "https://notify.example.org/v1/callbacks/phones"
REACHABLE = {"callback_url": CALLBACK_URL, "callback_secret": b"the provider's own secret"}
CONTENT_SID = "HX" + "0a" * 16

_SETTINGS = {
    "twilio": {"account_sid": "AC" + "1b" * 16, "auth_token": "FAKE-AUTH-TOKEN", "from": "+15005550001"},
    "meta": {
        "phone_number_id": "1065",
        "access_token": "FAKE-ACCESS-TOKEN",
        "app_secret": "FAKE-APP-SECRET",
        "verify_token": "FAKE-VERIFY-TOKEN",
    },
    "telegram": {"token": "111:FAKE-TOKEN-abc", "username": "city_desk_bot"},
    "africastalking": {"username": "city", "api_key": "FAKE-API-KEY", "from": "CITY"},
    "kannel": {"username": "tidings", "password": "FAKE-PASS&WORD", "from": "100"},
    "novu": {"api_key": "FAKE-NOVU-KEY", "version": "3.15"},
}
_CHANNELS = {"meta": ["whatsapp"], "telegram": ["telegram"]}


def vendor(type_name, url, **changes):
    channels = _CHANNELS.get(type_name, ["sms"])
    return {"type": type_name, "channels": channels, "base_url": url, **_SETTINGS[type_name], **changes}


def whatsapp_message(*parameters, template=CONTENT_SID, **fields):
    content = Content("Your case has moved.", template_id=template, parameters=parameters)
    return make_message(channel="whatsapp", content=content, **fields)


def posted_form(fields, url=CALLBACK_URL, headers=None):
    return Callback("POST", url, headers or {}, urlencode(fields).encode())


def fetched(url):
    return Callback("GET", url, {}, b"")


class OpenApi:
    """A vendor's own OpenAPI document. `mend` may correct each of its objects as it is read."""

    def __init__(self, shared_data, name, mend=None):
        text = (shared_data / "providers" / f"{name}.openapi.json").read_text(encoding="utf-8")
        self.document = json.loads(text, object_hook=mend)

    def named(self, name):
        return self.document["components"]["schemas"][name]

    def validate(self, value, schema):
        schema = self.named(schema) if isinstance(schema, str) else schema
        Draft202012Validator({**schema, "components": self.document["components"]}).validate(value)
