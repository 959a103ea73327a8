"""The Python API, through its public names alone."""

import asyncio
import sqlite3
from contextlib import closing

import pytest

import tidings
from tests.support.town import PEOPLE, event, rule, rules
from tidings import Event, InvalidInput, MemoryProvider, Person, Tidings


@pytest.fixture
def outbox():
    return MemoryProvider()


@pytest.fixture
def app(tmp_path, outbox):
    with Tidings(folder=tmp_path, providers={"memory": outbox}) as opened:
        opened.apply(rules())
        opened.import_people(PEOPLE)
        yield opened


def test_the_public_names_are_few_and_all_there():
    promised = {"Tidings", "AsyncTidings", "Event", "Person", "MemoryProvider"}
    promised |= {"TidingsError", "InvalidInput", "Conflict", "NotFound", "Unavailable"}
    assert {getattr(tidings, name).__name__ for name in tidings.__all__} == promised


def test_what_a_preview_shows_is_what_is_then_sent(app, outbox):
    report = Event(id="1", action="APPLY", reference="PG-1", participants={"citizen": "asha"})
    [planned] = app.preview(report)
    assert app.log() == []
    assert app.emit(report).deliveries == {"queued": 1}
    assert app.deliver().sent == 1
    assert [(message.to, message.text) for message in outbox.sent] == [("+919876543210", planned.body)]
    assert app.why("PG-1")[0].deliveries == app.log(status="sent")


def test_files_and_settings_are_read_as_the_command_reads_them(tmp_path):
    (tmp_path / "tidings.yaml").write_text("providers: {out: {type: file, channels: [sms], path: out.jsonl}}")
    (tmp_path / "rules.yaml").write_text(f"region: IN\nrules: [{rule()}]\ntemplates: {rules()['templates']}")
    (tmp_path / "people.csv").write_text("id,phone,desk\nasha,98765 43210,4\n")
    with Tidings(folder=tmp_path) as app:
        assert app.apply(tmp_path / "rules.yaml") == 1
        assert "'desk'" in app.import_people(tmp_path / "people.csv").warnings[0]
        app.emit(event())
        app.deliver()
    assert "+919876543210" in (tmp_path / "out.jsonl").read_text()


@pytest.mark.parametrize(
    ("call", "said"),
    [
        (lambda app: app.emit([event(), {"id": "2"}]), "action"),
        (lambda app: app.apply(rules(rule(channels=["smss"]))), "Did you mean 'sms'"),
        (lambda app: app.import_people([{"id": "asha", "phone": "+919876500000"}, {"id": "b", "phone": "x"}]), "phone"),
        (lambda app: app.log(status="faild"), "Did you mean 'failed'"),
        (lambda app: app.why("PG-1", tenant="a b"), "tenant"),
        (lambda app: app.retry(reason="opted-out"), "is not a reason. Did you mean 'opted_out'"),
    ],
)
def test_bad_input_is_refused_by_name_and_changes_nothing(app, outbox, call, said):
    with pytest.raises(InvalidInput, match=said):
        call(app)
    app.emit(event())
    app.deliver()
    assert [message.to for message in outbox.sent] == ["+919876543210"]


def test_a_failed_message_can_be_retried_and_a_waiting_one_cancelled(app, outbox):
    outbox.answer("permanent")
    app.emit([event(), event(reference="PG-2", send_at="2999-01-01T00:00:00Z")])
    assert app.deliver().failed == 1
    assert (app.retry().requeued, app.cancel("PG-2")) == (1, 1)
    app.deliver()
    assert [delivery.status for delivery in app.log()] == ["cancelled", "sent"]


def test_an_enqueued_event_shares_the_fate_of_the_callers_transaction(app, outbox, tmp_path):
    with closing(sqlite3.connect(tmp_path / "data" / "tidings.db")) as connection:
        app.enqueue(event("REJECT"), connection=connection)
        connection.rollback()
        app.enqueue(event("APPLY"), connection=connection)
        connection.commit()
    app.deliver()
    assert [message.text for message in outbox.sent] == ["Case PG-1: APPLY"]


def test_async_code_delivers_through_a_thread(app):
    app.emit(event(participants={"citizen": Person(id="bo", phone="+919876543219")}))
    assert asyncio.run(asyncio.to_thread(app.deliver)).sent == 1


def test_a_long_log_is_read_in_pages_and_stays_in_order(town, monkeypatch):
    monkeypatch.setattr("tidings.history.log._PAGE", 2)
    town.app.emit(event() for _ in range(7))
    assert [one.id for one in town.app.log(limit=5)] == [7, 6, 5, 4, 3]
