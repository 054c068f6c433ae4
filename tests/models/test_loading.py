"""What a loaded model offers, and the GGUF files that are refused."""

import json
import random

import numpy as np
import pytest
from models.harness import ALL_GOLDENS, Gguf, update
from models.tiny import CHAT_TEMPLATE, GOLDENS, make_weights


def test_description(driver, converted):
    model = driver.describe(converted("qwen3"))
    tokenizer = json.loads((GOLDENS / "qwen3" / "tokenizer.json").read_text())
    assert (model["family"], model["name"], model["context_length"]) == ("qwen3", "qwen3", 512)
    assert model["parameters"] == sum(weight.size for weight in make_weights("qwen3").values())
    assert (model["chat_template"], model["tool_use_template"]) == (CHAT_TEMPLATE, None)
    assert (model["pre_tokenizer"], model["bos"], model["eos"], model["add_bos"]) == ("qwen2", 0, 2, False)
    assert all(model["tokens"][index] == text for text, index in tokenizer["model"]["vocab"].items())
    assert model["merges"] == [" ".join(pair) for pair in tokenizer["model"]["merges"]]
    types = dict(zip(model["tokens"], model["types"], strict=True))
    assert [types[text] for text in ("a", "<|im_end|>", "<|fim_prefix|>", "<think>", "[PAD319]")] == [1, 3, 3, 4, 5]


def test_a_file_without_a_name_or_a_bos(driver, converted, tmp_path):
    file = Gguf(converted("qwen3"))
    update(file.metadata, {"general.name": None, "tokenizer.ggml.bos_token_id": -1})
    model = driver.describe(file.save(tmp_path / "stem.gguf"))
    assert (model["name"], model["bos"]) == ("stem", None)


@pytest.mark.parametrize("golden", ALL_GOLDENS)
def test_the_program_holds_each_weight_of_the_main_pass_once(driver, converted, golden):
    unused = ("rope_freqs.", "blk.4.")  # folded into the frequencies; the MTP block
    expected = [name for name in Gguf(converted(golden)).tensors if not name.startswith(unused)]
    assert sorted(driver.describe(converted(golden))["weights"]) == sorted(expected)


@pytest.mark.parametrize(
    ("golden", "layers"),
    [
        ("llama", ["project3 cache attend add gated add", "project2 cache select* project1* attend* add* gated* add*"]),
        (
            "minimax-m2",
            [
                "project3 normalize cache normalize attend add experts",
                "project2 normalize cache select* project1* normalize* attend* add* experts*",
            ],
        ),
        (
            "qwen35_text",
            [
                "project4 delta add gated add",
                "project3 cache attend add gated add",
                "project4 delta add select* gated* add*",
            ],
        ),
    ],
)
def test_the_last_layer_computes_only_the_outputs(driver, converted, golden, layers):
    assert driver.describe(converted(golden))["ops"] == " ".join(["embed", *layers, "project1*"]).split()


