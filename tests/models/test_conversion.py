"""Checkpoints as people save them, and the ones that are refused."""

import json
import random
import struct

import gguf
import numpy as np
import pytest
from models.harness import ALL_GOLDENS, Gguf, update, update_json
from models.tiny import GOLDENS, make_weights, write_checkpoint
from safetensors.numpy import save_file


@pytest.fixture
def folder(tmp_path):
    return write_checkpoint("qwen2", tmp_path / "qwen2")


def refusal(driver, folder):
    """Also checks that the failure harms no earlier output and leaves no file behind."""
    output = folder.parent / "out" / "model.gguf"
    output.parent.mkdir(exist_ok=True)
    output.write_text("earlier")
    message = driver.refusal("convert", folder, output, "F32")
    assert [file.read_text() for file in output.parent.iterdir()] == ["earlier"]
    return message


def read_safetensors(path):
    content = path.read_bytes()
    end = 8 + struct.unpack_from("<Q", content)[0]
    return json.loads(content[8:end]), content[end:]


def write_safetensors(path, header, data):
    """Puts the data at an odd offset, which the format allows."""
    text = json.dumps(header).encode()
    text += b" " * (len(text) % 2 == 0)
    path.write_bytes(struct.pack("<Q", len(text)) + text + data)


def test_shards_give_the_same_file(driver, converted, tmp_path):
    sharded = driver.convert(write_checkpoint("qwen35", tmp_path / "qwen35", shards=3))
    assert sharded.read_bytes() == converted("qwen35").read_bytes()


def test_files_from_windows_give_the_same_file(driver, converted, folder):
    for file in [*folder.glob("*.json"), folder / "chat_template.jinja"]:
        file.write_bytes(b"\xef\xbb\xbf" + file.read_bytes().replace(b"\n", b"\r\n"))
    assert driver.convert(folder).read_bytes() == converted("qwen2").read_bytes()


def test_older_spellings_give_the_same_file(driver, converted, folder):
    merges = json.loads((folder / "tokenizer.json").read_text())["model"]["merges"]
    update_json(folder / "tokenizer.json", {"model": {"merges": [" ".join(pair) for pair in merges]}})
    template = folder / "chat_template.jinja"
    changes = {"eos_token": {"content": "<|im_end|>"}, "chat_template": template.read_text()}
    update_json(folder / "tokenizer_config.json", changes)
    template.unlink()
    frequencies = {"model.layers.0.self_attn.rotary_emb.inv_freq": np.ones(8, np.float32)}
    save_file(make_weights("qwen2") | frequencies, folder / "model.safetensors")
    assert driver.convert(folder).read_bytes() == converted("qwen2").read_bytes()


@pytest.mark.parametrize("dtype", ["F16", "BF16"])
def test_half_precision_converts_exactly(driver, tmp_path, dtype):
    folder = write_checkpoint("qwen35", tmp_path / "qwen35")
    kind = gguf.GGMLQuantizationType[dtype]
    halves = {name: gguf.quantize(weight, kind) for name, weight in make_weights("qwen35").items()}
    save_file({name: gguf.dequantize(half, kind) for name, half in halves.items()}, folder / "model.safetensors")
    expected = driver.convert(folder).read_bytes()

    header, _ = read_safetensors(folder / "model.safetensors")
    data = b""
    for name, half in halves.items():
        header[name] |= {"dtype": dtype, "data_offsets": [len(data), len(data) + half.nbytes]}
        data += half.tobytes()
    write_safetensors(folder / "model.safetensors", header, data)
    assert driver.convert(folder).read_bytes() == expected


def float8_values():
    """By code, from the definition of E4M3: a sign, an exponent with a bias of 7, and three bits of fraction."""
    exponent, fraction = np.divmod(np.arange(128), 8)
    magnitudes = np.where(exponent == 0, fraction / 8 * 2.0**-6, (1 + fraction / 8) * 2.0 ** (exponent - 7))
    assert (magnitudes[1], magnitudes[126]) == (2**-9, 448)
    return np.concatenate([magnitudes, -magnitudes]).astype(np.float32)


