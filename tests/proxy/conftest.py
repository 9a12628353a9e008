from contextlib import ExitStack
from functools import cache

import pytest

from tests.support.proxy import serving
from tests.support.scripted_backend import scripted_backend
from tests.support.signed_moto import signed_moto


@pytest.fixture(scope="session")
def shared_backend():
    with scripted_backend() as backend:
        yield backend


@pytest.fixture
def backend(shared_backend):
    shared_backend.reset()
    return shared_backend


@pytest.fixture(scope="session")
def scripted_proxy(shared_backend):
    """A function from a door to a proxy, with no rules, in front of the scripted backend."""
    with ExitStack() as stack:
        yield cache(lambda door: stack.enter_context(serving("--upstream", shared_backend.url, "--door", door)))


@pytest.fixture
def plain(scripted_proxy, backend, door):
    return scripted_proxy(door)


@pytest.fixture(scope="session")
def aws(tmp_path_factory):
    with signed_moto(tmp_path_factory.mktemp("aws")) as moto:
        yield moto
