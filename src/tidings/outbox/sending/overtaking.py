"""Telling scattered unknown outcomes from a run of them, by the order in which one worker began its sends.

With hundreds in flight, a gateway that fails one in a hundred often fails three before any later answer is recorded.
"""

from collections.abc import Iterable
from heapq import nlargest
from itertools import chain

from tidings.outbox.provider_state import Health
from tidings.outbox.sending.health import RUN


class Overtaking:
    """For one destination. A failure is overtaken once several sends that began after it have got through."""

    def __init__(self) -> None:
        # Several, since sends that begin together can reach a dying server in any order.
        self._latest_successes: list[int] = []
        # The failures that count as faults: each one's run, and its place in the order.
        self._faults: list[tuple[int | None, int]] = []

    def note_successes(self, places: Iterable[int], health: Health) -> None:
        """Takes back from `health` the faults that they overtake."""
        self._latest_successes = nlargest(RUN, chain(self._latest_successes, places))
        of_this_run = [(run, place) for run, place in self._faults if run == health.run_from]
        self._faults = [(run, place) for run, place in of_this_run if not self.has_overtaken(place)]
        health.faults -= len(of_this_run) - len(self._faults)

    def note_fault(self, place: int, health: Health) -> None:
        self._faults.append((health.run_from, place))

    def has_overtaken(self, place: int) -> bool:
        return len(self._latest_successes) == RUN and place < self._latest_successes[-1]