def write_fp8_checkpoint(golden, folder, changes=None):
    """With blocks that do not divide the matrices. Returns the weights that it stands for."""
    write_checkpoint(golden, folder)
    update_json(folder / "config.json", {"quantization_config": {"quant_method": "fp8", "weight_block_size": [24, 40]}})
    generator = np.random.default_rng(1)
    stored, meant = make_weights(golden), make_weights(golden)
    for name in [name for name in meant if ".experts." in name or "_proj." in name and "self_attn" in name]:
        *stack, rows, columns = shape = meant[name].shape
        stored[name] = (generator.integers(0, 127, shape) + 128 * generator.integers(0, 2, shape)).astype(np.uint8)
        scales = generator.uniform(1, 2, [*stack, -(-rows // 24), -(-columns // 40)]).astype(np.float32)
        stored[name + "_scale_inv"] = scales
        meant[name] = float8_values()[stored[name]] * scales.repeat(24, -2).repeat(40, -1)[..., :rows, :columns]
    save_file(update(stored, changes or {}), folder / "model.safetensors")
    header, data = read_safetensors(folder / "model.safetensors")
    update(header, {name: {"dtype": "F8_E4M3"} for name, entry in header.items() if entry["dtype"] == "U8"})
    write_safetensors(folder / "model.safetensors", header, data)
    return meant


@pytest.mark.parametrize("golden", ["minimax-m2", "qwen35moe"])
def test_fp8_with_block_scales_converts_exactly(driver, tmp_path, golden):
    meant = write_fp8_checkpoint(golden, tmp_path / golden)
    actual = driver.convert(tmp_path / golden).read_bytes()
    save_file(meant, write_checkpoint(golden, tmp_path / golden) / "model.safetensors")
    assert driver.convert(tmp_path / golden).read_bytes() == actual


@pytest.mark.parametrize(
    ("scales", "cause"), [(None, "is missing"), (np.ones((1, 1), np.float32), "must hold a scale")]
)
def test_fp8_without_its_scales_is_refused(driver, tmp_path, scales, cause):
    name = "model.layers.0.self_attn.q_proj.weight_scale_inv"
    write_fp8_checkpoint("minimax-m2", tmp_path / "model", {name: scales})
    assert f"{name} {cause}" in refusal(driver, tmp_path / "model")


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"norm_topk_prob": False}, "norm_topk_prob is false"),
        ({"mlp_only_layers": [0]}, "every layer has experts"),
        ({"decoder_sparse_step": 2}, "decoder_sparse_step is 2"),
        ({"num_experts": None}, "num_experts is missing"),
        ({"num_experts_per_tok": 7}, "num_experts_per_tok is 7"),
    ],
)
def test_experts_that_gguf_cannot_describe_are_refused(driver, tmp_path, changes, cause):
    config = write_checkpoint("qwen3moe", tmp_path) / "config.json"
    update_json(config, changes)
    assert cause in driver.refusal("check", config)


def test_the_mtp_head_is_kept_and_the_vision_tower_is_not(converted):
    file, weights = Gguf(converted("qwen35")), make_weights("qwen35")
    assert (file.metadata["qwen35.block_count"], file.metadata["qwen35.nextn_predict_layers"]) == (5, 1)
    assert len(file.tensors) == sum("visual" not in name for name in weights) < len(weights)
    assert np.array_equal(file.tensors["blk.4.nextn.eh_proj.weight"], weights["mtp.fc.weight"])
    assert np.array_equal(file.tensors["blk.4.attn_q.weight"], weights["mtp.layers.0.self_attn.q_proj.weight"])
    for name, source in {
        "enorm": "pre_fc_norm_embedding",
        "hnorm": "pre_fc_norm_hidden",
        "shared_head_norm": "norm",
    }.items():
        assert np.array_equal(file.tensors[f"blk.4.nextn.{name}.weight"], weights[f"mtp.{source}.weight"] + 1)
    assert "qwen35.nextn_predict_layers" not in Gguf(converted("qwen35_text")).metadata


