#!/usr/bin/env python3
"""Write a stand-in GGUF: a real model's shapes and quantization mix, with random weights.

It costs what the real model costs per token and loads in llama.cpp, so it serves for speed, memory and
coarse logit comparisons. Its text is noise made of whole words, and it never ends a turn or calls a tool:
it says nothing about quality or about draft acceptance. An attention error can hide in it unless --sharp is given.

    standin.py Qwen3.5-2B Q4_K_M out.gguf --donor small.gguf
    standin.py Qwen3.6-35B-A3B I-Compact out.gguf --donor small.gguf --mtp
    standin.py MiniMax-M2.7 UD-IQ2_XXS out.gguf --donor small.gguf --layers 4 --parts 3
    standin.py Qwen3-1.7B every-type folder --donor small.gguf --layers 6 --vocab 49408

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
from typing import Any, cast

import gguf
import numpy as np

Shape = dict[str, Any]

SHAPES = Path(__file__).resolve().parent / "shapes.json"
WORD = re.compile(r"Ġ?\w+", re.ASCII)
MIXES = ("Q4_K_M", "I-Compact", "UD-IQ2_XXS")
FLOATS = ["F32", "F16", "BF16"]
QUANTIZED_HERE = [*FLOATS, "Q8_0", "Q5_1", "Q5_0", "Q4_1", "Q4_0", "MXFP4", "TQ2_0", "TQ1_0"]
RANDOM_BITS = ["Q6_K", "Q5_K", "Q4_K", "Q3_K", "Q2_K", "IQ4_NL", "IQ4_XS", "IQ3_S", "IQ3_XXS", "IQ2_S", "IQ2_XS",
               "IQ2_XXS", "IQ1_M", "IQ1_S", "NVFP4", "Q2_0", "Q1_0"]  # fmt: skip
TYPES = QUANTIZED_HERE + RANDOM_BITS
# Each type's id, and the weights and bytes of its block. The gguf package does not know Q2_0.
BLOCKS = {kind.name: (kind, *sizes) for kind, sizes in gguf.GGML_QUANT_SIZES.items()} | {"Q2_0": (42, 64, 18)}
# The root mean square of random codes, for the types that the package cannot dequantize.
CODE_SPREAD = {"Q1_0": 1.0, "Q2_0": math.sqrt(1.5)}
# Byte offset of a block's F16 scale, where it is not 0.
SCALE_AT = {"Q2_K": 80, "Q3_K": 108, "Q6_K": 208}
# Types whose second F16 is an offset: this multiple of the scale centres the weights on zero.
CENTRE = {"Q2_K": 1.5, "Q4_K": 7.5, "Q5_K": 15.5}
NARROW_ROW_TYPE = {"Q2_K": "Q4_0", "Q3_K": "Q4_0", "Q4_K": "Q5_0", "Q5_K": "Q5_1", "Q6_K": "Q8_0"}
CONTROL_TOKENS = ["<|endoftext|>", "<|im_start|>", "<|im_end|>"]
TAG_TOKENS = ["<think>", "</think>", "<tool_call>", "</tool_call>", "<tool_response>", "</tool_response>"]
POOL_WEIGHTS = 1 << 21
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
    for layer in range(s["layers"] + s["mtp_layers"]):
        block: dict[str, tuple[int, ...]]
        block = {"attn_norm": (d,), "post_attention_norm" if hybrid else "ffn_norm": (d,)}
        if layer >= s["layers"]:
            block |= {"nextn.eh_proj": (d, 2 * d), "nextn.enorm": (d,), "nextn.hnorm": (d,)}
            block |= {"nextn.shared_head_norm": (d,)}
        if layer >= s["layers"] or (layer + 1) % s["full_attention_interval"] == 0:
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
            if not width:
                continue
            if lead and s["fused_experts"]:
                block["ffn_gate_up_exps"] = (*lead, 2 * width, d)
            else:
                block |= {f"ffn_gate{suffix}": (*lead, width, d), f"ffn_up{suffix}": (*lead, width, d)}
            block[f"ffn_down{suffix}"] = (*lead, d, width)
        if s["experts"]:
            block["ffn_gate_inp"] = (s["experts"], d)
        if s["shared_ffn"]:
            block["ffn_gate_inp_shexp"] = (d,)
        for name, shape in block.items():
            yield f"blk.{layer}.{name}" + ("" if name == "ssm_a" or name.endswith(".bias") else ".weight"), shape


def tensor_type(name: str, shape: tuple[int, ...], mix: str, s: Shape) -> str:
    parts = name.split(".")
    role, layer, layers = (parts[2], int(parts[1]), s["layers"]) if parts[0] == "blk" else (parts[0], 0, 1)
    if role.startswith("ffn_gate_inp") and layer >= layers:
        return "BF16"
    if len(shape) == 1 or role in ("ssm_conv1d", "ffn_gate_inp"):
        return "F32"
    edge = layer < layers // 8 or layer >= 7 * layers // 8
    boosted = edge or (layer - layers // 8) % 3 == 2
    if mix not in MIXES:
        chosen = mix
    elif mix == "UD-IQ2_XXS" and role.endswith("_exps"):
        chosen = "IQ2_S" if role == "ffn_down_exps" else "IQ2_XXS"
    elif mix == "UD-IQ2_XXS":
        chosen = "Q5_K" if parts[0] == "blk" else "Q4_K"
    elif mix == "I-Compact" and role.endswith("_exps") and not edge:
        chosen = "Q3_K"
    elif mix == "I-Compact" and role.endswith("_shexp"):
        chosen = "Q6_K"
    else:
        is_head = role == "output" or (role == "token_embd" and s["tied_embeddings"])
        is_sensitive = role in ("attn_v", "attn_qkv") or role.startswith("ffn_down")
        chosen = "Q6_K" if is_head or (boosted and is_sensitive) else "Q4_K"
    return NARROW_ROW_TYPE.get(chosen, "IQ4_NL") if shape[-1] % BLOCKS[chosen][1] else chosen


def set_scale(pool: np.ndarray, kind: str, scale: float) -> None:
    if kind == "NVFP4":  # four E4M3 floats, which reach from 2^-9 to 448
        pool[:, :4] = np.clip(round(min(scale * 512, 8) + 8 * max(math.log2(scale * 64), 0)), 1, 0x7E)
    elif kind == "IQ1_M":  # an F16 in the top nibbles of the last four 16-bit words
        nibbles = np.float16(scale).view(np.uint16) >> np.arange(0, 16, 4) & 15
        pool[:, 49::2] = pool[:, 49::2] & 15 | nibbles << 4
    else:
        halves = np.array([scale, scale * CENTRE[kind]] if kind in CENTRE else [scale], np.float16).view(np.uint8)
        at = SCALE_AT.get(kind, 0)
        pool[:, at : at + len(halves)] = halves


@cache
def block_pool(kind: str, deviation: float) -> np.ndarray:
    """Random runs of 32 weights or whole blocks, one a row, with the given standard deviation."""
    _, weights, size = BLOCKS[kind]
    if kind in QUANTIZED_HERE:
        values = random.normal(0, deviation, (POOL_WEIGHTS // 256, 256)).astype(np.float32)
        blocks = gguf.quantize(values, gguf.GGMLQuantizationType[kind]).view(np.uint8)
        return blocks.reshape(-1, size * max(32 // weights, 1))
    pool = random.integers(0, 256, (POOL_WEIGHTS // weights, size), dtype=np.uint8)
    set_scale(pool, kind, 1.0)
    spread = CODE_SPREAD.get(kind) or float(gguf.dequantize(pool[:512], gguf.GGMLQuantizationType[kind]).std())
    set_scale(pool, kind, deviation / spread)
    return pool


def byte_size(shape: tuple[int, ...], kind: str) -> int:
    _, weights, size = BLOCKS[kind]
    return math.prod(shape) // weights * size


def random_rows(shape: tuple[int, ...], kind: str, deviation: float) -> np.ndarray:
    pool = block_pool(kind, deviation)
    picks = random.integers(0, len(pool), byte_size(shape, kind) // pool.shape[1], dtype=np.int32)
    rows: np.ndarray = pool.take(picks, axis=0)
    return rows.reshape(*shape[:-1], -1)


def tensor_data(name: str, shape: tuple[int, ...], kind: str, unspoken: list[int]) -> np.ndarray:
    if name == "output_norm.weight":  # random signs, or a tied model would repeat its last token for ever
        return random.choice(np.float32([-1, 1]), shape)
    if "norm" in name:
        return random.normal(1, 0.05, shape).astype(np.float32)
    if name.endswith("ssm_a"):
        return -np.exp(random.uniform(-5, 0, shape)).astype(np.float32)
    deviation = 0.01 if name.endswith(".bias") else 1 / math.sqrt(shape[-1])
    if kind == "F32" and (len(shape) == 1 or shape[-1] % 32):
        return random.normal(0, deviation, shape).astype(np.float32)
    # Small branch outputs keep tokens distinct through the layers, so that routing spreads over all experts.
    if any(role in name for role in ("attn_output", "ssm_out", "ffn_down")):
        deviation /= 128
    rows = random_rows(shape, kind, deviation)
    if name in ("token_embd.weight", "output.weight"):
        rows[unspoken] = random_rows((len(unspoken), shape[-1]), kind, deviation / 4)
    return rows


def sharp_data(name: str, shape: tuple[int, ...], kind: str, unspoken: list[int]) -> np.ndarray:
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
        "block_count": s["layers"] + s["mtp_layers"],
        "nextn_predict_layers": s["mtp_layers"],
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


def write(path: Path, mix: str, s: Shape, donor: gguf.GGUFReader, args: argparse.Namespace) -> None:
    plan = [(name, shape, tensor_type(name, shape, mix, s)) for name, shape in tensors(s)]
    # As in published files, the first of several parts holds only metadata.
    per_part = math.ceil(len(plan) / (args.parts - 1)) if args.parts > 1 else 0
    writer = gguf.GGUFWriter(path, s["architecture"], split_max_tensors=per_part, small_first_shard=args.parts > 1)
    writer.add_name(f"{args.model} {mix} stand-in (random weights)")
    add_hyperparameters(writer, s)
    tokens = add_tokenizer(writer, s, donor)
    unspoken = [index for index, token in enumerate(tokens) if not WORD.fullmatch(token)]
    template = args.template.read_text() if args.template else donor.fields["tokenizer.chat_template"].contents()
    writer.add_chat_template(template)

    for name, shape, kind in plan:
        type_id = cast(gguf.GGMLQuantizationType, BLOCKS[kind][0])
        writer.add_tensor_info(name, shape, np.dtype(np.float32), byte_size(shape, kind), type_id)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_ti_data_to_file()
    for name, shape, kind in plan:
        writer.write_tensor_data((sharp_data if args.sharp else tensor_data)(name, shape, kind, unspoken))
    writer.close()
    size = sum(byte_size(shape, kind) for _, shape, kind in plan)
    print(f"{writer.format_shard_names(path)[0]}: {len(plan)} tensors, {size / 2**30:.2f} GiB")


def main() -> None:
    shapes = {model["name"]: model for model in json.loads(SHAPES.read_text())}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("model", choices=shapes)
    parser.add_argument("mix", choices=[*MIXES, *TYPES, "every-type"])
    parser.add_argument("output", type=Path, help="a file, or for every-type a folder")
    parser.add_argument("--layers", type=int, help="keep only this many layers")
    parser.add_argument("--vocab", type=int, help="use this vocabulary size")
    parser.add_argument("--experts", type=int, help="keep only this many experts")
    parser.add_argument("--mtp", action="store_true", help="add the multi-token prediction block of Qwen3.5 and 3.6")
    parser.add_argument("--fused-experts", action="store_true", help="store the experts' gate and up as one tensor")
    parser.add_argument("--parts", type=int, default=1, help="split the file into this many")
    parser.add_argument("--donor", type=Path, required=True, help="a GGUF file to take the vocabulary from")
    parser.add_argument("--template", type=Path, help="a Jinja chat template to embed in place of the donor's")
    parser.add_argument("--sharp", action="store_true", help="peaked attention and strong branches, to compare logits")
    args = parser.parse_args()

    s = shapes[args.model] | {key: value for key in ("layers", "vocab", "experts") if (value := getattr(args, key))}
    s |= {"mtp_layers": int(args.mtp), "fused_experts": args.fused_experts}
    donor = gguf.GGUFReader(args.donor)
    if args.mix == "every-type":
        args.output.mkdir(parents=True, exist_ok=True)
        for kind in TYPES:
            write(args.output / f"{kind}.gguf", kind, s, donor, args)
    else:
        write(args.output, args.mix, s, donor, args)


if __name__ == "__main__":
    main()
