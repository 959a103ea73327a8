import pytest

from tests.providers.contract import make_provider, send
from tidings.model.errors import InvalidInput
from tidings.model.outcomes import Result
from tidings.providers.base import ProviderContext
from tidings.providers.file import FileProvider
from tidings.providers.overrides import editable_fields, visible_settings, with_overrides

HOME = "https://sms.example.org/send"
BEARER = {"headers": {"Authorization": "Bearer FAKE-BEARER"}}


def settings_of(type_name, **given):
    return make_provider(type_name, given).settings


def test_an_override_changes_only_what_it_states(tmp_path):
    operators = settings_of("smtp", host="mail.example.org", rate="2/m", timeout="9s", **{"from": "a@example.org"})
    changed = with_overrides(operators, {"from": "City <b@example.org>"}, tmp_path)
    assert visible_settings(changed) == {**visible_settings(operators), "from": "City <b@example.org>"}
    assert (visible_settings(changed)["rate"], visible_settings(changed)["timeout"]) == ("2/1m", "9s")
    assert editable_fields(type(operators)) == ["from", "reply_to"]


@pytest.mark.parametrize(
    ("overrides", "advice"),
    [
        ({"egress": {"allow_http": True}}, "only the operator"),
        ({"headers": {}}, "only the operator"),
        ({"tenants": []}, "only the operator"),
        ({"paylod": "{}"}, "Did you mean 'payload'"),
        ({"payload": {"key": "${SMS_KEY}"}}, "read the environment"),
        ({"payload": "{"}, "payload: is not JSON"),
    ],
)
def test_what_an_administrator_may_not_do_is_refused(tmp_path, overrides, advice):
    with pytest.raises(InvalidInput, match=advice):
        with_overrides(settings_of("gateway", url=HOME), overrides, tmp_path)


@pytest.mark.parametrize("secret", [BEARER, {"payload": {"password": "FAKE-PASSWORD", "to": "{{to}}"}}])
@pytest.mark.parametrize(
    "url",
    [
        *("https://other.example.org/send", "https://sms.example.org.other.example/send"),
        *("http://sms.example.org/send", "https://sms.example.org:8443/send"),
    ],
)
def test_an_operators_secret_goes_to_no_other_server(tmp_path, secret, url):
    with pytest.raises(InvalidInput, match="operator's credentials"):
        with_overrides(settings_of("gateway", url=HOME, **secret), {"url": url}, tmp_path)


@pytest.mark.parametrize(
    ("operators", "overrides"),
    [
        ({"url": HOME, **BEARER}, {"url": "https://SMS.example.org:443/city"}),
        (BEARER, {"url": "https://other.example.org/"}),
        ({"url": f"{HOME}?key=FAKE-KEY"}, {"url": "https://other.example.org/"}),
        ({"url": HOME, "payload": {"key": "FAKE"}}, {"url": "https://other.example.org/", "payload": {"t": "{{to}}"}}),
    ],
    ids=["same server", "host left open", "secret replaced with the url", "secret replaced with the payload"],
)
def test_a_url_may_change_when_no_secret_strays(tmp_path, operators, overrides):
    changed = with_overrides(settings_of("gateway", **operators), overrides, tmp_path)
    assert changed.url.get_secret_value() == overrides["url"]


@pytest.mark.parametrize(
    "path",
    [
        *("board.jsonl", "data/tidings.db", "data/../board.jsonl", "data/..\\board.jsonl", "data-old/board.jsonl"),
        *("{folder}/board.jsonl", "data/link/board.jsonl", "data/link.jsonl", "data/a\x00.jsonl"),
        pytest.param(f"data/{'a' * 300}.jsonl", id="too long"),
    ],
)
def test_an_administrators_file_stays_under_data(tmp_path, path):
    (tmp_path / "data").mkdir()
    (tmp_path / "data/link").symlink_to(tmp_path)
    (tmp_path / "data/link.jsonl").symlink_to(tmp_path / "data/tidings.db")
    with pytest.raises(InvalidInput):
        with_overrides(settings_of("file", path="anywhere.log"), {"path": path.format(folder=tmp_path)}, tmp_path)


def test_the_path_is_checked_again_when_sending(tmp_path):
    settings = with_overrides(settings_of("file", path="anywhere.log"), {"path": "data/city/a.JSONL"}, tmp_path)
    provider = FileProvider(settings, ProviderContext("board", tmp_path))
    assert send(provider).result is Result.SENT
    (tmp_path / "data/city").rename(tmp_path / "outside")
    (tmp_path / "data/city").symlink_to(tmp_path / "outside")
    assert send(provider).result is Result.ACCOUNT_FAULT
    assert (tmp_path / "outside/a.JSONL").read_text().count("\n") == 1
