"""Seeded inputs that both the tests and the script that records llama.cpp's results are run on."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import gguf
import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float32]
Shapes = dict[str, tuple[int, ...]]

WRITTEN_FORMATS = ["Q8_0", "Q4_0", "Q5_0", "Q5_1", "Q3_K", "Q4_K", "Q5_K", "Q6_K", "IQ4_NL", "IQ4_XS", "MXFP4"]
READ_FORMATS = ["Q4_1", "Q2_K", "IQ1_S", "IQ1_M", "IQ2_XXS", "IQ2_XS", "IQ2_S", "IQ3_XXS", "IQ3_S", "NVFP4", "TQ1_0",
                "TQ2_0"]  # fmt: skip
# The gguf package cannot dequantize these. Name: type id, and the weights in a block of a half and 16 bytes.
NEWER_FORMATS = {"Q1_0": (41, 128), "Q2_0": (42, 64)}
RECIPES = ["F32", "F16", "BF16", "Q8_0", "Q4_0", "Q5_0", "Q5_1", "Q3_K_S", "Q3_K_M", "Q3_K_L", "Q4_K_S", "Q4_K_M",
           "Q5_K_S", "Q5_K_M", "Q6_K", "IQ4_NL", "IQ4_XS", "MXFP4_MOE"]  # fmt: skip

# Name: architecture, layers, width, feed-forward width, and whether the embeddings are tied.
MODELS = {
    "dense": ("llama", 17, 256, 256, False),
    "tied_narrow": ("llama", 9, 96, 256, True),
    "odd_width": ("qwen2", 2, 256, 48, False),
    "hybrid": ("qwen35", 12, 256, 256, True),
    "eight_experts": ("qwen3moe", 9, 256, 256, False),
    "many_experts": ("qwen3moe", 17, 256, 256, False),
    "seventy_billion": ("llama", 80, 256, 256, False),
}


def recipes_for(model: str) -> list[str]:
    """llama-quantize has a fallback for rows that no block divides only in the recipes with blocks of 256."""
    return [recipe for recipe in RECIPES if model != "odd_width" or "_K" in recipe or recipe == "IQ4_XS"]


def weights() -> dict[str, Floats]:
    """Matrices that stress a quantizer in different ways. RandomState's streams never change."""
    random = np.random.RandomState(1)
    shape = (64, 1024)
    matrices = {
        "normal": random.normal(0, 0.02, shape),
        "heavy_tailed": random.standard_t(3, shape) * 0.02,
        "uneven_groups": random.normal(0, 0.02, shape) * random.lognormal(0, 1, shape[1] // 32).repeat(32),
        "off_centre": random.normal(0.02, 0.02, shape),
        "small": random.normal(0, 0.0005, shape),
    }
    return {name: matrix.astype(np.float32) for name, matrix in matrices.items()}


def newer_blocks() -> NDArray[np.uint8]:
    """Random blocks of either of NEWER_FORMATS, whose scales are finite."""
    blocks = np.random.RandomState(1).randint(0, 256, (512, 18), np.uint8)
    blocks[:, 1] &= 0xBF
    return blocks


def relative_error(original: Floats, restored: Floats) -> float:
    return float(np.linalg.norm(restored.astype(np.float64) - original) / np.linalg.norm(original))


def finish(writer: gguf.GGUFWriter) -> None:
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def layer_shapes(architecture: str, layer: int, width: int, inner: int, experts: int) -> Shapes:
    matrix = (2, width)
    shapes: Shapes = {"attn_norm.weight": (width,)}
    if architecture == "qwen35" and layer % 4 != 3:
        shapes |= {f"{name}.weight": matrix for name in ("attn_qkv", "attn_gate", "ssm_alpha", "ssm_beta", "ssm_out")}
        shapes |= {"ssm_conv1d.weight": (8, 4), "ssm_a": (4,), "ssm_dt.bias": (4,)}
    else:
        shapes |= {f"attn_{name}.weight": matrix for name in ("q", "k", "v", "output")}
    if architecture == "qwen3moe":
        shapes |= {"ffn_gate_inp.weight": (experts, width), "ffn_gate_inp_shexp.weight": (1, width)}
        return shapes | {"ffn_up_exps.weight": (experts, *matrix), "ffn_down_exps.weight": (experts, 2, inner)}
    return shapes | {"ffn_up.weight": matrix, "ffn_down.weight": (2, inner)}


def write_model(path: Path, name: str) -> None:
    """An F32 file with a model's tensor names and row lengths, but hardly any rows. Its layers are out of order."""
    architecture, layers, width, inner, tied = MODELS[name]
    writer = gguf.GGUFWriter(path, architecture)
    counts = {"block_count": layers, "context_length": 64, "embedding_length": width, "feed_forward_length": inner}
    experts, kv_heads = (16, 1) if name == "many_experts" else (8, 2)
    counts |= {"attention.head_count": 4, "attention.head_count_kv": kv_heads}
    if architecture == "qwen3moe":
        counts |= {"expert_count": experts, "expert_used_count": 2}
    if architecture == "qwen35":
        counts |= {f"ssm.{key}": 4 for key in ("conv_kernel", "inner_size", "state_size", "time_step_rank")}
        counts |= {"ssm.group_count": 2}
        writer.add_rope_dimension_sections([11, 11, 10, 0])
    for key, count in counts.items():
        writer.add_uint32(f"{architecture}.{key}", count)
    writer.add_layer_norm_rms_eps(1e-5)

    shapes: Shapes = {"token_embd.weight": (2, width), "output_norm.weight": (width,)}
    if not tied:
        shapes["output.weight"] = (2, width)
    for layer in sorted(range(layers), key=str):
        for part, shape in layer_shapes(architecture, layer, width, inner, experts).items():
            shapes[f"blk.{layer}.{part}"] = shape
    for tensor, shape in shapes.items():
        writer.add_tensor(tensor, np.ones(shape, np.float32))
    finish(writer)


def runs(types: Mapping[int, str]) -> str:
    """Such as "Q6_K*2 Q4_K*5", in the order of the layers."""
    ordered = [types[layer] for layer in sorted(types)]
    starts = [i for i, name in enumerate(ordered) if i == 0 or name != ordered[i - 1]]
    ends = [*starts[1:], len(ordered)]
    return " ".join(f"{ordered[start]}*{end - start}" for start, end in zip(starts, ends, strict=True))


def assignment(path: Path) -> dict[str, Any]:
    """A quantized file's labels, and the type of each tensor. Tensors that are treated alike share an entry."""
    reader = gguf.GGUFReader(path)
    layers: dict[str, dict[int, str]] = {}
    for tensor in reader.tensors:
        _, layer, part = tensor.name.split(".", 2) if tensor.name.startswith("blk.") else ("", "0", tensor.name)
        layers.setdefault(part.removesuffix(".weight"), {})[int(layer)] = tensor.tensor_type.name
    result: dict[str, Any] = {}
    for part in sorted(layers):
        pattern = runs(layers[part])
        result[pattern] = f"{result.get(pattern, '')} {part}".strip()
    for key in ("file_type", "quantization_version"):
        field = reader.fields[f"general.{key}"]
        result[key] = f"{field.types[0].name} {field.contents()}"
    return result
