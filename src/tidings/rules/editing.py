"""Edits a tenant's rules. The caller gives the result that it wants, and `Draft` writes the smallest change.

Under `extends: parent` only what differs from the parent is stated, so the parent's other changes keep arriving.
"""

from collections.abc import Collection, Mapping
from typing import Any

from tidings.model.errors import InvalidInput, NotFound
from tidings.rules.checker.facts import templates_of
from tidings.rules.merge import merge, merged_text
from tidings.rules.schema import Rule, RulesDocument, Transition, When, Workflow
from tidings.rules.steps import declared_steps, fires_on, folded, pattern_of
from tidings.rules.text_parts import Parts, Written, parts_of, text_of
from tidings.rules.text_schema import LocaleText, Template
from tidings.rules.topics import Limit, Topic
from tidings.rules.wording import describe_audience, describe_when

_WHOLE_RULE = {"to", "channels", "template"}


def users_of(rules: RulesDocument, template: str) -> list[Rule]:
    return [rule for rule in rules.rules if template in (*templates_of(rule), rules.summary_template(rule))]


def rule_named(rules: RulesDocument, name: str) -> Rule:
    for rule in rules.rules:
        if rule.id == name:
            return rule
    raise NotFound(f"there is no rule '{name}'; it may have been removed")


def unused_name(wanted: str, taken: Collection[str]) -> str:
    names = (wanted if number == 1 else f"{wanted}-{number}" for number in range(1, len(taken) + 2))
    return next(name for name in names if name not in taken)