BAD_METADATA = [
    ("llama", {"general.architecture": "gemma3"}, "family gemma3 is not supported; these are: llama, minimax-m2"),
    ("llama", {"general.type": "adapter"}, "general.type is adapter"),
    ("llama", {"tokenizer.ggml.model": "llama"}, "SentencePiece"),
    ("llama", {"tokenizer.ggml.tokens": ["a", "b"]}, "the vocabulary has 2 tokens, but token_embd.weight has 320 rows"),
    ("llama", {"llama.expert_count": 8}, "llama.expert_count is 8"),
    ("llama", {"llama.attention.head_count": 0}, "llama.attention.head_count is 0"),
    ("llama", {"llama.attention.head_count": "4"}, "llama.attention.head_count holds a string"),
    ("llama", {"llama.attention.head_count_kv": 3}, "head_count_kv is 3, which does not divide the 4"),
    ("llama", {"llama.attention.head_count_kv": [2, 4]}, "head_count_kv must be the same in every layer"),
    ("llama", {"llama.attention.head_count_kv": 4}, "blk.0.attn_k.weight has shape [64, 32], but"),
    ("llama", {"llama.attention.value_length": 32}, "llama.attention.value_length must equal"),
    ("llama", {"llama.attention.causal": False}, "llama.attention.causal is false"),
    ("llama", {"llama.attention.layer_norm_rms_epsilon": float("nan")}, "layer_norm_rms_epsilon is nan"),
    ("llama", {"llama.block_count": 3}, "blk.2.attn_norm.weight is missing"),
    ("llama", {"llama.block_count": 1}, "tensor blk.1.attn_k.bias has no place"),
    ("llama", {"llama.block_count": 2**31 - 1}, "llama.block_count is 2147483647"),
    ("llama", {"llama.context_length": None}, "llama.context_length is missing"),
    ("qwen2", {"qwen2.rope.dimension_count": 18}, "qwen2.rope.dimension_count is 18"),
    ("qwen2", {"qwen2.rope.dimension_count": 7}, "must be even"),
    ("qwen2", {"qwen2.rope.freq_base": 1.0}, "qwen2.rope.freq_base is 1"),
    ("qwen2", {"qwen2.rope.scaling.type": "longrope"}, "qwen2.rope.scaling.type is longrope"),
    ("qwen2", {"qwen2.rope.scaling.factor": -4.0}, "qwen2.rope.scaling.factor is -4"),
    ("qwen35", {"qwen35.nextn_predict_layers": 5}, "qwen35.nextn_predict_layers is 5"),
    ("qwen35", {"qwen35.full_attention_interval": 0}, "qwen35.full_attention_interval is 0"),
    ("qwen35", {"qwen35.attention.recurrent_layers": [True]}, "recurrent_layers must have a value for each block"),
    ("qwen35", {"qwen35.ssm.group_count": 4}, "ssm.group_count is 4, which does not divide the 6"),
    ("qwen35", {"qwen35.ssm.inner_size": 96}, "qwen35.ssm.inner_size must be 192"),
    ("qwen3moe", {"qwen3moe.expert_count": None}, "qwen3moe.expert_count is missing"),
    ("qwen3moe", {"qwen3moe.expert_count": 5}, "blk.0.ffn_gate_inp.weight has shape [64, 6]"),
    ("qwen3moe", {"qwen3moe.expert_used_count": 7}, "expert_used_count is 7, but must be from 1 to 6"),
    ("qwen3moe", {"qwen3moe.expert_feed_forward_length": 48}, "blk.0.ffn_gate_exps.weight has shape [64, 40, 6]"),
    ("qwen3moe", {"qwen3moe.expert_group_count": 2}, "routing by groups is not supported"),
    ("minimax-m2", {"minimax-m2.expert_gating_func": 3}, "minimax-m2.expert_gating_func is 3"),
]


@pytest.mark.parametrize(("golden", "changes", "cause"), BAD_METADATA)
def test_bad_metadata_is_refused_by_name(driver, converted, tmp_path, golden, changes, cause):
    file = Gguf(converted(golden))
    update(file.metadata, changes)
    path = file.save(tmp_path / "bad.gguf")
    message = driver.refusal("describe", path)
    assert message.startswith(f"{path}: ")
    assert cause in message


@pytest.mark.parametrize(
    ("name", "shape", "cause"),
    [
        ("blk.0.ffn_gate.bias", 96, "blk.0.ffn_gate.bias has no place"),
        ("blk.0.attn_qkv.weight", (128, 64), "blk.0.attn_q.weight is given twice"),
        ("rope_freqs.weight", 8, "rope_freqs.weight must hold positive numbers"),
    ],
)
def test_a_tensor_of_zeros_that_does_not_belong_is_refused(driver, converted, tmp_path, name, shape, cause):
    file = Gguf(converted("qwen2"))
    file.tensors[name] = np.zeros(shape, np.float32)
    assert cause in driver.refusal("describe", file.save(tmp_path / "bad.gguf"))


@pytest.mark.parametrize("golden", ["qwen3", "qwen35", "qwen35moe", "minimax-m2"])
def test_every_tensor_is_checked(driver, converted, tmp_path, golden):
    file = Gguf(converted(golden))
    tensors = file.tensors
    optional = ["output.weight", "blk.4.nextn.shared_head_norm.weight"]
    for name in [name for name in tensors if not name.startswith(("blk.1.", "blk.2.")) and name not in optional]:
        file.tensors = tensors | {name: tensors[name][:-1]}
        assert name in driver.refusal("describe", file.save(tmp_path / "short.gguf"))
        del file.tensors[name]
        assert f"{name} is missing" in driver.refusal("describe", file.save(tmp_path / "missing.gguf"))


@pytest.mark.parametrize("golden", ["qwen2", "qwen35_text", "minimax-m2"])
def test_any_hyperparameters_run_or_are_refused(driver, converted, tmp_path, golden):
    generator = random.Random(1)
    file = Gguf(converted(golden))
    metadata = file.metadata
    keys = [key for key in metadata if key.startswith(metadata["general.architecture"])]
    values = [-1, 0, 1, 2, 3, 4, 16, 32, 64, 4096, 2**31 - 1, 0.5, 1e30, float("inf"), "4", True, [1, 2]]
    for _ in range(60):
        changes = {key: generator.choice(values) for key in generator.sample(keys, generator.randint(1, 2))}
        file.metadata = metadata | changes
        result = driver.attempt("reference", file.save(tmp_path / "random.gguf"))
        assert result.returncode in (0, 1), changes
        assert np.isfinite(np.frombuffer(result.stdout, np.float32)).all(), changes
