import functools

import pytest
from models.harness import Driver
from models.tiny import write_checkpoint


@pytest.fixture(scope="session")
def driver(build):
    return Driver(build / "models_driver")


@pytest.fixture(scope="session")
def converted(driver, tmp_path_factory):
    """From a golden's name to its F32 GGUF file, which tests must not change."""

    @functools.cache
    def convert(golden):
        return driver.convert(write_checkpoint(golden, tmp_path_factory.mktemp("converted") / golden))

    return convert
