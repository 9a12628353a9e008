"""Requests in few words: Python values in, Python values out."""

from base64 import b64encode
from decimal import Decimal

from chaosdyn.dynamo.kinds import Kind
from chaosdyn.dynamo.reads import parse_read
from chaosdyn.dynamo.schema import Table
from chaosdyn.dynamo.writes import parse_write
from tests.support.tables import described

TABLE = Table.parse(described("T", "pk", gsis={"ByRank": "g r:N", "ByMany": "h1,h2:N r1:N,r2"}))
KEY = {"pk": {"S": "key"}}


def value(thing):
    match thing:
        case None:
            return {"NULL": True}
        case bool():
            return {"BOOL": thing}
        case str():
            return {"S": thing}
        case bytes():
            return {"B": b64encode(thing).decode()}
        case int() | Decimal():
            return {"N": str(thing)}
        case list():
            return {"L": list(map(value, thing))}
        case dict():
            return {"M": wire(**thing)}
    members = [value(member) for member in sorted(thing)]
    (type_,) = members[0]
    return {f"{type_}S": [member[type_] for member in members]}


def wire(**attributes):
    return {name: value(thing) for name, thing in attributes.items()}


def operands(**values):
    return {"ExpressionAttributeValues": {f":{name}": value(thing) for name, thing in values.items()}}


def scan(**params):
    return parse_read(Kind.SCAN, params, TABLE, None)


def update(expression, **values):
    return parse_write(Kind.UPDATE, {"Key": KEY, "UpdateExpression": expression, **operands(**values)}, TABLE)
