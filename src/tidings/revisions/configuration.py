"""The rules and administrators' settings that are in force, read from the store and kept until they change."""

from collections.abc import Mapping
from copy import copy
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from sqlalchemy import Connection

from tidings.db import options
from tidings.db.database import Database
from tidings.model.names import is_within, lineage
from tidings.model.time import Clock, Millis
from tidings.planning.plan import Planner
from tidings.providers.overrides import DESTINATIONS
from tidings.revisions import revision_rows
from tidings.revisions.revision import Master, Revision
from tidings.rules.merge import merge
from tidings.rules.schema import RulesDocument

if TYPE_CHECKING:
    from tidings.rules.checker import Finding


class Configuration:
    """A snapshot, which is replaced when `edition` changes. Documents are parsed when a tenant first needs them."""

    def __init__(self, connection: Connection, edition: object) -> None:
        self.edition = edition
        self.revisions = revision_rows.newest(connection)
        self._settings = options.settings(connection)
        self._planners: dict[str | None, Planner] = {None: Planner(None)}
        self._owners: dict[str, str | None] = {}
        self._findings: dict[str, list[Finding]] = {}

    def revision(self, tenant: str) -> Revision | None:
        """The tenant's own, else its nearest ancestor's."""
        if tenant not in self._owners:
            self._owners[tenant] = next((owner for owner in lineage(tenant) if owner in self.revisions), None)
        owner = self._owners[tenant]
        return None if owner is None else self.revisions[owner]

    def planner(self, tenant: str | None) -> Planner:
        """For None, one without rules."""
        revision = self.revision(tenant) if tenant else None
        if revision is None:
            return self._planners[None]
        if revision.tenant not in self._planners:
            parent = self.parent_rules(revision.tenant) if revision.rules.extends else None
            self._planners[revision.tenant] = Planner(merge(parent, revision.rules) if parent else revision.rules)
        return self._planners[revision.tenant]

    def rules(self, tenant: str) -> RulesDocument | None:
        """The rules that apply to the tenant's events, merged where they extend a parent's."""
        return self.planner(tenant).rules

    def findings(self, tenant: str) -> list["Finding"]:
        """What the checker says today of the rules in force. An upgrade or a parent's change can bring errors."""
        # Imported late, since most commands do not check.
        from tidings.rules.checker import check

        revision, rules = self.revision(tenant), self.rules(tenant)
        if revision is None or rules is None:
            return []
        if revision.tenant not in self._findings:
            self._findings[revision.tenant] = check(rules)
        return self._findings[revision.tenant]

    def parent_rules(self, tenant: str) -> RulesDocument | None:
        ancestors = lineage(tenant)[1:]
        return self.rules(ancestors[0]) if ancestors else None

    def proposing(self, tenant: str, rules: RulesDocument) -> "Configuration":
        """What would be in force, for the tenant and for those that inherit from it, if it saved these rules."""
        number = self.revisions[tenant].number + 1 if tenant in self.revisions else 1
        return self.replacing({tenant: Revision(tenant, number, revision_rows.encode(rules), None, "", "", 0)})

    def replacing(self, revisions: Mapping[str, Revision | None]) -> "Configuration":
        """With other revisions for some tenants. With None, a tenant has no rules of its own."""
        other = copy(self)
        other.revisions = {tenant: one for tenant, one in {**self.revisions, **revisions}.items() if one}
        other._planners, other._owners, other._findings = {None: self._planners[None]}, {}, {}
        return other

    def setting(self, tenant: str, name: str) -> Any:
        """An administrator's setting for exactly this tenant, or None."""
        return self._settings.get((tenant, options.SETTING + name))

    def destination(self, tenant: str, provider: str) -> str:
        """Names the server that the tenant's messages go to: `provider`, or `provider@owner` for a tenant's own URL."""
        overrides = self.provider_overrides(tenant, provider)
        if not overrides or overrides.keys().isdisjoint(DESTINATIONS):
            return provider
        owner = next(owner for owner in lineage(tenant) if self.setting(owner, f"provider:{provider}"))
        return f"{provider}@{owner}"

    def is_overridden(self, provider: str) -> bool:
        """By any tenant."""
        return any(name == f"{options.SETTING}provider:{provider}" for _, name in self._settings)

    def provider_overrides(self, tenant: str, provider: str) -> dict[str, Any] | None:
        """Those of the tenant, else of its nearest dotted ancestor."""
        if not self._settings:
            return None
        owners = (owner for owner in lineage(tenant) if is_within(tenant, owner))
        return next(filter(None, (self.setting(owner, f"provider:{provider}") for owner in owners)), None)


@dataclass(kw_only=True)
class RulesStore:
    database: Database
    clock: Clock
    # By tenant.
    masters: dict[str, Master] = field(default_factory=dict)
    _configuration: Configuration | None = None

    def now(self) -> Millis:
        return self.clock.now()

    def revision(self, tenant: str, number: int) -> Revision | None:
        with self.database.read() as connection:
            return revision_rows.get(connection, tenant, number)

    def last_configuration(self) -> Configuration:
        """The one that was read last. It makes no query, so a provider may call it while sending."""
        return self._configuration or self.configuration()

    def configuration(self, connection: Connection | None = None) -> Configuration:
        """What is in force at this moment. It costs one lookup unless something has changed."""
        if connection is None:
            with self.database.read() as own:
                return self.configuration(own)
        edition = options.edition(connection)
        current = self._configuration
        if current is None or current.edition != edition:
            current = self._configuration = Configuration(connection, edition)
        return current
