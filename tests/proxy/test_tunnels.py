import pytest

from chaosdyn.proxy.tunnels import is_off_limits


@pytest.mark.parametrize(
    ("server", "client", "refused"),
    [
        ("192.0.2.1", "192.0.2.9", False),
        ("2001:db8::1", "192.0.2.9", False),
        ("127.0.0.1", "127.0.0.1", False),
        ("127.0.0.1", "192.0.2.9", True),
        ("::1", "192.0.2.9", True),
        ("169.254.1.1", "127.0.0.1", True),
        ("::ffff:169.254.1.1", "127.0.0.1", True),
        ("fe80::1%eth0", "127.0.0.1", True),
        ("fd00:ec2::1", "127.0.0.1", True),
    ],
)
def test_which_addresses_are_off_limits(server, client, refused):
    assert is_off_limits(server, client) is refused
