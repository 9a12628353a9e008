"""An example app: accounts in a table keyed by id, found through an index on email.

It is plain boto3, and knows nothing of the proxy.
"""

import time
import uuid
from collections.abc import Callable
from typing import Any

from boto3.dynamodb.conditions import Key

type Member = dict[str, Any]

TABLE = {
    "TableName": "Members",
    "BillingMode": "PAY_PER_REQUEST",
    "AttributeDefinitions": [{"AttributeName": name, "AttributeType": "S"} for name in ("id", "email")],
    "KeySchema": [{"AttributeName": "id", "KeyType": "HASH"}],
    "GlobalSecondaryIndexes": [
        {
            "IndexName": "EmailIndex",
            "KeySchema": [{"AttributeName": "email", "KeyType": "HASH"}],
            "Projection": {"ProjectionType": "ALL"},
        }
    ],
}


class EmailTaken(Exception):
    pass


class NaiveMembers:
    """Passes every test against an emulator, whose indexes never lag."""

    def __init__(self, table: Any) -> None:
        self.table = table

    def sign_up(self, email: str) -> str:
        if self.find(email):
            raise EmailTaken(email)
        member_id = uuid.uuid4().hex[:6]
        self.table.put_item(Item={"id": member_id, "email": email})
        return member_id

    def find(self, email: str) -> Member | None:
        rows = self.table.query(IndexName="EmailIndex", KeyConditionExpression=Key("email").eq(email))["Items"]
        return rows[0] if rows else None

    def change_email(self, member_id: str, email: str) -> None:
        self.table.update_item(
            Key={"id": member_id}, UpdateExpression="SET email = :email", ExpressionAttributeValues={":email": email}
        )


class CarefulMembers:
    """The same app with the four cures."""

    def __init__(self, table: Any, sleep: Callable[[float], None] = time.sleep) -> None:
        self.table = table
        self.sleep = sleep

    def get(self, member_id: str) -> Member | None:
        """Cure 1: read your own write from the base table, by the id that you already have."""
        member: Member | None = self.table.get_item(Key={"id": member_id}, ConsistentRead=True).get("Item")
        return member

    def sign_up(self, email: str) -> str:
        """Cure 2: an index can't keep emails unique, but a guard item written in the same transaction can."""
        member_id = uuid.uuid4().hex[:6]
        self._claim(email, {"Put": {"Item": {"id": member_id, "email": email}}})
        return member_id

    def change_email(self, member_id: str, old: str, new: str) -> None:
        update = {
            "Key": {"id": member_id},
            "UpdateExpression": "SET email = :new",
            "ConditionExpression": "email = :old",
            "ExpressionAttributeValues": {":old": old, ":new": new},
        }
        self._claim(new, {"Update": update}, {"Delete": {"Key": {"id": f"email#{old}"}}})

    def find(self, email: str) -> Member | None:
        """Cure 3: tolerate the lag. The index is right for settled accounts, and the base table has the last word."""
        rows = self.table.query(IndexName="EmailIndex", KeyConditionExpression=Key("email").eq(email))["Items"]
        members = (self.get(row["id"]) for row in rows)
        return next((member for member in members if member and member["email"] == email), None)

    def find_patiently(self, email: str, attempts: int = 5) -> Member | None:
        """Cure 4: where the account is known to exist, ask again with backoff."""
        for attempt in range(attempts):
            if member := self.find(email):
                return member
            self.sleep(0.3 * 2**attempt)
        return None

    def _claim(self, email: str, *writes: dict[str, dict[str, Any]]) -> None:
        guard = {"Put": {"Item": {"id": f"email#{email}"}, "ConditionExpression": "attribute_not_exists(id)"}}
        client = self.table.meta.client
        actions = [
            {kind: {"TableName": self.table.name, **request}}
            for write in (guard, *writes)
            for kind, request in write.items()
        ]
        try:
            client.transact_write_items(TransactItems=actions)
        except client.exceptions.TransactionCanceledException as error:
            if error.response["CancellationReasons"][0]["Code"] == "ConditionalCheckFailed":
                raise EmailTaken(email) from None
            raise
