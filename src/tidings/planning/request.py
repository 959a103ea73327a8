"""What one call to plan an event was given."""

from collections.abc import Callable
from dataclasses import dataclass, field

from tidings.model.directory import Directory
from tidings.model.people import Person
from tidings.model.plans import Reminder, Story
from tidings.model.time import Millis

Adjust = Callable[[list[Person]], list[Person]]


@dataclass(frozen=True, slots=True)
class Request:
    directory: Directory
    secret: bytes = field(repr=False)
    now: Millis
    story: Story
    reminder: Reminder | None
    adjust: Adjust | None

    def adjusted(self, people: list[Person]) -> list[Person]:
        return self.adjust(people) if self.adjust and people else people
