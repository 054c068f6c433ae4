"""Fixtures that the Python tests of every layer share."""

import os
from pathlib import Path

import pytest
from huggingface_hub import snapshot_download

ROOT = Path(__file__).resolve().parent.parent
TEST_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"


@pytest.fixture(scope="session")
def build():
    """The folder that holds `brasa` and the test drivers."""
    return Path(os.environ.get("BRASA_BUILD", ROOT / "build" / "release"))


@pytest.fixture(scope="session")
def checkpoint():
    """The folder of a real, small safetensors checkpoint."""
    return Path(snapshot_download(TEST_MODEL, allow_patterns=["*.json", "model.safetensors"], ignore_patterns=["*/*"]))