class Draft:
    """`own` is the tenant's document, and `parent` what it would inherit. With no `own`, the draft extends `parent`."""

    def __init__(self, own: RulesDocument | None, parent: RulesDocument | None) -> None:
        self.written: Written = own.as_written() if own else {"extends": "parent"} if parent else {}
        self._parent = parent if parent and self.written.get("extends") else RulesDocument()

    def effective(self) -> RulesDocument:
        document = RulesDocument.model_validate(self.written)
        return merge(self._parent, document) if document.extends else document

    def put_rule(self, rule: Rule, replacing: str | None = None) -> None:
        """Adds the rule, or changes the one of the id `replacing` where it stands."""
        rules = self.effective()
        old = None if replacing is None else rule_named(rules, replacing)
        if rule.id != replacing and any(other.id == rule.id for other in rules.rules):
            raise InvalidInput(f"A rule named '{rule.id}' exists already. Edit that one, or choose another name.")
        _refuse_duplicate(rule, old, rules)
        self._write_rule(rule, replacing)
        if old:
            self._drop_unused_templates(old)

    def put_all(self, wanted: RulesDocument) -> None:
        """Makes these the rules in force, except that nothing inherited can be taken away."""
        now = self.effective()
        settings = set(RulesDocument.model_fields) - {"tenant", "extends", "rules", "templates", "workflows"}
        stated = wanted.model_dump(mode="json", include=settings, exclude_unset=True)
        self.put_settings(RulesDocument.model_validate(wanted.model_dump(mode="json", include=settings) | stated))
        places = {rule.id: place for place, rule in enumerate(wanted.rules)}
        for rule in now.rules:
            if rule.id not in places and (own := self._own(rule.id)):
                self._replace(own, None)
        for rule in wanted.rules:
            if rule not in now.rules:
                self._write_rule(rule, rule.id)
        if [rule.id for rule in self.effective().rules] != list(places):
            self.written.get("rules", []).sort(key=lambda entry: places.get(entry["id"], -1))
        for heading in ("templates", "workflows"):
            for name in getattr(now, heading).keys() - getattr(wanted, heading).keys():
                self._put_in(heading, name, None)
        self.put_templates(wanted.templates)
        for name, workflow in wanted.workflows.items():
            self.put_workflow(name, workflow)

    def _write_rule(self, rule: Rule, replacing: str | None) -> None:
        inherited, own = self._inherited(replacing), self._own(replacing)
        if inherited and rule.id != replacing:
            raise InvalidInput(f"Rule '{replacing}' is inherited, so it keeps its name.")
        entry = _keeping_unchanged_keys(own if own and own.keys() >= _WHOLE_RULE else {}, rule)
        if inherited and not (own and own.keys() >= _WHOLE_RULE):
            amendment = _amendment(inherited, rule)
            # With all three of these keys it would be read as a whole rule, and lose the parent's others.
            entry = entry if amendment.keys() >= _WHOLE_RULE else amendment
        self._replace(own, entry if len(entry) > 1 else None)

    def switch_rule(self, name: str, active: bool) -> None:
        self.put_rule(rule_named(self.effective(), name).model_copy(update={"active": active}), name)

    def remove_rule(self, name: str) -> None:
        """Its text goes too, unless another rule uses it. An inherited rule becomes the parent's again."""
        own = self._own(name)
        if own is None and self._inherited(name):
            raise InvalidInput(f"Rule '{name}' is inherited, so it cannot be removed here. Switch it off instead.")
        old = next((rule for rule in self.effective().rules if rule.id == name), None)
        if own is None:
            raise NotFound(f"there is no rule '{name}'; it may have been removed")
        self._replace(own, None)
        if old:
            self._drop_unused_templates(old)

    def move_rule_up(self, name: str) -> None:
        names = [rule.id for rule in self.effective().rules if not self._inherited(rule.id)]
        if name not in names[1:]:
            raise InvalidInput(f"Rule '{name}' cannot move up. Inherited rules keep their order, and come first.")
        listed = self.written["rules"]
        here, there = (listed.index(self._own(each)) for each in (name, names[names.index(name) - 1]))
        listed[here], listed[there] = listed[there], listed[here]

    def put_template(self, name: str, template: Template) -> None:
        self.put_templates({name: template})

    def put_templates(self, templates: Mapping[str, Template]) -> None:
        in_force = self.effective().templates
        for name, template in templates.items():
            now, inherited = in_force.get(name, {}), self._parent.templates.get(name, {})
            own = dict(self.written.get("templates", {}).get(name, {}))
            for locale in {**template, **now}:
                wanted = parts_of(template.get(locale))
                if wanted != parts_of(now.get(locale)):
                    _put(own, locale, text_of(_overlay(parts_of(inherited.get(locale)), wanted)) or None)
            self._put_in("templates", name, own or None)

    def remove_template(self, name: str) -> None:
        """An inherited text becomes the parent's again."""
        if name not in self.written.get("templates", {}):
            raise NotFound(f"this tenant has no text '{name}' of its own")
        if name not in self._parent.templates and (users := users_of(self.effective(), name)):
            raise InvalidInput(f"Rule '{users[0].id}' uses this text. Give it another first, or remove it.")
        self._put_in("templates", name, None)

    def put_workflow(self, name: str, workflow: Workflow) -> None:
        if self.effective().workflows.get(name) != workflow:
            self._put_in("workflows", name, workflow.model_dump(mode="json", exclude_defaults=True))

    def remove_workflow(self, name: str) -> None:
        if name not in self.written.get("workflows", {}):
            raise NotFound(f"this tenant has no workflow '{name}' of its own")
        self._put_in("workflows", name, None)

    def put_settings(self, wanted: RulesDocument) -> None:
        """Takes the single keys, `roles` and `vars` that `wanted` states."""
        keys = wanted.model_fields_set
        now, inherited = (each.model_dump(mode="json", include=keys) for each in (self.effective(), self._parent))
        stated = wanted.as_written()
        for key, value in wanted.model_dump(mode="json", include=keys).items():
            if value == now[key]:
                continue
            if key == "topics":
                self.put_topics(self._parent.topics | wanted.topics)
            elif key == "vars":
                own = {
                    name: value.get(name)
                    for name in inherited[key] | value
                    if value.get(name) != inherited[key].get(name)
                }
                _put(self.written, key, own or None)
            elif key == "roles":
                _put(self.written, key, [role for role in value if role not in inherited[key]] or None)
            elif value == inherited[key] and (value is None or "extends" in self.written):
                self.written.pop(key, None)
            else:
                self.written[key] = stated[key]

    def put_topics(self, wanted: Mapping[str, Topic]) -> None:
        """Of an inherited topic, only the keys that differ are stated."""
        now = self.effective().topics
        for name in (name for name in {**now, **wanted} if now.get(name) != wanted.get(name)):
            inherited, topic = self._parent.topics.get(name), wanted.get(name)
            if topic is None and inherited:
                raise InvalidInput(f"Topic '{name}' is inherited, so it cannot be removed here.")
            base = inherited or Topic()
            own = {
                key: value.model_dump(mode="json", exclude_defaults=True) if isinstance(value, Limit) else value
                for key, value in topic or ()
                if value != getattr(base, key)
            }
            self._put_in("topics", name, own if own or (topic and not inherited) else None)

    def add_role(self, role: str) -> None:
        if role not in self.effective().roles:
            self.written.setdefault("roles", []).append(role)

    def add_step(self, when: When) -> None:
        """Adds the step to the workflow that it names, or else to the first. Does nothing if that is not declared."""
        rules = self.effective()
        name = next((name for name in rules.workflows if folded(when.workflow) in (None, folded(name))), None)
        if name and when.action and not any(fires_on(when, step) for step in declared_steps(rules)):
            step = Transition(action=when.action, from_state=when.from_state, to_state=when.to_state)
            workflow = rules.workflows[name]
            self.put_workflow(name, workflow.model_copy(update={"transitions": [*workflow.transitions, step]}))

    def stand_alone(self) -> None:
        """Takes a copy of all that is inherited, and follows the parent no longer."""
        self.written = {key: value for key, value in self.effective().as_written().items() if value is not None}
        self._parent = RulesDocument()

    def _inherited(self, name: str | None) -> Rule | None:
        return next((rule for rule in self._parent.rules if rule.id == name), None)

    def _own(self, name: str | None) -> Written | None:
        return next((entry for entry in self.written.get("rules", []) if entry["id"] == name), None)

    def _replace(self, old: Written | None, new: Written | None) -> None:
        listed = self.written.get("rules", [])
        place = listed.index(old) if old else len(listed)
        listed[place : place + 1] = [new] if new else []
        _put(self.written, "rules", listed or None)

    def _put_in(self, heading: str, name: str, value: Written | None) -> None:
        entries = self.written.get(heading, {})
        _put(entries, name, value)
        _put(self.written, heading, entries or None)

    def _drop_unused_templates(self, rule: Rule) -> None:
        rules = self.effective()
        for name in templates_of(rule):
            if not users_of(rules, name):
                self._put_in("templates", name, None)


