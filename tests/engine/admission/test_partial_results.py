"""Batches and transactions that only partly fit."""

from random import Random

import pytest
from botocore.exceptions import ClientError

from tests.support.calls import error_code, failure, stored
from tests.support.tables import create_table, item

pytestmark = pytest.mark.parametrize("door", ["fast"])


@pytest.fixture
def table(proxy):
    """Takes three write units and three read units a second."""
    name = create_table(proxy.direct)
    proxy.apply(capacity=[{"table": name, "maximum": {"read": 3, "write": 3}}])
    return name


def keys(count):
    return [item(pk=f"k{n}") for n in range(count)]


def inserts(table, count):
    return [{"Statement": f"INSERT INTO \"{table}\" VALUE {{'pk': 'k{n}'}}"} for n in range(count)]


def test_a_batch_write_hands_back_what_did_not_fit(proxy, table):
    entries = [{"PutRequest": {"Item": key}} for key in keys(5)]
    left = proxy.db.batch_write_item(RequestItems={table: entries})["UnprocessedItems"]
    assert left == {table: entries[3:]}
    assert len(stored(proxy, table)) == 3
    assert error_code(proxy.db.batch_write_item, RequestItems=left) == "ThrottlingException"
    proxy.advance("1s")
    assert proxy.db.batch_write_item(RequestItems=left)["UnprocessedItems"] == {}


def test_a_batch_get_hands_back_what_did_not_fit(proxy, table):
    request = {"Keys": keys(5), "ConsistentRead": True}
    left = proxy.db.batch_get_item(RequestItems={table: request})["UnprocessedKeys"]
    assert left == {table: request | {"Keys": keys(5)[3:]}}
    assert error_code(proxy.db.batch_get_item, RequestItems=left) == "ThrottlingException"


def test_a_spent_table_does_not_hold_up_another_in_the_batch(proxy, table):
    other, entries = create_table(proxy.direct), [{"PutRequest": {"Item": key}} for key in keys(3)]
    proxy.db.batch_write_item(RequestItems={table: entries})
    reply = proxy.db.batch_write_item(RequestItems={table: entries, other: entries})
    assert (reply["UnprocessedItems"], len(stored(proxy, other))) == ({table: entries}, 3)


def test_statements_fail_one_by_one(proxy, table):
    responses = proxy.db.batch_execute_statement(Statements=inserts(table, 5))["Responses"]
    assert [response.get("Error", {}).get("Code") for response in responses] == [None] * 3 + ["ThrottlingError"] * 2
    assert len(stored(proxy, table)) == 3


def test_a_transaction_passes_whole_on_credit_and_its_replay_is_free(proxy, table):
    call = {"TransactItems": [{"Put": {"TableName": table, "Item": key}} for key in keys(9)]}
    proxy.db.transact_write_items(**call, ClientRequestToken=table)
    assert error_code(proxy.db.transact_write_items, **call) == "ThrottlingException"
    proxy.db.transact_write_items(**call, ClientRequestToken=table)
    proxy.advance("5.01s")
    proxy.db.put_item(TableName=table, Item=item(pk="paid off"))


@pytest.mark.parametrize("form", ["throttled", "cancelled"])
def test_a_refused_transaction_changes_and_costs_nothing(proxy, spent, form):
    full, free = create_table(proxy.direct, provisioned=(1, 1)), create_table(proxy.direct)
    proxy.apply(capacity=[{"burst": "0s", "transactions": form}])
    proxy.db.put_item(TableName=full, Item=item(pk="first"))
    spent()
    puts = [{"Put": {"TableName": name, "Item": item(pk="k")}} for name in (free, full)]
    for response in (
        failure(proxy.db.transact_write_items, TransactItems=puts),
        failure(proxy.db.execute_transaction, TransactStatements=inserts(free, 1) + inserts(full, 1)),
    ):
        if form == "throttled":
            assert response["Error"]["Code"] == "ProvisionedThroughputExceededException"
            assert "CancellationReasons" not in response
        else:
            codes = [reason["Code"] for reason in response["CancellationReasons"]]
            assert codes == ["None", "ProvisionedThroughputExceeded"]
    assert (stored(proxy, free), len(stored(proxy, full)), spent()) == ([], 1, {})


def send_some(db, random, tables, version):
    """Sends a random call. Returns its writes and those reported as done, as (table, key, item or None)."""
    places = random.sample([(table, f"k{n}") for table in tables for n in range(12)], random.randint(1, 8))
    writes = [
        (table, pk, item(pk=pk, g=random.choice("ab"), v=version, pad="x" * random.choice([1, 3000])))
        if random.random() < 0.8
        else (table, pk, None)
        for table, pk in places
    ]
    kind = random.choice(["batch", "batch", "transaction", "statements"])
    if kind == "transaction":
        db.transact_write_items(
            TransactItems=[
                {"Put": {"TableName": table, "Item": new}}
                if new
                else {"Delete": {"TableName": table, "Key": item(pk=pk)}}
                for table, pk, new in writes
            ]
        )
        return writes, writes
    if kind == "statements":
        deletes = [{"Statement": f"DELETE FROM \"{table}\" WHERE pk = '{pk}'"} for table, pk in places]
        responses = db.batch_execute_statement(Statements=deletes)["Responses"]
        writes = [(table, pk, None) for table, pk in places]
        return writes, [write for write, response in zip(writes, responses, strict=True) if "Error" not in response]
    entries = [
        {"PutRequest": {"Item": new}} if new else {"DeleteRequest": {"Key": item(pk=pk)}} for _, pk, new in writes
    ]
    request = {}
    for (table, _), entry in zip(places, entries, strict=True):
        request.setdefault(table, []).append(entry)
    left = db.batch_write_item(RequestItems=request)["UnprocessedItems"]
    return writes, [write for write, entry in zip(writes, entries, strict=True) if entry not in left.get(write[0], ())]


@pytest.mark.parametrize("seed", range(4))
def test_what_is_stored_is_exactly_what_was_reported_as_written(proxy, seed):
    random = Random(seed)
    tables = [create_table(proxy.direct, gsis={"ByG": "g"}, **options) for options in ({}, {"provisioned": (900, 900)})]
    form = ["throttled", "cancelled"][seed % 2]
    proxy.apply(seed=seed, capacity=[{"scale": 0.005, "burst": "2s", "transactions": form}])
    expected, endings = {}, set()
    for version in range(50):
        try:
            sent, done = send_some(proxy.db, random, tables, version)
            endings.add("whole" if done == sent else "partial")
        except ClientError as error:
            assert error.response["Error"]["Code"].startswith(("Throttling", "Provisioned", "TransactionCanceled"))  # noqa: PT017
            endings.add("refused")
        else:
            expected |= {(table, pk): new for table, pk, new in done}
        actual = {(table, found["pk"]["S"]): found for table in tables for found in stored(proxy, table)}
        assert actual == {place: new for place, new in expected.items() if new}
        proxy.advance(random.choice(["0s", "100ms", "1s"]))
    assert endings == {"whole", "partial", "refused"}
