"""The steps that a document declares, and which of them a rule fires on."""

from tidings.rules.checker.patterns import pattern_of
from tidings.rules.schema import RulesDocument, When


def declared_steps(rules: RulesDocument) -> list[When]:
    return [
        When(workflow=name, action=each.action, from_state=each.from_state, to_state=each.to_state)
        for name, workflow in rules.workflows.items()
        for each in workflow.transitions
    ]


def fires_on(when: When, step: When) -> bool:
    """A step that does not state where it starts matches rules that do."""
    wanted = pattern_of(when if step.from_state else when.model_copy(update={"from_state": None}))
    return all(part in (None, name) for part, name in zip(wanted, pattern_of(step), strict=True))
