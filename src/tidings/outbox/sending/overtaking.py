"""Telling scattered unknown outcomes from a run of them, by the order in which one worker began its sends.

With hundreds in flight, a gateway that fails one in a hundred often fails three before any later answer is recorded.
"""

from collections.abc import Sequence
from heapq import nlargest

from tidings.model.outcomes import Result
from tidings.outbox.provider_state import Health
from tidings.outbox.sending.health import RUN

_RECENT_ATTEMPTS = 300
# A timeout is recorded so late that it is nearly always overtaken, even if most sends hang.
_MOST_UNKNOWN = 0.1


class Overtaking:
    """For one destination. A failure is overtaken once several sends that began after it have got through."""

    def __init__(self) -> None:
        # Several, since sends that begin together can reach a dying server in any order.
        self._latest_successes: list[int] = []
        # The failures that count as faults: each one's run, and its place. A set, since a commit may be tried again.
        self._faults: set[tuple[int | None, int]] = set()
        self._attempts = self._unknown = 0.0

    def note(self, ended: Sequence[tuple[int, Result]], health: Health) -> None:
        """Takes attempts by their place in the order, and takes back from `health` the faults that they overtake."""
        kept = min(_RECENT_ATTEMPTS / (self._attempts or 1), 1)
        self._attempts = self._attempts * kept + len(ended)
        self._unknown = self._unknown * kept + sum(result is Result.UNKNOWN for _, result in ended)
        successes = {place for place, result in ended if result is Result.SENT}
        self._latest_successes = nlargest(RUN, successes.union(self._latest_successes))
        of_this_run = {(run, place) for run, place in self._faults if run == health.run_from}
        self._faults = {(run, place) for run, place in of_this_run if not self.is_scattered(place)}
        health.faults = max(health.faults - len(of_this_run - self._faults), 0)

    def note_fault(self, place: int, health: Health) -> None:
        self._faults.add((health.run_from, place))

    def is_scattered(self, place: int) -> bool:
        is_overtaken = len(self._latest_successes) == RUN and place < self._latest_successes[-1]
        return is_overtaken and self._unknown <= _MOST_UNKNOWN * self._attempts
