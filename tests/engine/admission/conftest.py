import pytest

from tests.support.tables import create_table


@pytest.fixture
def orders(proxy):
    return create_table(proxy.direct, "customerId orderId", gsis={"ByStatus": "status"})


@pytest.fixture
def spent(proxy):
    """A function that gives the (read, write) units by index, "" for the table, since it was last called."""
    totals = {}

    def spent():
        units = {}
        for resource in proxy.api("GET", "status")["capacity"]:
            name, now = (resource["table"], resource["index"]), (resource["read_units"], resource["write_units"])
            if now != (before := totals.get(name, (0, 0))):
                units[resource["index"]] = (now[0] - before[0], now[1] - before[1])
            totals[name] = now
        return units

    return spent
