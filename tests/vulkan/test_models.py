"""Whole models on a Vulkan device, and the flags that place them."""

import json
import re
import signal

import pytest
from cli.brasa import assert_refused
from cli.test_drop_in import FIRST, HELLO, SECOND, serve
from cli.test_perplexity import TEXT
from cli.test_real_model import MODEL, TASK, ask
from models.tiny import write_checkpoint

# The rounding to halves, in the cache and in large products, stays far below this.
LARGEST_DIVERGENCE = 1e-5


@pytest.fixture
def divergence(brasa, tmp_path):
    """The mean KL divergence of a model on the device from the same on the CPU."""
    text, base = tmp_path / "text", tmp_path / "base"
    text.write_text(TEXT)

    def measure(model, *words):
        common = ["perplexity", "--json", "-m", model, "--kl-divergence-base", base]
        brasa.output(*common, "-f", text, "-c", 96, "--chunks", 1, "-ngl", 0, "-ctk", "f32", "-ctv", "f32")
        result = brasa.run(*common, "--kl-divergence", *words)
        assert result.returncode == 0 and "Vulkan0" in result.stderr, result.stderr
        return json.loads(result.stdout)["kl_mean"]

    return measure


@pytest.mark.parametrize("family", ["llama", "qwen2", "qwen3", "qwen35", "qwen3moe", "qwen35moe", "minimax-m2"])
def test_a_family_matches_the_cpu(brasa, divergence, tmp_path, family):
    model = tmp_path / "model.gguf"
    brasa.output("quantize", write_checkpoint(family, tmp_path / family), model, "f32")
    assert divergence(model) < LARGEST_DIVERGENCE
    assert divergence(model, "-ngl", 2, "-ub", 1) < LARGEST_DIVERGENCE


@pytest.mark.parametrize("flags", ["--cpu-moe", "--n-cpu-moe 1", "-nkvo", r"-ot blk\.[12]\.(attn_q|ssm_out)=CPU"])
def test_a_split_model_matches_the_cpu(divergence, tiny, flags):
    assert divergence(tiny["qwen35moe"], *flags.split()) < LARGEST_DIVERGENCE


def test_a_split_hybrid_model_resumes_from_the_disk(brasa, tiny):
    request = {"prompt": [3 + i * i % 251 for i in range(1200)], "n_predict": 4, "temperature": 0, "ignore_eos": True}
    replies = []
    for _ in range(2):
        with brasa.serve("-m", tiny["qwen35"], "-c", 2048, "-ngl", 3) as server:
            replies.append(server.ask("/completion", request | {"return_tokens": True}))
    assert replies[0]["tokens"] == replies[1]["tokens"]
    assert replies[1]["timings"]["prompt_n"] < 100


def test_a_real_model_answers(brasa):
    with brasa.serve("-hf", MODEL, "-c", 256) as server:
        assert "layers run on GPUs" in server.log()
        assert "reverse" in ask(server, TASK, max_tokens=24).choices[0].message.content


def test_a_software_device_is_listed_but_never_the_default(brasa, tiny):
    assert "Vulkan0: llvmpipe" in brasa.output("--list-devices")
    del brasa.environment["LLAMA_ARG_DEVICE"]
    with brasa.serve("-m", tiny["qwen3"], "-ngl", 99) as server:
        assert "running on the CPU" in server.log()


@pytest.mark.parametrize(("family", "line"), [("qwen35", FIRST), ("qwen35moe", SECOND)], ids=["dense", "experts"])
def test_the_users_command_lines(brasa, tiny, family, line):
    with serve(brasa, tiny[family], line) as server:
        assert re.search(r"(\d+) of \1 layers run on GPUs\n", server.log())
        assert server.ask("/v1/chat/completions", HELLO | {"max_tokens": 1})["usage"]["completion_tokens"] == 1


def test_only_what_device_and_host_cannot_hold_is_refused(brasa, tiny):
    full = ["-m", tiny["qwen35moe"], "-ngl", 999, "--fit", "off", "--fit-target", 2**30]
    with brasa.serve(*full) as server:
        assert "too little for these flags" in server.log()
    result = brasa.run(*full, "-c", 2**26, "-ctk", "f32", "-ctv", "f32")
    assert result.returncode == 1
    assert re.search(r"the GPU is full, and the host would need .* -c \d+ would fit", result.stderr)


@pytest.mark.parametrize(
    ("flags", "variables", "cause"),
    [
        ("--device Vulkan1", {}, "there is no device Vulkan1"),
        ("-ot exps=CUDA3", {}, "there is no device Vulkan3"),
        ("-sm none -mg 1", {}, "--main-gpu counts from 0"),
        ("", {"GGML_VK_VISIBLE_DEVICES": "1"}, "GGML_VK_VISIBLE_DEVICES names device '1'"),
    ],
)
def test_a_device_that_is_not_there_is_refused(brasa, tiny, flags, variables, cause):
    assert_refused(brasa.run("inspect", tiny["qwen3"], *flags.split(), **variables), cause)


def test_a_message_from_the_validation_layers_fails_a_test(brasa):
    result = brasa.run("--list-devices", VK_KHRONOS_VALIDATION_REPORT_FLAGS="info")
    assert result.returncode == -signal.SIGTRAP
