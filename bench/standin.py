#!/usr/bin/env python3
"""Write a stand-in GGUF: a real model's shapes and quantization mix, with random weights.

It costs what the real model costs per token and loads in llama.cpp, so it serves for speed, memory and
coarse logit comparisons. Its text is noise made of whole words, and it never ends a turn or calls a tool:
it says nothing about quality or about draft acceptance. An attention error can hide in it unless --sharp is given.

    standin.py Qwen3.5-2B Q4_K_M out.gguf --donor small.gguf
    standin.py MiniMax-M2.7 UD-IQ2_XXS out.gguf --donor small.gguf --layers 4

The vocabulary, filled up to the model's size, and the chat template come from the donor: any GGUF file with byte-level
BPE, such as `brasa quantize -hf HuggingFaceTB/SmolLM2-135M-Instruct small.gguf Q8_0` writes. Needs the packages numpy
and gguf. Shapes come from shapes.json.
"""

import argparse
import json
import math
import re
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import Any

import gguf
import numpy as np
from gguf import GGMLQuantizationType as Type

Shape = dict[str, Any]

SHAPES = Path(__file__).resolve().parent / "shapes.json"
WORD = re.compile(r"Ġ?\w+", re.ASCII)
MIXES = ("Q4_K_M", "I-Compact", "UD-IQ2_XXS")
# Byte offset of a block's F16 scale, where it is not 0.
SCALE_AT = {Type.Q2_K: 80, Type.Q3_K: 108, Type.Q6_K: 208}
# Types whose second F16 is an offset: this multiple of the scale centres the weights on zero.
CENTRE = {Type.Q2_K: 1.5, Type.Q4_K: 7.5, Type.Q5_K: 15.5, Type.Q4_1: -7.5, Type.Q5_1: -15.5}
RANDOM_BITS = [Type.Q2_K, Type.Q3_K, Type.Q4_K, Type.Q5_K, Type.Q6_K, Type.IQ1_S, Type.IQ2_XXS, Type.IQ2_XS,
               Type.IQ2_S, Type.IQ3_XXS, Type.IQ3_S, Type.IQ4_NL, Type.IQ4_XS]  # fmt: skip
QUANTIZED_HERE = [Type.F16, Type.BF16, Type.Q4_0, Type.Q4_1, Type.Q5_0, Type.Q5_1, Type.Q8_0, Type.MXFP4]
NARROW_ROW_TYPE = {Type.Q4_K: Type.Q5_0, Type.Q5_K: Type.Q5_1, Type.Q6_K: Type.Q8_0}
CONTROL_TOKENS = ["<|endoftext|>", "<|im_start|>", "<|im_end|>"]
TAG_TOKENS = ["<think>", "</think>", "<tool_call>", "</tool_call>", "<tool_response>", "</tool_response>"]
POOL_WEIGHTS = 1 << 24
# With --sharp: the spread of attention scores, and each branch's gain relative to the embedding.
SHARP_SCORES = 2.0
SHARP_GAIN = {"attn_output": 4.0, "ssm_out": 0.5, "ffn_down_exps": 3.0, "ffn_down": 0.5}

random = np.random.default_rng(0)


