"""A person's inbox, reached with a token that the host application mints for them."""

import asyncio
from collections.abc import AsyncIterator, Iterator
from dataclasses import dataclass
from typing import Annotated, Any

from fastapi import APIRouter, Depends, Header, Query, Request, Response
from fastapi.sse import EventSourceResponse, ServerSentEvent
from pydantic import Field
from pydantic_core import to_json

from tidings.api.context import JsonBody, RequirePermission, Sending, TheRuntime, bearer_of, checked, unauthorized
from tidings.api.live_inboxes import Watch
from tidings.api.openapi import INBOX_TOKEN, takes
from tidings.api.queries import NoBody, Paging, RowIdInPath
from tidings.inbox import notices
from tidings.inbox.notices import InboxPage, InboxToken, Notice, Reader, TokenLife
from tidings.model.errors import Unavailable
from tidings.model.names import Name, Tenant
from tidings.model.people import Holding
from tidings.model.strict import StrictModel
from tidings.process.event_loop import wait_at_most
from tidings.runtime import Runtime

PATH = "/v1/inbox"

# A stream reports changes to this many of the newest notices.
_WINDOW = 100
_TOKEN_CHECK_SECONDS = 20
_RECONNECT_MILLIS = 2000

router = APIRouter(tags=["inbox"])


class TokenRequest(StrictModel):
    person: Name
    tenant: Tenant | None = None
    roles: list[Holding] | None = Field(None, max_length=100, description="In place of those in the directory.")
    expires_in: TokenLife = notices.USUAL_TOKEN_LIFE


class InboxQuery(Paging):
    unread: bool = Field(False, description="Only those that are unread.")
    archived: bool = Field(False, description="Those in the archive, in place of the others.")


@dataclass(frozen=True, slots=True)
class Unread:
    unread: int


@dataclass(frozen=True)
class _HoldsToken(RequirePermission):
    # A browser's EventSource can set no header.
    also_in_query: bool = False
    scheme = INBOX_TOKEN

    async def __call__(self, request: Request) -> Reader:
        token = bearer_of(request) or (request.query_params.get("token") if self.also_in_query else None)
        reader = notices.reader_of_token(request.app.state.runtime, token) if token else None
        if reader is None:
            fault = "is not valid, or has expired" if token else "is needed, as `Authorization: Bearer TOKEN`"
            raise unauthorized(f"an inbox token {fault}; the host application mints one at POST {PATH}-tokens")
        return reader


TheReader = Annotated[Reader, Depends(_HoldsToken())]


@router.post(f"{PATH}-tokens", status_code=201, openapi_extra=takes(TokenRequest))
def mint_token(caller: Sending, runtime: TheRuntime, body: JsonBody) -> InboxToken:
    """A token for one person's inbox. Call it from your server, for a user whom you have signed in."""
    wanted = checked(TokenRequest, body)
    reader = notices.reader_of(runtime, caller.within(wanted.tenant).tenant, wanted.person, wanted.roles)
    return notices.new_token(runtime, reader, wanted.expires_in)


@router.get(PATH)
def list_notices(reader: TheReader, runtime: TheRuntime, query: Annotated[InboxQuery, Query()]) -> InboxPage:
    """The person's own notices and those shared with their roles, newest first."""
    return notices.page(
        runtime, reader, unread_only=query.unread, archived=query.archived, limit=query.limit, offset=query.offset
    )


@router.get(f"{PATH}/unread")
def count_unread(reader: TheReader, runtime: TheRuntime) -> Unread:
    """How many are unread or, if shared, still open."""
    return Unread(notices.unread_count(runtime, reader))


@router.post(f"{PATH}/read")
def mark_all_read(reader: TheReader, runtime: TheRuntime, _: NoBody) -> Unread:
    """Mark all of the person's own notices read. Shared ones stay open."""
    notices.mark_all_read(runtime, reader)
    return Unread(notices.unread_count(runtime, reader))


@router.post(PATH + "/{id}/read")
def mark_read(id: RowIdInPath, reader: TheReader, runtime: TheRuntime) -> Notice:
    """Mark one of the person's own notices read."""
    return notices.mark_read(runtime, reader, id)


