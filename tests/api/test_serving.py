import json
import re
import signal
import socket
import subprocess
import sys
from contextlib import closing
from http.client import HTTPConnection

import httpx
import pytest
from fastapi import Request

from tests.support.api import bearer, client, over_http, running, serve_command, served
from tests.support.cli import run
from tests.support.http_sink import HttpSink, Reply
from tests.support.town import event, rule, rules
from tests.support.waiting import eventually
from tidings import Tidings
from tidings.api.context import OPEN
from tidings.server import Server


def set_up(folder, sink):
    gateway = {"type": "gateway", "channels": ["sms"], "url": sink.url}
    settings = {"providers": {"texts": gateway}, "egress": {"allow_http": True, "allow_networks": ["127.0.0.0/8"]}}
    (folder / "tidings.yaml").write_text(json.dumps(settings))
    app = Tidings(folder=folder)
    app.apply(rules(rule(channels=["sms", "inapp"])))
    return app


def refuses(url):
    try:
        httpx.get(f"{url}/healthz", trust_env=False)
    except httpx.TransportError:
        return True


def test_serve_drains_on_sigterm_with_a_send_and_a_stream_open_and_logs_no_address_or_token(tmp_path):
    citizen = {"id": "zoe@example.org", "phone": "+919876500000"}
    with HttpSink() as sink, set_up(tmp_path, sink) as app:
        sink.answer(Reply(hang=True))
        key = run(tmp_path, "keys", "create", "portal", "--role", "admin").stdout.strip()
        with (
            serve_command(tmp_path, TIDINGS_LOG_LEVEL="debug") as (process, url),
            over_http(url, {"Authorization": f"Bearer {key}"}) as http,
            over_http(url) as browser,
        ):
            assert url.startswith("http://127.0.0.1:")
            assert http.post("/v1/events", json=event(participants={"citizen": citizen})).status_code == 202
            token = http.post("/v1/inbox-tokens", json={"person": citizen["id"]}).json()["token"]
            for path in ("/v1/people/zoe@example.org", "/v1/deliveries?person=zoe@example.org", "/zoe@example.org"):
                http.get(path)
            sink.wait_for(1)

            with browser.stream("GET", "/v1/inbox/stream", params={"token": token}) as stream:
                process.send_signal(signal.SIGTERM)
                assert "event: unread" in stream.read().decode()
            eventually(lambda: refuses(url))
            assert process.poll() is None
            sink.release()
            assert process.wait(60) == 0

        assert [(one.status, one.attempts) for one in app.log(channel="sms")] == [("sent", 1)]
    log = (tmp_path / "serve.log").read_text()
    lines = [json.loads(line) for line in log.splitlines()]
    assert {"/v1/events", "/v1/people/{id:path}", "/v1/inbox/stream"} <= {line.get("route") for line in lines}
    assert [line for line in lines if line["level"] == "error"] == []
    assert not any(secret in log for secret in ("zoe", "9876500000", key, token))


def test_the_worker_command_sends_what_another_process_stores_and_ends_on_sigterm(tmp_path):
    with HttpSink() as sink, set_up(tmp_path, sink) as app:
        worker = subprocess.Popen([sys.executable, "-m", "tidings", "worker"], cwd=tmp_path, stderr=subprocess.PIPE)
        try:
            assert b"worker_started" in worker.stderr.readline()
            app.emit(event(participants={"citizen": {"phone": "+919876500000"}}))
            sink.wait_for(1)
            worker.terminate()
            assert b"worker_stopped" in worker.communicate(timeout=60)[1]
            assert worker.returncode == 0
        finally:
            worker.kill()


def test_a_port_in_use_is_a_plain_error(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        ran = run(tmp_path, "serve", "--port", str(taken.getsockname()[1]))
    assert ran.code == 1
    assert "address already in use. Choose another" in ran.stderr


@pytest.mark.parametrize("forwarded", ["", "/notify"], ids=["proxy strips the prefix", "proxy keeps it"])
def test_under_a_sub_path_routes_answer_and_links_lead_back_through_the_proxy(open_sqlite_town, forwarded):
    api = client(open_sqlite_town(public_url="https://example.org/notify/").runtime, "admin")

    assert api.post(f"{forwarded}/v1/events", json=event()).status_code == 202
    assert api.get(f"{forwarded}/openapi.json").json()["servers"] == [{"url": "/notify"}]
    assert 'href="/notify/openapi.json"' in api.get(f"{forwarded}/docs").text
    assert api.get(f"{forwarded}/").headers["location"].startswith("/notify/")
    cross_site = api.get(f"{forwarded}/v1/inbox", headers={"Origin": "https://portal.example"})
    assert cross_site.headers["access-control-allow-origin"] == "*"


def test_the_reference_page_lists_every_operation_and_loads_nothing(open_sqlite_town):
    api = client(open_sqlite_town().runtime)
    page, document = api.get("/docs"), api.get("/openapi.json")

    for path, operations in document.json()["paths"].items():
        assert all(f"{method.upper()} {path}<" in page.text for method in operations)
    assert not re.search(r"<script|\bsrc=|url\(|@import|href=\"(?!#|/openapi.json|data:)", page.text)
    assert page.headers["content-security-policy"].startswith("default-src 'none'")
    named = set(re.findall(r'"#/components/schemas/([^"]+)"', document.text))
    assert {"Event", "ProblemDocument"} <= named <= document.json()["components"]["schemas"].keys()


def test_an_unexpected_error_is_a_problem_document_that_quotes_nothing(open_sqlite_town, caplog):
    api = client(open_sqlite_town().runtime)
    api.app.get("/broken", dependencies=[OPEN])(lambda: {}["zoe@example.org"])

    reply = api.get("/broken")

    assert (reply.status_code, reply.headers["content-type"]) == (500, "application/problem+json")
    assert [record.error for record in caplog.records if record.msg == "request_failed"] == ["KeyError"]
    assert "zoe" not in reply.text + caplog.text


@pytest.mark.parametrize(("trusted", "seen"), [("127.0.0.0/8", "https 192.0.2.7"), ("10.0.0.0/8", "http 127.0.0.1")])
def test_only_a_trusted_proxy_is_believed_about_its_client(open_sqlite_town, trusted, seen):
    server = Server(open_sqlite_town().runtime, port=0, worker=False, trusted_proxies=[trusted])

    @server.app.get("/who", dependencies=[OPEN])
    def who(request: Request):
        return f"{request.url.scheme} {request.client.host}"

    with running(server) as url, over_http(url, {"X-Forwarded-For": "192.0.2.7", "X-Forwarded-Proto": "https"}) as http:
        assert http.get("/who").json() == seen


def test_a_wrong_method_is_told_all_the_right_ones(open_sqlite_town):
    reply = client(open_sqlite_town().runtime).delete("/v1/rules")
    assert (reply.status_code, reply.headers["allow"], reply.json()["status"]) == (405, "GET, PUT", 405)


@pytest.mark.parametrize(("role", "status"), [("sender", 413), ("viewer", 403)])
def test_a_client_that_closes_after_one_request_hears_why_its_large_body_was_refused(open_sqlite_town, role, status):
    runtime = open_sqlite_town().runtime
    with served(runtime, worker=False) as url, closing(HTTPConnection(url.removeprefix("http://"))) as connection:
        connection.request("POST", "/v1/events", b" " * 12_000_000, bearer(runtime, role) | {"Connection": "close"})
        assert connection.getresponse().status == status
