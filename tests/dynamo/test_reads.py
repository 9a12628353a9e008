from decimal import Decimal

import pytest

from chaosdyn.dynamo.kinds import Kind
from chaosdyn.dynamo.reads import parse_read, unfiltered
from chaosdyn.dynamo.unmodelled import Unmodelled
from tests.dynamo.expressions.examples import KEY, TABLE, operands, scan, wire


def query(index, expression):
    params = {"KeyConditionExpression": expression, **operands(s="x", n=Decimal("1.0"))}
    return parse_read(Kind.QUERY, params, TABLE, TABLE.indexes[index])


def test_paging_parameters():
    read = scan(Limit=3, Select="COUNT", ConsistentRead=True, ExclusiveStartKey=KEY, Segment=0, TotalSegments=2)
    assert (read.limit, read.select, read.consistent, read.start, read.segment) == (3, "COUNT", True, KEY, (0, 2))


def test_parameters_spelt_out_as_null_are_absent():
    names = ("Limit", "FilterExpression", "ScanFilter", "AttributesToGet", "Segment", "ScanIndexForward")
    assert scan(**dict.fromkeys(names)) == scan()


@pytest.mark.parametrize("params", [{"Limit": 0}, {"Limit": "1"}, {"Segment": 0}, {"Segment": 2, "TotalSegments": 2}])
def test_malformed_paging_parameters(params):
    with pytest.raises(Unmodelled, match="malformed_request"):
        scan(**params)


@pytest.mark.parametrize(
    "params",
    [
        {"AttributesToGet": ["a"] * 1001},
        {"ScanFilter": {str(number): {"ComparisonOperator": "NULL"} for number in range(1001)}},
        {"ScanFilter": {"a": {"ComparisonOperator": "IN", "AttributeValueList": [{"N": "1"}] * 2000}}},
    ],
)
def test_legacy_parameters_have_a_limit_too(params):
    with pytest.raises(Unmodelled, match="expression_too_long"):
        scan(**params)


def test_the_partition_is_in_the_order_of_the_schema():
    read = query("ByMany", "(r2 <= :s AND :n = h2) AND r1 = :n AND h1 = :s")
    assert read.partition == ("x", 1)
    assert [read.in_range(wire(r1=r1, r2=r2)) for r1, r2 in ((1, "x"), (1, "y"), (0, "x"))] == [True, False, False]


@pytest.mark.parametrize(
    ("rest", "bounds"),
    [
        ("", ((), ())),
        ("AND r1 > :n", ((1,), ())),
        ("AND r1 = :n", ((1,), (1,))),
        ("AND r1 = :n AND :s > r2", ((1,), (1, "x"))),
        ("AND r1 = :n AND begins_with(r2, :s)", ((1, "x"), (1, "x" + "\U0010ffff" * 256))),
    ],
)
def test_sort_bounds(rest, bounds):
    assert query("ByMany", f"h1 = :s AND h2 = :n {rest}").sort_bounds == bounds


@pytest.mark.parametrize(
    ("index", "expression"),
    [
        ("ByRank", "r = :n"),
        ("ByRank", "g > :s"),
        ("ByRank", "g = :n"),
        ("ByRank", "g = :s OR r = :n"),
        ("ByRank", "g = :s AND r <> :n"),
        ("ByRank", "g = :s AND r > :n AND r < :n"),
        ("ByRank", "g = :s AND other = :n"),
        ("ByMany", "h1 = :s"),
        ("ByMany", "h1 = :s AND h2 = :n AND r2 = :s"),
        ("ByMany", "h1 = :s AND h2 = :n AND r1 > :n AND r2 = :s"),
    ],
)
def test_invalid_key_conditions(index, expression):
    with pytest.raises(Unmodelled, match="invalid_key_condition"):
        query(index, expression)


def test_unfiltered_keeps_only_what_the_key_condition_uses():
    bare = {"TableName": "T", "Limit": 2, "KeyConditionExpression": "pk = :a"}
    params = bare | {"FilterExpression": "#f = :ab", "ProjectionExpression": "#f", "Select": "SPECIFIC_ATTRIBUTES"}
    params |= {"ExpressionAttributeNames": {"#f": "f"}, **operands(a="x", ab="y")}
    assert unfiltered(params) == bare | operands(a="x")
