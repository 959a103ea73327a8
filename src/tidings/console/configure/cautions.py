"""What the checker cannot say of a change, since it sees one document, and no providers or other tenants."""

from collections.abc import Iterator

from tidings.console.configure.desk import Desk
from tidings.console.wording import channel_name, counted
from tidings.model.channels import INAPP
from tidings.model.names import lineage
from tidings.rules.checker.facts import templates_of
from tidings.rules.editing import parts_of
from tidings.rules.schema import RulesDocument


def cautions(desk: Desk, new: RulesDocument) -> list[str]:
    return [*_channels_without_a_provider(desk, new), *_html_left_behind(desk.rules, new), *_needs_of_heirs(desk, new)]


def _routes(rules: RulesDocument) -> set[tuple[str, str]]:
    return {(rule.id, channel) for rule in rules.rules if rule.active for channel in rule.channels}


def _channels_without_a_provider(desk: Desk, new: RulesDocument) -> Iterator[str]:
    for channel in sorted({channel for _, channel in _routes(new) - _routes(desk.rules)} - {INAPP}):
        if not desk.visit.runtime.providers.route(desk.visit.tenant, channel):
            yield f"No provider sends {channel_name(channel)} for this tenant yet, so those messages will not go out."


def _html_left_behind(old: RulesDocument, new: RulesDocument) -> Iterator[str]:
    for name, template in new.templates.items():
        for locale, text in template.items():
            was, now = parts_of(old.templates.get(name, {}).get(locale)), parts_of(text)
            kept = [owner for (owner, part), html in now.items() if part == "html" and was.get((owner, part)) == html]
            if any(was.get((owner, "body")) != now.get((owner, "body")) for owner in kept):
                yield f"The message of '{name}' ({locale}) changes but its HTML does not. Mail programs show the HTML."


def _needs_of_heirs(desk: Desk, new: RulesDocument) -> Iterator[str]:
    """They are counted and not named, since this tenant's administrator may have no role in them."""
    texts = desk.rules.templates.keys() - new.templates.keys()
    rules = {rule.id for rule in desk.rules.rules} - {rule.id for rule in new.rules}
    if not texts and not rules:
        return
    revisions = desk.visit.runtime.configuration().revisions
    heirs = [one.rules for name, one in revisions.items() if desk.visit.tenant in lineage(name)[1:]]
    hurt = [heir for heir in heirs if heir.extends and _builds_on(heir, rules, texts - heir.templates.keys())]
    if hurt:
        yield (
            f"The rules of {counted(len(hurt), 'tenant')} below this one build on a rule or text that goes away, and"
            " may stop sending. Switching the rule off instead keeps it for them."
        )


def _builds_on(heir: RulesDocument, rules: set[str], texts: set[str]) -> bool:
    amends = any(each["id"] in rules or each.get("template") in texts for each in heir.amendments)
    return amends or any(name in texts for rule in heir.rules for name in templates_of(rule))
