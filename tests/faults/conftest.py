import pytest

from tests.support.tables import create_table


@pytest.fixture
def table(proxy):
    return create_table(proxy.db, "pk sk", gsis={"ByStatus": "status n:N"})
