"""How the binary reads a model: inspect, overrides, load modes, and models larger than memory."""

import os
import re
from pathlib import Path

import gguf
import numpy as np
import pytest
from cli.brasa import assert_refused
from models.harness import Gguf
from models.tiny import CHAT_TEMPLATE, write_checkpoint

UNITS = {"B": 1, "KiB": 2**10, "MiB": 2**20, "GiB": 2**30, "TiB": 2**40}


@pytest.fixture
def experts(brasa, tmp_path):
    brasa.output("quantize", write_checkpoint("qwen3moe", tmp_path / "checkpoint"), tmp_path / "experts.gguf", "F32")
    return tmp_path / "experts.gguf"


def report(brasa, *words):
    """By label. A later line replaces an earlier one."""
    return {line[:14].strip(): line[14:].strip() for line in brasa.output("inspect", *words).splitlines()}


def size_in(text):
    number, unit = text.split()[:2]
    return float(number) * UNITS[unit]


def predictions(server):
    reply = server.ask(
        "/completion",
        {"prompt": list(range(3, 200)), "n_predict": 1, "n_probs": 5, "temperature": 0, "logit_bias": [[70, 100]]},
    )
    return [(entry["id"], entry["logprob"]) for entry in reply["completion_probabilities"][0]["top_logprobs"]]


def status(server, key):
    return 1024 * int(re.findall(rf"{key}:\s+(\d+)", Path(f"/proc/{server.process.pid}/status").read_text())[0])


def test_inspect(brasa, experts):
    rows = report(brasa, experts, "-c", 65536, "-ctk", "f32", "-ctv", "f16")
    tensors = gguf.GGUFReader(experts).tensors
    assert (rows["family"], rows["experts"], rows["context"]) == ("qwen3moe", "3 of 6 for each token", "512 tokens")
    assert "no tool calls of its own" in rows["template"]
    assert f"in {len(tensors)} of the tensors" in rows["F32"]
    assert size_in(rows["weights"]) == pytest.approx(sum(tensor.n_bytes for tensor in tensors), rel=0.01)
    layers, heads, head_size = 2, 2, 32
    assert size_in(rows["pool"]) >= 65536 * layers * heads * head_size * (4 + 2)
    parts = sum(size_in(rows[label]) for label in ("weights", "pool", "scratch", "program"))
    assert size_in(rows["needed"]) == pytest.approx(parts, rel=0.02)
    assert brasa.output("inspect", experts, "--template") == CHAT_TEMPLATE


def test_overrides(brasa, experts):
    row = 'qwen3moe.expert_used_count=int:5,"general.name=str:a, ""b"""'
    rows = report(brasa, experts, "--override-kv", row, "--override-kv", "Qwen3moe.context_length=INT:9000")
    assert (rows["experts"], rows["name"], rows["context"]) == ("5 of 6 for each token", 'a, "b"', "9000 tokens")
    assert "has no effect" in brasa.run("inspect", experts, "--override-kv", "llama.context_length=int:9000").stderr


@pytest.mark.parametrize(
    ("item", "cause"),
    [
        ("general.name", "is not KEY=TYPE:VALUE"),
        ("a=list:1", "'list' is not a type"),
        ("a=int:1.5", "'1.5' is not a whole number"),
        ("qwen3moe.expert_used_count=int:7", "qwen3moe.expert_used_count is 7"),
        ("qwen3moe.expert_used_count=bool:true", "qwen3moe.expert_used_count holds a boolean"),
    ],
)
def test_a_bad_override_is_refused(brasa, experts, item, cause):
    assert_refused(brasa.run("inspect", experts, "--override-kv", item), cause)


def test_the_disk_cache_keeps_overridden_models_apart(brasa, experts):
    fewer = ["--override-kv", "qwen3moe.expert_used_count=int:1"]
    with brasa.serve("-m", experts, *fewer, "--no-cache-disk") as server:
        expected = predictions(server)
    with brasa.serve("-m", experts) as server:
        assert predictions(server) != expected
    with brasa.serve("-m", experts, *fewer) as server:
        assert predictions(server) == expected


