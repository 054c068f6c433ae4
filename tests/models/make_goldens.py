"""Writes goldens/: for each tiny model, its description and the logits that transformers computes.

Needs torch and transformers. From tests/, run `python -m models.make_goldens [GOLDEN...]`.
"""

import importlib
import json
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers
from models.tiny import GOLDENS, TOKENS, VOCABULARY_SIZE, write_checkpoint

# Untyped on purpose: the package's stubs lack half of what it has.
tokenizers: Any = importlib.import_module("tokenizers")

Config = dict[str, Any]
Shapes = dict[str, list[int]]

DECODER: Config = {
    "vocab_size": VOCABULARY_SIZE,
    "hidden_size": 64,
    "intermediate_size": 96,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "max_position_embeddings": 512,
    "rms_norm_eps": 1e-5,
    "hidden_act": "silu",
    "bos_token_id": 0,
    "eos_token_id": 2,
}
HYBRID: Config = DECODER | {
    "model_type": "qwen3_5_text",
    "rms_norm_eps": 1e-6,
    "head_dim": 64,
    "linear_conv_kernel_dim": 4,
    "linear_key_head_dim": 32,
    "linear_value_head_dim": 32,
    "mtp_num_hidden_layers": 1,
    "rope_parameters": {
        "rope_type": "default",
        "rope_theta": 1000,
        "partial_rotary_factor": 0.25,
        "mrope_section": [3, 3, 2],
        "mrope_interleaved": True,
    },
}
VISION: Config = {
    "depth": 1,
    "hidden_size": 8,
    "intermediate_size": 8,
    "num_heads": 1,
    "out_hidden_size": 64,
    "patch_size": 2,
    "num_position_embeddings": 4,
}

# Between them, these use each spelling of the RoPE settings. The trained contexts are short enough for each kind of
# scaling to have pairs that it leaves alone, pairs that it blends and pairs that it slows.
CONFIGS: dict[str, Config] = {
    "llama": DECODER
    | {
        "architectures": ["LlamaForCausalLM"],
        "model_type": "llama",
        "attention_bias": True,
        "rope_theta": 500.0,
        "rope_scaling": {
            "rope_type": "llama3",
            "factor": 8.0,
            "low_freq_factor": 1.0,
            "high_freq_factor": 4.0,
            "original_max_position_embeddings": 64,
        },
    },
    "qwen2": DECODER
    | {
        "architectures": ["Qwen2ForCausalLM"],
        "model_type": "qwen2",
        "rope_theta": 1000.0,
        "rope_scaling": {"type": "yarn", "factor": 4.0, "original_max_position_embeddings": 128},
    },
    "qwen3": DECODER
    | {
        "architectures": ["Qwen3ForCausalLM"],
        "model_type": "qwen3",
        "head_dim": 32,
        "tie_word_embeddings": True,
        "rope_parameters": {"rope_type": "linear", "factor": 2.0, "rope_theta": 1000.0},
    },
    # As published: with a vision tower and an MTP head. It has three key heads, because with two the reordering of
    # value heads would be its own inverse.
    "qwen35": {
        "architectures": ["Qwen3_5ForConditionalGeneration"],
        "model_type": "qwen3_5",
        "vision_config": VISION,
        "text_config": HYBRID
        | {
            "num_hidden_layers": 4,
            "layer_types": 3 * ["linear_attention"] + ["full_attention"],
            "linear_num_key_heads": 3,
            "linear_num_value_heads": 6,
        },
    },
    # As transformers saves a fine-tune: text only, and without the MTP head that its config still names. Its last
    # layer is DeltaNet.
    "qwen35_text": HYBRID
    | {
        "architectures": ["Qwen3_5ForCausalLM"],
        "num_hidden_layers": 3,
        "full_attention_interval": 2,
        "layer_types": ["linear_attention", "full_attention", "linear_attention"],
        "linear_num_key_heads": 2,
        "linear_num_value_heads": 4,
        "tie_word_embeddings": True,
    },
    # The numbers of experts and their widths fill no whole strip or block of the kernels.
    "qwen3moe": DECODER
    | {
        "architectures": ["Qwen3MoeForCausalLM"],
        "model_type": "qwen3_moe",
        "head_dim": 32,
        "rope_theta": 1000.0,
        "num_experts": 6,
        "num_experts_per_tok": 3,
        "moe_intermediate_size": 40,
        "norm_topk_prob": True,
    },
    # As published: its layers' experts are stacked, and its MTP head's come one by one.
    "qwen35moe": {
        "architectures": ["Qwen3_5MoeForConditionalGeneration"],
        "model_type": "qwen3_5_moe",
        "vision_config": VISION,
        "text_config": {key: value for key, value in HYBRID.items() if key != "intermediate_size"}
        | {
            "model_type": "qwen3_5_moe_text",
            "num_hidden_layers": 4,
            "layer_types": 3 * ["linear_attention"] + ["full_attention"],
            "linear_num_key_heads": 3,
            "linear_num_value_heads": 6,
            "num_experts": 5,
            "num_experts_per_tok": 2,
            "moe_intermediate_size": 32,
            "shared_expert_intermediate_size": 96,
        },
    },
    "minimax-m2": DECODER
    | {
        "architectures": ["MiniMaxM2ForCausalLM"],
        "model_type": "minimax_m2",
        "head_dim": 32,
        "rotary_dim": 16,
        "rope_theta": 1000.0,
        "num_local_experts": 6,
        "num_experts_per_tok": 3,
        "scoring_func": "sigmoid",
    },
}

