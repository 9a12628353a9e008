"""Lag as an unmodified boto3 app meets it."""

import pytest

from tests.support.calls import error_code
from tests.support.tables import client, create_table, item

pytestmark = pytest.mark.parametrize("backend_name", ["ministack", "moto"])

ADA = item(pk="team", sk="ada", email="ada@old.test", joined=1, plan="free")
KEY = item(pk="team", sk="ada")


class Members:
    def __init__(self, proxy):
        indexes = {"gsis": {"EmailIndex": "email", "ByPlan": "plan"}, "lsis": {"ByJoined": "pk joined:N"}}
        self.db, self.name = proxy.db, create_table(proxy.direct, "pk sk", **indexes)

    def put(self, row):
        self.db.put_item(TableName=self.name, Item=row)

    def set(self, name, value):
        update = {"UpdateExpression": "SET #n = :v", "ExpressionAttributeNames": {"#n": name}}
        self.db.update_item(TableName=self.name, Key=KEY, ExpressionAttributeValues=item(**{":v": value}), **update)

    def where(self, name, value, db=None, **params):
        names, values = {"#n": name}, item(**{":v": value})
        condition = {"ExpressionAttributeNames": names, "ExpressionAttributeValues": values}
        return (db or self.db).query(TableName=self.name, KeyConditionExpression="#n = :v", **condition, **params)[
            "Items"
        ]

    def by_email(self, email, **params):
        return self.where("email", email, IndexName="EmailIndex", **params)

    def from_the_table(self, **params):
        return [
            self.db.get_item(TableName=self.name, Key=KEY, **params).get("Item"),
            *self.db.batch_get_item(RequestItems={self.name: {"Keys": [KEY], **params}})["Responses"][self.name],
            *self.where("pk", "team", **params),
            *self.where("pk", "team", IndexName="ByJoined", **params),
            *self.db.scan(TableName=self.name, **params)["Items"],
        ]


@pytest.fixture
def members(proxy):
    return Members(proxy)


def test_an_index_falls_behind_each_kind_of_write_and_then_catches_up(proxy, members):
    proxy.apply(lag=[{"table": members.name, "index": "EmailIndex", "delay": "2s"}])

    members.put(ADA)
    assert members.by_email("ada@old.test") == []
    proxy.advance("2s")
    assert members.by_email("ada@old.test") == [ADA]

    members.set("email", "ada@new.test")
    moved = ADA | item(email="ada@new.test")
    assert (members.by_email("ada@old.test"), members.by_email("ada@new.test")) == ([ADA], [])
    proxy.advance("2s")
    assert (members.by_email("ada@old.test"), members.by_email("ada@new.test")) == ([], [moved])

    members.set("plan", "paid")
    paid = moved | item(plan="paid")
    assert members.by_email("ada@new.test") == [moved]
    assert members.from_the_table() == [paid] * 5
    assert members.where("plan", "paid", IndexName="ByPlan") == [paid]
    proxy.advance("2s")

    proxy.db.delete_item(TableName=members.name, Key=KEY)
    assert members.by_email("ada@new.test") == [paid]
    proxy.advance("2s")
    assert members.by_email("ada@new.test") == []
    assert proxy.metric("chaosdyn_stale_reads_total", table=members.name, index="EmailIndex") == 5


def test_an_index_steps_through_the_versions_of_a_key_as_each_comes_due(proxy, members):
    members.put(ADA)
    proxy.apply(lag=[{"table": members.name, "delay": "3s"}])
    seen = []
    for plan in ("one", "two", "three", None, None, None):
        if plan:
            members.set("plan", plan)
        seen += [row["plan"]["S"] for row in members.by_email("ada@old.test")]
        proxy.advance("1s")
    assert seen == ["free", "free", "free", "one", "two", "three"]


def test_hold_lasts_until_a_release(proxy, members):
    proxy.apply(lag=[{"table": members.name, "delay": "hold"}])
    members.put(ADA)
    proxy.advance("24h")
    assert members.by_email("ada@old.test") == []
    assert proxy.metric("chaosdyn_held_writes", table=members.name, index="EmailIndex") == 1
    assert error_code(members.by_email, email="ada@old.test", ConsistentRead=True) == "ValidationException"
    proxy.release(table=members.name, index="EmailIndex")
    assert (members.by_email("ada@old.test"), members.where("plan", "free", IndexName="ByPlan")) == ([ADA], [])


def test_the_table_lags_when_asked_to_but_never_for_strong_or_transactional_reads(proxy, members):
    members.put(ADA)
    proxy.apply(lag=[{"table": members.name, "reads": "table", "delay": "1s"}])
    members.set("joined", 2)
    fresh = ADA | item(joined=2)
    assert members.from_the_table() == [ADA] * 5
    assert members.from_the_table(ConsistentRead=True) == [fresh] * 5
    transaction = proxy.db.transact_get_items(TransactItems=[{"Get": {"TableName": members.name, "Key": KEY}}])
    assert [transaction["Responses"][0]["Item"]] == members.by_email("ada@old.test") == [fresh]
    proxy.advance("1s")
    assert members.from_the_table() == [fresh] * 5


def test_a_rule_for_one_client_leaves_the_others_alone(proxy, members):
    proxy.apply(lag=[{"table": members.name, "client": "canary", "delay": "hold"}])
    canary = client(proxy.url, user_agent_appid="canary")
    canary.put_item(TableName=members.name, Item=ADA)
    assert (members.by_email("ada@old.test", db=canary), members.by_email("ada@old.test")) == ([], [ADA])
