import pytest
from shop import EmailTaken, make_orders, place_order, save_all, signup


@pytest.mark.chaosdyn(upstream="moto")  # or a URL; by default the embedded emulator
def test_signup_race(chaos, members):
    with chaos.hold("Members", "EmailIndex"):  # releases on exit
        signup("ada@example.test")
        with pytest.raises(EmailTaken):
            signup("ada@example.test")


def test_batch_retries(chaos, orders):
    with chaos.unprocessed("Orders", leave=[10, 3]) as fault:
        save_all(make_orders(25))
    assert [call.size for call in fault.calls] == [25, 10, 3]


def test_throttled(chaos, orders):
    with chaos.throttle("Orders", index="ByStatus", until="app_sees_it"):
        assert place_order().status == 503