def test_sampling_defaults_and_end_tokens(driver, folder):
    update_json(folder / "generation_config.json", {"top_p": 0.5, "eos_token_id": [0, 2, 1]})
    path = driver.convert(folder)
    sampling = {key: value for key, value in Gguf(path).metadata.items() if key.startswith("general.sampling.")}
    assert sampling == {"general.sampling.temp": 0.75, "general.sampling.top_k": 20, "general.sampling.top_p": 0.5}
    model = driver.describe(path)
    assert (model["eos"], model["other_end_tokens"]) == (2, [0, 1])


def test_tokenizer_json_alone_is_enough(driver, tmp_path):
    folder = write_checkpoint("llama", tmp_path / "llama")
    for name in ("tokenizer_config.json", "generation_config.json", "chat_template.jinja"):
        (folder / name).unlink()
    update_json(folder / "config.json", {"bos_token_id": None, "eos_token_id": [1, 2]})
    model = driver.describe(driver.convert(folder))
    assert (model["bos"], model["add_bos"], model["eos"], model["other_end_tokens"]) == (0, True, 1, [2])
    assert (model["pre_tokenizer"], model["chat_template"]) == ("llama-bpe", None)


def test_tokens_that_only_tokenizer_config_adds(driver, folder):
    added = {"318": {"content": "<tts_pad>", "special": True}}
    update_json(folder / "tokenizer_config.json", {"added_tokens_decoder": added})
    model = driver.describe(driver.convert(folder))
    assert (model["tokens"][318], model["types"][318]) == ("<tts_pad>", 3)


def test_each_place_of_the_chat_templates(driver, folder):
    def templates():
        model = driver.describe(driver.convert(folder))
        return model["chat_template"], model["tool_use_template"]

    (folder / "chat_template.jinja").unlink()
    (folder / "chat_template.json").write_text(json.dumps({"chat_template": "processor's"}))
    assert templates() == ("processor's", None)
    variants = [{"name": "default", "template": "listed"}, {"name": "tool_use", "template": "listed tools"}]
    update_json(folder / "tokenizer_config.json", {"chat_template": variants})
    assert templates() == ("listed", "listed tools")
    (folder / "chat_template.jinja").write_text("file")
    (folder / "additional_chat_templates").mkdir()
    (folder / "additional_chat_templates" / "tool_use.jinja").write_text("file tools")
    assert templates() == ("file", "file tools")


@pytest.mark.parametrize("golden", ALL_GOLDENS)
def test_a_supported_config_passes_without_the_other_files(driver, tmp_path, golden):
    (tmp_path / "config.json").write_bytes((GOLDENS / golden / "config.json").read_bytes())
    driver.run("check", tmp_path / "config.json")


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"architectures": ["GPT2LMHeadModel"]}, "GPT2LMHeadModel is not supported; these are: LlamaForCausalLM"),
        ({"architectures": None}, "architectures is missing"),
        ({"quantization_config": {"quant_method": "gptq"}}, "already quantized (gptq)"),
        ({"text_config": {"quantization_config": {"quant_method": "fp8"}}}, "already quantized (fp8)"),
        ({"hidden_size": None}, "hidden_size is missing"),
        ({"num_attention_heads": 0}, "num_attention_heads is 0"),
        ({"num_hidden_layers": 10**12}, "num_hidden_layers is 1000000000000"),
        ({"vocab_size": "320"}, 'vocab_size is "320", but must be a number'),
        ({"hidden_act": "gelu"}, 'hidden_act is "gelu"'),
        ({"use_sliding_window": True, "sliding_window": 8, "max_window_layers": 1}, "sliding-window attention"),
        ({"rope_scaling": {"type": "longrope"}}, "RoPE scaling of type longrope"),
        ({"rope_scaling": {"factor": None}}, "rope_scaling.factor is missing"),
        ({"rope_scaling": {"truncate": False}}, "rope_scaling.truncate is false"),
    ],
)
def test_a_bad_config_is_refused_before_the_weights_are_needed(driver, folder, changes, cause):
    update_json(folder / "config.json", changes)
    assert cause in driver.refusal("check", folder / "config.json")
    assert cause in refusal(driver, folder)