def tensors(s: Shape) -> Iterator[tuple[str, tuple[int, ...]]]:
    """Every tensor's name and shape, slowest index first."""
    arch, d, head = s["architecture"], s["hidden"], s["head_dim"]
    hybrid = arch.startswith("qwen35")
    yield "token_embd.weight", (s["vocab"], d)
    yield "output_norm.weight", (d,)
    if not s["tied_embeddings"]:
        yield "output.weight", (s["vocab"], d)
    for layer in range(s["layers"]):
        block: dict[str, tuple[int, ...]]
        block = {"attn_norm": (d,), "post_attention_norm" if hybrid else "ffn_norm": (d,)}
        if (layer + 1) % s["full_attention_interval"] == 0:
            q, kv = s["heads"] * head, s["kv_heads"] * head
            block |= {"attn_q": (q * (2 if hybrid else 1), d), "attn_k": (kv, d), "attn_v": (kv, d)}
            block |= {"attn_output": (d, q)}
            if arch == "minimax-m2":
                block |= {"attn_q_norm": (q,), "attn_k_norm": (kv,), "exp_probs_b.bias": (s["experts"],)}
            elif arch != "llama":
                block |= {"attn_q_norm": (head,), "attn_k_norm": (head,)}
        else:
            n, heads = s["linear_k_dim"], s["linear_v_heads"]
            mixed = (2 * s["linear_k_heads"] + heads) * n
            block |= {"attn_qkv": (mixed, d), "attn_gate": (heads * n, d), "ssm_out": (d, heads * n)}
            block |= {"ssm_alpha": (heads, d), "ssm_beta": (heads, d), "ssm_conv1d": (mixed, s["conv_kernel"])}
            block |= {"ssm_a": (heads,), "ssm_dt.bias": (heads,), "ssm_norm": (n,)}
        widths = {"": s["ffn"], "_exps": s["expert_ffn"], "_shexp": s["shared_ffn"]}
        for suffix, width in widths.items():
            lead = (s["experts"],) if suffix == "_exps" else ()
            if width:
                block |= {f"ffn_gate{suffix}": (*lead, width, d), f"ffn_up{suffix}": (*lead, width, d)}
                block |= {f"ffn_down{suffix}": (*lead, d, width)}
        if s["experts"]:
            block["ffn_gate_inp"] = (s["experts"], d)
        if s["shared_ffn"]:
            block["ffn_gate_inp_shexp"] = (d,)
        for name, shape in block.items():
            yield f"blk.{layer}.{name}" + ("" if name == "ssm_a" or name.endswith(".bias") else ".weight"), shape


