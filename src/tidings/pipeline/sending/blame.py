"""Whether a reply that looks like a fault of the account is only about one recipient."""

from dataclasses import replace

from tidings.model.outcomes import Outcome, Result
from tidings.store.outbox import Claim

_REFUSED_IN_A_ROW = 3


class Blame:
    """Some gateways answer 403 or 404 for one barred number. That must not pause the provider for everyone else."""

    def __init__(self) -> None:
        self._has_sent = False
        self._refused: set[str | None] = set()

    def placed(self, claim: Claim, outcome: Outcome) -> Outcome:
        if outcome.result is Result.SENT:
            self._has_sent = True
            self._refused.clear()
        elif outcome.result is Result.ACCOUNT_FAULT and len(self._refused) < _REFUSED_IN_A_ROW:
            self._refused.add(claim.address)
            if (self._has_sent or claim.failures) and len(self._refused) < _REFUSED_IN_A_ROW and claim.address:
                return replace(outcome, only_this_recipient=True)
        return outcome