@pytest.mark.parametrize(
    ("file", "changes", "cause"),
    [
        ("config.json", {"intermediate_size": 128}, "blk.0.ffn_gate.weight has shape [64, 96]"),
        ("config.json", {"num_hidden_layers": 1}, "tensor model.layers.1.input_layernorm.weight is unknown in qwen2"),
        ("config.json", {"vocab_size": 300}, "but vocab_size is only 300"),
        ("tokenizer.json", {"model": {"byte_fallback": True}}, "SentencePiece"),
        ("tokenizer.json", {"model": {"type": "WordPiece"}}, 'model.type is "WordPiece"'),
        ("tokenizer.json", {"model": {"vocab": {"a": -1}}}, "model.vocab.a is -1"),
        ("tokenizer.json", {"model": {"merges": [["a"]]}}, "model.merges[0] must be a pair"),
        ("tokenizer.json", {"normalizer": {"type": "Lowercase"}}, 'normalizer.type is "Lowercase"'),
        ("tokenizer.json", {"pre_tokenizer": {"pretokenizers": [{"type": "Whitespace"}]}}, "pre-tokenizer"),
        ("tokenizer_config.json", {"added_tokens_decoder": {"x": {"content": "y"}}}, "added_tokens_decoder.x"),
        ("generation_config.json", {"temperature": "hot"}, 'temperature is "hot"'),
    ],
)
def test_files_that_disagree_or_make_no_sense_are_refused(driver, folder, file, changes, cause):
    update_json(folder / file, changes)
    assert cause in refusal(driver, folder)


LFS_POINTER = b"version https://git-lfs.github.com/spec/v1\noid sha256:" + b"0" * 64 + b"\nsize 269060552\n"


@pytest.mark.parametrize(
    ("file", "edit", "cause"),
    [
        ("model.safetensors", lambda _: LFS_POINTER, "git-lfs pointer"),
        ("model.safetensors", lambda _: b"", "cut off"),
        ("model.safetensors", lambda content: content[:100], "cut off inside its header"),
        ("model.safetensors", lambda content: content[:-1], "ends 1 bytes after the file"),
        ("model.safetensors", lambda _: b"<!DOCTYPE html>", "not a safetensors file"),
        ("model.safetensors", lambda _: struct.pack("<Q", 10**6) + b"[" * 10**6, "not a JSON object"),
        ("tokenizer.json", lambda _: LFS_POINTER, "git-lfs pointer"),
        ("config.json", lambda content: content[:50], "not valid JSON"),
        ("config.json", lambda _: b"[]", "must hold a JSON object"),
        ("config.json", lambda _: b'{"a":' * 10**5 + b"1" + b"}" * 10**5, "nests over 64 deep"),
    ],
)
def test_a_damaged_file_is_refused(driver, folder, file, edit, cause):
    (folder / file).write_bytes(edit((folder / file).read_bytes()))
    message = refusal(driver, folder)
    assert file in message
    assert cause in message


@pytest.mark.parametrize("file", ["config.json", "tokenizer.json", "model.safetensors"])
def test_a_missing_file_is_named(driver, folder, file):
    (folder / file).unlink()
    assert file in refusal(driver, folder)


def test_a_lora_adapter_is_refused(driver, folder):
    (folder / "config.json").rename(folder / "adapter_config.json")
    assert "LoRA adapter" in refusal(driver, folder)


@pytest.mark.parametrize(
    ("entry", "cause"),
    [
        ({"dtype": "I32"}, "model.norm.weight: its type is I32"),
        ({"dtype": "F8_E4M3", "shape": [256]}, "model.norm.weight is F8_E4M3, but quantization_config is missing"),
        ({"dtype": None}, "no dtype"),
        ({"shape": [65]}, "its shape does not match its 256 bytes"),
        ({"shape": [2**62 + 64]}, "its shape does not match"),
        ({"shape": [-8, -8]}, "its shape is not a list of sizes"),
        ({"data_offsets": [256, 0]}, "not a range"),
        ({"data_offsets": [2**40, 2**40 + 256]}, "cut off"),
        ({"data_offsets": [0, 256]}, "overlap"),
    ],
)
def test_a_bad_tensor_entry_is_refused(driver, folder, entry, cause):
    header, data = read_safetensors(folder / "model.safetensors")
    write_safetensors(folder / "model.safetensors", update(header, {"model.norm.weight": entry}), data)
    assert cause in refusal(driver, folder)


