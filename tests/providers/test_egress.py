"""The guard's verdicts, reached with a stub resolver and no socket."""

import asyncio

import pytest

from tidings.providers.base import EgressPolicy
from tidings.providers.egress import EgressRefused, PolicyGuard, vet_url, vetted_addresses

PUBLIC = "93.184.215.14"
NOT_PUBLIC_V4 = """0.0.0.0 10.1.2.3 100.64.0.1 100.127.255.255 127.0.0.1 169.254.1.1 172.16.0.1 172.31.255.255
    192.0.0.9 192.0.2.1 192.88.99.1 192.168.1.1 198.19.0.1 198.51.100.1 203.0.113.1 224.0.0.1 240.0.0.1
    255.255.255.255"""
NOT_PUBLIC_V6 = """:: ::1 ::5db8:d70e 64:ff9b::a00:1 64:ff9b:1::1 100::1 2001::1 2001:1ff::1 2001:db8::1 2002:a00:1::
    3fff::1 5f00::1 fc00::1 fdff::1 fe80::1 fec0::1 ff02::1"""
NOT_PUBLIC = [*NOT_PUBLIC_V4.split(), *(f"::ffff:{v4}" for v4 in NOT_PUBLIC_V4.split()), *NOT_PUBLIC_V6.split()]


def vet(url, *answers, **policy):
    async def resolver(host):
        return answers

    guard = PolicyGuard.of(EgressPolicy(**policy))
    return [str(address) for address in asyncio.run(vetted_addresses(vet_url(url, guard), guard, resolver))]


def literal(address):
    return f"https://[{address}]/" if ":" in address else f"https://{address}/"


@pytest.mark.parametrize("address", NOT_PUBLIC)
def test_an_address_that_is_not_public_is_refused_as_a_literal_and_behind_a_name(address):
    for url in (literal(address), "https://sms.example.org/"):
        with pytest.raises(EgressRefused, match=r"egress\.allow_networks"):
            vet(url, PUBLIC, address)


@pytest.mark.parametrize("address", [PUBLIC, "100.128.0.1", "172.32.0.1", "223.255.255.255", "2001:200::1", "2606::1"])
def test_a_public_address_is_allowed(address):
    assert vet(literal(address)) == vet("https://sms.example.org:8443/a?b=c@d", address) == [address]


@pytest.mark.parametrize(
    "host",
    [
        *("2130706433", "127.1", "0x7f000001", "0X7F.0.0.1", "0177.0.0.1", "127.000.000.001", "127.0.0.1.", "0"),
        *("１２７.０.０.１", "127。0。0。1", "[::ffff:7f00:1]", "[0:0:0:0:0:0:0:1]", "[fe80::1%25eth0]"),
    ],
)
def test_no_spelling_of_an_address_passes_for_a_name(host):
    with pytest.raises(EgressRefused):
        vet(f"https://{host}/", PUBLIC)


@pytest.mark.parametrize(
    ("url", "cause"),
    [
        ("http://sms.example.org/", "allow_http"),
        ("ftp://sms.example.org/", "must start with https"),
        ("sms.example.org/send", "must start with https"),
        ("https:///send", "must start with https"),
        ("https://desk:pw@sms.example.org/", "user name or password"),
        ("https://@sms.example.org/", "user name or password"),
        ("https://sms.example.org/#", "fragment"),
        ("https://sms.example.org\\@other.example.org/", "backslash"),
        ("https://sms.example.org/\r\nX: 1", "control character"),
        ("https://sms.example.org:99999/", "cannot be read"),
        ("https://sms.example.org/" + "a" * 2048, "longer than 2048"),
    ],
    ids=lambda value: value[:40],
)
def test_a_refusal_names_its_cause_and_not_the_host(url, cause):
    with pytest.raises(EgressRefused, match=cause) as refusal:
        vet(url, PUBLIC)
    assert "example" not in str(refusal.value)


def test_each_allowance_grants_only_itself():
    assert vet("http://sms.example.org", PUBLIC, allow_http=True) == [PUBLIC]
    assert vet("https://sms.example.org", "::ffff:10.2.0.9", allow_networks=["10.2.0.0/16"]) == ["10.2.0.9"]
    with pytest.raises(EgressRefused, match="allow_networks"):
        vet("http://10.2.0.9", allow_http=True)
    with pytest.raises(EgressRefused, match="allow_http"):
        vet("http://10.2.0.9", allow_networks=["10.2.0.0/16"])
    with pytest.raises(EgressRefused, match="allow_networks"):
        vet("https://10.3.0.9", allow_networks=["10.2.0.0/16"])
