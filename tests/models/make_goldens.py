"""Writes goldens/: for each tiny model, its description and the logits that transformers computes.

Needs torch and transformers. From tests/, run `python -m models.make_goldens`.
"""

import importlib
import json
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
}

CONTRACTIONS = r"(?i:'s|'t|'re|'ve|'m|'ll|'d)"
SPACES = r"[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
PATTERNS = {
    "llama": CONTRACTIONS + r"|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+" + SPACES,
    "qwen2": CONTRACTIONS + r"|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}| ?[^\s\p{L}\p{N}]+" + SPACES,
    "qwen35": CONTRACTIONS + r"|[^\r\n\p{L}\p{N}]?[\p{L}\p{M}]+|\p{N}| ?[^\s\p{L}\p{M}\p{N}]+" + SPACES,
}
PATTERNS |= {"qwen3": PATTERNS["qwen2"], "qwen35_text": PATTERNS["qwen35"]}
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


def mtp_shapes(shapes: dict[str, list[int]]) -> dict[str, list[int]]:
    """The head, which transformers does not build: a copy of an attention layer, and the tensors around it."""
    layer = "model.language_model.layers.3."
    width = DECODER["hidden_size"]
    block = {name.replace(layer, "mtp.layers.0."): shape for name, shape in shapes.items() if name.startswith(layer)}
    norms = {f"mtp.{name}.weight": [width] for name in ("pre_fc_norm_embedding", "pre_fc_norm_hidden", "norm")}
    return block | norms | {"mtp.fc.weight": [width, 2 * width]}


def write_golden(golden: str, config: Config) -> None:
    folder = GOLDENS / golden
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "config.json").write_text(json.dumps(config, indent=2) + "\n")
    make_tokenizer(golden).save(str(folder / "tokenizer.json"), pretty=False)

    model_class = getattr(transformers, config["architectures"][0])
    parameters = model_class(transformers.AutoConfig.from_pretrained(folder)).named_parameters()
    shapes = {name: list(parameter.shape) for name, parameter in parameters}
    if golden == "qwen35":
        shapes |= mtp_shapes(shapes)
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
    for name, description in CONFIGS.items():
        write_golden(name, description)