def tensor_type(name: str, shape: tuple[int, ...], mix: str, s: Shape) -> Type:
    parts = name.split(".")
    role, layer, layers = (parts[2], int(parts[1]), s["layers"]) if parts[0] == "blk" else (parts[0], 0, 1)
    if len(shape) == 1 or role in ("ssm_conv1d", "ffn_gate_inp"):
        return Type.F32
    edge = layer < layers // 8 or layer >= 7 * layers // 8
    boosted = edge or (layer - layers // 8) % 3 == 2
    if mix not in MIXES:
        chosen = Type[mix]
    elif mix == "UD-IQ2_XXS":
        by_role = {"ffn_gate_exps": Type.IQ2_XXS, "ffn_up_exps": Type.IQ2_XXS, "ffn_down_exps": Type.IQ2_S}
        chosen = by_role.get(role, Type.Q5_K if parts[0] == "blk" else Type.Q4_K)
    elif mix == "I-Compact" and role.endswith("_exps") and not edge:
        chosen = Type.Q3_K
    elif mix == "I-Compact" and role.endswith("_shexp"):
        chosen = Type.Q6_K
    else:
        is_head = role == "output" or (role == "token_embd" and s["tied_embeddings"])
        is_sensitive = role in ("attn_v", "attn_qkv") or role.startswith("ffn_down")
        chosen = Type.Q6_K if is_head or (boosted and is_sensitive) else Type.Q4_K
    return NARROW_ROW_TYPE.get(chosen, Type.IQ4_NL) if shape[-1] % gguf.GGML_QUANT_SIZES[chosen][0] else chosen


@cache
def block_pool(kind: Type, deviation: float) -> np.ndarray:
    """Random blocks, one a row, whose weights have the given standard deviation."""
    weights, size = gguf.GGML_QUANT_SIZES[kind]
    if kind in QUANTIZED_HERE:
        values = random.normal(0, deviation, (POOL_WEIGHTS // 256, 256)).astype(np.float32)
        return gguf.quants.quantize(values, kind).view(np.uint8).reshape(-1, size)
    pool = random.integers(0, 256, (POOL_WEIGHTS // weights, size), dtype=np.uint8)

    def set_scale(scale: float) -> None:
        halves = np.float16([scale, scale * CENTRE[kind]] if kind in CENTRE else [scale]).view(np.uint8)
        at = SCALE_AT.get(kind, 0)
        pool[:, at : at + len(halves)] = halves

    set_scale(1.0)
    set_scale(deviation / float(gguf.quants.dequantize(pool[:512], kind).std()))
    return pool


def random_rows(shape: tuple[int, ...], kind: Type, deviation: float) -> np.ndarray:
    pool = block_pool(kind, deviation)
    blocks = math.prod(shape) // gguf.GGML_QUANT_SIZES[kind][0]
    return pool[random.integers(0, len(pool), blocks, dtype=np.int32)].reshape(*shape[:-1], -1)


def tensor_data(name: str, shape: tuple[int, ...], kind: Type, unspoken: list[int]) -> np.ndarray:
    if name == "output_norm.weight":  # random signs, or a tied model would repeat its last token for ever
        return random.choice(np.float32([-1, 1]), shape)
    if "norm" in name:
        return random.normal(1, 0.05, shape).astype(np.float32)
    if name.endswith("ssm_a"):
        return -np.exp(random.uniform(-5, 0, shape)).astype(np.float32)
    deviation = 0.01 if name.endswith(".bias") else 1 / math.sqrt(shape[-1])
    if kind == Type.F32:
        return random.normal(0, deviation, shape).astype(np.float32)
    # Small branch outputs keep tokens distinct through the layers, so that routing spreads over all experts.
    if any(role in name for role in ("attn_output", "ssm_out", "ffn_down")):
        deviation /= 128
    rows = random_rows(shape, kind, deviation)
    if name in ("token_embd.weight", "output.weight"):
        rows[unspoken] = random_rows((len(unspoken), shape[-1]), kind, deviation / 4)
    return rows


def sharp_data(name: str, shape: tuple[int, ...], kind: Type, unspoken: list[int]) -> np.ndarray:
    """Weights under which a mistake in attention, in a norm or in a bias moves the logits well beyond rounding."""
    if "norm" in name and name != "output_norm.weight":
        return random.normal(1, 0.2, shape).astype(np.float32) * (SHARP_SCORES if "attn_q_norm" in name else 1)
    if name.endswith(".bias"):
        return random.normal(0, 1.0 if "ssm_dt" in name else 0.1, shape).astype(np.float32)
    if name.endswith("attn_q.weight"):  # for models with no query norm
        return random_rows(shape, kind, SHARP_SCORES / math.sqrt(shape[-1]))
    if gain := next((gain for role, gain in SHARP_GAIN.items() if role in name), None):
        return random_rows(shape, kind, gain / math.sqrt(shape[-1] * shape[-2]))
    return tensor_data(name, shape, kind, unspoken)


def add_hyperparameters(writer: gguf.GGUFWriter, s: Shape) -> None:
    integers = {
        "block_count": s["layers"],
        "context_length": s["trained_context"],
        "embedding_length": s["hidden"],
        "feed_forward_length": s["ffn"] or s["expert_ffn"],
        "attention.head_count": s["heads"],
        "attention.head_count_kv": s["kv_heads"],
        "attention.key_length": s["head_dim"],
        "attention.value_length": s["head_dim"],
        "rope.dimension_count": s["rope_dims"],
        "expert_count": s["experts"],
        "expert_used_count": s["experts_used"],
        "expert_feed_forward_length": s["expert_ffn"],
        "expert_shared_feed_forward_length": s["shared_ffn"],
        "expert_gating_func": 2 if s["architecture"] == "minimax-m2" else 0,
        "ssm.conv_kernel": s["conv_kernel"],
        "ssm.state_size": s["linear_k_dim"],
        "ssm.group_count": s["linear_k_heads"],
        "ssm.time_step_rank": s["linear_v_heads"],
        "ssm.inner_size": s["linear_v_heads"] * s["linear_v_dim"],
        "full_attention_interval": s["full_attention_interval"] if s["linear_k_heads"] else 0,
    }
    for key, value in integers.items():
        if value:
            writer.add_uint32(f"{s['architecture']}.{key}", value)
    writer.add_layer_norm_rms_eps(s["rms_eps"])
    writer.add_rope_freq_base(s["rope_base"])
    if s["rope_sections"]:
        writer.add_rope_dimension_sections(s["rope_sections"])


def add_tokenizer(writer: gguf.GGUFWriter, s: Shape, donor: gguf.GGUFReader) -> list[str]:
    """Add the donor's byte-level BPE vocabulary, with the chat tokens, filled up to the model's size."""
    fields = donor.fields
    tokens: list[str] = fields["tokenizer.ggml.tokens"].contents()
    tokens += [token for token in CONTROL_TOKENS + TAG_TOKENS if token not in tokens]
    if len(tokens) > s["vocab"]:
        raise SystemExit(f"the donor has {len(tokens)} tokens, the model only {s['vocab']}")
    tokens += [f"Ġw{index}" for index in range(len(tokens), s["vocab"])]
    special = dict.fromkeys(CONTROL_TOKENS, gguf.TokenType.CONTROL)
    special |= dict.fromkeys(TAG_TOKENS, gguf.TokenType.USER_DEFINED)
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre(s["tokenizer_pre"])
    writer.add_token_list(tokens)
    writer.add_token_types([int(special.get(token, gguf.TokenType.NORMAL)) for token in tokens])
    writer.add_token_merges(fields["tokenizer.ggml.merges"].contents())
    writer.add_bos_token_id(tokens.index("<|endoftext|>"))
    writer.add_eos_token_id(tokens.index("<|im_end|>"))
    writer.add_add_bos_token(False)
    return tokens


def main() -> None:
    shapes = {model["name"]: model for model in json.loads(SHAPES.read_text())}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("model", choices=shapes)
    parser.add_argument("mix", choices=[*MIXES, *(kind.name for kind in RANDOM_BITS + QUANTIZED_HERE)])
    parser.add_argument("output", type=Path)
    parser.add_argument("--layers", type=int, help="keep only this many layers")
    parser.add_argument("--vocab", type=int, help="use this vocabulary size")
    parser.add_argument("--donor", type=Path, required=True, help="a GGUF file to take the vocabulary from")
    parser.add_argument("--template", type=Path, help="a Jinja chat template to embed in place of the donor's")
    parser.add_argument("--sharp", action="store_true", help="peaked attention and strong branches, to compare logits")
    args = parser.parse_args()

    s = shapes[args.model] | {key: value for key in ("layers", "vocab") if (value := getattr(args, key))}
    writer = gguf.GGUFWriter(args.output, s["architecture"])
    writer.add_name(f"{args.model} {args.mix} stand-in (random weights)")
    add_hyperparameters(writer, s)
    donor = gguf.GGUFReader(args.donor)
    tokens = add_tokenizer(writer, s, donor)
    unspoken = [index for index, token in enumerate(tokens) if not WORD.fullmatch(token)]
    template = args.template.read_text() if args.template else donor.fields["tokenizer.chat_template"].contents()
    writer.add_chat_template(template)

    plan = [(name, shape, tensor_type(name, shape, args.mix, s)) for name, shape in tensors(s)]
    for name, shape, kind in plan:
        weights, size = gguf.GGML_QUANT_SIZES[kind]
        writer.add_tensor_info(name, shape, np.dtype(np.float32), math.prod(shape) // weights * size, kind)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_ti_data_to_file()
    for name, shape, kind in plan:
        writer.write_tensor_data((sharp_data if args.sharp else tensor_data)(name, shape, kind, unspoken))
    writer.close()
    print(f"{args.output}: {len(plan)} tensors, {args.output.stat().st_size / 2**30:.2f} GiB")


if __name__ == "__main__":
    main()
