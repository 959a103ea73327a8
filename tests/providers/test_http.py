import asyncio
import ssl
import subprocess
import sys
from datetime import timedelta

import pytest
import trustme

from tests.providers.contract import inspect, make_message, make_provider, send, send_all
from tests.support.http_sink import HttpSink, Reply
from tidings.model.outcomes import Result
from tidings.providers.egress import PolicyGuard
from tidings.providers.http import HttpReply, classify
from tidings.providers.redact import redact


def by_name(sink, resolver, scheme="http", **settings):
    return make_provider("gateway", {"url": f"{scheme}://sms.test:{sink.port}/send", **settings}, resolver=resolver)


async def loopback(host):
    return ["127.0.0.1"]


def test_the_vetted_address_is_the_one_connected_to_and_the_connection_is_kept(sink):
    asked = []

    async def resolver(host):
        asked.append(host)
        return ["127.0.0.1"]

    sink.answer(Reply(body="ok", headers={"Set-Cookie": "session=1"}))
    send_all(by_name(sink, resolver), make_message(), make_message())
    first, second = sink.requests
    assert (asked, first.headers["Host"]) == (["sms.test"], f"sms.test:{sink.port}")
    assert first.client_port == second.client_port
    assert "Cookie" not in second.headers


def test_a_name_that_leads_to_a_refused_address_is_not_connected_to(sink):
    outcome = send(by_name(sink, loopback, egress={"allow_http": True}))
    assert (outcome.result, sink.requests) == (Result.ACCOUNT_FAULT, [])
    assert "egress.allow_networks" in outcome.detail
    assert "sms.test" not in outcome.detail


def test_a_kept_connection_does_not_outlive_the_policy_that_allowed_it(sink):
    provider = by_name(sink, loopback)
    guards = iter([provider.guard(), PolicyGuard(allow_http=True)])
    provider.guard = lambda: next(guards)
    outcomes = send_all(provider, make_message(), make_message())
    assert [outcome.result for outcome in outcomes] == [Result.SENT, Result.ACCOUNT_FAULT]


def test_a_failed_or_endless_lookup_proves_that_nothing_was_sent(sink):
    async def failing(host):
        raise OSError(f"cannot find {host}")

    async def endless(host):
        await asyncio.Event().wait()

    for resolver in (failing, endless):
        provider = by_name(sink, resolver, timeout="50ms")
        outcome = send(provider)
        assert (outcome.result, outcome.nothing_sent) == (Result.RETRY, True)
        assert inspect(provider)["url"].status == "error"


def test_a_proxy_in_the_environment_is_ignored(sink, monkeypatch):
    with HttpSink() as proxy:
        monkeypatch.setenv("http_proxy", proxy.url)
        monkeypatch.setenv("no_proxy", "")
        send(by_name(sink, loopback))
    assert (len(sink.requests), proxy.requests) == (1, [])


@pytest.mark.parametrize(
    ("name", "trusted", "result"),
    [("sms.test", True, Result.SENT), ("sms.test", False, "account_fault"), ("other.test", True, "account_fault")],
)
def test_the_certificate_must_be_trusted_and_name_the_host(tmp_path, monkeypatch, name, trusted, result):
    issuer, context = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    issuer.issue_cert(name).configure_cert(context)
    (issuer if trusted else trustme.CA()).cert_pem.write_to_path(tmp_path / "ca.pem")
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "ca.pem"))
    with HttpSink(tls=context) as sink:
        assert send(by_name(sink, loopback, "https")).result == result
    assert len(sink.requests) == (result is Result.SENT)


def test_an_old_gateway_gets_its_cipher_and_its_spelling_of_a_header(tmp_path, monkeypatch):
    issuer, context = trustme.CA(key_type=trustme.KeyType.RSA), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    issuer.issue_cert("sms.test", key_type=trustme.KeyType.RSA).configure_cert(context)
    context.maximum_version = ssl.TLSVersion.TLSv1_2
    context.set_ciphers("ECDHE-RSA-AES256-SHA384")
    issuer.cert_pem.write_to_path(tmp_path / "ca.pem")
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "ca.pem"))
    with HttpSink(tls=context) as sink:
        assert send(by_name(sink, loopback, "https", headers={"apiKEY": "k"})).result == Result.SENT
    assert ("apiKEY", "k") in sink.requests[0].headers.items()


@pytest.mark.parametrize(
    ("result", "statuses"),
    [
        (Result.SENT, [200, 201, 202, 204]),
        (Result.RETRY, [408, 425, 501, 503, 505]),
        (Result.ACCOUNT_FAULT, [301, 302, 308, 401, 402, 403, 404, 410]),
        (Result.PERMANENT, [400, 409, 413, 422]),
        (Result.UNKNOWN, [303, 500, 502, 504, 520]),
    ],
)
def test_a_status_has_a_default_meaning(result, statuses):
    assert {classify(HttpReply(status)).result for status in statuses} == {result}


@pytest.mark.parametrize(
    ("header", "seconds"),
    [
        *(("30", 30), ("0", 1), ("9" * 400, 3600), ("Thu Jan  1 00:01:00 1970", 60)),
        *(("Wed, 31 Dec 1969 00:00:00 GMT", 1), ("soon", None), ("-5", None), ("", None)),
    ],
    ids=lambda value: str(value)[:30],
)
def test_retry_after_is_bounded(header, seconds):
    wait = classify(HttpReply(503, {"retry-after": header})).retry_after
    assert wait == (seconds and timedelta(seconds=seconds))


def test_a_vendors_words_are_one_short_line_that_gives_nothing_away():
    said = "bad\x00 key s3cr%2Ft%2Bkey or TOKEN-123 at https://a.example/x\nfor 9876543210, pin 42 of 420"
    hidden = ["s3cr/t+key", "Bearer token-123", "42"]
    assert redact(said, hidden) == "bad key *** or *** at *** for ***, pin *** of 420"
    assert "TOK" not in redact("x " * 147 + "TOKEN-123 and more", hidden)
    assert len(redact("x" * 10**6, hidden)) == 300


def test_reading_settings_does_not_load_the_http_client():
    code = "import sys, tidings.providers.gateway, tidings.providers.webhook; sys.exit('aiohttp' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
