"""The `directory` settings."""

from datetime import timedelta
from typing import Annotated

from pydantic import AfterValidator, Field

from tidings.model.names import Tenant
from tidings.model.strict import StrictModel
from tidings.providers.base import EgressPolicy
from tidings.providers.http import SecretHeaders, Url
from tidings.rules.schema import Span


def _base(url: str) -> str:
    if "?" in url:
        raise ValueError("takes no query, since /people and /holders are added to it; put a key in `headers`")
    return url.rstrip("/")


class DirectorySettings(StrictModel):
    url: Annotated[Url, AfterValidator(_base)] = Field(repr=False)
    headers: SecretHeaders = Field(default_factory=dict)
    # With any: only these tenants and their children. The others keep their people in the store.
    tenants: list[Tenant] = Field(default_factory=list)
    page_size: int = Field(500, ge=1, le=2000)
    timeout: Span = timedelta(seconds=10)
    egress: EgressPolicy | None = None
