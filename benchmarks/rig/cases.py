"""Calls of every operation and shape, each with the replies that the backend gives and the rules that model it."""

from collections.abc import Callable
from functools import cache, partial
from itertools import count
from typing import NamedTuple

import orjson

from benchmarks.rig.orders import INDEX, QUERY, TABLE
from tests.support.tables import described, item

_serials = count()


class Work(NamedTuple):
    operation: str
    body: Callable[[], bytes]
    replies: dict
    policy: dict  # that models all of it
    reads: bool
    connections: int = 1


@cache
def _attributes(size):
    """Many small attributes of mixed types, which cost far more than one long string."""
    values = ({"S": "some text"}, {"N": "1234.5"}, {"M": {"a": {"BOOL": True}}}, {"L": [{"S": "xyz"}]})
    return {f"a{number}": values[number % 4] for number in range((size - 50) // 13)}


def key(number):
    return item(id=f"order-{number:06}")


def row(number, size=100, status="pending"):
    return key(number) | item(status=status, placed=1_700_000_000 + number) | _attributes(size)


def work(operation, request, replies=None, indexes=1, **rules):
    """`request` may be a function, for one that is never the same twice. `rules` go before those that model it."""
    reads = replies is not None and operation in replies
    gsis = {INDEX: "status placed:N"} | {f"By{number}": "status id" for number in range(indexes - 1)}
    delay = "hold" if reads else "200ms"
    modelling = {
        "lag": [{"table": TABLE, "delay": delay, "reads": what} for what in ("index", "table")],
        "capacity": [{"table": TABLE, "scale": 100_000}],
        "faults": [],
    }
    body = (lambda: orjson.dumps(request())) if callable(request) else cache(lambda: orjson.dumps(request))
    replies = {"DescribeTable": {"Table": described(TABLE, "id", gsis=gsis)}, **(replies or {})}
    return Work(operation, body, replies, {kind: rules.get(kind, []) + modelling[kind] for kind in modelling}, reads)


def _before(items, size):
    rows = [row(number, size) for number in range(items)]
    return {"own GetItem": {"Item": rows[0]}, "own BatchGetItem": {"Responses": {TABLE: rows}}}


def _found(operation, reply):
    """The held row is a new one, so that it drops out of the reply."""
    return {operation: reply, "own GetItem": {}}


def _update(number, expression="SET #s = :s"):
    placeholders = {"ExpressionAttributeNames": {"#s": "status"}, "ExpressionAttributeValues": item(**{":s": "done"})}
    return {"TableName": TABLE, "Key": key(number), "UpdateExpression": expression, **placeholders}


def _statement(number, changes="SET status = 'done'"):
    return {"Statement": f"UPDATE {TABLE} {changes} WHERE id = 'order-{number:06}'"}


def _novel_assignments(size, value):
    serial = next(_serials)
    return ", ".join(f"n{serial:05}_{number:03} = {value}" for number in range(size // 18))


def get(size):
    return work("GetItem", {"TableName": TABLE, "Key": key(0)}, _found("GetItem", {"Item": row(0, size)}))


def put(size=100, **options):
    return work("PutItem", {"TableName": TABLE, "Item": row(0, size, "done")}, _before(1, size), **options)


def update(size):
    return work("UpdateItem", _update(0), _before(1, size))


def delete(size):
    return work("DeleteItem", {"TableName": TABLE, "Key": key(0)}, _before(1, size))


def page(operation, request, size):
    rows = [row(number) for number in range(size // 100)]
    reply = {"Items": rows, "Count": len(rows), "ScannedCount": len(rows)}
    return work(operation, request, _found(operation, reply) | {"Query": reply})


def batch_get(items, size=1000):
    request = {"RequestItems": {TABLE: {"Keys": [key(number) for number in range(items)]}}}
    reply = {"Responses": {TABLE: [row(number, size) for number in range(items)]}, "UnprocessedKeys": {}}
    return work("BatchGetItem", request, _found("BatchGetItem", reply))


def batch_write(size):
    puts = [{"PutRequest": {"Item": row(number, size, "done")}} for number in range(25)]
    return work("BatchWriteItem", {"RequestItems": {TABLE: puts}}, _before(25, size))


def transact_get(items):
    request = {"TransactItems": [{"Get": {"TableName": TABLE, "Key": key(number)}} for number in range(items)]}
    reply = {"Responses": [{"Item": row(number, 1000)} for number in range(items)]}
    return work("TransactGetItems", request, _found("TransactGetItems", reply))


def transact_write(items, expression=lambda: "SET #s = :s"):
    def request():
        updates = [{"Update": _update(number, expression())} for number in range(items)]
        return {"TransactItems": updates, "ClientRequestToken": str(next(_serials))}

    return work("TransactWriteItems", request, _before(items, 1000))


def batch_statements(size):
    return work("BatchExecuteStatement", {"Statements": [_statement(n) for n in range(25)]}, _before(25, size))


def transact_statements(items, changes=lambda: "SET status = 'done'"):
    def request():
        return {"TransactStatements": [_statement(number, changes()) for number in range(items)]}

    return work("ExecuteTransaction", request, _before(items, 1000))


def new_statements(size, items=1):
    return transact_statements(items, lambda: f"SET {_novel_assignments(size, 'a0')}")


def new_expressions(size, items=1):
    return transact_write(items, lambda: f"SET #s = :s, {_novel_assignments(size, ':s')}")


_RULES = {"lag": {"delay": "1s"}, "capacity": {}, "faults": {"fault": "error"}}


def ruled(kinds, scope, rules):
    """Rules that the call must be held against, though none of them covers it."""
    scopes = [{"table": TABLE, scope: f"other{n}{'*' * (n % 2 and scope != 'key_prefix')}"} for n in range(rules)]
    return put(**{kind: [_RULES[kind] | each for each in scopes] for kind in kinds})


_SELECT = {"Statement": f"""SELECT * FROM "{TABLE}"."{INDEX}" WHERE status = 'pending'"""}
_FILTERED = QUERY | {"FilterExpression": "a1 <> :s", "ProjectionExpression": "id, a0, a2.a"}
_SINGLES = {"GetItem": get, "PutItem": put, "UpdateItem": update, "DeleteItem": delete}

# Name to its builder and the smaller of its two sizes. Where DynamoDB has a limit, the larger size is that limit.
CASES = {
    **{f"{name}, 100 B and 1 KB": (build, 100) for name, build in _SINGLES.items()},
    **{f"{name}, 40 and 400 KB": (build, 40_000) for name, build in _SINGLES.items()},
    "Query, 0.1 and 1 MB": (partial(page, "Query", QUERY), 100_000),
    "Query with filter, 0.1 and 1 MB": (partial(page, "Query", _FILTERED), 100_000),
    "Scan, 0.1 and 1 MB": (partial(page, "Scan", {"TableName": TABLE}), 100_000),
    "ExecuteStatement, 0.1 and 1 MB": (partial(page, "ExecuteStatement", _SELECT), 100_000),
    "BatchGetItem, 10 and 100 items": (batch_get, 10),
    "BatchWriteItem, 25 of 1 and 10 KB": (batch_write, 1000),
    "BatchExecuteStatement, 25 on 1 and 10 KB": (batch_statements, 1000),
    "TransactGetItems, 10 and 100": (transact_get, 10),
    "TransactWriteItems, 10 and 100": (transact_write, 10),
    "ExecuteTransaction, 10 and 100": (transact_statements, 10),
    "a new statement, 0.8 and 8 KB": (new_statements, 800),
    "a new expression, 0.4 and 4 KB": (new_expressions, 400),
    "2 and 20 indexes": (lambda indexes: put(indexes=indexes), 2),
    "50 and 500 tables' rules of each kind": (partial(ruled, _RULES, "table"), 50),
    **{f"50 and 500 {kind} rules by prefix": (partial(ruled, [kind], "key_prefix"), 50) for kind in _RULES},
    **{f"50 and 500 {kind} rules by client": (partial(ruled, [kind], "client"), 50) for kind in _RULES},
    "100 and 1,000 connections": (lambda connections: get(100)._replace(connections=connections), 100),
}

# Each as large as DynamoDB allows.
LARGE = {
    "400 KB writes": lambda: put(400_000),
    "1 MB pages": lambda: page("Query", QUERY, 1_000_000),
    "16 MB batches of writes": lambda: batch_write(300_000),
    "16 MB batches of reads": lambda: batch_get(25, 300_000),
    "100 new 8 KB statements": lambda: new_statements(8000, 100),
    "100 new 4 KB expressions": lambda: new_expressions(4000, 100),
}
