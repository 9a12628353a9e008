from decimal import Decimal

import pytest

from chaosdyn.dynamo.kinds import Kind
from chaosdyn.dynamo.partiql import parse, translate
from chaosdyn.dynamo.reads import parse_read
from chaosdyn.dynamo.schema import Table
from chaosdyn.dynamo.unmodelled import Unmodelled
from chaosdyn.dynamo.writes import parse_write
from tests.dynamo.expressions.examples import value, wire
from tests.support.tables import described

TABLE = Table.parse(described("T", "pk sk:N", gsis={"ByG": "g", "ByMany": "h1,h2"}))
KEY = wire(pk="a", sk=1)


def translated(statement, *parameters, **entry):
    return translate(parse(statement), {"Parameters": list(map(value, parameters)), **entry}, TABLE)


def read(statement, *parameters):
    return parse_read(*translated(statement, *parameters), TABLE, None)


def write(statement, *parameters):
    return parse_write(*translated(statement, *parameters), TABLE)


@pytest.mark.parametrize(
    ("source", "kind", "filtered"),
    [
        ("T WHERE sk = 1 AND 'a' = pk", Kind.GET, False),
        ("T WHERE pk = 'a' AND sk = 1 AND x = 1", Kind.GET, True),
        ("T WHERE pk = 'a'", Kind.QUERY, False),
        ("T WHERE pk IN ['a', 'a'] AND sk >= 1 AND sk <= 2", Kind.QUERY, False),
        ("T WHERE pk = 'a' AND sk > 1 AND sk <= 2", Kind.QUERY, True),
        ("T WHERE pk = 'a' AND sk <> 1", Kind.QUERY, True),
        ("T WHERE (pk = 'a' AND sk = 1) OR (pk = 'a' AND sk = 2)", Kind.QUERY, True),
        ("T.ByG WHERE g = 'x' AND pk = 'a' AND sk = 1", Kind.QUERY, True),
        ("T.ByG WHERE pk = 'a'", Kind.SCAN, True),
        ("T WHERE pk = 'a' OR x = 1", Kind.SCAN, True),
        ("T WHERE NOT pk = 'a'", Kind.SCAN, True),
        ("T", Kind.SCAN, False),
    ],
)
def test_how_a_select_reads(source, kind, filtered):
    found, params = translated(f"SELECT * FROM {source}")
    parsed = parse_read(found, params, TABLE, TABLE.indexes.get(params.get("IndexName")))
    assert (found, parsed.passes is not None, parsed.queries) == (kind, filtered, ())


def test_limit_and_consistency_carry_over():
    parsed = parse_read(*translated("SELECT * FROM T WHERE pk = 'a'", Limit=3, ConsistentRead=True), TABLE, None)
    assert (parsed.limit, parsed.consistent) == (3, True)


@pytest.mark.parametrize(
    ("rest", "partitions", "forward"),
    [
        ("pk IN ['b', 'c', 'a', 'b']", "bca", True),
        ("pk IN ('b', 'c', 'a') ORDER BY pk", "abc", True),
        ("pk = 'b' OR pk IN ['c', 'a'] ORDER BY pk DESC", "cba", True),
        ("pk IN ['b', 'a'] ORDER BY pk ASC, sk DESC", "ab", False),
    ],
)
def test_several_partitions_are_queries_in_turn(rest, partitions, forward):
    queries = [parse_read(Kind.QUERY, query, TABLE, None) for query in read(f"SELECT * FROM T WHERE {rest}").queries]
    assert [(query.partition, query.forward) for query in queries] == [((name,), forward) for name in partitions]


def test_columns_lose_the_documents_around_them():
    project = read("SELECT a.b.c, l[1], m['x y'], absent FROM T").project
    assert project(wire(a={"b": {"c": 1}}, l=[1, 2], m={"x y": 3}, z=4)) == wire(c=1, l=2, **{"x y": 3})


def test_literals_of_every_type_and_parameters_within_them():
    insert = write(
        "INSERT INTO T VALUE {'pk': 'it''s ?', 'sk': -1.5e2, ?: [TRUE, false, Null, {}, [?]], 's': <<?, 'y'>>} -- ?",
        *("name", b"\xff", "x"),
    )
    expected = wire(pk="it's ?", name=[True, False, None, {}, [b"\xff"]], s={"x", "y"}) | {"sk": {"N": "-1.5e2"}}
    assert insert.apply(None) == expected
    assert (insert.condition({}), insert.condition(KEY)) == (True, False)


def test_parameters_are_taken_in_the_order_written():
    update = write("UPDATE T SET a = a - ? SET b = ? WHERE pk = ? AND sk = ?", Decimal("0.5"), "new", "a", 1)
    assert update.apply(KEY | wire(a=2)) == KEY | wire(a=Decimal("1.5"), b="new")
    assert (update.idempotent, update.assigned) == (False, wire(b="new"))


def test_list_and_set_functions():
    changes = "SET l = LIST_APPEND(l, [2]), s = set_add(s, <<2>>), t = set_delete(t, <<'x'>>) REMOVE m.x, m.y"
    update = write(f"UPDATE T {changes} WHERE pk = 'a' AND sk = 1")
    assert update.apply(KEY | wire(l=[1], s={1}, t={"x"}, m={"x": 1})) == KEY | wire(l=[1, 2], s={1, 2}, m={})


@pytest.mark.parametrize(
    ("statement", "when_absent"),
    [
        ("UPDATE T REMOVE x WHERE {}", False),
        ("DELETE FROM T WHERE {}", True),
        ("EXISTS(SELECT * FROM T WHERE {})", False),
    ],
)
def test_only_a_delete_forgives_an_absent_item(statement, when_absent):
    holds = write(statement.format("pk = 'a' AND sk = 1 AND x IS MISSING")).condition
    assert (holds({}), holds(KEY), holds(KEY | wire(x=1))) == (when_absent, True, False)


@pytest.mark.parametrize(
    ("statement", "cause"),
    [
        ("SELECT * FROM T WHERE pk = ?", "malformed_request"),
        ("SELECT * FROM T WHERE pk = 1", "malformed_request"),
        ("SELECT * FROM T ORDER BY pk", "invalid_statement"),
        ("SELECT * FROM T WHERE pk = 'a' ORDER BY x", "invalid_statement"),
        ("SELECT * FROM T WHERE pk IN ['a', 'b'] ORDER BY sk", "invalid_statement"),
        (f"SELECT * FROM T WHERE pk IN {list(map(str, range(51)))}", "invalid_statement"),
        ("SELECT * FROM T.ByMany", "invalid_statement"),
        ("SELECT * FROM T.Unknown", "unknown_index"),
        ("DELETE FROM T WHERE pk = 'a'", "invalid_statement"),
        ("INSERT INTO T VALUE {'s': <<1, 'a'>>}", "malformed_request"),
    ],
    ids=lambda text: text[:50],
)
def test_what_is_not_translated(statement, cause):
    with pytest.raises(Unmodelled, match=cause):
        translated(statement)
