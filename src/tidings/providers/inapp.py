"""In-app notices."""

from tidings.model.channels import INAPP
from tidings.model.outcomes import Message, Outcome, Result
from tidings.providers.base import Provider, ProviderSettings


class InAppProvider(Provider[ProviderSettings]):
    """The inbox is the store's own view of sent in-app deliveries, so there is nothing to hand over."""

    supported_channels = frozenset({INAPP})
    tried_against = "real"

    async def send(self, message: Message) -> Outcome:
        return Outcome(Result.SENT)
