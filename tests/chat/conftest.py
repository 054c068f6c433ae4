import pytest
from chat.histories import serve

from chat.constraints import run_driver


@pytest.fixture(scope="module")
def xml(build):
    with serve(build, "xml") as server:
        yield server


@pytest.fixture(scope="module")
def hermes(build):
    with serve(build, "hermes") as server:
        yield server


@pytest.fixture(scope="module")
def constraints(build):
    with run_driver(build) as driver:
        yield driver
