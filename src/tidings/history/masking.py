"""Messages' texts as the log, the console, the API and exports show them."""

from collections.abc import Collection
from functools import partial

from sqlalchemy import Connection, select

from tidings.db import bulk
from tidings.model.deliveries import Content
from tidings.model.mentions import addresses_of, id_of
from tidings.model.privacy import Masker
from tidings.outbox.delivery_rows import decode_content
from tidings.outbox.tables import deliveries, messages
from tidings.people import mentions, people_rows
from tidings.people.mentions import EventText
from tidings.runtime import Runtime


def masked_contents(runtime: Runtime, ids: Collection[int]) -> dict[int, Content]:
    """By delivery: the texts that are neither erased nor sensitive, without anyone's address."""
    query = select(deliveries.c.id, deliveries.c.event_seq, deliveries.c.tenant, messages.c.address, messages.c.content)
    query = query.join(messages, messages.c.delivery_id == deliveries.c.id).where(~deliveries.c.sensitive)
    with runtime.database.read() as connection:
        kept = connection.execute(query.where(bulk.among(deliveries.c.id, ids))).all()
        tenants = {one.event_seq: one.tenant for one in kept}
        listed = _events_in_digests(connection, tenants)
        events = {one.seq: one for one in mentions.read(connection, set(tenants).union(*listed.values()))}
        addresses, configuration = _addresses(connection, events.values()), runtime.configuration(connection)
    maskers = {}
    for seq, tenant in tenants.items():
        behind = [events[one] for one in (seq, *listed.get(seq, ())) if one in events]
        known = [address for event in behind for address in addresses[event.seq]]
        rules = configuration.rules(tenant)
        maskers[seq] = Masker(known, rules.region if rules else None, [event.reference for event in behind])
    return {one.id: _masked(decode_content(one.content), maskers[one.event_seq], one.address) for one in kept}


def _events_in_digests(connection: Connection, seqs: Collection[int]) -> dict[int, list[int]]:
    """For those of the events that are digests, the events that they list."""
    query = select(deliveries.c.digest_seq, deliveries.c.event_seq).where(deliveries.c.digest_seq.is_not(None))
    found: dict[int, list[int]] = {}
    for digest, seq in connection.execute(query.where(bulk.among(deliveries.c.digest_seq, seqs))):
        found.setdefault(digest, []).append(seq)
    return found


def _addresses(connection: Connection, events: Collection[EventText]) -> dict[int, list[str]]:
    """For each event, the addresses that it states, that a directory gave, and that its stored people have now."""
    stored: dict[tuple[str, str | None], list[str]] = {}
    for tenant in {event.tenant for event in events}:
        ids = {id_of(one) for event in events if event.tenant == tenant for one in event.everyone()}
        for person in people_rows.find(connection, tenant, list(filter(None, ids))):
            stored[tenant, person.id] = addresses_of(vars(person))
    return {
        event.seq: [
            address
            for one in event.everyone()
            for address in (*addresses_of(one), *stored.get((event.tenant, id_of(one)), ()))
        ]
        for event in events
    }


def _masked(content: Content, masker: Masker, address: str | None) -> Content:
    mask = partial(masker.mask, recipient_address=address)
    return Content(
        body=mask(content.body),
        subject=content.subject and mask(content.subject),
        html=content.html and mask(content.html),
        template_id=content.template_id,
        parameters=tuple(map(mask, content.parameters)),
        sender=content.sender,
        mail=content.mail and content.mail.masked(mask),
        url=content.url and mask(content.url),
    )
