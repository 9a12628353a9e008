"""The table that the load is about, and the replies that stand in for it."""

from tests.support.tables import described, item

TABLE, INDEX = "Orders", "ByStatus"


def order(number):
    return item(id=f"order-{number:06}", status="pending", placed=1_700_000_000 + number, total=42, note="x" * 60)


REPLIES = {
    "DescribeTable": {"Table": described(TABLE, "id", gsis={INDEX: "status placed:N"})},
    "GetItem": {"Item": order(0)},
    "own GetItem": {},  # so that every write is of a new item
    "Query": {"Items": [order(number) for number in range(10)], "Count": 10, "ScannedCount": 10},
}

GETS = [{"TableName": TABLE, "Key": item(id=f"order-{number:06}")} for number in range(10_000)]
PUTS = [{"TableName": TABLE, "Item": order(number)} for number in range(10_000)]
QUERY = {
    "TableName": TABLE,
    "IndexName": INDEX,
    "KeyConditionExpression": "#s = :s",
    "ExpressionAttributeNames": {"#s": "status"},
    "ExpressionAttributeValues": {":s": {"S": "pending"}},
}
