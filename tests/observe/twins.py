"""For each failure, a small app that has the bug and its twin that doesn't. Each takes a client, a table and a name."""

from contextlib import suppress

from botocore.exceptions import ClientError

from tests.support.tables import item


def _orders(name):
    return [{"PutRequest": {"Item": item(pk=f"{name}-{number}")}} for number in range(4)]


def save_and_hope(db, table, name):
    db.batch_write_item(RequestItems={table: _orders(name)})


def save_until_none_is_left(db, table, name):
    left = {table: _orders(name)}
    while left:
        left = db.batch_write_item(RequestItems=left)["UnprocessedItems"]


def deposit(db, table, name):
    db.update_item(
        TableName=table,
        Key=item(pk=name),
        UpdateExpression="ADD balance :amount",
        ExpressionAttributeValues={":amount": {"N": "10"}},
    )


def deposit_once(db, table, name):
    with suppress(db.exceptions.ConditionalCheckFailedException):
        db.update_item(
            TableName=table,
            Key=item(pk=name),
            UpdateExpression="ADD balance :amount, deposits :ids",
            ConditionExpression="NOT contains(deposits, :id)",
            ExpressionAttributeValues={":amount": {"N": "10"}, ":ids": {"SS": ["d1"]}, ":id": {"S": "d1"}},
        )


def deposit_in_a_transaction(db, table, name):
    update = {"UpdateExpression": "ADD balance :amount", "ExpressionAttributeValues": {":amount": {"N": "10"}}}
    db.transact_write_items(TransactItems=[{"Update": {"TableName": table, "Key": item(pk=name), **update}}])


def _by_email(db, table, email):
    return db.query(
        TableName=table,
        IndexName="ByEmail",
        KeyConditionExpression="email = :email",
        ExpressionAttributeValues={":email": {"S": email}},
    )["Items"]


def sign_up_twice_after_looking(db, table, name):
    for click in range(2):
        if not _by_email(db, table, name):
            db.put_item(TableName=table, Item=item(pk=f"{name}-{click}", email=name))


def sign_up_twice_with_a_guard(db, table, name):
    guard = {"Item": item(pk=f"email#{name}"), "ConditionExpression": "attribute_not_exists(pk)"}
    for click in range(2):
        puts = guard, {"Item": item(pk=f"{name}-{click}", email=name)}
        with suppress(ClientError):
            db.transact_write_items(TransactItems=[{"Put": {"TableName": table, **put}} for put in puts])


def _upgrade_and_look_up(db, table, name):
    """The member is there already, on the free tier."""
    db.put_item(TableName=table, Item=item(pk=name, email=name, tier="paid"))
    (member,) = _by_email(db, table, name)
    return member


def rename_from_the_index(db, table, name):
    db.put_item(TableName=table, Item=_upgrade_and_look_up(db, table, name) | item(nick="Ada"))


def rename_from_the_table(db, table, name):
    key = {"pk": _upgrade_and_look_up(db, table, name)["pk"]}
    member = db.get_item(TableName=table, Key=key, ConsistentRead=True)["Item"]
    db.put_item(TableName=table, Item=member | item(nick="Ada"))
