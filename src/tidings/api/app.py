"""The HTTP application."""

from functools import cache
from importlib.metadata import version
from urllib.parse import unquote, urlsplit

from fastapi import Depends, FastAPI, Request

from tidings.api import bridge, callbacks, campus, preferences, problems
from tidings.api.context import guarded_routes
from tidings.api.edge import Edge
from tidings.api.keyring import Keyring
from tidings.pipeline.access import Forbidden
from tidings.pipeline.runtime import Runtime

_PARTS = (callbacks, preferences, bridge, campus)


def create_api(runtime: Runtime) -> FastAPI:
    """Without the console, which `tidings.server.create_app` adds."""

    @cache
    def unguarded() -> set[int]:
        return {id(route.original_route) for route, guard in guarded_routes(app) if guard is None}

    async def closed_unless_guarded(request: Request) -> None:
        if id(request.scope["route"]) in unguarded():
            raise Forbidden("this route does not say who may use it, so nobody may")

    app = FastAPI(
        title="Tidings",
        version=version("tidings"),
        openapi_url=None,
        # Such a redirect names the host that the proxy spoke to, not the one that the client knows.
        redirect_slashes=False,
        dependencies=[Depends(closed_unless_guarded)],
    )
    app.state.runtime = runtime
    app.state.keyring = Keyring(runtime)
    problems.install(app)
    for part in _PARTS:
        app.include_router(part.router)
    app.add_middleware(Edge, prefix=prefix_of(runtime))
    return app


def prefix_of(runtime: Runtime) -> str:
    return unquote(urlsplit(runtime.settings.public_url or "").path)
