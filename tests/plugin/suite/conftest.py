import os
import random

import pytest
from shop import create_table


def pytest_collection_modifyitems(items):
    random.Random(os.environ["ORDER"]).shuffle(items)


@pytest.fixture
def members():
    create_table("Members", "EmailIndex", "email")


@pytest.fixture
def orders():
    create_table("Orders", "ByStatus", "status")
