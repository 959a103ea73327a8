"""Which tenants have people."""

from sqlalchemy import Connection, func, select

from tidings.store.tables import people


def sizes(connection: Connection) -> dict[str, int]:
    """How many people each tenant has, in the order of the tenants' names."""
    query = select(people.c.tenant, func.count()).group_by(people.c.tenant).order_by(people.c.tenant)
    return {tenant: size for tenant, size in connection.execute(query)}  # noqa: C416
