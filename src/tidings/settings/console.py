"""The `console` settings."""

from datetime import timedelta

from pydantic import Field, SecretStr

from tidings.model.strict import StrictModel
from tidings.model.time import Duration
from tidings.providers.base import EgressPolicy


class SingleSignOn(StrictModel):
    """An OpenID Connect provider. It says who someone is; what they may do is decided in Tidings."""

    issuer: str = Field(pattern=r"^https?://", description="The issuer's URL, exactly as its tokens state it.")
    client_id: str
    client_secret: SecretStr
    label: str = Field("single sign-on", description="The button reads `Sign in with` and this.")
    claim: str = Field("email", description="The claim of the ID token that holds the user's name in Tidings.")
    scopes: list[str] = Field(["email", "profile"], description="Asked for besides `openid`.")
    egress: EgressPolicy | None = Field(None, description="Replaces the general egress policy.")


class ConsoleSettings(StrictModel):
    session: Duration = Field(timedelta(hours=12), ge=timedelta(minutes=1), description="How long a sign-in lasts.")
    sso: SingleSignOn | None = None
