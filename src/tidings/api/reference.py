"""The OpenAPI document, and a page drawn from it that has no script and loads nothing."""

import json
import re
from importlib.resources import files
from typing import Any

from fastapi import APIRouter, Request, Response
from fastapi.responses import HTMLResponse
from jinja2 import Environment, StrictUndefined
from markupsafe import Markup, escape

from tidings.api.context import OPEN, link
from tidings.api.openapi import Schema

_POLICY = "default-src 'none'; style-src 'unsafe-inline'; img-src data:; frame-ancestors 'none'"

router = APIRouter(dependencies=[OPEN], include_in_schema=False)


@router.get("/openapi.json")
def openapi_document(request: Request) -> Response:
    return Response(json.dumps(request.app.openapi()), media_type="application/json")


@router.get("/docs")
def reference_page(request: Request) -> Response:
    document = request.app.openapi()
    by_tag: dict[str, list[tuple[str, str, Schema]]] = {}
    for path, operations in document["paths"].items():
        for method, operation in operations.items():
            by_tag.setdefault(operation.get("tags", ["other"])[0], []).append((method.upper(), path, operation))
    environment = Environment(autoescape=True, undefined=StrictUndefined, trim_blocks=True)
    environment.filters |= {"kind": _kind, "prose": _prose}
    template = environment.from_string(files("tidings.api").joinpath("reference.html").read_text("utf-8"))
    page = template.render(document=document, by_tag=by_tag, json_link=link(request, "/openapi.json"))
    return HTMLResponse(page, headers={"Content-Security-Policy": _POLICY})


def _kind(schema: Any) -> Markup:
    """A schema in a few words, with links to those that it names."""
    if not isinstance(schema, dict):
        return Markup("any")
    if "$ref" in schema:
        return Markup('<a href="#{0}">{0}</a>').format(schema["$ref"].rpartition("/")[2])
    if choices := schema.get("anyOf") or schema.get("oneOf"):
        return Markup(" or ").join(map(_kind, choices))
    if "enum" in schema:
        return Markup(", ").join(Markup("<code>{}</code>").format(word) for word in schema["enum"])
    if schema.get("type") == "array":
        return Markup("list of ") + _kind(schema.get("items"))
    if isinstance(values := schema.get("additionalProperties"), dict):
        return Markup("map of ") + _kind(values)
    return escape(schema.get("format") or schema.get("type", "any"))


def _prose(text: str) -> Markup:
    return Markup(re.sub("`([^`]+)`", r"<code>\1</code>", escape(text)))
