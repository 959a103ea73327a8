"""The queries of forgetting. They reach events, deliveries and messages only through indexes, never by a scan."""

from collections.abc import Collection, Iterator, Sequence
from typing import Any, NamedTuple

from sqlalchemy import Column, ColumnElement, Connection, bindparam, func, select

from tidings.consent.tables import consents
from tidings.db import bulk
from tidings.db.tables import audit, submissions
from tidings.events.tables import events
from tidings.model.addresses_in_text import is_phone, search_key
from tidings.model.names import is_within
from tidings.outbox.tables import deliveries, devices, messages
from tidings.people import people_rows
from tidings.people.mentions import pages
from tidings.people.tables import addresses, choices, followers, people


class MessageText(NamedTuple):
    delivery_id: int
    content: str
    digest_item: str | None
    name: str | None
    recipient: str
    event_seq: int


def tenants_within(connection: Connection, tenant: str) -> list[str]:
    found = {
        name
        for table in (events, people, choices, audit, devices, followers)
        for name in bulk.distinct_values(connection, table, "tenant")
    }
    return sorted({tenant} | {name for name in found if is_within(name, tenant)})


def every_id(connection: Connection, tenant: str) -> set[str]:
    """The ids in the tenant's people, deliveries, choices, devices, followers and consent decisions."""
    keys = ((people, "id"), (deliveries, "recipient"), (choices, "person"), (devices, "person"), (followers, "person"))
    ids = {one for table, name in keys for one in bulk.distinct_values(connection, table, name, tenant)}
    subjects = connection.scalars(select(consents.c.subject).where(consents.c.tenant == tenant).distinct())
    return ids.union(subjects)


def stored_ids(connection: Connection, tenant: str) -> Iterator[str]:
    return iter(connection.scalars(select(people.c.id).where(people.c.tenant == tenant)))


def _may_be(column: Column[Any], address: str) -> ColumnElement[bool]:
    if is_phone(address):
        return column.endswith(search_key(address))
    return func.lower(column) == address.lower()


def people_at(connection: Connection, tenant: str, address: str) -> list[dict[str, Any]]:
    """The stored people, and those who linked a chat, who may have the address."""
    holders = select(addresses.c.person).where(addresses.c.tenant == tenant, _may_be(addresses.c.address, address))
    stored = people_rows.find(connection, tenant, connection.scalars(holders).all())
    linked = select(choices.c.person.label("id"), choices.c.telegram).where(choices.c.tenant == tenant)
    chats = connection.execute(linked.where(_may_be(choices.c.telegram, address)))
    return [*map(vars, stored), *(row._asdict() for row in chats)]


def addressed_to(tenant: str, recipients: Collection[str]) -> ColumnElement[bool]:
    return (deliveries.c.tenant == tenant) & deliveries.c.recipient.in_(recipients)


def _of_message(column: Column[Any]) -> ColumnElement[Any]:
    """A column of the delivery's message, as a subquery. Given a join, PostgreSQL may scan every message."""
    return select(column).where(messages.c.delivery_id == deliveries.c.id).scalar_subquery()


def newest_events_to(connection: Connection, tenant: str, recipients: Collection[str]) -> set[int]:
    query = select(func.max(deliveries.c.event_seq)).where(addressed_to(tenant, recipients))
    return set(connection.scalars(query.group_by(deliveries.c.recipient)))


def addresses_and_names(connection: Connection, tenant: str, recipients: Collection[str]) -> list[tuple[Any, ...]]:
    query = select(_of_message(messages.c.address), _of_message(messages.c.name)).select_from(deliveries)
    return list(map(tuple, connection.execute(query.where(addressed_to(tenant, recipients)).distinct())))


def messages_to(connection: Connection, tenant: str, recipients: Collection[str]) -> dict[int, str]:
    """The status of each of their deliveries whose message is kept."""
    query = select(deliveries.c.id, deliveries.c.status).where(addressed_to(tenant, recipients))
    rows = connection.execute(query.where(_of_message(messages.c.delivery_id).is_not(None)))
    return {row.id: row.status for row in rows}


