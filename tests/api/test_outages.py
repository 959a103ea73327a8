import threading

import pytest
from sqlalchemy import event as sql_event

from tests.support.api import bearer, client, over_http, served
from tests.support.postgres import PostgresCluster, find_programs
from tests.support.town import Town, event
from tests.support.waiting import eventually
from tidings.api import commits, keyring
from tidings.pipeline.identity import access
from tidings.pipeline.incoming import intake


def test_a_full_disk_gives_503_and_intake_recovers_when_there_is_room(open_sqlite_town):
    town = open_sqlite_town().with_defaults()
    api, big = client(town.runtime, "admin"), event(data={"text": "x" * 200_000})
    # At this limit SQLite raises the very error of a full disk. It cannot be set below the present size.
    pages = 1
    sql_event.listen(
        town.runtime.database.engine, "checkout", lambda raw, *_: raw.execute(f"PRAGMA max_page_count = {pages}")
    )

    refused = api.post("/v1/events", json=big)
    assert (refused.status_code, refused.headers["retry-after"]) == (503, "5")
    assert "full" in refused.json()["detail"]
    assert api.get(f"/v1/events/{big['id']}").status_code == 404

    pages = 10**6
    assert api.post("/v1/events", json=big).json()["accepted"] == 1
    assert town.deliver().sent == 1


def test_a_service_that_cannot_write_is_not_ready_until_it_can(open_sqlite_town):
    town = open_sqlite_town()
    api, read_only = client(town.runtime, "sender"), 1
    sql_event.listen(
        town.runtime.database.engine, "checkout", lambda raw, *_: raw.execute(f"PRAGMA query_only = {read_only}")
    )
    assert api.post("/v1/events", json=event()).status_code == 503
    assert api.get("/readyz").status_code == 503
    read_only = 0
    assert api.get("/readyz").status_code == 200


@pytest.mark.parametrize(("waiter", "step"), [(keyring, (access, "caller_of")), (commits, (intake, "store"))])
def test_a_database_that_hangs_gives_503(open_sqlite_town, monkeypatch, waiter, step):
    town, thawed, real = open_sqlite_town(), threading.Event(), getattr(*step)
    monkeypatch.setattr(*step, lambda *given: thawed.wait(60) and real(*given))
    with served(town.runtime, worker=False) as url, over_http(url, bearer(town.runtime)) as http:
        one = event()
        with monkeypatch.context() as hurried:
            hurried.setattr(waiter, "_PATIENCE_SECONDS", 0.01)
            assert http.post("/v1/events", json=one).status_code == 503
        thawed.set()
        assert http.post("/v1/events", json=one).status_code == 202


@pytest.mark.skipif(find_programs() is None, reason="PostgreSQL's server programs are not installed")
def test_a_database_that_is_down_gives_503_and_the_service_recovers_by_itself(tmp_path):
    with PostgresCluster() as cluster:
        town = Town(tmp_path, cluster.create_database()).with_defaults()
        with town.app, served(town.runtime) as url, over_http(url, bearer(town.runtime)) as http:
            assert http.get("/readyz").status_code == http.get("/v1/status").status_code == 200
            one = event()

            cluster.stop(crash=True)
            while_key_is_trusted = http.post("/v1/events", json=one)
            town.clock.advance("1s")
            replies = [while_key_is_trusted, http.post("/v1/events", json=one), http.get("/readyz")]
            assert [reply.status_code for reply in replies] == [503, 503, 503]
            assert "127.0.0.1" not in replies[0].text
            assert http.get("/healthz").status_code == 200

            cluster.start()
            assert http.post("/v1/events", json=one).json()["accepted"] == 1
            eventually(lambda: town.provider.sent)
            eventually(lambda: 'provider="memory",result="sent",tenant="default"} 1.0' in http.get("/metrics").text)
