import pytest


@pytest.fixture
def door():
    """The admin port is the same behind both."""
    return "fast"
