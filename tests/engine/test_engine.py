import pytest

from chaosdyn.dynamo.replies import SERVICE, Reply, transaction_cancelled
from chaosdyn.engine.engine import Engine
from chaosdyn.engine.upstream import UpstreamError
from chaosdyn.policy.schema import Policy
from tests.support.fake_upstream import FakeUpstream
from tests.support.tables import item

HOLD = [{"delay": "hold"}]
PUT = {"TableName": "T", "Item": item(pk="a", g="x")}


def upstream(policy, **answers):
    return FakeUpstream(Engine(Policy(**policy)), **answers)


def outcomes(event):
    return [action.outcome for action in event.call.actions]


def batch(*keys):
    return {"T": [{"PutRequest": {"Item": item(pk=key)}} for key in keys]}


def test_with_no_rule_for_the_table_nothing_is_read_and_the_reply_is_the_backend_s_own():
    answer = Reply(200, [], b"{ }")
    backend = upstream({"lag": [{"table": "Other", "delay": "1s"}]}, PutItem=answer)
    assert backend.run("PutItem", **PUT).reply is answer
    assert backend.reads == []


@pytest.mark.parametrize(("sent", "status", "outcome"), [(True, 500, "unknown"), (False, 503, "refused")])
def test_backend_trouble_is_a_retryable_error_and_is_not_retried_here(sent, status, outcome):
    backend = upstream({"lag": HOLD}, PutItem=UpstreamError("gone", sent=sent))
    event = backend.run("PutItem", **PUT)
    assert (event.reply.status, outcomes(event), backend.forwarded) == (status, [outcome], [PUT])


@pytest.mark.parametrize("denied", ["DescribeTable", "GetItem"])
def test_a_denied_read_lets_the_write_pass_and_is_counted_and_logged(denied, caplog):
    backend = upstream({"lag": HOLD}, **{denied: Reply.error(SERVICE + "AccessDeniedException", "no")})
    events = [backend.run("PutItem", **PUT) for _ in range(2)]
    assert [(event.reply.status, event.unmodelled) for event in events] == [(200, (("T", "read_denied"),))] * 2
    assert caplog.text.count("read_denied") == 1


def test_own_reads_stop_at_the_cap(monkeypatch):
    monkeypatch.setattr("chaosdyn.engine.read_budget.monotonic", lambda: 0)
    backend = upstream({"lag": HOLD, "limits": {"own_reads": 2}})
    assert backend.run("PutItem", **PUT).unmodelled == ()
    assert backend.run("PutItem", TableName="T", Item=item(pk="b")).unmodelled == (("T", "read_cap"),)
    assert (len(backend.reads), len(backend.forwarded)) == (2, 2)


@pytest.mark.parametrize("step", ["snapshot", "settle"])
def test_a_bug_of_ours_neither_fails_the_write_nor_sends_it_twice(step, monkeypatch):
    backend = upstream({"lag": HOLD})
    monkeypatch.setattr(backend.engine.lagging, step, lambda *_: 1 / 0)
    event = backend.run("PutItem", **PUT)
    assert (event.reply.status, event.unmodelled, backend.forwarded) == (200, (("T", "internal_error"),), [PUT])


def test_the_backend_s_own_unprocessed_entries_join_ours():
    policy = {"faults": [{"fault": "throttle", "key_prefix": "a"}]}
    backend = upstream(policy, BatchWriteItem={"UnprocessedItems": batch("b")})
    event = backend.run("BatchWriteItem", RequestItems=batch("a", "b", "c"))
    assert backend.forwarded == [{"RequestItems": batch("b", "c")}]
    assert event.reply.payload() == {"UnprocessedItems": batch("b", "a")}
    assert outcomes(event) == ["unprocessed", "unprocessed", "done"]


def test_a_batch_that_can_t_be_edited_is_throttled_whole():
    backend = upstream({"faults": [{"fault": "throttle", "key_prefix": "a"}]}, can_edit=False)
    event = backend.run("BatchWriteItem", RequestItems=batch("a", "b"))
    assert (event.reply.error_code(), backend.forwarded) == ("ThrottlingException", [])


@pytest.mark.parametrize(
    ("answer", "is_replay"),
    [
        ({}, True),
        (UpstreamError("gone", sent=True), True),
        (transaction_cancelled([{"Code": "TransactionConflict"}]), False),
    ],
)
def test_a_token_is_a_replay_unless_its_transaction_certainly_failed(answer, is_replay):
    backend = upstream({"lag": HOLD}, TransactWriteItems=answer)
    request = {"TransactItems": [{"Put": PUT}], "ClientRequestToken": "token"}
    assert [backend.run("TransactWriteItems", **request).replayed for _ in range(2)] == [False, is_replay]


@pytest.mark.parametrize(
    ("operation", "causes"),
    [
        ("DescribeTable", []),
        ("UpdateTimeToLive", []),
        ("StartBulkPutItems", ["unknown_operation"]),
        ("PutItem", ["malformed_request"]),
    ],
)
def test_only_operations_that_may_touch_items_count_as_unmodelled(operation, causes):
    assert [cause for _, cause in upstream({"lag": HOLD}).run(operation).unmodelled] == causes


def test_expiry_releases_everything_and_outlasts_a_reload_and_a_resume():
    policy = {"lag": HOLD, "expires": "1h"}
    backend = upstream(policy)
    engine = backend.engine
    engine.clock.advance(3000)
    engine.apply(Policy(**policy, seed=2))
    assert backend.run("PutItem", **PUT).fired == ("lag[0]",)
    engine.clock.advance(601)
    engine.resume()
    assert backend.run("PutItem", **PUT).fired == ()
    assert (engine.state, sum(view.held_writes for view in engine.lagging.status())) == ("expired", 0)


def test_a_rule_that_misses_its_table_by_letter_case_is_pointed_out(caplog):
    upstream({"lag": [{"table": "t", "delay": "1s"}]}).run("PutItem", **PUT)
    assert "letter case matters" in caplog.text


def test_a_pause_is_logged_and_stops_the_reads_for_expectations_too(caplog):
    caplog.set_level("INFO", "chaosdyn")
    backend = upstream({"expect": {"unique": [{"table": "T", "index": "Gsi"}]}})
    backend.run("PutItem", **PUT)
    backend.engine.pause()
    backend.run("PutItem", **PUT)
    assert backend.reads == ["DescribeTable", "GetItem"]
    assert [record.change for record in caplog.records] == ["pause"]


def test_a_bug_in_the_capacity_model_leaves_no_write_held(monkeypatch):
    backend = upstream({"lag": [{"delay": "1s"}], "capacity": [{}]})
    monkeypatch.setattr(backend.engine.admission, "settle", lambda *_: 1 / 0)
    assert backend.run("PutItem", **PUT).reply.status == 200
    backend.engine.clock.advance(1)
    assert sum(view.held_writes for view in backend.engine.lagging.status()) == 0
