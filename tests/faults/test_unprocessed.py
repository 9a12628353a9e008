import pytest

from tests.support.calls import error_code, stored
from tests.support.tables import create_table, item

pytestmark = pytest.mark.parametrize("backend_name", ["ministack", "moto"])


def puts(count):
    return [{"PutRequest": {"Item": item(pk=f"k{n:02}", sk="1")}} for n in range(count)]


def test_what_comes_back_is_exactly_what_was_not_written(proxy, table):
    proxy.apply(faults=[{"fault": "unprocessed", "leave": [10, 3]}])
    pending, sizes = {table: puts(25)}, []
    while pending:
        sizes.append(len(pending[table]))
        pending = proxy.db.batch_write_item(RequestItems=pending)["UnprocessedItems"]
        written = [{"PutRequest": {"Item": row}} for row in stored(proxy, table)]
        assert sorted(written + pending.get(table, []), key=lambda put: put["PutRequest"]["Item"]["pk"]["S"]) == puts(
            25
        )
    assert sizes == [25, 10, 3]


def test_unprocessed_keys_can_be_sent_again_as_they_are(proxy, table):
    other = create_table(proxy.db, "pk sk")
    for name in (table, other):
        proxy.db.batch_write_item(RequestItems={name: puts(2)})
    proxy.apply(faults=[{"fault": "unprocessed", "table": table, "leave": 2, "times": 1}])
    request = {"Keys": [put["PutRequest"]["Item"] for put in puts(2)], "ProjectionExpression": "pk"}
    first = proxy.db.batch_get_item(RequestItems={table: request, other: request})
    assert first["UnprocessedKeys"] == {table: request}
    assert {name: len(rows) for name, rows in first["Responses"].items()} == {table: 0, other: 2}
    assert len(proxy.db.batch_get_item(RequestItems=first["UnprocessedKeys"])["Responses"][table]) == 2


def test_a_batch_always_makes_progress(proxy, table):
    proxy.apply(faults=[{"fault": "unprocessed", "leave": 25}])
    assert len(proxy.db.batch_write_item(RequestItems={table: puts(3)})["UnprocessedItems"][table]) == 2
    assert proxy.db.batch_write_item(RequestItems={table: puts(1)})["UnprocessedItems"] == {}


def test_an_invalid_batch_is_not_mended_by_leaving_part_of_it(proxy, table):
    twice = {table: puts(1) * 2}
    proxy.apply(faults=[{"fault": "unprocessed"}])
    assert error_code(proxy.db.batch_write_item, RequestItems=twice) == "ValidationException"


def test_a_zero_lets_one_batch_through(proxy, table):
    proxy.apply(faults=[{"fault": "unprocessed", "leave": [3, 0, 2]}])
    replies = [proxy.db.batch_write_item(RequestItems={table: puts(4)}) for _ in range(4)]
    assert [len(reply["UnprocessedItems"].get(table, ())) for reply in replies] == [3, 0, 2, 0]
