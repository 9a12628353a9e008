"""CPU time of the expression engine: `python -m benchmarks.expressions`."""

from collections.abc import Callable
from itertools import count
from time import process_time
from timeit import repeat

from chaosdyn.dynamo import partiql
from chaosdyn.dynamo.kinds import Kind
from chaosdyn.dynamo.reads import parse_read
from chaosdyn.dynamo.schema import Table
from chaosdyn.dynamo.writes import parse_write

TABLE = Table.parse(
    {
        "TableName": "Orders",
        "TableArn": "arn:aws:dynamodb:us-east-1:123456789012:table/Orders",
        "KeySchema": [{"AttributeName": "pk", "KeyType": "HASH"}, {"AttributeName": "sk", "KeyType": "RANGE"}],
        "AttributeDefinitions": [{"AttributeName": name, "AttributeType": "S"} for name in ("pk", "sk")],
    }
)
KEY = {"pk": {"S": "customer"}, "sk": {"S": "order"}}
ITEM = {**KEY, "status": {"S": "new"}, "version": {"N": "7"}, "note": {"S": "x" * 100}}
PLACEHOLDERS = {
    "ExpressionAttributeNames": {"#s": "status"},
    "ExpressionAttributeValues": {":s": {"S": "new"}, ":n": {"N": "1"}},
}
UPDATE = {"Key": KEY, "UpdateExpression": "SET #s = :s ADD version :n", **PLACEHOLDERS}
QUERY = {"KeyConditionExpression": "pk = :s", "FilterExpression": "#s = :s AND version > :n", **PLACEHOLDERS}
STATEMENT = "UPDATE Orders SET status = ? SET version = {} WHERE pk = ? AND sk = ?"
TARGET = "a few us"


def run_statement(text: str) -> None:
    kind, params = partiql.translate(partiql.parse(text), {"Parameters": [ITEM["status"], *KEY.values()]}, TABLE)
    parse_write(kind, params, TABLE).apply(ITEM)


def main() -> None:
    apply, passes = parse_write(Kind.UPDATE, UPDATE, TABLE).apply, parse_read(Kind.QUERY, QUERY, TABLE, None).passes
    assert passes is not None
    fresh, statement = count(), STATEMENT.format(1)
    cases: list[tuple[str, Callable[[], object], int, str]] = [
        ("bind an update", lambda: parse_write(Kind.UPDATE, UPDATE, TABLE), 5000, TARGET),
        ("apply it", lambda: apply(ITEM), 5000, TARGET),
        ("bind a filtered query", lambda: parse_read(Kind.QUERY, QUERY, TABLE, None), 5000, TARGET),
        ("filter an item", lambda: passes(ITEM), 5000, TARGET),
        ("translate, bind and apply a statement", lambda: run_statement(statement), 2000, "none"),
        ("the same with a new literal each time", lambda: run_statement(STATEMENT.format(next(fresh))), 2000, "none"),
        ("the same with a new shape each time", lambda: run_statement(f"{statement} -- {next(fresh)}"), 100, "none"),
    ]
    for name, case, number, target in cases:
        seconds = min(repeat(case, timer=process_time, number=number, repeat=5)) / number
        print(f"{name:40}{seconds * 1e6:8.1f} us   target: {target}")


if __name__ == "__main__":
    main()
