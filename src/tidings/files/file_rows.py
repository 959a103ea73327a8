"""Stored files, and what keeps each of them."""

import json
from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

from sqlalchemy import ColumnElement, Connection, exists, select, text

from tidings.db import bulk, erased_pages
from tidings.db.database import advisory_lock
from tidings.events.tables import events
from tidings.files.tables import file_parts, file_uses
from tidings.model.files import File
from tidings.model.names import is_within, lineage
from tidings.model.time import Millis

UPLOAD = 0
PART_BYTES = 256 * 1024

_RENEWED = "ON CONFLICT (event_seq, id) DO UPDATE SET kept_until = excluded.kept_until"
_other = file_uses.alias("other")
_UNUSED_UPLOAD = (file_uses.c.event_seq == UPLOAD) & ~exists().where(
    _other.c.digest == file_uses.c.digest, _other.c.event_seq > UPLOAD
)


class Use(NamedTuple):
    event_seq: int
    id: str
    tenant: str
    digest: str
    filename: str
    content_type: str
    size: int
    kept_until: Millis | None = None

    @property
    def file(self) -> File:
        return File(self.id, self.filename, self.content_type, self.size)


def add(connection: Connection, uses: Sequence[Use], contents: Mapping[str, bytes]) -> None:
    """`contents` is by digest. A use whose bytes are neither given nor stored any longer is left out."""
    advisory_lock(connection, "files")
    first_parts = select(file_parts.c.digest).filter_by(number=0)
    stored = set(connection.scalars(first_parts.where(file_parts.c.digest.in_({use.digest for use in uses}))))
    for digest in contents.keys() - stored:
        content = contents[digest]
        for number, start in enumerate(range(0, len(content), PART_BYTES)):
            part = {"digest": digest, "number": number, "content": content[start : start + PART_BYTES]}
            connection.execute(file_parts.insert(), part)
    whole = {use[:2]: use for use in uses if use.digest in stored or use.digest in contents}
    bulk.insert(connection, file_uses, Use._fields, list(whole.values()), _RENEWED)


def find(connection: Connection, tenant: str, file_id: str) -> Use | None:
    """A tenant has its own files and its dotted parents'. An id names one tenant's file, so any one use will do."""
    row = connection.execute(select(file_uses).filter_by(id=file_id).limit(1)).first()
    return Use._make(row) if row and is_within(tenant, row.tenant) else None


def of_event(connection: Connection, seq: int) -> list[Use]:
    return list(map(Use._make, connection.execute(select(file_uses).filter_by(event_seq=seq))))


def events_with_files(connection: Connection, seqs: Collection[int]) -> set[int]:
    return set(connection.scalars(select(file_uses.c.event_seq).where(file_uses.c.event_seq.in_(seqs))))


def part(connection: Connection, digest: str, number: int) -> bytes | None:
    found: bytes | None = connection.scalar(select(file_parts.c.content).filter_by(digest=digest, number=number))
    return found


def content(connection: Connection, use: Use) -> bytes | None:
    """None if it has been erased since the use was read."""
    parts = select(file_parts.c.content).filter_by(digest=use.digest).order_by(file_parts.c.number)
    whole = b"".join(connection.scalars(parts))
    return whole if len(whole) == use.size else None


def drop(connection: Connection, which: ColumnElement[bool], *, with_uploads: bool = False) -> int:
    """Ends uses, and erases the bytes that nothing else keeps. `with_uploads`: their tenants' unused uploads too."""
    if connection.scalar(select(file_uses.c.id).where(which).limit(1)) is None:
        return 0
    advisory_lock(connection, "files")
    ended = connection.execute(file_uses.delete().where(which).returning(file_uses.c.tenant, file_uses.c.digest)).all()
    if with_uploads:
        free = _UNUSED_UPLOAD & ~is_awaited(connection)
        for tenant in {one.tenant for one in ended}:
            theirs = bulk.among(file_uses.c.digest, {one.digest for one in ended if one.tenant == tenant})
            connection.execute(file_uses.delete().where(theirs, _within_reach(tenant), free))
    unused = ~exists().where(file_uses.c.digest == file_parts.c.digest)
    digests = {one.digest for one in ended}
    connection.execute(file_parts.delete().where(bulk.among(file_parts.c.digest, digests), unused))
    erased_pages.note(connection)
    return len(ended)


def drop_unused_uploads(connection: Connection, tenant: str, ids: Collection[str]) -> None:
    named = bulk.among(file_uses.c.id, ids)
    drop(connection, named & _within_reach(tenant) & _UNUSED_UPLOAD & ~is_awaited(connection))


def _within_reach(tenant: str) -> ColumnElement[bool]:
    return file_uses.c.tenant.in_([one for one in lineage(tenant) if is_within(tenant, one)])


def is_awaited(connection: Connection) -> ColumnElement[bool]:
    """True of a use whose id an event names that is still to be planned, and so has no use of its own yet."""
    query = select(events.c.body).where(text("state = 'pending'"), events.c.body.contains('"attachments":'))
    stated = (json.loads(body).get("attachments", {}) for body in connection.scalars(query))
    ids = {one["id"] for named in stated for one in named.values() if one and "id" in one}
    return bulk.among(file_uses.c.id, ids)
