"""The prefix cache and the scheduler, on real kernels and through HTTP: the same tokens give the same bits."""

import json
import random
from concurrent.futures import ThreadPoolExecutor

import pytest
from api.scripted import request_bytes

pytestmark = pytest.mark.parametrize("family", ["qwen35", "qwen3"])


def tokens(count, seed):
    return random.Random(seed).choices(range(40, 120), k=count)


def complete(server, prompt, count=12, **fields):
    body = {"prompt": prompt, "n_predict": count, "n_probs": 3, "seed": 1, "ignore_eos": True, "return_tokens": True}
    return server.ask("/completion", body | fields)


def bits(reply):
    return reply["tokens"], reply["completion_probabilities"]


def together(server, prompts, count=12):
    with ThreadPoolExecutor(len(prompts)) as pool:
        return list(pool.map(lambda prompt: complete(server, prompt, count), prompts))


def alone(brasa, model, prompts, count=12):
    with brasa.serve("-m", model, "--no-cache-prompt", "-t", 1, "-ub", 37) as server:
        return [bits(complete(server, prompt, count)) for prompt in prompts]


def test_siblings_compute_their_prefix_once(brasa, tiny, family):
    prompts = [tokens(3000, 0) + [i] + tokens(50, i) for i in range(1, 6)]
    with brasa.serve("-m", tiny[family]) as server:
        replies = together(server, prompts)
    assert [bits(reply) for reply in replies] == alone(brasa, tiny[family], prompts)
    # A sibling does not wait for fewer than 16 tokens. One that arrives after the first has passed their branch goes
    # back to the snapshot before it, once.
    repeated = 4 * 15 + (512 if family == "qwen35" else 0)
    assert sum(reply["timings"]["prompt_n"] for reply in replies) <= 3000 + 5 * 51 + repeated


def test_64_requests_finish_in_a_small_pool(brasa, tiny, family):
    prompts = [tokens(150, i % 4) + tokens(20 + 3 * i, i) for i in range(64)]
    with brasa.serve("-m", tiny[family], "-c", 1024, "--cache-ram", 1) as server:
        replies = together(server, prompts, 100)
        metrics = server.metrics()
    assert [bits(reply) for reply in replies] == alone(brasa, tiny[family], prompts, 100)
    assert metrics["brasa:cache_memory_bytes"] <= metrics["brasa:cache_memory_limit_bytes"] == 2**20


def test_an_edit_recomputes_from_its_own_message(brasa, tiny, family):
    def chat(server, edit):
        texts = ["".join(map(chr, tokens(2500, i))).replace("<", "") for i in range(4)]
        texts[3] = texts[3][:2000] + edit + texts[3][2000:]
        roles = ["system", "user", "assistant", "user"]
        messages = [{"role": role, "content": text} for role, text in zip(roles, texts, strict=True)]
        before = server.ask("/apply-template", {"messages": messages[:3], "add_generation_prompt": False})["prompt"]
        reply = server.ask("/v1/chat/completions", {"messages": messages, "max_tokens": 8, "seed": 1, "logprobs": True})
        return reply, len(server.ask("/tokenize", {"content": before})["tokens"])

    with brasa.serve("-m", tiny[family]) as server:
        chat(server, "")
        warm, before = chat(server, "changed")
    with brasa.serve("-m", tiny[family], "--no-cache-disk") as server:
        cold, _ = chat(server, "changed")
    assert warm["timings"]["cache_n"] >= before and cold["timings"]["cache_n"] == 0
    assert warm["choices"] == cold["choices"]


def test_the_disk_cache_outlives_a_restart(brasa, tiny, family):
    def run(*flags):
        with brasa.serve("-m", tiny[family], *flags) as server:
            reply = complete(server, tokens(2000, 0))
        return reply["timings"]["prompt_n"], bits(reply)

    computed, first = run()
    assert computed == 2000
    assert run() == (1, first)
    assert run("--no-cache-disk") == (2000, first)
    assert run("-ctk", "f32")[0] == 2000
    files = [path for path in (brasa.cache / "prompts").rglob("*") if path.is_file()]
    assert {path.stat().st_mode & 0o777 for path in files} == {0o600}
    assert f"{sum(path.suffix == '.page' for path in files)} pages" in brasa.output("cache")

    for path in files[::3]:
        content = bytearray(path.read_bytes())
        content[len(content) // 2] ^= 1
        path.write_bytes(content)
    computed, again = run()
    assert computed > 1 and again == first

    brasa.output("cache", "clear")
    assert "0 pages and 0 states" in brasa.output("cache")
    assert run() == (2000, first)


def test_a_disconnect_keeps_what_was_computed(brasa, tiny, family):
    prompt = tokens(16000, 0)
    with brasa.serve("-m", tiny[family], "-ub", 16) as server:
        with server.connect() as connection:
            connection.sendall(
                request_bytes("/completion", {"prompt": prompt, "stream": True, "return_progress": True})
            )
            with connection.makefile("rb") as stream:
                events = (json.loads(line[6:]) for line in stream if line.startswith(b"data: "))
                seen = next(n for event in events if (n := event["prompt_progress"]["processed"]) >= 1000)
        server.wait_for_log("cancelled")
        assert complete(server, prompt, 1)["timings"]["cache_n"] >= seen
