"""An expression that the engine can't parse is the backend's business."""

import pytest
from botocore.exceptions import ClientError

from tests.support.tables import create_table, item


@pytest.fixture
def table(proxy):
    name = create_table(proxy.direct, "pk", gsis={"ByG": "g"})
    proxy.apply(lag=[{"table": name, "delay": "hold"}], capacity=[{"table": name}])
    proxy.db.put_item(TableName=name, Item=item(pk="a", g="x", n=1))
    return name


def test_a_filter_that_only_the_backend_understands_gets_its_answer_and_is_counted(proxy, table):
    def query(expression):
        values = item(**{":g": "x", ":n": 1})
        return proxy.db.query(
            TableName=table,
            IndexName="ByG",
            KeyConditionExpression="g = :g",
            FilterExpression=expression,
            ExpressionAttributeValues=values,
        )["Items"]

    assert query("n = :n") == []
    assert proxy.metric("chaosdyn_unmodelled_total", table=table) == 0
    assert query("NOT " * 120 + "n = :n") == [item(pk="a", g="x", n=1)]
    assert proxy.metric("chaosdyn_unmodelled_total", table=table, cause="nested_too_deep") == 1


def test_an_invalid_update_gets_the_backends_own_error_and_is_counted(proxy, table):
    errors = []
    for db in (proxy.db, proxy.direct):
        with pytest.raises(ClientError) as caught:
            db.update_item(TableName=table, Key=item(pk="a"), UpdateExpression="INCREMENT n")
        errors.append(caught.value.response["Error"])
    assert errors[0] == errors[1]
    assert proxy.metric("chaosdyn_unmodelled_total", table=table, cause="unparsed_expression") == 1


def test_an_invalid_statement_gets_the_backends_own_error_and_is_counted(proxy, table):
    before = proxy.metric("chaosdyn_unmodelled_total", cause="unparsed_statement")
    with pytest.raises(ClientError, match="ValidationException"):
        proxy.db.execute_statement(Statement=f"SELECT * FROM {table} WHERE g =")
    assert proxy.metric("chaosdyn_unmodelled_total", cause="unparsed_statement") == before + 1
