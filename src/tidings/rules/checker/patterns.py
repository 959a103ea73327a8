"""A rule's `when` as a key, so that matching is a look-up and not a walk over every transition."""

from collections.abc import Iterator
from itertools import product

from tidings.rules.schema import Transition, When

# Workflow, action, from_state and to_state, in folded case. None is any.
Pattern = tuple[str | None, ...]
# The from_state of a transition that states none. Its events match a rule with any from_state.
UNSTATED = ""


def folded(name: str | None) -> str | None:
    return name and name.casefold()


def pattern_of(when: When) -> Pattern:
    return folded(when.workflow), folded(when.action), folded(when.from_state), folded(when.to_state)


def with_from_state(pattern: Pattern, from_state: str | None) -> Pattern:
    return *pattern[:2], from_state, pattern[3]


def patterns_matching(workflow: str, transition: Transition) -> Iterator[Pattern]:
    exact = workflow, transition.action, transition.from_state or UNSTATED, transition.to_state
    return widened(tuple(map(folded, exact)))


def widened(pattern: Pattern) -> Iterator[Pattern]:
    """The pattern, and each way of leaving some of it open."""
    return product(*((None,) if part is None else (part, None) for part in pattern))


def is_nobody(name: str | None) -> bool:
    return folded(name) in ("auto_escalate", "system")
