import json
import os
from contextlib import closing
from http.client import HTTPConnection
from urllib.parse import quote, urlsplit

import pytest
from botocore.exceptions import ClientError

from chaosdyn.control.web import MOST_BODY_BYTES
from tests.support.processes import wait_until
from tests.support.proxy import serving
from tests.support.tables import create_table, item


def send(proxy, method, path, body=None, **headers):
    with closing(HTTPConnection(urlsplit(proxy.admin_url).netloc)) as connection:
        connection.request(method, path, body, {name.replace("_", "-"): value for name, value in headers.items()})
        response = connection.getresponse()
        data = response.read()
        return response.status, json.loads(data) if path != "/metrics" else data


def in_index(proxy, table):
    return proxy.db.scan(TableName=table, IndexName="ByEmail")["Count"]


def test_a_rule_is_added_fires_and_is_removed(proxy):
    table = create_table(proxy.db)
    name = proxy.api("POST", "rules", {"faults": {"fault": "error", "table": table, "name": "a/b c?"}})["name"]
    path = f"rules/{quote(name, safe='')}"
    with pytest.raises(ClientError, match="InternalServerError"):
        proxy.db.put_item(TableName=table, Item=item(pk="a"))
    assert proxy.api("GET", path).items() >= {"kind": "error", "added": True, "matched": 1, "fired": 1}.items()

    assert proxy.api("DELETE", path)["fired"] == 1
    proxy.db.put_item(TableName=table, Item=item(pk="a"))
    assert send(proxy, "GET", f"/api/{path}") == (404, {"error": "no rule is named 'a/b c?'"})


def test_a_rule_of_the_policy_is_not_removed(proxy):
    proxy.apply(lag=[{"delay": "1s"}])
    assert send(proxy, "DELETE", "/api/rules/lag%5B0%5D")[0] == 409
    assert len(proxy.api("GET", "status")["rules"]) == 1


def test_calls_are_selected_by_sequence_and_by_rule(proxy):
    table = create_table(proxy.db)
    seen = proxy.api("GET", "calls")["calls"][-1]["sequence"]
    proxy.apply(faults=[{"name": "reads", "fault": "error", "operation": "GetItem", "after": 5}])
    proxy.db.put_item(TableName=table, Item=item(pk="a"))
    proxy.db.get_item(TableName=table, Key=item(pk="a"))
    assert [call["operation"] for call in proxy.api("GET", f"calls?after={seen}")["calls"]] == ["PutItem", "GetItem"]
    assert [call["operation"] for call in proxy.api("GET", "calls?rule=reads")["calls"]] == ["GetItem"]


def test_the_manual_clock_runs_a_delay_out(proxy):
    table = create_table(proxy.db, gsis={"ByEmail": "email"})
    proxy.apply(lag=[{"table": table, "delay": "1h"}])
    proxy.db.put_item(TableName=table, Item=item(pk="a", email="a"))
    proxy.advance("59m")
    assert in_index(proxy, table) == 0
    assert proxy.api("GET", "status")["lag"] == [
        {"table": table, "index": "ByEmail", "held_writes": 1, "oldest_seconds": pytest.approx(59 * 60)}
    ]
    proxy.advance("61s")
    assert in_index(proxy, table) == 1


def test_a_policy_that_is_read_back_can_be_applied_again(proxy):
    text = """
    seed: 9
    expires: 1h
    lag: [{delay: hold}, {table: A, delay: {p50: 20ms, p99: 2s}, rate: 5%}]
    capacity: [{scale: 0.5}]
    faults: [{fault: unprocessed, leave: [10, 3]}, {fault: latency, delay: 5ms}, {fault: cancel_transaction}]
    expect: {unique: [{table: A, index: B}]}
    """
    status, applied = send(proxy, "PUT", "/api/policy", text)
    assert status == 200
    policy = proxy.api("GET", "policy")
    assert proxy.api("PUT", "policy", policy) == applied
    assert proxy.api("GET", "policy") == policy
    assert policy["faults"][0]["leave"] == [10, 3]


