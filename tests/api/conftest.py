import pytest
from api.agent_model import agent_server
from api.scripted import Server


@pytest.fixture(scope="module")
def server(build):
    with Server(build) as running:
        yield running


@pytest.fixture(scope="module")
def agent(build):
    with agent_server(build) as running:
        yield running
