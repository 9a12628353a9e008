import pytest
from botocore.exceptions import ReadTimeoutError

from tests.support.calls import error_code, stored
from tests.support.processes import wait_until
from tests.support.tables import client, item


def time_out(proxy, table, side):
    proxy.apply(faults=[{"fault": "latency", "table": table, "delay": "1h", "side": side}])
    with pytest.raises(ReadTimeoutError):
        client(proxy.url, read_timeout=0.3).put_item(TableName=table, Item=item(pk="a", sk="1"))


def test_a_slow_request_is_not_applied_yet(proxy, table):
    time_out(proxy, table, "request")
    assert stored(proxy, table) == []


def test_a_slow_reply_is_applied_already(proxy, table):
    time_out(proxy, table, "reply")
    assert wait_until(lambda: stored(proxy, table), "the write") == [item(pk="a", sk="1")]


def test_latency_goes_with_a_later_fault(proxy, table):
    proxy.apply(faults=[{"fault": "latency", "delay": "1ms"}, {"fault": "error"}, {"fault": "reset"}])
    assert error_code(proxy.db.scan, TableName=table) == "InternalServerError"
    assert proxy.api("GET", "calls")["calls"][-1]["faults"] == ["latency", "error"]
