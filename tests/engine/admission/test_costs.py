"""What each of the 13 data operations costs, through the proxy. Items are just over 9 KB: 10 write units, 3 read."""

import pytest

from tests.support.calls import error_code
from tests.support.tables import create_table, item

pytestmark = pytest.mark.parametrize("door", ["fast"])


def key(n):
    return item(pk="p", sk=f"s{n}")


def large(n, group="a"):
    return key(n) | item(g=group, body="x" * 9 * 1024)


@pytest.fixture
def table(proxy):
    name = create_table(proxy.direct, "pk sk", gsis={"All": "g", "Keys": ("g", "KEYS_ONLY")})
    for n in range(3):
        proxy.direct.put_item(TableName=name, Item=large(n))
    proxy.apply(capacity=[{"table": name}])
    yield name
    assert proxy.metric("chaosdyn_unmodelled_total", table=name) == 0


def writes(table, whole=0, keys=0):
    return {name: (0, units) for name, units in {"": table, "All": whole, "Keys": keys}.items() if units}


def reads(units, index=""):
    return {index: (units, 0)}


def regroup(table, n):
    values = {":g": {"S": "b"}}
    return {"TableName": table, "Key": key(n), "UpdateExpression": "SET g = :g", "ExpressionAttributeValues": values}


def where(n):
    return f"WHERE pk = 'p' AND sk = 's{n}'"


def test_single_writes(proxy, table, spent):
    proxy.db.put_item(TableName=table, Item=large(9))
    assert spent() == writes(10, 10, 1)
    proxy.db.put_item(TableName=table, Item=large(9))
    assert spent() == writes(10)
    proxy.db.update_item(**regroup(table, 0))
    assert spent() == writes(10, 20, 2)
    proxy.db.update_item(TableName=table, Key=key(0), UpdateExpression="REMOVE body")
    assert spent() == writes(10, 10)
    proxy.db.delete_item(TableName=table, Key=key(1))
    assert spent() == writes(10, 10, 1)
    proxy.db.delete_item(TableName=table, Key=key(1))
    assert spent() == writes(1)


def test_a_failed_condition_charges_the_table_and_an_invalid_call_nothing(proxy, table, spent):
    for n, units in ((0, 10), (9, 1)):
        code = error_code(
            proxy.db.put_item, TableName=table, Item=large(n, "b"), ConditionExpression="attribute_exists(nothing)"
        )
        assert (code, spent()) == ("ConditionalCheckFailedException", writes(units))
    code = error_code(proxy.db.put_item, TableName=table, Item=large(9), ReturnValues="UPDATED_NEW")
    assert (code, spent()) == ("ValidationException", {})


def test_batches_round_each_item(proxy, table, spent):
    entries = [{"PutRequest": {"Item": key(8)}}, {"PutRequest": {"Item": key(9)}}, {"DeleteRequest": {"Key": key(2)}}]
    proxy.db.batch_write_item(RequestItems={table: entries})
    assert spent() == writes(12, 10, 1)
    keys = [key(0), key(1), key(7), key(8)]
    proxy.db.batch_get_item(RequestItems={table: {"Keys": keys, "ConsistentRead": True}})
    assert spent() == reads(8)
    proxy.db.batch_get_item(RequestItems={table: {"Keys": keys, "ProjectionExpression": "g"}})
    assert spent() == reads(4)


def test_transactions_and_their_replays(proxy, table, spent):
    check = {"TableName": table, "Key": key(1), "ConditionExpression": "attribute_exists(pk)"}
    call = {"TransactItems": [{"Update": regroup(table, 0)}, {"ConditionCheck": check}], "ClientRequestToken": table}
    proxy.db.transact_write_items(**call)
    assert spent() == writes(40, 20, 2)
    proxy.db.transact_write_items(**call)
    assert spent() == reads(12)

    failing = [{"Update": regroup(table, 2)}, {"ConditionCheck": check | {"Key": key(9)}}]
    assert error_code(proxy.db.transact_write_items, TransactItems=failing) == "TransactionCanceledException"
    assert spent() == writes(22)

    gets = [{"TableName": table, "Key": key(n)} for n in (9, 0)] + [
        {"TableName": table, "Key": key(1), "ProjectionExpression": "g"}
    ]
    proxy.db.transact_get_items(TransactItems=[{"Get": get} for get in gets])
    assert spent() == reads(14)


def test_gets(proxy, table, spent):
    for options, units in [
        ({}, 1.5),
        ({"ConsistentRead": True}, 3),
        ({"ProjectionExpression": "g"}, 1.5),
        ({"ProjectionExpression": "nothing"}, 1.5),
        ({"Key": key(9)}, 0.5),
    ]:
        proxy.db.get_item(**{"TableName": table, "Key": key(0)} | options)
        assert spent() == reads(units), options


def test_pages_round_the_sum_of_what_they_evaluate(proxy, table, spent):
    query = {"KeyConditionExpression": "pk = :v", "ExpressionAttributeValues": {":v": {"S": "p"}}}
    by_group = {"KeyConditionExpression": "g = :v", "ExpressionAttributeValues": {":v": {"S": "a"}}}
    for method, options, units in [
        (proxy.db.query, query, reads(3.5)),
        (proxy.db.query, query | {"ConsistentRead": True}, reads(7)),
        (proxy.db.query, query | {"Select": "COUNT"}, reads(3.5)),
        (proxy.db.query, query | {"FilterExpression": "g = :v", "Limit": 2}, reads(2.5)),
        (proxy.db.query, query | {"ExpressionAttributeValues": {":v": {"S": "none"}}}, reads(0.5)),
        (proxy.db.query, by_group | {"IndexName": "All", "ProjectionExpression": "g"}, reads(3.5, "All")),
        (proxy.db.query, by_group | {"IndexName": "Keys"}, reads(0.5, "Keys")),
        (proxy.db.scan, {"AttributesToGet": ["g"]}, reads(3.5)),
        (proxy.db.scan, {"ExclusiveStartKey": key(0)}, reads(2.5)),
        (proxy.db.scan, {"IndexName": "All", "Segment": 0, "TotalSegments": 1}, reads(3.5, "All")),
    ]:
        method(TableName=table, **options)
        assert spent() == units, options


def test_statements(proxy, table, spent):
    select, update = f'SELECT * FROM "{table}"', f"UPDATE \"{table}\" SET g = 'b'"
    for statement, units in [
        (f"{select} {where(0)}", reads(1.5)),
        (f"{select} {where(0)} AND g = 'none'", reads(1.5)),
        (f"SELECT g FROM \"{table}\" WHERE pk = 'p'", reads(3.5)),
        (f"{select}.\"All\" WHERE g = 'a'", reads(3.5, "All")),
        (f"{select} WHERE pk IN ['x', 'y', 'z']", reads(1.5)),
        (f"{update} {where(0)}", writes(10, 20, 2)),
    ]:
        proxy.db.execute_statement(Statement=statement)
        assert spent() == units, statement

    selects = [{"Statement": f"{select} {where(n)}"} for n in (9, 1)]
    proxy.db.batch_execute_statement(Statements=selects)
    assert spent() == reads(2)
    proxy.db.execute_transaction(TransactStatements=selects)
    assert spent() == reads(8)
    proxy.db.batch_execute_statement(Statements=[{"Statement": f"{update} {where(n)}"} for n in (9, 1)])
    assert spent() == writes(11, 20, 2)
    proxy.db.execute_transaction(TransactStatements=[{"Statement": f'DELETE FROM "{table}" {where(2)}'}])
    assert spent() == writes(20, 10, 1)