EXPERT = "model.layers.1.mlp.experts.{}.up_proj.weight"
STACK = "model.language_model.layers.0.mlp.experts.gate_up_proj"


@pytest.mark.parametrize(
    ("golden", "changes", "cause"),
    [
        ("qwen2", {"score.weight": np.ones(4, np.float32)}, "tensor score.weight is unknown"),
        ("qwen2", {"lm_head.weight": None}, "lm_head.weight is missing"),
        ("qwen2", {"model.layers.1.mlp.up_proj.weight": None}, "blk.1.ffn_up.weight is missing"),
        ("qwen2", {"model.norm.weight": np.full(64, np.nan, np.float32)}, "output_norm.weight"),
        ("llama", {"model.layers.0.self_attn.q_proj.weight": np.ones((3, 64), np.float32)}, "attn_q.weight has shape"),
        ("qwen35", {"mtp.fc.weight": None}, "blk.4.nextn.eh_proj.weight is missing"),
        ("qwen3moe", {EXPERT.format(0): None}, "layers.1.mlp.experts.0.up_proj.weight is missing"),
        ("qwen3moe", {EXPERT.format(5): None}, "layers.1.mlp.experts.5.up_proj.weight is missing"),
        ("qwen3moe", {EXPERT.format(6): np.ones((40, 64), np.float32)}, f"{EXPERT.format(6)} is unknown"),
        ("qwen3moe", {EXPERT.format(2): np.ones((64, 40), np.float32)}, f"{EXPERT.format(2)} differs in shape"),
        ("qwen35moe", {STACK: np.ones((5, 63, 64), np.float32)}, f"{STACK} is not a stack of matrices with two halves"),
        ("qwen35moe", {STACK: np.ones((4, 64, 64), np.float32)}, "blk.0.ffn_gate_exps.weight has shape [64, 32, 4]"),
    ],
)
def test_bad_weights_are_refused(driver, tmp_path, golden, changes, cause):
    folder = write_checkpoint(golden, tmp_path / golden)
    save_file(update(make_weights(golden), changes), folder / "model.safetensors")
    assert cause in refusal(driver, folder)


def test_shards_must_be_in_the_folder(driver, tmp_path):
    folder = write_checkpoint("qwen2", tmp_path / "qwen2", shards=2)
    outside = (folder / "model-00001-of-00002.safetensors").rename(tmp_path / "outside.safetensors")
    assert "model-00001-of-00002.safetensors: No such file" in refusal(driver, folder)
    for name in ("../outside.safetensors", str(outside), "config.json"):
        update_json(folder / "model.safetensors.index.json", {"weight_map": {"model.norm.weight": name}})
        assert "must be the name of a .safetensors file in the same folder" in refusal(driver, folder)


def places(value):
    """The container and key of each value in a JSON document, but for a vocabulary's many."""
    keys = list(value) if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else []
    for key in keys[:30]:
        yield value, key
        yield from places(value[key])


@pytest.mark.parametrize("file", ["config.json", "tokenizer.json", "tokenizer_config.json"])
@pytest.mark.parametrize("golden", ["llama", "qwen35moe"])
def test_any_json_gives_a_model_that_loads_or_is_refused(driver, tmp_path, golden, file):
    generator = random.Random(1)
    folder = write_checkpoint(golden, tmp_path / golden)
    original = (folder / file).read_text()
    for _ in range(40):
        document = json.loads(original)
        container, key = generator.choice(list(places(document)))
        container[key] = generator.choice([None, -1, 0, 1, 2, 6, 4096, 2**40, 0.5, 1e300, "", "x", True, [], [1], {}])
        (folder / file).write_text(json.dumps(document))
        result = driver.attempt("convert", folder, tmp_path / "out.gguf", "F32")
        assert result.returncode in (0, 1), (key, container[key], result.stderr)
        if result.returncode == 0:
            driver.describe(tmp_path / "out.gguf")
