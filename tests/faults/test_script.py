"""When a rule fires."""

import pytest

from chaosdyn.policy.loading import PolicyError, validate
from chaosdyn.policy.schema import Policy
from tests.support.calls import error_code
from tests.support.tables import client, item


def failures(db, table, keys):
    return [bool(error_code(db.put_item, TableName=table, Item=item(pk=key, sk="1"))) for key in keys]


def test_after_and_times_survive_a_reload_but_not_a_reset(proxy, table):
    rule = {"fault": "error", "after": 1, "times": 2}
    proxy.apply(faults=[rule])
    assert failures(proxy.db, table, "ab") == [False, True]
    proxy.apply(faults=[rule], seed=5)
    assert failures(proxy.db, table, "cd") == [True, False]
    proxy.api("POST", "reset", {})
    assert failures(proxy.db, table, "ab") == [False, True]


@pytest.mark.parametrize(
    ("scope", "hit"),
    [
        ({"table": "T*", "operation": "PutItem", "key_prefix": "a", "index": "By*", "client": "*"}, True),
        ({"table": "Other"}, False),
        ({"operation": ["GetItem", "Query"]}, False),
        ({"key_prefix": "b"}, False),
        ({"index": "Other"}, False),
        ({"client": "other"}, False),
    ],
)
def test_scope(proxy, table, scope, hit):
    proxy.apply(faults=[{"fault": "error", **scope}])
    assert failures(proxy.db, table, ["ab"]) == [hit]


def test_the_same_seed_gives_the_same_faults_whatever_other_keys_do(proxy, table):
    def run(seed, keys):
        proxy.apply(seed=seed, faults=[{"fault": "error", "rate": "50%"}])
        proxy.api("POST", "reset", {})
        return [failed for key, failed in zip(keys, failures(proxy.db, table, keys), strict=True) if key == "a"]

    alone = run(1, "a" * 24)
    assert 0 < sum(alone) < 24
    assert run(1, "ab" * 24) == alone
    assert run(2, "a" * 24) != alone


def test_until_the_app_sees_it_outlasts_the_sdk_s_retries(proxy, table):
    proxy.apply(faults=[{"fault": "error", "until": "app_sees_it"}])
    assert failures(client(proxy.url, attempts=2), table, "aa") == [True, False]


@pytest.mark.parametrize(
    ("rule", "possible"),
    [
        ({"fault": "unprocessed"}, "BatchGetItem"),
        ({"fault": "short_page"}, "ExecuteStatement"),
        ({"fault": "empty_page"}, "Scan"),
        ({"fault": "cancel_transaction"}, "ExecuteTransaction"),
        ({"fault": "throttle", "reason": "IndexReadKeyRangeThroughputExceeded"}, "Query"),
        ({"fault": "throttle", "reason": "TableWriteAccountLimitExceeded"}, "DeleteItem"),
    ],
)
def test_a_rule_that_could_never_fire_is_a_mistake(rule, possible):
    validate(Policy, {"faults": [rule | {"operation": ["GetItem", possible]}]}, "policy")
    with pytest.raises(PolicyError, match=f"operation: this fault can only happen to .*{possible}"):
        validate(Policy, {"faults": [rule | {"operation": "GetItem"}]}, "policy")
