"""status, release, pause, resume, reset and apply, against a real proxy."""

import json
import os
import pty
import signal
import socket
import subprocess
import sys

import pytest
from click.testing import CliRunner

from chaosdyn.cli import main
from tests.support.processes import running
from tests.support.tables import create_table, item


@pytest.fixture
def door():
    return "fast"


@pytest.fixture
def chaosdyn(proxy):
    def run(*words, status=0, admin=proxy.admin_url):
        result = CliRunner().invoke(main, [*map(str, words), "--admin", admin], env={"COLUMNS": "150"})
        assert result.exit_code == status, result.output
        return result.output

    return run


@pytest.fixture
def held(proxy):
    """A table with one write held from each of its two indexes, and a function that counts an index's items."""
    table = create_table(proxy.db, gsis={"ByEmail": "email", "ByTeam": "team"})
    proxy.apply(lag=[{"table": table, "delay": "hold"}])
    proxy.db.put_item(TableName=table, Item=item(pk="a", email="a", team="a"))
    return table, lambda index: proxy.db.scan(TableName=table, IndexName=index)["Count"]


def test_release_takes_globs(chaosdyn, held):
    table, count = held
    assert chaosdyn("release", "Other*") == "Released 0 held writes.\n"
    assert chaosdyn("release", table, "*Email") == "Released 1 held write.\n"
    assert (count("ByEmail"), count("ByTeam")) == (1, 0)
    chaosdyn("release")
    assert count("ByTeam") == 1


def test_pause_releases_and_resume_holds_again(chaosdyn, proxy, held):
    table, count = held
    chaosdyn("pause")
    proxy.db.put_item(TableName=table, Item=item(pk="b", email="b"))
    assert count("ByEmail") == 2
    assert "Chaos is paused" in chaosdyn("status")
    chaosdyn("resume")
    proxy.db.put_item(TableName=table, Item=item(pk="c", email="c"))
    assert count("ByEmail") == 2


def test_resume_does_not_revive_an_expired_policy(chaosdyn, proxy):
    proxy.apply(expires="1h")
    assert "expires in 59m" in chaosdyn("status")
    proxy.advance("1h")
    assert "has expired" in chaosdyn("resume", status=1)


def test_reset_keeps_only_the_policy(chaosdyn, proxy, held):
    proxy.api("POST", "rules", {"faults": {"fault": "error"}})
    chaosdyn("reset")
    status = json.loads(chaosdyn("status", "--json"))
    assert [rule["name"] for rule in status["rules"]] == ["lag[0]"]
    assert status["summary"]["calls"] == 0
    assert held[1]("ByEmail") == 1


def test_apply_takes_a_file_as_saved_and_keeps_what_is_held(chaosdyn, proxy, held, tmp_path):
    file = tmp_path / "new policy.yaml"
    file.write_bytes(b"\xef\xbb\xbfseed: 5\r\nlag:\r\n  - {table: '*', delay: 2 S}\r\n")
    assert "for 2s" in chaosdyn("apply", file)
    assert held[1]("ByEmail") == 0

    file.write_text("seed: 6\nlag:\n  - dealy: 2s\n")
    assert f"{file}:3: lag[0].dealy: unknown key 'dealy'. Did you mean 'delay'?" in chaosdyn("apply", file, status=1)
    assert "No such file" in chaosdyn("apply", tmp_path / "missing.yaml", status=1)
    assert proxy.api("GET", "policy")["seed"] == 5


def test_status_shows_lag_queues_hot_keys_and_sdks(chaosdyn, proxy):
    table = create_table(proxy.db, gsis={"ByStatus": "status"})
    proxy.apply(capacity=[{"table": table, "scale": 0.01, "backlog": "1m"}])
    for number in range(20):
        proxy.db.put_item(TableName=table, Item=item(pk=f"k{number}", status="[red]new\x1b[2J"))
    proxy.advance("100ms")
    lines = chaosdyn("status").splitlines()
    lag, capacity = (line.split() for line in lines if line.startswith(f"{table}/ByStatus"))
    assert int(lag[1]) > 0
    assert lag[2] == "100ms"
    assert capacity[-3].endswith("s")
    assert capacity[-2:] == ["100%", r"[red]new\x1b[2J"]
    assert any(line.startswith("SDKs") and "boto" in line.lower() for line in lines)


def test_watch_redraws_until_interrupted(proxy):
    screen, terminal = pty.openpty()
    command = [sys.executable, "-m", "chaosdyn", "status", "--watch", "--admin", proxy.admin_url]
    with (
        running(command, stdout=terminal, env=os.environ | {"TERM": "xterm"}) as process,
        open(screen, "rb", 0) as shown,
    ):
        os.close(terminal)
        for state, order in ((b"Chaos is active", "pause"), (b"Chaos is paused", "resume")):
            seen = b""
            while state not in seen:
                seen += shown.read(65536)
            proxy.api("POST", order)
        process.send_signal(signal.SIGINT)
        assert process.wait() == 0


def test_a_wrong_address_gets_one_clear_line(chaosdyn, proxy):
    with socket.socket() as silent:
        silent.bind(("127.0.0.1", 0))
        said = chaosdyn("pause", admin=f"127.0.0.1:{silent.getsockname()[1]}", status=1)
    assert "Is `chaosdyn serve` running" in said
    assert said.count("\n") == 1
    assert "is not chaosdyn's admin port" in chaosdyn("status", admin=proxy.url, status=1)
    assert "is not a URL" in chaosdyn("status", admin="http://127.0.0.1:port", status=1)


@pytest.mark.parametrize("command", ["--help", "status", "check"])
def test_light_commands_do_not_import_mitmproxy(proxy, tmp_path, command):
    (tmp_path / "policy.yaml").write_text("lag: [{delay: 1s}]")
    arguments = {"--help": [], "status": ["--admin", proxy.admin_url], "check": [tmp_path / "policy.yaml"]}[command]
    python = [sys.executable, "-X", "importtime", "-m", "chaosdyn"]
    imports = subprocess.run([*python, command, *arguments], capture_output=True, text=True, check=True).stderr
    packages = {line.rpartition("|")[2].strip().partition(".")[0] for line in imports.splitlines()}
    assert "click" in packages
    assert not packages & {"mitmproxy", "botocore", "starlette", "uvicorn"}
