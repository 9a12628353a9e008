import pytest

from tests.observe.history import History


@pytest.fixture
def history():
    return History()


@pytest.fixture
def door():
    """Observers sit behind the engine, where both doors are alike."""
    return "fast"
