import pytest

from ecluse_classifiers.addresses import Address, as_url, is_off_limits, parse_address


@pytest.mark.parametrize(
    ("text", "address"),
    [
        ("Example.COM.", Address("example.com")),
        ("example.com:8443", Address("example.com", 8443)),
        ("https://me:pw@example.com/x", Address("example.com", 443)),
        ("git+ssh://git@example.com/x", Address("example.com", 22)),
        ("[::1]:80", Address("::1", 80)),
        ("::1", Address("::1")),
        ("example.com:99999", None),
        ("", None),
    ],
)
def test_parse_address(text, address):
    assert parse_address(text) == address


@pytest.mark.parametrize(
    ("remote", "url"),
    [
        ("git@example.com:team/x.git", "ssh://git@example.com/team/x.git"),
        ("forge:/srv/x.git", "ssh://forge/srv/x.git"),
        ("https://example.com/x", "https://example.com/x"),
        ("../a:b", "../a:b"),
    ],
)
def test_as_url(remote, url):
    assert as_url(remote) == url


@pytest.mark.parametrize(
    "number",
    [
        "127.0.0.1",
        "127.8.8.8",
        "0.0.0.0",
        "::",
        "::1",
        "169.254.0.7",
        "fe80::1%lo",
        "::ffff:7f00:1",
    ],
)
def test_loopback_and_link_local_addresses_are_off_limits(number):
    assert is_off_limits(number)


@pytest.mark.parametrize("number", ["192.0.2.1", "10.0.0.1", "2001:db8::1"])
def test_other_addresses_are_not(number):
    assert not is_off_limits(number)
