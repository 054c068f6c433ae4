"""Each family computes what transformers does, and the comparison notices the mistakes that are easy to make."""

import gguf
import numpy as np
import pytest
from models.harness import ALL_GOLDENS, EXPERT_GOLDENS, TOLERANCE, Gguf, update_json
from models.tiny import golden_logits, write_checkpoint


@pytest.mark.parametrize("golden", ALL_GOLDENS)
def test_logits_match_transformers(driver, converted, golden):
    assert driver.error(converted(golden), golden) < TOLERANCE


@pytest.mark.parametrize("chunk", [80, 33, 1])
@pytest.mark.parametrize("golden", ALL_GOLDENS)
def test_the_cpu_runner_matches_transformers(driver, converted, golden, chunk):
    assert driver.error(converted(golden), golden, "cpu", chunk, 0) < TOLERANCE


@pytest.mark.parametrize("golden", ALL_GOLDENS)
def test_tokens_without_logits_still_reach_the_caches(driver, converted, golden):
    logits = driver.logits(converted(golden), "cpu", 33, 70)
    assert np.abs(logits - golden_logits(golden)[70:]).max() < TOLERANCE


def transposed(array, rows, columns, cell=1, first=0):
    """Transposes each grid of rows × columns cells along the first axis, from index `first` on."""
    grids = array[first:].reshape(-1, rows, columns, cell, *array.shape[1:])
    return np.concatenate([array[:first], grids.swapaxes(1, 2).reshape(array[first:].shape)])


def edit_tensors(file, edits):
    for role, edit in edits.items():
        names = [name for name in file.tensors if role in name.split(".")]
        assert names, role
        file.tensors |= {name: edit(file.tensors[name]) for name in names}


