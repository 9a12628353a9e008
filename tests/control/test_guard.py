import pytest

from chaosdyn.control.guard import is_foreign, token_matches


@pytest.mark.parametrize(
    "host",
    [None, "localhost", "LOCALHOST:9464", "localhost.:1", "app.localhost", "127.0.0.1:8000", "127.8.9.1", "[::1]:80"],
)
def test_loopback_hosts_are_at_home(host):
    assert not is_foreign(host, None)


@pytest.mark.parametrize(
    "host",
    [
        "",
        "example.test",
        "localhost.example.test",
        "127.0.0.1.example.test",
        "notlocalhost",
        "a@localhost",
        "[::1",
        "0.0.0.0",
    ],
)
def test_other_hosts_are_foreign(host):
    assert is_foreign(host, None)


@pytest.mark.parametrize(
    ("origin", "foreign"),
    [("http://localhost:3000", False), ("https://example.test", True), ("null", True), ("", True), ("file://", True)],
)
def test_an_origin_must_be_loopback_too(origin, foreign):
    assert is_foreign("127.0.0.1:9464", origin) is foreign


@pytest.mark.parametrize("given", [None, "", "secre", "secret ", "SECRET", "sécret", "\udcff"])
def test_only_the_token_itself_matches(given):
    assert token_matches("secret", "secret")
    assert not token_matches(given, "secret")