def last_uses(connection: Connection, tenant: str, recipients: Collection[str]) -> list[tuple[Any, ...]]:
    """Each recipient and address of their kept messages, with the newest event that used it."""
    theirs = select(deliveries.c.recipient, _of_message(messages.c.address).label("address"), deliveries.c.event_seq)
    used = theirs.where(deliveries.c.tenant == tenant, bulk.among(deliveries.c.recipient, recipients))
    recipient, address, seq = used.subquery().c
    query = select(recipient, address, func.max(seq)).group_by(recipient, address)
    return list(map(tuple, connection.execute(query)))


def recipients_at(connection: Connection, seqs: Collection[int], address: str) -> set[tuple[str, str]]:
    """The recipient and address of each of the events' messages that may have gone to this address."""
    used = select(messages.c.address).where(messages.c.delivery_id == deliveries.c.id)
    query = select(deliveries.c.recipient, used.where(_may_be(messages.c.address, address)).scalar_subquery())
    queries = (query.where(deliveries.c.event_seq.in_(page)).distinct() for page in pages(seqs))
    return {(recipient, found) for one in queries for recipient, found in connection.execute(one) if found}


def events_of_cases(connection: Connection, tenant: str, references: Collection[str]) -> set[int]:
    query = select(events.c.seq).where(events.c.tenant == tenant)
    queries = (query.where(events.c.reference.in_(page)) for page in pages(references))
    return {seq for one in queries for seq in connection.scalars(one)}


def pending_among(connection: Connection, seqs: Collection[int]) -> set[int]:
    queries = (select(events.c.seq, events.c.state).where(events.c.seq.in_(page)) for page in pages(seqs))
    return {seq for one in queries for seq, state in connection.execute(one) if state == "pending"}


def digests_listing(connection: Connection, seqs: Collection[int]) -> dict[int, set[int]]:
    """For each digest that lists any of the events, those events. Locks the digests against planning."""
    found: dict[int, set[int]] = {}
    for page in pages(seqs):
        query = select(deliveries.c.digest_seq, deliveries.c.event_seq).where(deliveries.c.event_seq.in_(page))
        for digest, seq in connection.execute(query.distinct()):
            if digest:
                found.setdefault(digest, set()).add(seq)
    for page in pages(found):
        connection.execute(select(events.c.seq).where(events.c.seq.in_(page)).with_for_update()).all()
    return found


def messages_of(connection: Connection, seqs: Collection[int]) -> Iterator[list[MessageText]]:
    """The events' kept messages, a page at a time."""
    of_delivery = select(deliveries.c.id, deliveries.c.recipient, deliveries.c.event_seq)
    of_message = select(*(messages.c[name] for name in MessageText._fields[:4]))
    for some in pages(seqs):
        found = {row.id: row[1:] for row in connection.execute(of_delivery.where(deliveries.c.event_seq.in_(some)))}
        for page in pages(found):
            rows = connection.execute(of_message.where(messages.c.delivery_id.in_(page)).with_for_update())
            yield [MessageText._make((*row, *found[row.delivery_id])) for row in rows]


def rewrite_messages(connection: Connection, texts: Sequence[MessageText]) -> None:
    if rows := [{"at": one.delivery_id, "content": one.content, "digest_item": one.digest_item} for one in texts]:
        connection.execute(messages.update().where(messages.c.delivery_id == bindparam("at")), rows)


def erase_messages(connection: Connection, ids: Collection[int]) -> None:
    for page in pages(ids):
        connection.execute(messages.delete().where(messages.c.delivery_id.in_(page)))


def erase_choices(connection: Connection, tenant: str, public_ids: Collection[str]) -> int:
    theirs = (choices.c.tenant == tenant) & choices.c.person.in_(public_ids)
    return connection.execute(choices.delete().where(theirs)).rowcount


def erase_form_answers(connection: Connection) -> None:
    """All of them, since they are encrypted and cannot be searched. The rows stay, so no form acts twice."""
    connection.execute(submissions.update().where(submissions.c.answer != "").values(answer=""))
