"""The settings of an outside consent source."""

from datetime import timedelta
from typing import Literal

from pydantic import Field

from tidings.model.strict import StrictModel
from tidings.providers.base import EgressPolicy
from tidings.providers.http import SecretHeaders, SecretUrl
from tidings.rules.schema import Span


class ConsentSettings(StrictModel):
    url: SecretUrl | None = Field(None, description="Asked before each message to a person's own address.")
    headers: SecretHeaders = Field(default_factory=dict, description="Added to each request, such as `Authorization`.")
    timeout: Span = Field(timedelta(seconds=5), description="The deadline for one answer.")
    egress: EgressPolicy | None = Field(None, description="Replaces the general egress policy.")
    on_outage: Literal["wait", "send"] = Field("wait", description="What happens while the source is down.")
