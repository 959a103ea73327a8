from fastapi import Response

from tidings.console.guards import Reading, tenant_router

router = tenant_router()


@router.get("/")
def overview(visit: Reading) -> Response:
    return visit.page("base.html")
