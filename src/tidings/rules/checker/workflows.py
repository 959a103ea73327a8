"""Checks of the declared workflows."""

from collections.abc import Iterator
from dataclasses import dataclass

from tidings.rules.checker.facts import Facts
from tidings.rules.checker.findings import Code, Finding, warning
from tidings.rules.checker.patterns import UNSTATED, is_nobody, pattern_of, patterns_matching, with_from_state
from tidings.rules.schema import RulesDocument, When
from tidings.rules.wording import describe_when


@dataclass(frozen=True, slots=True)
class SilentTransition:
    workflow: str
    action: str
    from_state: str | None
    to_state: str | None

    def __str__(self) -> str:
        return describe_when(
            When(workflow=self.workflow, action=self.action, from_state=self.from_state, to_state=self.to_state)
        )


def silent_transitions(rules: RulesDocument) -> list[SilentTransition]:
    """The declared transitions that tell nobody. Unknown, and so none, while a parent's rules are not merged in."""
    if rules.extends:
        return []
    heard = {
        pattern_of(rule.when)
        for rule in rules.rules
        if rule.active and not is_nobody(rule.to.role or rule.to.participant)
    }
    heard |= {with_from_state(pattern, UNSTATED) for pattern in heard}
    return [
        SilentTransition(name, transition.action, transition.from_state, transition.to_state)
        for name, workflow in rules.workflows.items()
        for transition in workflow.transitions
        if heard.isdisjoint(patterns_matching(name, transition))
    ]


def check_states(facts: Facts) -> Iterator[Finding]:
    for name, workflow in facts.document.workflows.items():
        is_listed = workflow.states is not None
        states = set(workflow.states or (each.to_state for each in workflow.transitions if each.to_state))
        known = {state.casefold() for state in states}
        for place, transition in enumerate(workflow.transitions):
            for key, verb in (("from_state", "starts from"), ("to_state", "leads to")):
                state = getattr(transition, key)
                if state is None or state.casefold() in known:
                    continue
                advice = facts.suggest(state, states)
                # Without a list, a state that nothing leads to may be where cases begin, unless it looks like a slip.
                if is_listed or advice:
                    cause = "is not one of its states" if is_listed else "no transition leads to"
                    fix = "If the name is right, list it in `states`."
                    message = f"Workflow '{name}': {transition.action} {verb} '{state}', which {cause}.{advice} {fix}"
                    yield warning(Code.UNKNOWN_STATE, message, ("workflows", name, "transitions", place, key))
