import boto3
import pytest

from chaosdyn.demo import members
from chaosdyn.demo.members import CarefulMembers, EmailTaken, NaiveMembers


@pytest.fixture
def table(proxy):
    table = boto3.resource("dynamodb", endpoint_url=proxy.url).create_table(**members.TABLE)
    proxy.apply(lag=[{"table": "Members", "delay": "2s"}])
    yield table
    table.delete()


@pytest.mark.parametrize("backend_name", ["ministack", "moto"])
def test_the_naive_app_breaks(proxy, table):
    app = NaiveMembers(table)
    first = app.sign_up("ada@example.test")
    assert app.find("ada@example.test") is None
    assert app.sign_up("ada@example.test") != first
    proxy.advance("2.1s")
    with pytest.raises(EmailTaken):
        app.sign_up("ada@example.test")


@pytest.mark.parametrize("backend_name", ["ministack", "moto"])
def test_the_careful_app_does_not(proxy, table):
    app = CarefulMembers(table, sleep=lambda seconds: proxy.advance(f"{seconds}s"))
    ada = app.sign_up("ada@old.test")
    assert app.get(ada)["email"] == "ada@old.test"
    with pytest.raises(EmailTaken):
        app.sign_up("ada@old.test")
    assert app.find("ada@old.test") is None
    assert app.find_patiently("ada@old.test")["id"] == ada
    app.change_email(ada, "ada@old.test", "ada@new.test")
    assert app.find("ada@old.test") is None
    assert app.sign_up("ada@old.test") != ada
