"""Whatever a request holds, parsing it and running the result raise nothing but Unmodelled, and change nothing."""

import json
import re
from collections import Counter

import pytest

from chaosdyn.dynamo import partiql
from chaosdyn.dynamo.kinds import Kind
from chaosdyn.dynamo.reads import parse_read, unfiltered
from chaosdyn.dynamo.schema import Table
from chaosdyn.dynamo.unmodelled import Unmodelled
from chaosdyn.dynamo.writes import parse_write
from tests.dynamo.expressions.generate import Generator
from tests.dynamo.partiql.generate import Statements
from tests.support.tables import described

TABLE = Table.parse(described("T", "pk", gsis={"ByH": "h r:N"}))
KEY = {"pk": {"S": "key"}}
CAUSES = {
    *("unparsed_expression", "expression_too_long", "invalid_expression", "invalid_key_condition", "invalid_update"),
    *("unparsed_statement", "statement_too_long", "invalid_statement", "unknown_index"),
    *("malformed_request", "malformed_value", "nested_too_deep", "invalid_key"),
}
WORDS = (
    *"()[]{},.=<>+-*?;'\"#:`\\\0é",
    *("<<", ">>", "--", "/*", "*/", "1e999999999999", "9" * 5000, "0.5", "size(", "set_add(", "if_not_exists("),
    *("AND", "OR", "NOT", "IN", "IS", "BETWEEN", "SET", "REMOVE", "ADD", "DELETE", "FROM", "ORDER BY h", "NULL", ":v0"),
)


def nested(depth):
    return {"L": [nested(depth - 1)]} if depth else {"S": "deep"}


JUNK = (
    *(None, True, 0, -1, 1.5, 10**30, "", "text", [], [[]], [None], {}, {"": {}}, nested(200)),
    *({"S": 1}, {"S": None}, {"N": "NaN"}, {"N": "1e999999999"}, {"N": []}, {"B": "!"}, {"BOOL": "no"}, {"X": "y"}),
    *({"L": "text"}, {"L": [1]}, {"L": {}}, {"M": []}, {"M": {"s": 1}}, {"SS": "ab"}, {"NS": ["x"]}, {"BS": [{}]}),
    {"S": "a", "N": "1"},
)


def garbled(make, text):
    words = re.findall(r"[:#]?\w+|\S", text)
    at = make.randrange(len(words) + 1)
    words[at : at + make.randint(0, 2)] = make.choices((*WORDS, *words * 3), k=make.randint(0, 2))
    return " ".join(words).replace("< =", "<=").replace("> =", ">=").replace("< >", "<>")


def damaged(make, thing, whole=False):
    """A copy with one part, at any depth, garbled, dropped or replaced."""
    if not isinstance(thing, dict | list) or not thing or (not whole and make.chance(0.2)):
        return garbled(make, thing) if isinstance(thing, str) and make.chance(0.9) else make.choice(JUNK)
    copy = thing.copy()
    place = make.choice(list(copy) if isinstance(copy, dict) else range(len(copy)))
    if make.chance(0.1):
        del copy[place]
    else:
        copy[place] = damaged(make, copy[place])
    return copy


def run(kind, params, item):
    if kind.is_read:
        unfiltered(params)
        read = parse_read(kind, params, TABLE, TABLE.indexes["ByH"])
        functions = (read.in_range, read.passes, read.project)
    else:
        write = parse_write(kind, params, TABLE)
        functions = (write.condition, write.apply)
    for function in filter(None, functions):
        function(item)


def query(make):
    condition = f"h = {make.operand(make.value('S'))} AND r > {make.operand(make.value('N'))}"
    clauses = {"FilterExpression": make.condition(), "ProjectionExpression": make.projection()}
    return Kind.QUERY, make.take(KeyConditionExpression=condition, Limit=1, **clauses)


def legacy_query(make):
    tests = {"h": make.comparison("S", ["EQ"]), "r": make.comparison("N", ["GT", "BETWEEN"])}
    return Kind.QUERY, {"KeyConditions": tests, "AttributesToGet": ["s", "n"], **make.legacy_condition("QueryFilter")}


def update(make):
    return Kind.UPDATE, make.take(Key=KEY, UpdateExpression=make.update(), ConditionExpression=make.condition(1))


def legacy_update(make):
    return Kind.UPDATE, {"Key": KEY, **make.legacy_update(), **make.legacy_condition("Expected")}


def select(make):
    return None, make.select("T.ByH")


def write_statement(make):
    return None, make.write("T")


@pytest.mark.parametrize("form", [query, legacy_query, update, legacy_update, select, write_statement])
def test_damaged_requests_and_items(form):
    make = (Statements if form in (select, write_statement) else Generator)(form.__name__)
    outcomes = Counter()
    for _ in range(700):
        (kind, params), item = form(make), KEY | make.attributes()
        if make.chance(0.7):
            params = damaged(make, params, whole=True)
        else:
            item = damaged(make, item, whole=True)
        kept = json.dumps([params, item])
        try:
            if kind is None:
                run(*partiql.translate(partiql.parse(params.get("Statement")), params, TABLE), item)
            else:
                run(kind, params, item)
            outcomes["ran"] += 1
        except Unmodelled as error:
            outcomes[error.cause] += 1
        assert json.dumps([params, item]) == kept
    assert outcomes.keys() - CAUSES == {"ran"}
    assert 70 < outcomes["ran"] < 630
