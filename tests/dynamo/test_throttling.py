import pytest

from chaosdyn.dynamo.throttling import PROVISIONED, REQUEST_LIMIT, THROTTLING, Throttle
from tests.support.capacity import table

ON_DEMAND = table(gsis={"I": "g"})
FIXED = table(gsis={"I": "g"}, provisioned=(1, 1))

TE = ("com.amazon.coral.availability#ThrottlingException", "throttlingReasons")
PTEE = ("com.amazonaws.dynamodb.v20120810#ProvisionedThroughputExceededException", "ThrottlingReasons")
RLE = ("com.amazonaws.dynamodb.v20120810#RequestLimitExceeded", "ThrottlingReasons")

TABLE_LEVEL = "provisioned throughput for the table was exceeded."
INDEX_LEVEL = "under-provisioned global secondary indexes with the UpdateTable API"
TABLE_SCALING = "automatically scaling your table or index"
INDEX_SCALING = "automatically scaling your index"
MAXIMUM = "maximum OnDemandThroughput configured"
ACCOUNT = "limit for your account"


@pytest.mark.parametrize(
    ("reason", "table", "exception", "form", "words"),
    [
        ("IndexWriteKeyRangeThroughputExceeded", ON_DEMAND, None, TE, INDEX_SCALING),
        ("IndexWriteKeyRangeThroughputExceeded", FIXED, None, TE, INDEX_SCALING),
        ("IndexWriteKeyRangeThroughputExceeded", FIXED, PROVISIONED, PTEE, INDEX_LEVEL),
        ("IndexWriteProvisionedThroughputExceeded", FIXED, None, PTEE, INDEX_LEVEL),
        ("IndexWriteMaxOnDemandThroughputExceeded", ON_DEMAND, None, TE, INDEX_SCALING),
        ("IndexWriteMaxOnDemandThroughputExceeded", ON_DEMAND, PROVISIONED, PTEE, INDEX_SCALING),
        ("IndexWriteAccountLimitExceeded", ON_DEMAND, None, TE, INDEX_SCALING),
        ("IndexWriteAccountLimitExceeded", ON_DEMAND, REQUEST_LIMIT, RLE, ACCOUNT),
        ("IndexReadProvisionedThroughputExceeded", FIXED, None, PTEE, TABLE_LEVEL),
        ("IndexReadKeyRangeThroughputExceeded", FIXED, None, PTEE, TABLE_LEVEL),
        ("IndexReadKeyRangeThroughputExceeded", ON_DEMAND, None, TE, INDEX_SCALING),
        ("IndexReadMaxOnDemandThroughputExceeded", ON_DEMAND, None, TE, MAXIMUM),
        ("IndexReadAccountLimitExceeded", ON_DEMAND, None, RLE, ACCOUNT),
        ("TableWriteProvisionedThroughputExceeded", FIXED, None, PTEE, TABLE_LEVEL),
        ("TableWriteKeyRangeThroughputExceeded", FIXED, None, PTEE, TABLE_LEVEL),
        ("TableWriteKeyRangeThroughputExceeded", ON_DEMAND, None, TE, TABLE_SCALING),
        ("TableWriteMaxOnDemandThroughputExceeded", ON_DEMAND, None, TE, MAXIMUM),
        ("TableWriteAccountLimitExceeded", ON_DEMAND, None, RLE, ACCOUNT),
        ("TableReadProvisionedThroughputExceeded", FIXED, None, PTEE, TABLE_LEVEL),
        ("TableReadKeyRangeThroughputExceeded", FIXED, None, PTEE, TABLE_LEVEL),
        ("TableReadMaxOnDemandThroughputExceeded", ON_DEMAND, None, TE, MAXIMUM),
        ("TableReadAccountLimitExceeded", ON_DEMAND, THROTTLING, TE, ACCOUNT),
    ],
)
def test_wire_form(reason, table, exception, form, words):
    index = "I" if reason.startswith("Index") else None
    reply = Throttle(reason, table, index, exception).reply()
    payload, (type_, member) = reply.payload(), form
    assert reply.status == 400
    assert list(payload) == ["__type", "message", member]
    assert payload["__type"] == type_
    assert words in payload["message"]
    assert payload[member] == [{"reason": reason, "resource": table.arn + ("/index/I" if index else "")}]


def test_a_hot_on_demand_read_carries_no_reasons():
    assert list(Throttle("TableReadKeyRangeThroughputExceeded", ON_DEMAND).reply().payload()) == ["__type", "message"]


@pytest.mark.parametrize(("table", "code"), [(ON_DEMAND, "ThrottlingError"), (FIXED, "ProvisionedThroughputExceeded")])
def test_an_entry_gets_the_code_of_its_billing_mode(table, code):
    assert Throttle("TableWriteKeyRangeThroughputExceeded", table).entry_error()["Code"] == code