@router.post(PATH + "/{id}/acknowledge")
def acknowledge(id: RowIdInPath, reader: TheReader, runtime: TheRuntime) -> Notice:
    """Close a notice for all who share it. `read_by` in the reply is whoever did so first."""
    return notices.acknowledge(runtime, reader, id)


@router.post(PATH + "/{id}/archive")
def archive(id: RowIdInPath, reader: TheReader, runtime: TheRuntime) -> Notice:
    """Put a notice away, for this person alone, and mark it read. A shared one must be acknowledged first."""
    return notices.archive(runtime, reader, id)


@router.post(PATH + "/{id}/unarchive")
def unarchive(id: RowIdInPath, reader: TheReader, runtime: TheRuntime) -> Notice:
    """Take a notice out of the archive."""
    return notices.unarchive(runtime, reader, id)


async def _window(runtime: Runtime, reader: Reader) -> InboxPage:
    """With the archive, so that a notice which comes out of it is not taken for a new one."""
    return await asyncio.to_thread(notices.page, runtime, reader, archived=None, limit=_WINDOW)


async def _open_stream(
    request: Request, response: Response, reader: Annotated[Reader, Depends(_HoldsToken(also_in_query=True))]
) -> AsyncIterator[tuple[Watch, InboxPage]]:
    """Runs before the reply starts, so that too many streams or an outage get an error status."""
    response.headers["Cache-Control"] = "no-store"
    with request.app.state.live.watching(reader) as watch:
        yield watch, await _window(request.app.state.runtime, reader)


@router.get(f"{PATH}/stream", response_class=EventSourceResponse)
async def stream_changes(
    request: Request,
    opened: Annotated[tuple[Watch, InboxPage], Depends(_open_stream)],
    runtime: TheRuntime,
    token: Annotated[str, Query(description="For EventSource, which can set no header.")] = "",
    last_event_id: Annotated[str, Header(description="Notices that came after this one are sent first.")] = "",
) -> AsyncIterator[ServerSentEvent]:
    """Server-sent events: `unread` at once and on change, `notice`, `read`, `archived`, and last `expired`."""
    watch, shown = opened
    yield ServerSentEvent(retry=_RECONNECT_MILLIS)
    for event in _opening(shown, last_event_id):
        yield event
    while not request.app.state.live.closed:
        await wait_at_most(watch.changed, _TOKEN_CHECK_SECONDS)
        if notices.reader_of_token(runtime, bearer_of(request) or token) is None:
            yield _event("expired", {})
            return
        if not watch.changed.is_set():
            continue
        watch.changed.clear()
        try:
            now = await _window(runtime, watch.reader)
        except Unavailable:
            # The next poll that succeeds then finds a difference, and wakes this stream again.
            watch.version = None
            continue
        for event in _differences(shown, now):
            yield event
        shown = now


def _opening(page: InboxPage, last_id: str) -> Iterator[ServerSentEvent]:
    ids = [str(notice.id) for notice in page.items]
    missed = page.items[: ids.index(last_id) if last_id in ids else None] if last_id else []
    yield from (_event("notice", notice, notice.id) for notice in reversed(missed) if not notice.archived)
    # With an id, a browser that reconnects says where it left off even if no notice had come yet.
    yield _event("unread", Unread(page.unread), page.items[0].id if page.items else 0)


def _differences(before: InboxPage, now: InboxPage) -> Iterator[ServerSentEvent]:
    known = {notice.id: notice for notice in before.items}
    # An old notice moves up into the window when a newer one is erased.
    oldest = (before.items[-1].created_at, before.items[-1].id) if len(known) == _WINDOW else None
    for notice in reversed(now.items):
        if notice.id not in known and (oldest is None or (notice.created_at, notice.id) > oldest):
            yield _event("notice", notice, notice.id)
        elif notice.id in known and known[notice.id].read_at != notice.read_at:
            yield _event("read", notice)
        if notice.archived != (notice.id in known and known[notice.id].archived):
            yield _event("archived", notice)
    if now.unread != before.unread:
        yield _event("unread", Unread(now.unread))


def _event(name: str, data: Any, event_id: int | None = None) -> ServerSentEvent:
    """As ASCII, since some clients also break lines at characters that JSON may leave bare."""
    text = to_json(data, ensure_ascii=True).decode()
    return ServerSentEvent(event=name, raw_data=text, id=None if event_id is None else str(event_id))
