import pytest
from rich.console import Console

from chaosdyn.control.view import status_view


@pytest.fixture
def drawn(proxy):
    def draw(**members):
        console = Console(width=80)
        with console.capture() as capture:
            console.print(status_view(proxy.api("GET", "status") | members))
        return [" ".join(line.split()) for line in capture.get().splitlines() if line.strip()]

    return draw


def test_an_idle_proxy_takes_two_lines(drawn):
    assert drawn() == ["Chaos is active: no rules, manual clock", "Calls 0"]


def test_a_bad_edit_is_shown_as_plain_text(drawn):
    lines = drawn(policy_error="p.yaml:1: [bold]a\nb\x1b[0m")
    assert "old policy is still in force" in lines[1]
    assert lines[2:4] == ["p.yaml:1: [bold]a", r"b\x1b[0m"]


def test_the_worst_come_first_and_the_rest_are_counted(drawn):
    lag = [{"table": f"T{n}", "index": "I", "held_writes": 1000, "oldest_seconds": n * 400} for n in range(20)]
    lines = drawn(lag=lag)
    assert (lines[3], lines[-2], lines[-1]) == ("T19/I 1,000 2h06m", "T8/I 1,000 53m20s", "and 8 more")


def test_many_partitions_and_a_long_key_fit_the_screen(drawn):
    partitions = [{"read_load": 0, "write_load": 1.5 * (n == 30), "queue_seconds": 0.5 * (n == 30)} for n in range(40)]
    keys = [{"key": "k" * 200, "share": 1}, {"key": "too cool to show", "share": 0.004}]
    resource = {"table": "Orders", "index": "", "partitions": partitions, "hot_keys": keys}
    assert drawn(capacity=[resource])[-1].startswith(f"Orders 150% █{'▁' * 15} of 40 500ms 100% kkk")
