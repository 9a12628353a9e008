from base64 import b64encode

import pytest

from chaosdyn.proxy.access import Access, Tokens
from chaosdyn.proxy.messages import Refusal
from chaosdyn.proxy.settings import Settings, StartupError

TOKEN = "open-sesame"


@pytest.mark.parametrize("host", ["127.0.0.1", "::1", "localhost"])
def test_a_local_proxy_on_loopback_needs_no_tokens(host):
    assert Tokens.of(Settings(host=host)) is None


@pytest.mark.parametrize("settings", [Settings(host="0.0.0.0"), Settings(host="chaos.test"), Settings(upstream="AWS")])
def test_any_other_makes_up_two(settings):
    first, second = Tokens.of(settings), Tokens.of(settings)
    assert len({*first.generated, *second.generated}) == 4


def test_tokens_come_from_the_environment_or_a_file_as_people_save_it(monkeypatch, tmp_path):
    monkeypatch.setenv("CHAOSDYN_TOKEN", TOKEN)
    (tmp_path / "admin").write_bytes(b"\xef\xbb\xbfadmin-token\r\n")
    assert Tokens.of(Settings(admin_token_file=tmp_path / "admin")) == (TOKEN, "admin-token", ())


@pytest.mark.parametrize(
    ("data", "admin", "message"), [("short", "", "8 to 256"), ("with/slash", "", "8 to 256"), (TOKEN, TOKEN, "differ")]
)
def test_unfit_tokens_are_refused_without_being_shown(monkeypatch, data, admin, message):
    monkeypatch.setenv("CHAOSDYN_TOKEN", data)
    monkeypatch.setenv("CHAOSDYN_ADMIN_TOKEN", admin)
    with pytest.raises(StartupError, match=message) as error:
        Tokens.of(Settings())
    assert data not in str(error.value)


@pytest.mark.parametrize(("path", "label"), [("/{}", ""), ("/{}/", ""), ("/{}/night%20job/", "night job")])
def test_the_path_holds_the_token_and_then_a_label(path, label):
    assert Access(TOKEN).check_request(path.format(TOKEN).encode(), b"chaos.test", None) == label


@pytest.mark.parametrize("path", ["/", "/{}x", "/x/{}", "/?{}", "/%ff"])
def test_the_token_must_come_first_and_whole(path):
    with pytest.raises(Refusal):
        Access(TOKEN).check_request(path.format(TOKEN).encode(), b"localhost", None)


def basic(pair):
    return b"Basic " + b64encode(pair.encode())


def test_connect_takes_the_token_as_its_password_and_the_label_as_its_user():
    assert Access(TOKEN).check_connect(basic(f"worker:{TOKEN}")) == "worker"
    assert Access(TOKEN).check_connect(basic(f"chaosdyn:{TOKEN}")) == ""
    assert Access(None).check_connect(None) == ""


@pytest.mark.parametrize("header", [None, basic("a:wrong"), basic(TOKEN), b"Basic a", b"Basic /w==", b"Bearer x"])
def test_connect_without_the_token_is_refused(header):
    with pytest.raises(Refusal) as refusal:
        Access(TOKEN).check_connect(header)
    assert refusal.value.status == 407
