import pytest
from api.scripted import Server


@pytest.fixture(scope="module")
def server(build):
    with Server(build) as running:
        yield running
