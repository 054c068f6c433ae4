"""Tiny Hugging Face checkpoints, rebuilt from the descriptions in goldens/ and a seeded generator.

A golden is a folder that make_goldens.py wrote: config.json, the tensors' names and shapes, the tokenizer, and the
logits that transformers computes for TOKENS. The weights are not stored.
"""

import json
import shutil
import zlib
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from safetensors.numpy import save_file

Floats = NDArray[np.float32]

GOLDENS = Path(__file__).parent / "goldens"
VOCABULARY_SIZE = 320
# More than a page of the attention cache, and more than a chunk of transformers' DeltaNet.
TOKENS: list[int] = np.random.RandomState(0).randint(0, VOCABULARY_SIZE, 80).tolist()
CHAT_TEMPLATE = """\
{% for message in messages %}<|im_start|>{{ message.role }}
{{ message.content }}<|im_end|>
{% endfor %}{% if add_generation_prompt %}<|im_start|>assistant
{% endif %}"""


def make_weight(name: str, shape: list[int]) -> Floats:
    """Values at a scale where each part of the model moves the logits. RandomState's streams never change."""
    values = np.random.RandomState(zlib.crc32(name.encode())).uniform(-1, 1, shape)
    if name.endswith("A_log"):
        values = 1.5 * values - 2  # states that last from a few tokens to dozens
    elif name.endswith("correction_bias"):
        values /= 4  # less than the scores vary, so that tokens differ in their experts
    elif "norm" in name:
        values = 1 + values / 2
    elif len(shape) > 1:
        values *= np.sqrt(3 / shape[-1])  # keeps the variance
    return values.astype(np.float32)


def make_weights(golden: str) -> dict[str, Floats]:
    config = json.loads((GOLDENS / golden / "config.json").read_text())
    shapes = json.loads((GOLDENS / golden / "shapes.json").read_text())
    weights = {name: make_weight(name, shape) for name, shape in shapes.items()}
    if config["model_type"].startswith("qwen3_5"):  # its norms add the 1 themselves
        weights |= {name: value - 1 for name, value in weights.items() if "norm" in name and "linear_attn" not in name}
    return weights


def write_checkpoint(golden: str, folder: Path, shards: int = 1) -> Path:
    """Fills `folder` with the golden's checkpoint, and returns it."""
    folder.mkdir(parents=True, exist_ok=True)
    for name in ("config.json", "tokenizer.json"):
        shutil.copyfile(GOLDENS / golden / name, folder / name)
    tokenizer_config = {"bos_token": "<|endoftext|>", "eos_token": "<|im_end|>", "pad_token": "<|endoftext|>"}
    (folder / "tokenizer_config.json").write_text(json.dumps(tokenizer_config))
    (folder / "chat_template.jinja").write_text(CHAT_TEMPLATE)
    (folder / "generation_config.json").write_text(json.dumps({"do_sample": True, "temperature": 0.75, "top_k": 20}))

    weights = make_weights(golden)
    if shards == 1:
        save_file(weights, folder / "model.safetensors", {"format": "pt"})
        return folder
    files = {name: f"model-{index % shards + 1:05}-of-{shards:05}.safetensors" for index, name in enumerate(weights)}
    for file in set(files.values()):
        save_file({name: weights[name] for name in weights if files[name] == file}, folder / file, {"format": "pt"})
    (folder / "model.safetensors.index.json").write_text(json.dumps({"metadata": {}, "weight_map": files}))
    return folder


def golden_logits(golden: str) -> Floats:
    """[token][vocabulary], from transformers in float32."""
    logits: Floats = np.load(GOLDENS / golden / "logits.npy")
    return logits