def _put(mapping: Written, key: str, value: object) -> None:
    if value is None:
        mapping.pop(key, None)
    else:
        mapping[key] = value


def _dumped(rule: Rule, *, without_defaults: bool = False) -> Written:
    return rule.model_dump(mode="json", by_alias=True, exclude_defaults=without_defaults)


def _keeping_unchanged_keys(own: Written, rule: Rule) -> Written:
    """The rule, with each key that did not change as its author wrote it."""
    was, now = _dumped(Rule.model_validate(own)) if own else {}, _dumped(rule)
    return _dumped(rule, without_defaults=True) | {key: value for key, value in own.items() if was[key] == now[key]}


def _amendment(inherited: Rule, rule: Rule) -> Written:
    was, brief = _dumped(inherited), _dumped(rule, without_defaults=True)
    brief.setdefault("when", {})
    return {"id": rule.id} | {key: brief.get(key, value) for key, value in _dumped(rule).items() if value != was[key]}


def _overlay(inherited: Parts, wanted: Parts) -> dict[tuple[str | None, str], Any]:
    """The parts that differ from the parent's text. A null removes an inherited part."""
    stated = {
        key: wanted.get(key, [] if key[1] == "parameters" else None)
        for key in inherited | wanted
        if wanted.get(key) != inherited.get(key)
    }
    # A merge drops the inherited parts that would hide new words, so those that are still wanted are stated too.
    for _ in wanted:
        texts = (LocaleText.model_validate(text_of(parts)) for parts in (inherited, stated))
        merged = parts_of(merged_text(*texts))
        if merged == wanted:
            break
        stated |= {key: wanted.get(key) for key in merged | wanted if merged.get(key) != wanted.get(key)}
    return stated


def _audience_and_condition(rule: Rule) -> tuple[object, ...]:
    to = rule.to
    return (
        folded(to.participant),
        folded(to.role),
        to.person,
        to.followers,
        to.scope,
        to.assignee_only,
        to.include_parents,
        rule.condition,
    )


def _triggers(rule: Rule, steps: list[When]) -> tuple[object, ...]:
    """Two ways of naming the same declared steps count as one."""
    when = [step for step in steps if fires_on(rule.when, step)] or pattern_of(rule.when)
    return when, rule.if_still_after, rule.at, rule.before, rule.after


def _refuse_duplicate(rule: Rule, old: Rule | None, rules: RulesDocument) -> None:
    """Refuses a rule with the trigger, audience and channel of another, since only the first would be sent.

    Duplicates that existed before the edit are left for the checker to report.
    """
    steps = declared_steps(rules)

    def is_duplicate(other: Rule) -> bool:
        return (
            other.active
            and _audience_and_condition(other) == _audience_and_condition(rule)
            and _triggers(other, steps) == _triggers(rule, steps)
        )

    had = old.channels if old and is_duplicate(old) else []
    for other in rules.rules:
        both = [channel for channel in rule.channels if channel in other.channels and channel not in had]
        if both and rule.active and other is not old and is_duplicate(other):
            raise InvalidInput(
                f"Rule '{other.id}' already tells {describe_audience(rule.to)} by {', '.join(both)}"
                f" on {describe_when(rule.when)}. Edit that rule, or choose another audience or channel."
            )
