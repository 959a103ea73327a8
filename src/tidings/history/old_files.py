"""Erasing the files that end before any event's data does: uploads, and those of sensitive events."""

from sqlalchemy import exists, select, text

from tidings.db import bulk
from tidings.events.tables import events
from tidings.files import file_rows
from tidings.files.file_rows import UPLOAD
from tidings.files.tables import file_uses
from tidings.outbox.tables import deliveries
from tidings.runtime import Runtime

_PAGE = 100
_UNDER_WAY = exists().where(
    deliveries.c.event_seq == file_uses.c.event_seq, deliveries.c.status.concat("").in_(["queued", "sending"])
) | exists().where(events.c.seq == file_uses.c.event_seq, events.c.state == "pending")
_ANY_ENDED = text("SELECT 1 FROM tidings_file_uses WHERE kept_until IS NOT NULL AND kept_until <= :now LIMIT 1")


def erase_ended(runtime: Runtime) -> None:
    """Uploads go a page at a time. With nothing to erase, it writes nothing."""
    now = runtime.now()
    ended = file_uses.c.kept_until.is_not(None) & (file_uses.c.kept_until <= now)
    is_upload = file_uses.c.event_seq == UPLOAD
    with runtime.database.read() as connection:
        if connection.scalar(_ANY_ENDED, {"now": now}) is None:
            return
        seqs = connection.scalars(select(file_uses.c.event_seq).where(ended, ~is_upload, ~_UNDER_WAY)).all()
        uploads = select(file_uses.c.id).where(ended, is_upload).limit(_PAGE)
        ids = connection.scalars(uploads).all()
        ids = ids and connection.scalars(uploads.where(~file_rows.is_awaited(connection))).all()
    if seqs or ids:
        with runtime.database.write() as connection:
            file_rows.drop(connection, bulk.among(file_uses.c.event_seq, seqs), with_uploads=True)
            file_rows.drop(connection, ended & is_upload & file_uses.c.id.in_(ids))
