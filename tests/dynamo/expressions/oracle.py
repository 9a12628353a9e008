"""A table on a real backend, spoken to in wire form, as the engine is."""

import json
from decimal import Decimal
from http.client import HTTPConnection
from urllib.parse import urlsplit

from chaosdyn.dynamo.schema import Table
from chaosdyn.dynamo.unmodelled import Unmodelled
from tests.support.tables import client, create_table

_HEADERS = {
    "Content-Type": "application/x-amz-json-1.0",
    "X-Amz-Date": "20270101T000000Z",
    "Authorization": "AWS4-HMAC-SHA256 Credential=testing/20270101/us-east-1/dynamodb/aws4_request, "
    "SignedHeaders=host, Signature=0",
}


class Refused(Exception):
    @property
    def code(self):
        return self.args[0]["__type"].rpartition("#")[2]


class Oracle:
    def __init__(self, url, keys="pk", **options):
        self.address = urlsplit(url).netloc
        self.name = create_table(client(url), keys, **options)
        self.table = Table.parse(self.call("DescribeTable")["Table"])

    def call(self, operation, **params):
        if not operation.startswith("Execute"):
            params.setdefault("TableName", self.name)
        connection = HTTPConnection(self.address, timeout=30)
        try:
            headers = {**_HEADERS, "X-Amz-Target": f"DynamoDB_20120810.{operation}"}
            connection.request("POST", "/", json.dumps(params), headers)
            response = connection.getresponse()
            body = json.loads(response.read())
        finally:
            connection.close()
        if response.status != 200:
            raise Refused(body)
        return body

    def fill(self, items):
        for start in range(0, len(items), 25):
            puts = [{"PutRequest": {"Item": item}} for item in items[start : start + 25]]
            self.call("BatchWriteItem", RequestItems={self.name: puts})

    def outcome(self, key, before, operation, **params):
        """The item after a write to `before`, or the error's code."""
        self.call("DeleteItem", Key=key) if before is None else self.call("PutItem", Item=before)
        try:
            self.call(operation, **params)
        except Refused as refusal:
            return refusal.code
        return plain(self.call("GetItem", Key=key).get("Item"))


def predicted(parse, before):
    """What `Oracle.outcome` should say, going by the engine."""
    try:
        write = parse()
        if write.condition and not write.condition(before or {}):
            return "ConditionalCheckFailedException"
        return plain(write.apply(before))
    except Unmodelled:
        return "ValidationException"


def plain(item):
    """An item that compares equal however its numbers are spelt and its sets are ordered."""
    return item and {name: _plain_value(value) for name, value in item.items()}


def _plain_value(value):
    ((type_, content),) = value.items()
    convert = {
        "N": Decimal,
        "NS": lambda members: sorted(map(Decimal, members)),
        "SS": sorted,
        "BS": sorted,
        "M": plain,
        "L": lambda elements: list(map(_plain_value, elements)),
    }
    return {type_: convert[type_](content) if type_ in convert else content}