@pytest.mark.parametrize(
    ("flags", "copies", "locks"),
    [
        ("--no-mmap", True, False),
        ("--mlock", False, True),
        ("-lm mlock", True, True),
        ("--no-mmap --mmap", False, False),
    ],
)
def test_load_modes(brasa, experts, tmp_path, flags, copies, locks):
    with brasa.serve("-m", experts, "--no-cache-disk") as server:
        expected = predictions(server)
    Gguf(experts).save(tmp_path / "split.gguf", split_max_tensors=20)
    first, second = sorted(tmp_path.glob("split-*"))
    with brasa.serve("-m", first, "--no-cache-disk", *flags.split()) as server:
        assert predictions(server) == expected
        if "cannot be locked" not in server.log():
            assert (status(server, "VmLck") > 0.9 * experts.stat().st_size - 2**16) == locks
        with second.open("r+b") as file:
            (tensor,) = [each for each in gguf.GGUFReader(second).tensors if "attn_output" in each.name]
            file.seek(tensor.data_offset)
            file.write(bytes(int(tensor.n_bytes)))
        assert (predictions(server) == expected) == copies


def test_quantize_joins_the_parts(brasa, experts, tmp_path):
    Gguf(experts).save(tmp_path / "split.gguf", split_max_tensors=20)
    first, second = sorted(tmp_path.glob("split-*"))
    assert_refused(brasa.run("quantize", second, first, "F32"), "is a part of the source")
    brasa.output("quantize", second, tmp_path / "joined.gguf", "F32")
    joined, original = Gguf(tmp_path / "joined.gguf"), Gguf(experts)
    assert joined.metadata == original.metadata
    assert all(np.array_equal(joined.tensors[name], tensor) for name, tensor in original.tensors.items())


def write_with_empty_experts(source, path, size):
    """Experts of zeros fill `size` bytes. They are holes, which take no room on the disk."""
    file = Gguf(source)
    width, layers, hidden = 64, 2, 2**15
    count = -(-size // (layers * 3 * hidden * width * 4))
    if count > 4096:
        pytest.skip("this machine has too much memory")
    file.metadata |= {"qwen3moe.expert_count": count, "qwen3moe.expert_feed_forward_length": hidden}
    writer = gguf.GGUFWriter(path, file.metadata.pop("general.architecture"))
    for key, value in file.metadata.items():
        writer.add_key_value(key, value, gguf.GGUFValueType.get_type(value))
    dense = {name: tensor for name, tensor in file.tensors.items() if "_exps" not in name}
    dense |= {name: np.zeros((count, width), np.float32) for name in dense if "ffn_gate_inp" in name}
    for name, tensor in dense.items():
        writer.add_tensor_info(name, tensor.shape, tensor.dtype, tensor.nbytes)
    stack_bytes = count * hidden * width * 4
    for name in file.tensors.keys() - dense.keys():
        shape = (count, width, hidden) if "down" in name else (count, hidden, width)
        writer.add_tensor_info(name, shape, np.dtype(np.float32), stack_bytes)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_ti_data_to_file()
    for tensor in dense.values():
        writer.write_tensor_data(tensor)
    writer.close()
    os.truncate(path, path.stat().st_size + layers * 3 * stack_bytes)
    return path


@pytest.mark.parametrize("flags", [[], ["--no-mmap", "--mlock"]])
def test_experts_larger_than_memory_are_read_only_when_chosen(brasa, experts, tmp_path, flags):
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    path = write_with_empty_experts(experts, tmp_path / "large.gguf", memory + 2**30)
    assert size_in(report(brasa, path)["weights"]) > memory
    with brasa.serve("-m", path, "-ub", 16, *flags) as server:
        assert (
            server.ask("/v1/chat/completions", {"messages": [{"role": "user", "content": "Hello"}], "max_tokens": 2})[
                "usage"
            ]["completion_tokens"]
            > 0
        )
        assert "experts are paged in" in server.log()
        assert ("stay mapped" in server.log()) == bool(flags)
        assert status(server, "VmHWM") < 2**30
    path.unlink()
