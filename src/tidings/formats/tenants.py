"""Which tenant a person or an event belongs to, when both the input and its reader may name one."""

from functools import lru_cache

from tidings.model.errors import InvalidInput
from tidings.model.names import DEFAULT_TENANT, checked_tenant, is_within


@lru_cache(maxsize=1024)
def tenant_within(stated: str | None, given: str | None) -> str:
    """The stated tenant, else the given one. Only `default` takes in tenants that are not its dotted children."""
    try:
        outer = checked_tenant(given or DEFAULT_TENANT)
        tenant = checked_tenant(stated) if stated else outer
    except ValueError as error:
        raise InvalidInput(f"tenant: {error}") from None
    if outer != DEFAULT_TENANT and not is_within(tenant, outer):
        raise InvalidInput(f"tenant: {tenant!r} is outside {outer!r}; correct it, or hand it in as its own tenant")
    return tenant
