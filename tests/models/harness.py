"""What the tests in this folder share: the driver, and editing GGUF and JSON files with outside libraries."""

import json
import subprocess
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import gguf
import numpy as np
from models.tiny import GOLDENS, TOKENS, VOCABULARY_SIZE, Floats, golden_logits

ALL_GOLDENS = sorted(folder.name for folder in GOLDENS.iterdir())
EXPERT_GOLDENS = ["minimax-m2", "qwen35moe", "qwen3moe"]
# The logits have a deviation of about 1, and float32 rounding moves them by a few 1e-6 in each layer.
TOLERANCE = 1e-4


@dataclass
class Driver:
    path: Path

    def attempt(self, *arguments: object) -> subprocess.CompletedProcess[bytes]:
        tokens = " ".join(map(str, TOKENS)).encode()
        return subprocess.run([self.path, *map(str, arguments)], input=tokens, capture_output=True, timeout=120)

    def run(self, *arguments: object) -> bytes:
        result = self.attempt(*arguments)
        assert result.returncode == 0, result.stderr
        return result.stdout

    def refusal(self, *arguments: object) -> str:
        """The one line with which the command fails."""
        result = self.attempt(*arguments)
        assert result.returncode == 1, result.stderr
        (line,) = result.stderr.decode().splitlines()
        return line

    def convert(self, folder: Path, recipe: str = "F32", output: Path | None = None) -> Path:
        output = output or folder.with_name(f"{folder.name}-{recipe}.gguf")
        self.run("convert", folder, output, recipe)
        return output

    def describe(self, path: Path) -> Any:
        return json.loads(self.run("describe", path))

    def logits(self, path: Path, engine: object = "reference", *options: object) -> Floats:
        return np.frombuffer(self.run(engine, path, *options), np.float32).reshape(-1, VOCABULARY_SIZE)

    def error(self, path: Path, golden: str, *engine: object) -> float:
        """How far the file's logits are from transformers', at worst."""
        return float(np.abs(self.logits(path, *engine) - golden_logits(golden)).max())


class Gguf:
    """A file's contents, through the gguf package. Tensors have PyTorch's shapes."""

    def __init__(self, path: Path) -> None:
        reader = gguf.GGUFReader(path)
        fields = {key: field for key, field in reader.fields.items() if not key.startswith("GGUF.")}
        self.metadata = {key: field.contents() for key, field in fields.items()}
        self.value_types = {key: field.types for key, field in fields.items()}
        self.tensors = {tensor.name: tensor.data for tensor in reader.tensors}
        self.tensor_types = {tensor.name: tensor.tensor_type for tensor in reader.tensors}

    def save(self, path: Path, **split: Any) -> Path:
        """Stores each value in the type that gguf gives its Python type. `split` holds GGUFWriter's options."""
        writer = gguf.GGUFWriter(path, self.metadata["general.architecture"], **split)
        for key, value in self.metadata.items():
            if key != "general.architecture":
                writer.add_key_value(key, value, gguf.GGUFValueType.get_type(value))
        for name, data in self.tensors.items():
            writer.add_tensor(name, np.ascontiguousarray(data), raw_dtype=self.tensor_types.get(name))
        writer.write_header_to_file()
        writer.write_kv_data_to_file()
        writer.write_tensors_to_file()
        writer.close()
        return path


def update(mapping: dict[str, Any], changes: dict[str, Any]) -> dict[str, Any]:
    """Merges nested dictionaries. None removes a key."""
    for key, value in changes.items():
        if value is None:
            del mapping[key]
        elif isinstance(value, dict) and isinstance(mapping.get(key), dict):
            update(mapping[key], value)
        else:
            mapping[key] = value
    return mapping


def update_json(path: Path, changes: dict[str, Any]) -> None:
    path.write_text(json.dumps(update(json.loads(path.read_text()), changes)))
