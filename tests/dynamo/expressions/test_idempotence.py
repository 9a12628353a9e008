import re
from contextlib import suppress
from decimal import Decimal

import pytest

from chaosdyn.dynamo.kinds import Kind
from chaosdyn.dynamo.unmodelled import Unmodelled
from chaosdyn.dynamo.writes import parse_write
from tests.dynamo.expressions.examples import KEY, TABLE, update, wire
from tests.dynamo.expressions.generate import Generator
from tests.dynamo.expressions.oracle import plain


def changes_again(write, before):
    """None if it can't be applied even once."""
    try:
        once = write.apply(before)
    except Unmodelled:
        return None
    with suppress(Unmodelled):
        return plain(write.apply(once)) != plain(once)
    return False


@pytest.mark.parametrize(
    ("expression", "operand", "idempotent"),
    [
        ("ADD a :v", 1, False),
        ("ADD a :v", Decimal("0.0"), True),
        ("ADD s :v", {"x"}, True),
        ("DELETE s :v", {"y"}, True),
        ("SET a = a + :v", 1, False),
        ("SET a = a - :v", 0, True),
        ("SET a = :v - a", 0, False),
        ("SET a = a + b", 0, False),
        ("SET a = b + :v", 1, True),
        ("SET a = if_not_exists(a, :v) + :v", 1, False),
        ("SET z = if_not_exists(z, :v)", 1, True),
        ("SET a = a", 0, True),
        ("SET a = b, b = a", 0, False),
        ("SET b = a, a = :v", 7, False),
        ("SET b = a REMOVE a", 0, True),
        ("SET b = if_not_exists(a, :v) REMOVE a", 7, False),
        ("SET l = list_append(:v, l)", [1], False),
        ("SET l = list_append(if_not_exists(l, :v), :v)", [], True),
        ("SET z = list_append(l, :v)", [1], True),
        ("SET m.x = m", 0, False),
        ("SET m.x = m.y", 0, True),
        ("SET l[1] = :v", 7, True),
        ("REMOVE l[0]", 0, False),
        ("REMOVE m.y, a", 0, True),
    ],
)
def test_examples(expression, operand, idempotent):
    write = update(expression, v=operand)
    assert write.idempotent is idempotent
    assert changes_again(write, KEY | wire(a=1, b=2, s={"y", "z"}, l=[1, 2], m={"y": 1})) is not idempotent


def test_generated_updates_are_called_idempotent_exactly_when_no_item_shows_otherwise():
    make = Generator("idempotence")
    items = [KEY | make.attributes() for _ in range(60)]
    seen = set()
    for _ in range(600):
        params = make.take(Key=KEY, UpdateExpression=make.update()) if make.chance(0.8) else make.legacy_update()
        text = params.get("UpdateExpression", "").replace("#", "")
        if "[" in text:
            continue  # what happens at a list position depends on the list's length: see the examples
        if re.search(r"[ (]([\w.]+)(, :\w+\))? - (if_not_exists\()?\1\b", text):
            continue  # the engine does no algebra, so it misses that n - n is always 0
        write = parse_write(Kind.UPDATE, {"Key": KEY, **params}, TABLE)
        verdicts = {changes_again(write, item) for item in items} - {None}
        if verdicts:
            assert write.idempotent is (True not in verdicts), params
            seen.add(write.idempotent)
    assert seen == {True, False}