def other_pairing(file):
    """Reordering queries and keys alike changes nothing but which elements turn together."""
    head_size = file.metadata[file.metadata["general.architecture"] + ".attention.key_length"]
    roles = ["attn_q", "attn_k"] + ["attn_q_norm", "attn_k_norm"] * ("blk.0.attn_q_norm.weight" in file.tensors)
    edit_tensors(file, dict.fromkeys(roles, lambda tensor: transposed(tensor, head_size // 2, 2)))


def query_heads_by_remainder(file):
    """Query head i reads key head i mod 2, and not i // 2."""
    head_size = file.metadata[file.metadata["general.architecture"] + ".attention.key_length"]
    edit_tensors(file, {"attn_q": lambda tensor: transposed(tensor, 2, 2, len(tensor) // 4)})
    for name in [name for name in file.tensors if name.endswith("attn_output.weight")]:
        file.tensors[name] = transposed(file.tensors[name].T, 2, 2, head_size).T


def value_heads_by_quotient(file):
    """The value heads are back in transformers' order, so that each meets another key head."""
    keys = file.metadata["qwen35.ssm.group_count"]
    edits = dict.fromkeys(["ssm_alpha", "ssm_beta", "ssm_a", "ssm_dt"], lambda tensor: transposed(tensor, 2, keys))
    edits |= dict.fromkeys(["attn_qkv", "ssm_conv1d"], lambda tensor: transposed(tensor, 2, keys, 32, 2 * keys * 32))
    edits["attn_gate"] = lambda tensor: transposed(tensor, 2, keys, 32)
    edits["ssm_out"] = lambda tensor: transposed(tensor.T, 2, keys, 32).T
    edit_tensors(file, edits)


def setting(key, value):
    return lambda file: file.metadata.update({f"{file.metadata['general.architecture']}.{key}": value})


def tensors(role, edit):
    return lambda file: edit_tensors(file, {role: edit})


MISTAKES = {
    "rope pairing": (["llama", "qwen2", "qwen3"], other_pairing),
    "rope base": (ALL_GOLDENS, setting("rope.freq_base", 1100.0)),
    "rope on the whole head": (["qwen35"], setting("rope.dimension_count", 64)),
    "no rope scaling": (["qwen2", "qwen3"], setting("rope.scaling.type", "none")),
    "linear scaling for yarn": (["qwen2"], setting("rope.scaling.type", "linear")),
    "yarn's magnitude": (["qwen2"], setting("rope.scaling.attn_factor", 1 / (1 + 0.1 * np.log(4).item()))),
    "yarn's ramp": (["qwen2"], setting("rope.scaling.yarn_beta_slow", 4.0)),
    "no llama 3 scaling": (["llama"], tensors("rope_freqs", np.ones_like)),
    "query head mapping": (ALL_GOLDENS, query_heads_by_remainder),
    "value head mapping": (["qwen35", "qwen35_text"], value_heads_by_quotient),
    "no decay": (["qwen35", "qwen35_text"], tensors("ssm_a", np.zeros_like)),
    "a tenth more decay": (["qwen35"], tensors("ssm_a", lambda rate: 1.1 * rate)),
    "no decay bias": (["qwen35"], tensors("ssm_dt", np.zeros_like)),
    "newest tap first": (["qwen35"], tensors("ssm_conv1d", np.fliplr)),
    "one expert fewer": (["minimax-m2", "qwen3moe"], setting("expert_used_count", 2)),
    "softmax routing": (["minimax-m2"], setting("expert_gating_func", 1)),
    "sigmoid routing": (["qwen3moe", "qwen35moe"], setting("expert_gating_func", 2)),
    "no selection bias": (["minimax-m2"], tensors("exp_probs_b", np.zeros_like)),
    "an even gate for the shared expert": (["qwen35moe"], tensors("ffn_gate_inp_shexp", np.zeros_like)),
    "experts in another order": (EXPERT_GOLDENS, tensors("ffn_up_exps", np.flipud)),
}


@pytest.mark.parametrize(("golden", "mistake"), [(golden, name) for name in MISTAKES for golden in MISTAKES[name][0]])
def test_a_mistake_moves_the_logits(driver, converted, tmp_path, golden, mistake):
    file = Gguf(converted(golden))
    MISTAKES[mistake][1](file)
    assert driver.error(file.save(tmp_path / "broken.gguf"), golden) > 100 * TOLERANCE


@pytest.mark.parametrize("golden", ALL_GOLDENS)
def test_a_file_saved_without_a_mistake_still_matches(driver, converted, tmp_path, golden):
    assert driver.error(Gguf(converted(golden)).save(tmp_path / "same.gguf"), golden) < TOLERANCE


def fuse_qkv(file):
    for query in [name for name in file.tensors if ".attn_q." in name]:
        parts = [file.tensors.pop(query.replace("attn_q", role)) for role in ("attn_q", "attn_k", "attn_v")]
        fused = query.replace("attn_q", "attn_qkv")
        file.tensors[fused], file.tensor_types[fused] = np.concatenate(parts), file.tensor_types[query]


@pytest.mark.parametrize(("golden", "recipe"), [("qwen2", "F32"), ("qwen2", "Q8_0"), ("qwen35", "F16")])
def test_fused_qkv_gives_the_same_logits(driver, tmp_path, golden, recipe):
    separate = driver.convert(write_checkpoint(golden, tmp_path / golden), recipe)
    file = Gguf(separate)
    assert file.tensor_types["blk.1.ffn_up.weight"] == gguf.GGMLQuantizationType[recipe]
    fuse_qkv(file)
    assert np.array_equal(driver.logits(file.save(tmp_path / "fused.gguf")), driver.logits(separate))


def fuse_experts(file):
    for gate in [name for name in file.tensors if ".ffn_gate_exps." in name]:
        halves = [file.tensors.pop(gate), file.tensors.pop(gate.replace("gate", "up"))]
        file.tensors[gate.replace("gate", "gate_up")] = np.concatenate(halves, axis=1)


@pytest.mark.parametrize("engine", [["reference"], ["cpu", 33, 0]])
@pytest.mark.parametrize("golden", EXPERT_GOLDENS)
def test_experts_with_gate_and_up_in_one_tensor(driver, converted, tmp_path, golden, engine):
    file = Gguf(converted(golden))
    fuse_experts(file)
    assert driver.error(file.save(tmp_path / "fused.gguf"), golden, *engine) < TOLERANCE


@pytest.mark.parametrize("engine", [["reference"], ["cpu", 33, 0]])
@pytest.mark.parametrize(
    ("golden", "fuse"), [("llama", None), ("qwen2", fuse_qkv), ("qwen35moe", None), ("qwen3moe", fuse_experts)]
)
def test_the_scales_of_nvfp4_files_multiply_their_matrices(driver, converted, tmp_path, golden, fuse, engine):
    file = Gguf(converted(golden))
    if fuse:
        fuse(file)
    generator = np.random.default_rng(1)
    for name, matrix in list(file.tensors.items()):
        if matrix.ndim > 1 and not any(role in name for role in ("token_embd", "ffn_gate_inp", "ssm_conv1d")):
            scales = generator.uniform(0.25, 4, matrix.shape[:-2]).astype(np.float32)
            file.tensors[name] = matrix / scales[..., None, None]
            for suffix in (".scale", ".input_scale"):
                file.tensors[name.replace(".weight", suffix)] = scales.reshape(-1)
    assert driver.error(file.save(tmp_path / "scaled.gguf"), golden, *engine) < TOLERANCE


def test_output_bias_is_added(driver, converted, tmp_path):
    file = Gguf(converted("qwen2"))
    bias = file.tensors["output.bias"] = np.linspace(-1, 1, 320, dtype=np.float32)
    expected = driver.logits(converted("qwen2")) + bias
    np.testing.assert_allclose(driver.logits(file.save(tmp_path / "bias.gguf")), expected, atol=1e-6)


def test_head_counts_may_be_arrays_and_optional_keys_absent(driver, converted, tmp_path):
    file = Gguf(converted("llama"))
    file.metadata |= {"llama.attention.head_count_kv": [2, 2], "llama.feed_forward_length": [96, 96]}
    for key in ("attention.key_length", "attention.value_length", "rope.dimension_count"):
        del file.metadata[f"llama.{key}"]
    assert driver.error(file.save(tmp_path / "arrays.gguf"), "llama") < TOLERANCE


@pytest.mark.parametrize("absent", ["full_attention_interval", "layer_types"])
def test_either_setting_says_which_layers_attend(driver, tmp_path, absent):
    folder = write_checkpoint("qwen35_text", tmp_path / "model")
    update_json(folder / "config.json", {absent: None})
    assert driver.error(driver.convert(folder), "qwen35_text") < TOLERANCE


def test_yarn_settings_that_spell_out_the_defaults_change_nothing(driver, tmp_path):
    folder = write_checkpoint("qwen2", tmp_path / "model")
    defaults = {"beta_fast": 32, "beta_slow": 1, "attention_factor": 1 + 0.1 * np.log(4).item()}
    update_json(folder / "config.json", {"rope_scaling": defaults})
    assert driver.error(driver.convert(folder), "qwen2") < TOLERANCE
