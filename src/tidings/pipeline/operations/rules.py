"""Saving a tenant's rules as a new revision."""

from dataclasses import dataclass

from tidings.model.errors import Conflict
from tidings.pipeline.runtime import Runtime
from tidings.rules.schema import RulesDocument
from tidings.store import audit, revisions
from tidings.store.database import take_turn
from tidings.store.revisions import Revision


@dataclass(frozen=True, slots=True)
class Standing:
    """What a tenant has now, which a new document is checked against."""

    # The tenant's own, if it has one.
    revision: Revision | None
    # What its events meet, inherited or merged; and what `extends: parent` would build on.
    effective: RulesDocument | None
    parent: RulesDocument | None

    @property
    def number(self) -> int:
        return self.revision.number if self.revision else 0


def standing(runtime: Runtime, tenant: str) -> Standing:
    configuration = runtime.configuration()
    return Standing(
        configuration.revisions.get(tenant), configuration.rules(tenant), configuration.parent_rules(tenant)
    )


def is_same(revision: Revision | None, rules: RulesDocument) -> bool:
    return revision is not None and revision.rules.as_written() == rules.as_written()


def save(
    runtime: Runtime,
    tenant: str,
    rules: RulesDocument,
    *,
    based_on: int,
    origin: str,
    author: str,
    source_text: str | None = None,
) -> Revision:
    """Stores checked rules if `based_on` (0 for none) is still the tenant's newest revision, else raises `Conflict`.

    Saving what is there already makes no revision, and returns the current one.
    """
    for guard in runtime.rule_guards:
        guard(tenant, rules, origin)
    with runtime.database.write() as connection:
        take_turn(connection, f"rules:{tenant}")
        current = next(iter(revisions.history(connection, tenant, 1)), None)
        if current and is_same(current, rules):
            return current
        if (current.number if current else 0) != based_on:
            raise Conflict(f"the rules of {tenant} have changed since revision {based_on}; read them again")
        revision = Revision(tenant, based_on + 1, revisions.encode(rules), source_text, origin, author, runtime.now())
        revisions.add(connection, revision)
        audit.record(
            connection, tenant, author, "rules.save", f"revision {revision.number}, by {origin}", runtime.now()
        )
    return revision