@pytest.mark.parametrize(
    ("method", "path", "body", "status", "reason"),
    [
        (
            "PUT",
            "/api/policy?source=p.yaml",
            "seed: 2\nfalts: []",
            400,
            "p.yaml:2: falts: unknown key 'falts'. Did you",
        ),
        ("PUT", "/api/policy", b"\xff\x00\xfe", 400, "policy:1: "),
        ("POST", "/api/rules", "{", 400, "the body is not JSON"),
        ("POST", "/api/rules", "[" * 100_000, 400, "the body is not JSON"),
        ("POST", "/api/rules", "[]", 400, "expected keys and values"),
        ("POST", "/api/rules", "", 400, "exactly one of lag, capacity and faults"),
        ("POST", "/api/rules", '{"faults": {"fault": "throtle"}}', 400, "Did you mean 'throttle'?"),
        ("POST", "/api/clock", '{"advance": 5}', 400, "needs a unit"),
        ("POST", "/api/clock", '{"advance": "-5s"}', 400, "not a duration"),
        ("POST", "/api/release", '{"tabel": "A"}', 400, "Did you mean 'table'?"),
        ("POST", "/api/pause", '{"table": "A"}', 400, "takes no settings"),
        ("GET", "/api/calls?after=x", None, 400, "after: 'x' should be a valid integer"),
        ("GET", "/api/report?since=nan", None, 400, "since"),
        ("GET", "/api/pause", None, 405, "use POST"),
        ("GET", "/nothing", None, 404, "no such path"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_mistake_gets_its_cause_and_changes_nothing(proxy, method, path, body, status, reason):
    before = proxy.api("GET", "status")
    answer = send(proxy, method, path, body)
    assert answer[0] == status
    assert reason in answer[1]["error"]
    assert proxy.api("GET", "status") == before


def test_an_sdk_at_the_wrong_port_is_told_so(proxy):
    assert "admin port" in send(proxy, "POST", "/", "{}", X_Amz_Target="DynamoDB_20120810.ListTables")[1]["error"]


def test_a_large_body_is_refused_whether_announced_or_chunked(proxy):
    assert send(proxy, "PUT", "/api/policy", Content_Length=str(10**12))[0] == 413
    assert send(proxy, "PUT", "/api/policy", iter([b" " * MOST_BODY_BYTES, b" "]))[0] == 413


@pytest.mark.parametrize("headers", [{"Host": "example.test"}, {"Origin": "https://example.test"}])
def test_without_a_token_no_web_page_can_give_orders(proxy, headers):
    assert send(proxy, "POST", "/api/pause", **headers)[0] == 403
    assert proxy.api("GET", "status")["state"] == "active"


@pytest.fixture(scope="module")
def guarded(backend_url, tmp_path_factory):
    file = tmp_path_factory.mktemp("watched") / "policy.yaml"
    file.write_text("seed: 1")
    env = os.environ | {"CHAOSDYN_ADMIN_TOKEN": "an-admin-token-for-tests"}
    with serving("--upstream", backend_url("ministack"), "--policy", file, env=env) as proxy:
        yield proxy, file


def test_the_token_guards_all_but_metrics_and_health(guarded):
    proxy, _ = guarded
    assert send(proxy, "GET", "/healthz", Host="proxy.example.test") == (200, {"healthy": True})
    assert b"chaosdyn_" in send(proxy, "GET", "/metrics")[1]
    for headers in ({}, {"Authorization": "Bearer wrong"}, {"Authorization": "an-admin-token-for-tests"}):
        assert send(proxy, "POST", "/api/pause", **headers)[0] == 401
        assert send(proxy, "GET", "/api/calls", **headers)[0] == 401
    right = {"Authorization": "bearer an-admin-token-for-tests", "Host": "proxy.example.test"}
    assert send(proxy, "GET", "/api/status", **right)[1]["state"] == "active"


def test_a_served_policy_follows_its_file(guarded):
    proxy, file = guarded
    file.write_text("seed: 2")
    wait_until(lambda: proxy.api("GET", "status")["seed"] == 2, "the reload")
    file.write_text("seed: 3\nlag: [{delay: soon}]")
    error = wait_until(lambda: proxy.api("GET", "status")["policy_error"], "the refusal")
    assert error.startswith(f"{file}:2: lag[0].delay: 'soon' is not a duration")
    assert proxy.api("GET", "status")["seed"] == 2
