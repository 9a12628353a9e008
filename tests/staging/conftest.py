import pytest

from tests.support.signed_moto import signed_moto


@pytest.fixture(scope="session")
def aws(tmp_path_factory):
    with signed_moto(tmp_path_factory.mktemp("aws")) as moto:
        yield moto
