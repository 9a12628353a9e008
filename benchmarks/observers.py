"""What metrics and findings cost a call, and their memory over a million calls: `python -m benchmarks.observers`."""

import gc
from collections.abc import Callable, Iterator
from itertools import count, cycle, islice
from time import process_time
from typing import Any

import orjson
import psutil

from chaosdyn.dynamo.actions import Outcome, StaleRow
from chaosdyn.dynamo.calls import Call, Caller
from chaosdyn.dynamo.replies import DROPPED, Reply
from chaosdyn.dynamo.schema import Table
from chaosdyn.dynamo.throttling import Throttle
from chaosdyn.dynamo.values import Item, Json
from chaosdyn.engine.clock import Clock
from chaosdyn.engine.engine import Engine
from chaosdyn.engine.events import Event
from chaosdyn.observe.observatory import Observatory
from chaosdyn.policy.schema import Policy

TABLE = Table.parse(
    {
        "TableName": "Members",
        "TableArn": "arn:aws:dynamodb:us-east-1:123456789012:table/Members",
        "KeySchema": [{"AttributeName": "pk", "KeyType": "HASH"}],
        "AttributeDefinitions": [{"AttributeName": name, "AttributeType": "S"} for name in ("pk", "email")],
        "GlobalSecondaryIndexes": [
            {
                "IndexName": "ByEmail",
                "KeySchema": [{"AttributeName": "email", "KeyType": "HASH"}],
                "Projection": {"ProjectionType": "ALL"},
            }
        ],
    }
)
UNIQUE = {"expect": {"unique": [{"table": "Members", "index": "ByEmail"}]}}
THROTTLE = Throttle("IndexWriteKeyRangeThroughputExceeded", TABLE, "ByEmail")
OK, THROTTLED = Reply.of({}), THROTTLE.reply()
RULES = ("lag[0]", "capacity[0]")


def row(number: int) -> Item:
    return {"pk": {"S": f"member-{number}"}, "email": {"S": f"{number}@example.test"}, "note": {"S": "x" * 100}}


def event(operation: str, params: Json, number: int, reply: Reply = OK, **fields: Any) -> Event:
    """`fields` are set on each action."""
    made = Event(Call(operation, orjson.dumps(params), Caller(sdk="Boto3/1", invocation=f"{number:036}")), 0.0)
    made.sequence, made.reply = number, reply
    for action in made.call.actions:
        if action.table_name == TABLE.name:
            action.bind(TABLE)
        for name, value in {"outcome": Outcome.DONE, **fields}.items():
            setattr(action, name, value)
    return made


def passed_through(number: int) -> Event:
    return event("PutItem", {"TableName": "Other", "Item": row(number)}, number)


def throttled(number: int) -> Event:
    params = {"TableName": TABLE.name, "Item": row(number)}
    made = event("PutItem", params, number, THROTTLED, outcome=Outcome.REFUSED, throttle=THROTTLE)
    made.matched = made.fired = RULES[1:]
    return made


def modelled(number: int) -> Event:
    params = {"TableName": TABLE.name, "Item": row(number)}
    made = event("PutItem", params, number, has_images=True, after=params["Item"], lag={"ByEmail": 2.0})
    made.call.actions[0].write()
    made.matched, made.fired, made.own_reads = RULES, RULES, ((TABLE.name, "snapshot"),)
    return made


def lost(number: int) -> Event:
    update = {"UpdateExpression": "SET email = :e ADD n :n", "Key": {"pk": row(number)["pk"]}}
    values = {"ExpressionAttributeValues": {":e": row(number - number % 5)["email"], ":n": {"N": "1"}}}
    return event("UpdateItem", {"TableName": TABLE.name, **update, **values}, number, DROPPED)


def unprocessed(number: int) -> Event:
    params = {"RequestItems": {TABLE.name: [{"PutRequest": {"Item": row(number)}}]}}
    return event("BatchWriteItem", params, number, outcome=Outcome.UNPROCESSED)


def stale(number: int) -> Event:
    rows = [StaleRow((f"member-{number}",), row(number), None)]
    return event("Scan", {"TableName": TABLE.name, "IndexName": "ByEmail"}, number, stale=rows)


def empty_page(number: int) -> Event:
    return event("Scan", {"TableName": TABLE.name}, number, Reply.of({"Items": [], "LastEvaluatedKey": row(number)}))


def junk(number: int) -> Event:
    return event("Scan", {"TableName": f"t{number}", "IndexName": f"i{number}"}, number)


def worst_traffic() -> Iterator[Event]:
    """Every call has a new key or name, and gives some checker something to remember."""
    kinds = cycle((throttled, modelled, lost, unprocessed, stale, empty_page, junk))
    return (make(number) for number, make in zip(count(1), kinds))


def microseconds(make: Callable[[int], Event], policy: Json) -> float:
    """The best of many rounds, with memories full and the work of ticks included, at 8,000 calls a second."""
    clock, numbers, rounds = Clock(), count(1), []
    observatory = Observatory(Engine(Policy.model_validate(policy)), clock=clock)
    for _ in range(40):
        events = [make(number) for number in islice(numbers, 2000)]
        clock.advance(0.25)
        began = process_time()
        for each in events:
            observatory.on_event(each)
        rounds.append((process_time() - began) * 1e6 / len(events))
    return min(rounds[-15:])


def main() -> None:
    for name, make, policy, target in (
        ("passed through", passed_through, {}, "5"),
        ("throttled", throttled, {}, "5"),
        ("modelled write", modelled, {}, "15"),
        ("modelled write, expect.unique", modelled, UNIQUE, "none"),
    ):
        print(f"{name:32} {microseconds(make, policy):5.1f} us a call   target: {target}")
    gc.collect()
    clock, traffic, process = Clock(), worst_traffic(), psutil.Process()
    observatory = Observatory(Engine(Policy.model_validate(UNIQUE)), clock=clock)
    for calls in range(200_000, 1_000_001, 200_000):
        for each in islice(traffic, 200_000):
            clock.advance(0.001)
            observatory.on_event(each)
        print(f"{calls:>9,} calls, every key new   {process.memory_info().rss / 2**20:5.0f} MB resident   target: flat")


if __name__ == "__main__":
    main()
