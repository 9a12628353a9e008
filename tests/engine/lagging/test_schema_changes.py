"""Tables and indexes that come and go while writes are held."""

import pytest

from tests.support.calls import error_code
from tests.support.processes import wait_until
from tests.support.tables import create_table, index_spec, item

pytestmark = pytest.mark.parametrize("backend_name", ["ministack", "moto"])

OLD, NEW = item(pk="k", g="old", h="old"), item(pk="k", g="new", h="new")


@pytest.fixture
def door():
    return "fast"


@pytest.fixture
def table(proxy):
    """Holds one write, from OLD to NEW."""
    table = create_table(proxy.direct, gsis={"Kept": "g", "Changing": "g"})
    proxy.direct.put_item(TableName=table, Item=OLD)
    proxy.apply(lag=[{"table": table, "delay": "hold"}])
    proxy.db.put_item(TableName=table, Item=NEW)
    return table


def rows(proxy, table, index):
    return proxy.db.scan(TableName=table, IndexName=index)["Items"]


def add_index(db, table, name, keys):
    types = {"pk": "S", "g": "S"}
    update = {"Create": index_spec(name, keys, types)}
    definitions = [{"AttributeName": name, "AttributeType": type_} for name, type_ in types.items()]
    db.update_table(TableName=table, AttributeDefinitions=definitions, GlobalSecondaryIndexUpdates=[update])


def drop_index(db, table, name):
    db.update_table(TableName=table, GlobalSecondaryIndexUpdates=[{"Delete": {"IndexName": name}}])


def test_a_new_index_starts_from_the_table_and_lags_from_then_on(proxy, table):
    add_index(proxy.db, table, "Added", "h")
    assert rows(proxy, table, "Added") == [NEW]
    proxy.db.delete_item(TableName=table, Key=item(pk="k"))
    assert (rows(proxy, table, "Added"), rows(proxy, table, "Kept")) == ([NEW], [OLD])


def test_an_index_made_around_the_proxy_is_noticed(proxy, table):
    add_index(proxy.direct, table, "Added", "h")

    def lags():
        before = rows(proxy, table, "Added")
        proxy.db.put_item(TableName=table, Item=item(pk=f"k{len(before)}", h="x"))
        return rows(proxy, table, "Added") == before

    wait_until(lags, "the new index to lag")
    assert rows(proxy, table, "Kept") == [OLD]


def test_a_dropped_index_takes_its_held_writes_with_it(proxy, table):
    drop_index(proxy.db, table, "Changing")
    assert error_code(proxy.db.scan, TableName=table, IndexName="Changing") is not None
    assert rows(proxy, table, "Kept") == [OLD]
    assert proxy.metric("chaosdyn_held_writes", table=table) == 1


@pytest.mark.parametrize("keys", ["g", "h g"], ids=["the same keys", "other keys"])
def test_a_recreated_index_has_no_past(proxy, table, keys):
    drop_index(proxy.db, table, "Changing")
    add_index(proxy.db, table, "Changing", keys)
    assert (rows(proxy, table, "Changing"), rows(proxy, table, "Kept")) == ([NEW], [OLD])


def test_a_recreated_table_has_no_past(proxy, table):
    proxy.db.delete_table(TableName=table)
    assert error_code(proxy.db.scan, TableName=table, IndexName="Kept") == "ResourceNotFoundException"
    assert proxy.metric("chaosdyn_held_writes", table=table) == 0
    create_table(proxy.db, name=table, gsis={"Kept": "g"})
    assert rows(proxy, table, "Kept") == []
    proxy.db.put_item(TableName=table, Item=NEW)
    assert rows(proxy, table, "Kept") == []
    proxy.release()
    assert rows(proxy, table, "Kept") == [NEW]
