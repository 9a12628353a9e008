import socket

import pytest

# A user's project, which the tests here run through pytester.
collect_ignore = ["suite"]


@pytest.fixture
def dead_end():
    """A loopback URL that refuses connections."""
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        yield f"http://127.0.0.1:{unused.getsockname()[1]}"
