import json

import pytest
from cli.brasa import Brasa
from models.tiny import write_checkpoint


@pytest.fixture
def brasa(build, tmp_path):
    return Brasa(build, tmp_path / "home")


@pytest.fixture(scope="session")
def tiny(build, tmp_path_factory):
    """F32 GGUF files of hybrid and plain models, by family, with room for long prompts."""
    folder = tmp_path_factory.mktemp("tiny")
    files = {}
    for family in ("qwen35", "qwen3", "qwen35moe", "minimax-m2"):
        checkpoint = write_checkpoint(family, folder / family)
        config = json.loads((checkpoint / "config.json").read_text())
        config.get("text_config", config)["max_position_embeddings"] = 16384
        (checkpoint / "config.json").write_text(json.dumps(config))
        files[family] = folder / f"{family}.gguf"
        Brasa(build, folder).output("quantize", checkpoint, files[family], "f32")
    return files