CONTRACTIONS = r"(?i:'s|'t|'re|'ve|'m|'ll|'d)"
SPACES = r"[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
UPPER = r"[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]"
LOWER = r"[\p{Ll}\p{Lm}\p{Lo}\p{M}]"
PATTERNS = {
    "llama": CONTRACTIONS + r"|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+" + SPACES,
    "qwen2": CONTRACTIONS + r"|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}| ?[^\s\p{L}\p{N}]+" + SPACES,
    "qwen35": CONTRACTIONS + r"|[^\r\n\p{L}\p{N}]?[\p{L}\p{M}]+|\p{N}| ?[^\s\p{L}\p{M}\p{N}]+" + SPACES,
    "minimax-m2": rf"[^\r\n\p{{L}}\p{{N}}]?{UPPER}*{LOWER}+{CONTRACTIONS}?|"
    + rf"[^\r\n\p{{L}}\p{{N}}]?{UPPER}+{LOWER}*{CONTRACTIONS}?|"
    + r"\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n/]*|\s*[\r\n]+|\s+(?!\S)|\s+",
}
PATTERNS |= dict.fromkeys(["qwen3", "qwen3moe"], PATTERNS["qwen2"])
PATTERNS |= dict.fromkeys(["qwen35_text", "qwen35moe"], PATTERNS["qwen35"])
CORPUS = [
    "system: You are a helpful assistant.\n\nuser: What is the capital of France?\nassistant: The capital is Paris.",
    "The user and the assistant think about the weather in the north, and then about the other thing.",
]


def make_tokenizer(golden: str) -> Any:
    """Byte-level BPE with the family's pre-tokenizer, and like the real ones with fewer tokens than the embedding."""
    pre_tokenizers, processors = tokenizers.pre_tokenizers, tokenizers.processors
    tokenizer = tokenizers.Tokenizer(tokenizers.models.BPE(ignore_merges=golden == "llama"))
    tokenizer.pre_tokenizer = pre_tokenizers.Sequence(
        [
            pre_tokenizers.Split(tokenizers.Regex(PATTERNS[golden]), "isolated"),
            pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False),
        ]
    )
    tokenizer.decoder = tokenizers.decoders.ByteLevel()
    trainer = tokenizers.trainers.BpeTrainer(
        vocab_size=VOCABULARY_SIZE - 8,
        special_tokens=["<|endoftext|>", "<|im_start|>", "<|im_end|>"],
        initial_alphabet=pre_tokenizers.ByteLevel.alphabet(),
        show_progress=False,
    )
    tokenizer.train_from_iterator(CORPUS, trainer)
    for text in ("<think>", "</think>", "<|fim_prefix|>"):
        tokenizer.add_tokens([tokenizers.AddedToken(text, normalized=False)])
    if golden == "llama":
        add_bos = processors.TemplateProcessing(single="<|endoftext|> $A", special_tokens=[("<|endoftext|>", 0)])
        tokenizer.post_processor = processors.Sequence([processors.ByteLevel(), add_bos])
    else:
        tokenizer.normalizer = tokenizers.normalizers.NFC()
    return tokenizer


def unstacked(shapes: Shapes, gate: str = "gate_proj", up: str = "up_proj", down: str = "down_proj") -> Shapes:
    """Each expert's matrices as tensors of their own, under these names."""
    result = {}
    for name, shape in shapes.items():
        module, _, role = name.rpartition(".")
        if not module.endswith(".experts"):
            result[name] = shape
            continue
        experts, rows, columns = shape
        matrices = [down] if role == "down_proj" else [gate, up]
        for expert in range(experts):
            result |= {f"{module}.{expert}.{matrix}.weight": [rows // len(matrices), columns] for matrix in matrices}
    return result


def mtp_shapes(shapes: Shapes) -> Shapes:
    """The head, which transformers does not build: a copy of an attention layer, and the tensors around it."""
    layer = "model.language_model.layers.3."
    width = DECODER["hidden_size"]
    block = {name.replace(layer, "mtp.layers.0."): shape for name, shape in shapes.items() if name.startswith(layer)}
    norms = {f"mtp.{name}.weight": [width] for name in ("pre_fc_norm_embedding", "pre_fc_norm_hidden", "norm")}
    return unstacked(block) | norms | {"mtp.fc.weight": [width, 2 * width]}


def write_golden(golden: str, config: Config) -> None:
    folder = GOLDENS / golden
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "config.json").write_text(json.dumps(config, indent=2) + "\n")
    make_tokenizer(golden).save(str(folder / "tokenizer.json"), pretty=False)

    model_class = getattr(transformers, config["architectures"][0])
    blank = model_class(transformers.AutoConfig.from_pretrained(folder))
    biases = [(name, buffer) for name, buffer in blank.named_buffers() if name.endswith("correction_bias")]
    shapes = {name: list(tensor.shape) for name, tensor in [*blank.named_parameters(), *biases]}
    if "vision_config" in config:
        shapes |= mtp_shapes(shapes)
    elif golden == "minimax-m2":
        renamed = {name.replace(".mlp.", ".block_sparse_moe."): shape for name, shape in shapes.items()}
        shapes = unstacked(renamed, "w1", "w3", "w2")
    else:
        shapes = unstacked(shapes)
    lines = ",\n".join(f'  "{name}": {shape}' for name, shape in shapes.items())
    (folder / "shapes.json").write_text("{\n" + lines + "\n}\n")

    with tempfile.TemporaryDirectory() as scratch:
        checkpoint = write_checkpoint(golden, Path(scratch))
        model, report = model_class.from_pretrained(
            checkpoint, dtype=torch.float32, attn_implementation="eager", output_loading_info=True
        )
        assert not report["missing_keys"], report
        with torch.no_grad():
            np.save(folder / "logits.npy", model(torch.tensor([TOKENS])).logits[0].numpy())


if __name__ == "__main__":
    for name in sys.argv[1:] or CONFIGS:
        write_golden(name, CONFIGS[name])
