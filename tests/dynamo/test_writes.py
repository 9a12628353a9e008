from chaosdyn.dynamo.kinds import Kind
from chaosdyn.dynamo.writes import parse_write
from tests.dynamo.expressions.examples import KEY, TABLE, update, wire

BEFORE = KEY | wire(a=1)


def test_put_replaces_the_item():
    item = KEY | wire(b=2)
    write = parse_write(Kind.PUT, {"Item": item, "Expected": {"pk": {"Exists": False}}}, TABLE)
    assert (write.apply(BEFORE), write.assigned, write.idempotent) == (item, item, True)
    assert (write.condition({}), write.condition(BEFORE)) == (True, False)


def test_delete_and_check():
    assert parse_write(Kind.DELETE, {"Key": KEY}, TABLE).apply(BEFORE) is None
    check = parse_write(Kind.CHECK, {"Key": KEY, "ConditionExpression": "attribute_exists(a)"}, TABLE)
    assert (check.apply(BEFORE), check.condition(BEFORE)) == (BEFORE, True)


def test_an_update_of_nothing_creates_the_key():
    write = parse_write(Kind.UPDATE, {"Key": KEY}, TABLE)
    assert (write.apply(None), write.condition) == (KEY, None)


def test_assigned_is_what_the_request_spells_out_whole():
    assert update("SET a = :v, b = b + :v, c.d = :v, e = if_not_exists(e, :v) ADD f :v", v=1).assigned == wire(a=1)
