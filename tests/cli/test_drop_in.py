"""Command lines that people run llama-server with."""

import os
import re
from pathlib import Path

import pytest

HELLO = {"messages": [{"role": "user", "content": "Hello"}]}
TEMPLATE = "{% if enable_thinking is false %}quiet{% else %}<think>{% endif %}{{ messages[0].content }}"

# The tests' own --host and --port come later and win, so that they stay on the loopback interface.
FIRST = (
    "--model MODEL --host 0.0.0.0 --port 8080 --ctx-size 131072 --n-gpu-layers 99 --cache-type-k q8_0 "
    "--cache-type-v q4_0 --threads 12 --batch-size 128 --flash-attn on --temp 0.4 --top-k 20 --top-p 0.95 --jinja "
    "--reasoning-budget 0"
)
SECOND = (
    "-m MODEL -ngl 999 --fit off --parallel 1 -c 8192 -fa on -ctk q4_0 -ctv q4_0 --batch-size 5120 --ubatch-size 1280 "
    "-t 16 --threads-batch 16 --no-warmup --no-mmap --reasoning off --jinja --host 0.0.0.0 --port 8080"
)
SPELLINGS = {
    "typed": lambda line: line,
    "blog": lambda line: re.sub(r"(^| )--", "\\1\u2013", line).replace(" 0.4", " \u201c0.4\u201d") + "\r",
    "equals": lambda line: re.sub(r"(--\S+) (?!-)", r"\1=", line),
    "older": lambda line: re.sub(r"(-fa|-attn) on", r"\1", line) + " --spec-type mtp --draft-model draft.gguf",
}


def serve(brasa, model, line, **variables):
    words = [word.replace("MODEL", str(model)) for word in line.split(" ")]
    return brasa.serve(*words, "--host", "127.0.0.1", LLAMA_ARG_CHAT_TEMPLATE=TEMPLATE, **variables)


def check_first(server):
    props = server.ask("/props")
    settings = props["default_generation_settings"]
    assert [settings["params"][name] for name in ("temperature", "top_k", "top_p", "min_p")] == pytest.approx(
        [0.4, 20, 0.95, 0.05]
    )
    assert props["total_slots"] >= 4 and settings["n_ctx"] == 16384  # what the model was trained on
    assert server.metrics()["brasa:pool_tokens"] == 131072 and "q8_0/q4_0" in server.log()
    assert server.ask("/apply-template", HELLO)["prompt"] == "quietHello"


@pytest.mark.parametrize("spell", SPELLINGS.values(), ids=SPELLINGS)
def test_the_first_set_up(brasa, tiny, spell):
    with serve(brasa, tiny["qwen35"], spell(FIRST)) as server:
        check_first(server)
        assert server.ask("/v1/chat/completions", HELLO | {"max_tokens": 1})["usage"]["completion_tokens"] == 1


def test_the_first_set_up_as_variables(brasa, tiny):
    values = {"MODEL": str(tiny["qwen35"]), "CTX_SIZE": "131072", "N_GPU_LAYERS": "99", "CACHE_TYPE_K": "q8_0"}
    values |= {"CACHE_TYPE_V": "q4_0", "BATCH": "128", "FLASH_ATTN": "on", "TOP_K": "20", "JINJA": "true"}
    values |= {"THINK_BUDGET": "0\r"}
    variables = {f"LLAMA_ARG_{name}": value for name, value in values.items()}
    with serve(brasa, None, "--temp 0.4 --top-p 0.95", **variables) as server:
        check_first(server)


@pytest.mark.parametrize("spell", SPELLINGS.values(), ids=SPELLINGS)
def test_the_second_set_up(brasa, tiny, spell):
    with serve(brasa, tiny["qwen35moe"], spell(SECOND), GGML_VK_VISIBLE_DEVICES="1") as server:
        assert [slot["n_ctx"] for slot in server.ask("/slots")] == [8192]
        assert "q4_0/q4_0" in server.log()
        assert server.ask("/apply-template", HELLO)["prompt"] == "quietHello"
        assert server.ask("/v1/chat/completions", HELLO | {"max_tokens": 1})["usage"]["completion_tokens"] == 1
        assert len(server.wait_for_log("--flash-attn is not needed")) == 1


def test_the_third_set_up(brasa, tiny):
    with serve(brasa, tiny["minimax-m2"], "-m MODEL --tags b,a") as server:
        props = server.ask("/props")
        assert props["total_slots"] >= 4 and props["default_generation_settings"]["n_ctx"] == 16384
        assert (props["model_path"], props["chat_template"]) == (str(tiny["minimax-m2"]), TEMPLATE)
        assert props["eos_token"] == "<|im_end|>" and server.ask("/v1/models")["data"][0]["tags"] == ["a", "b"]


def test_quotes_from_a_blog(brasa, tiny):
    line = "-m MODEL\u00a0\u2014alias \u201cmy model\u201d \u2013chat-template-kwargs "
    line += "\u2018{\u201cenable_thinking\u201d: false}\u2019 \u2013n-predict \u22121"
    with serve(brasa, tiny["qwen3"], line) as server:
        assert server.ask("/props")["model_alias"] == "my model"
        assert server.ask("/apply-template", HELLO)["prompt"] == "quietHello"


def test_the_help_is_short(brasa):
    lines = brasa.output("--help").splitlines()
    assert len(lines) <= 100 and max(map(len, lines)) <= 120


@pytest.mark.skipif("LLAMA_CPP" not in os.environ, reason="needs a checkout of llama.cpp")
def test_every_flag_in_llama_servers_manual_is_known(brasa):
    manual = (Path(os.environ["LLAMA_CPP"]) / "tools/server/README.md").read_text()
    names = [
        name for row in re.findall(r"^\| `(-[^`]*)`", manual, re.M) for name in re.findall(r"(?:^|, )(-[-\w.]+)", row)
    ]
    assert len(names) > 300
    assert [name for name in names if "unknown flag" in brasa.run(name, "--version").stderr] == []


def test_fields_that_only_llama_server_has(brasa, tiny):
    with brasa.serve("-m", tiny["qwen3"], "--logit-bias", "7+2", "-n", 1) as server:
        (end,) = server.ask("/tokenize", {"content": "<|im_end|>"})["tokens"]
        reply = server.ask("/completion", {"prompt": {"prompt_string": "Hello"}, "ignore_eos": True})
        assert reply["prompt"] == "Hello"
        biases = reply["generation_settings"]["logit_bias"]
        assert {"bias": None, "token": end} in biases and biases[-1] == {"bias": 2, "token": 7}
        error = server.ask("/completion", {"prompt": {"prompt_string": "a", "multimodal_data": ["AA=="]}}, 400)["error"]
        assert error["param"] == "prompt.multimodal_data"
