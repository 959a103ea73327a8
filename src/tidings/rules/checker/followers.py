"""Finds a link to end following in a text that goes to no follower."""

from collections.abc import Iterator

from tidings.model.mentions import texts_in
from tidings.rules.checker.facts import DocumentFacts
from tidings.rules.checker.findings import Code, Finding, warning
from tidings.rules.schema import UNFOLLOW_KEY
from tidings.rules.text_parts import parts_of


def check_followers(facts: DocumentFacts) -> Iterator[Finding]:
    """A text that other rules share may test for the link with `if`, so one rule to followers is enough."""
    rules = [rule for _, rule in facts.active]
    has_link = {one.template for one in rules if one.to.followers and (one.digest is None or one.digest.template)}
    used = {name for one in rules for name in (one.template, one.digest and one.digest.template) if name}
    for name in sorted(used - has_link) if not facts.is_partial else ():
        sources = texts_in([parts_of(text) for text in facts.document.templates.get(name, {}).values()])
        if any(f"recipient.{UNFOLLOW_KEY}" in source for source in sources):
            message = (
                f"Template '{name}' uses recipient.{UNFOLLOW_KEY}, which has a value only under a rule with "
                "`to: {followers: true}`, and not in a digest's own text. Remove it, or change the rule."
            )
            yield warning(Code.NO_FOLLOWERS, message, ("templates", name))
