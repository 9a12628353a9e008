"""Evenly spread writes to a table whose index is keyed by status."""

import pytest

from tests.support.calls import error_code, failure, stored
from tests.support.tables import create_table, item

HOT_INDEX = "IndexWriteKeyRangeThroughputExceeded"


def order(n, status="NEW"):
    return item(customerId=f"c{n}", orderId="o", status=status)


def indexed(proxy, table):
    condition = {"status": {"ComparisonOperator": "EQ", "AttributeValueList": [{"S": "NEW"}]}}
    return proxy.db.query(TableName=table, IndexName="ByStatus", KeyConditions=condition)["Count"]


def fill_queue(proxy, table, **settings):
    """A partition takes 5 writes a second: five pass at once, and five queue. The table has room to spare."""
    proxy.apply(capacity=[{"table": table, "scale": 0.005, "partitions": 64, **settings}])
    for n in range(10):
        proxy.db.put_item(TableName=table, Item=order(n))


@pytest.mark.parametrize("backend_name", ["ministack", "moto"])
def test_the_index_lags_then_throttles_the_table_then_drains(proxy, orders):
    fill_queue(proxy, orders)
    assert indexed(proxy, orders) == 5

    response = failure(proxy.db.put_item, TableName=orders, Item=order(10))
    arn = proxy.direct.describe_table(TableName=orders)["Table"]["TableArn"]
    assert response["Error"]["Code"] == "ThrottlingException"
    assert response["throttlingReasons"] == [{"reason": HOT_INDEX, "resource": f"{arn}/index/ByStatus"}]
    assert len(stored(proxy, orders)) == 10
    assert proxy.metric("chaosdyn_throttles_total", table=orders, index="ByStatus", reason=HOT_INDEX) == 1

    proxy.advance("410ms")
    assert indexed(proxy, orders) == 7
    proxy.advance("600ms")
    assert indexed(proxy, orders) == 10
    proxy.db.put_item(TableName=orders, Item=order(10))


@pytest.mark.parametrize("door", ["fast"])
class TestThroughOneDoor:
    @pytest.mark.parametrize(("shards", "is_throttled"), [(1, True), (40, False)])
    def test_sharding_cures_it(self, proxy, orders, shards, is_throttled):
        proxy.apply(
            capacity=[{"table": orders, "scale": 0.01, "backlog": "1s", "burst": "300s", "account_limit": 40000}]
        )
        codes = set()
        for n in range(80):
            codes.add(error_code(proxy.db.put_item, TableName=orders, Item=order(n, f"NEW#{n % shards}")))
            proxy.advance("50ms")
        assert ("ThrottlingException" in codes) == is_throttled

    def test_a_storm_reads_nothing_and_spares_no_write(self, proxy, orders):
        fill_queue(proxy, orders)
        own_reads = proxy.metric("chaosdyn_own_reads_total", table=orders, purpose="snapshot")
        assert own_reads == 10
        key = item(customerId="unindexed", orderId="o")
        assert error_code(proxy.db.put_item, TableName=orders, Item=key) == "ThrottlingException"
        assert error_code(proxy.db.delete_item, TableName=orders, Key=key) == "ThrottlingException"
        assert proxy.metric("chaosdyn_own_reads_total", table=orders, purpose="snapshot") == own_reads

    def test_the_rule_fires_once_its_queue_holds_a_write(self, proxy, orders):
        fill_queue(proxy, orders)
        status = proxy.api("GET", "status")
        assert (status["rules"][0]["matched"], status["rules"][0]["fired"]) == (10, 5)
        assert status["capacity"][1]["hot_keys"] == [{"key": "NEW", "share": 1}]

    def test_the_queue_need_not_lag(self, proxy, orders):
        fill_queue(proxy, orders, queue_lag=False)
        assert indexed(proxy, orders) == 10
        assert error_code(proxy.db.put_item, TableName=orders, Item=order(10)) == "ThrottlingException"

    def test_a_new_policy_keeps_the_debt_and_a_release_clears_it(self, proxy, orders):
        fill_queue(proxy, orders)
        exception = "ProvisionedThroughputExceededException"
        proxy.apply(capacity=[{"name": "other", "scale": 0.005, "exception": exception}])
        assert error_code(proxy.db.put_item, TableName=orders, Item=order(10)) == exception
        proxy.release()
        assert indexed(proxy, orders) == 10
        proxy.db.put_item(TableName=orders, Item=order(10))

    def test_a_recreated_table_owes_nothing(self, proxy, orders):
        fill_queue(proxy, orders)
        proxy.db.delete_table(TableName=orders)
        create_table(proxy.db, "customerId orderId", name=orders, gsis={"ByStatus": "status"})
        proxy.db.put_item(TableName=orders, Item=order(10))

    def test_a_rule_for_some_keys_spares_the_rest(self, proxy, orders):
        fill_queue(proxy, orders, key_prefix="c")
        proxy.db.put_item(TableName=orders, Item=order(0) | item(customerId="someone else"))
        assert error_code(proxy.db.put_item, TableName=orders, Item=order(10)) == "ThrottlingException"

    def test_limits_follow_update_table(self, proxy):
        table = create_table(proxy.direct, provisioned=(1, 1))
        proxy.apply(capacity=[{"burst": "0s"}])

        def accepted():
            return [error_code(proxy.db.put_item, TableName=table, Item=item(pk=f"k{n}")) for n in range(6)].count(None)

        assert accepted() == 1
        proxy.db.update_table(TableName=table, ProvisionedThroughput={"ReadCapacityUnits": 1, "WriteCapacityUnits": 4})
        assert accepted() == 0
        proxy.advance("1s")
        assert accepted() == 4
