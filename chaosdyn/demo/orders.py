"""An example app: orders spread evenly over customers, with an index to list them by status.

It is plain boto3, and knows nothing of the proxy.
"""

from typing import Any
from zlib import crc32

from boto3.dynamodb.conditions import Key

TABLE = {
    "TableName": "Orders",
    "BillingMode": "PAY_PER_REQUEST",
    "AttributeDefinitions": [
        {"AttributeName": name, "AttributeType": "S"} for name in ("customerId", "orderId", "status")
    ],
    "KeySchema": [{"AttributeName": "customerId", "KeyType": "HASH"}, {"AttributeName": "orderId", "KeyType": "RANGE"}],
    "GlobalSecondaryIndexes": [
        {
            "IndexName": "ByStatus",
            "KeySchema": [{"AttributeName": "status", "KeyType": "HASH"}],
            "Projection": {"ProjectionType": "KEYS_ONLY"},
        }
    ],
}


class Orders:
    """Every new order has the same index key, so one partition of the index takes all the writes."""

    def __init__(self, table: Any) -> None:
        self.table = table

    def index_keys(self, status: str) -> list[str]:
        return [status]

    def place(self, customer_id: str, order_id: str) -> None:
        keys = self.index_keys("PENDING")
        status = keys[crc32(order_id.encode()) % len(keys)]
        self.table.put_item(Item={"customerId": customer_id, "orderId": order_id, "status": status})

    def count(self, status: str) -> int:
        pages = self.table.meta.client.get_paginator("query").paginate
        query = {"TableName": self.table.name, "IndexName": "ByStatus", "Select": "COUNT"}
        return sum(
            page["Count"]
            for key in self.index_keys(status)
            for page in pages(**query, KeyConditionExpression=Key("status").eq(key))
        )


class ShardedOrders(Orders):
    """The cure: each status is spread over several index keys, and a reader asks them all."""

    shards = 16

    def index_keys(self, status: str) -> list[str]:
        return [f"{status}#{shard}" for shard in range(self.shards)]
