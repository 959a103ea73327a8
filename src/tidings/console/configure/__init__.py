"""The pages on which rules are read and changed."""

from tidings.console.guards import tenant_router

router = tenant_router("configure")
