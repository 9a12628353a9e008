"""The gateway allows a statement by the table that `head` names."""

import pytest

from chaosdyn.dynamo.kinds import Kind
from chaosdyn.dynamo.partiql import parse
from chaosdyn.dynamo.unmodelled import Unmodelled


@pytest.mark.parametrize(
    ("statement", "kind", "table", "index"),
    [
        ("select * from Mine", Kind.SCAN, "Mine", None),
        ('SELECT*FROM"Mine"."By.X";', Kind.SCAN, "Mine", "By.X"),
        ('SELECT * FROM "my-app.Mine"', Kind.SCAN, "my-app.Mine", None),
        ('SELECT "a FROM Other", fromage FROM Mine', Kind.SCAN, "Mine", None),
        ('SELECT "a"" FROM ""Other" FROM Mine', Kind.SCAN, "Mine", None),
        ("SELECT * /* FROM Other\n */ FROM Mine -- FROM Other", Kind.SCAN, "Mine", None),
        ("-- DELETE FROM Other\r\nSELECT * FROM Mine WHERE a = '--' AND b = '/*'", Kind.SCAN, "Mine", None),
        ("SELECT * FROM Mine WHERE a = '''; DELETE FROM Other'", Kind.SCAN, "Mine", None),
        ("INSERT INTO Mine VALUE {'pk': ?}", Kind.PUT, "Mine", None),
        ("UPDATE Mine SET value = 1 WHERE pk = ? RETURNING MODIFIED NEW *", Kind.UPDATE, "Mine", None),
        ("DELETE FROM Mine WHERE pk = ? RETURNING ALL OLD *", Kind.DELETE, "Mine", None),
        ("EXISTS(SELECT * FROM Mine WHERE pk = ? AND a = 1)", Kind.CHECK, "Mine", None),
    ],
)
def test_names_its_table(statement, kind, table, index):
    assert parse(statement).head == (kind, table, index)


@pytest.mark.parametrize(
    "statement",
    [
        "",
        "SELECT * FROM Mine; DELETE FROM Other WHERE pk = 1",
        "SELECT * FROM Mine, Other",
        "SELECT * FROM Mine Other",
        "SELECT * FROM Mine JOIN Other ON a = b",
        "SELECT * FROM Mine UNION SELECT * FROM Other",
        "SELECT * FROM Mine WHERE pk IN (SELECT pk FROM Other)",
        "SELECT * FROM Mine WHERE EXISTS(SELECT * FROM Other)",
        "SELECT (SELECT a FROM Other) FROM Mine",
        "SELECT * FROM a.b.c",
        "SELECT * FROM ?",
        "SELECT * FROMMine",
        "\u017fELECT * FROM Mine",
        'SELECT * FROM "arn:aws:dynamodb:us-east-1:123456789012:table/Mine"',
        'SELECT * FROM "Mine"".""Other"',
        'SELECT * FROM "Mine\n"',
        "SELECT * --\rFROM Other --\nFROM Mine",
        "SELECT * --\u2028FROM Other --\nFROM Mine",
        "SELECT * --'\rFROM Other --'\nFROM Mine",
        "SELECT * /* '/*' */ FROM Mine --*/ FROM Other",
        "SELECT * FROM 'Mine'",
        "SELECT * /* /* */ FROM Mine --*/ FROM Other",
        "SELECT * FROM Mine /* FROM Other",
        "SELECT * FROM Mine WHERE a = `'` OR b = `'`",
        "SELECT * FROM Mine WHERE a = 'open",
        'UPDATE "Mine"."Index" SET a = 1 WHERE pk = 1',
        "UPDATE Mine SET a = 1",
        "UPDATE Mine SET a = set_add(b, <<1>>) WHERE pk = 1",
        "INSERT INTO Mine SELECT * FROM Other",
        "INSERT INTO Mine Other {'pk': 1}",
        "DELETE FROM Mine WHERE pk = 1 RETURNING FROM Other *",
    ],
)
def test_anything_but_one_whole_statement_about_one_table_is_refused(statement):
    with pytest.raises(Unmodelled, match="unparsed_statement"):
        parse(statement)


@pytest.mark.parametrize(
    ("statement", "cause"),
    [
        ("SELECT * FROM Mine WHERE a = '" + "é" * 4100 + "'", "statement_too_long"),
        ("SELECT * FROM Mine WHERE a = " + "[" * 40 + "]" * 40, "nested_too_deep"),
        ("SELECT * FROM Mine WHERE a = " + "[" * 4000 + "]" * 4000, "nested_too_deep"),
        (None, "malformed_request"),
        (["SELECT * FROM Mine"], "malformed_request"),
    ],
    ids=range(5),
)
def test_limits(statement, cause):
    with pytest.raises(Unmodelled, match=cause):
        parse(statement)
