"""Real weights, from the hub to OpenAI's client."""

import json
import os
import re
from pathlib import Path

import pytest

GREEDY = json.loads(Path(__file__).with_name("greedy.json").read_text())
MODEL = os.environ.get("BRASA_TEST_MODEL", next(iter(GREEDY["models"])))
# One that these models are sure of. Asked for a fact, they are nearly as likely to apologize, even at F32.
TASK = "Write a Python function that reverses a string."
UNITS = {"B": 1, "KiB": 2**10, "MiB": 2**20, "GiB": 2**30}


def ask(server, question, **fields):
    messages = [{"role": "user", "content": question}]
    return server.client.chat.completions.create(model="any", messages=messages, temperature=0, **fields)


def planned(server, when):
    number, unit = re.findall(rf"memory {when}: ([\d.]+) (\w+)", server.log())[0]
    return float(number) * UNITS[unit]


def test_greedy_text_equals_transformers(brasa):
    with brasa.serve("-hf", f"{MODEL}:F32", "-ctk", "f32", "-ctv", "f32") as server:
        for case in GREEDY["models"][MODEL]:
            reply = ask(server, case["question"], max_tokens=GREEDY["max_tokens"])
            assert reply.choices[0].message.content == case["answer"]
            assert reply.usage.prompt_tokens == case["prompt_tokens"]
            assert reply.usage.completion_tokens == case["completion_tokens"]


@pytest.mark.parametrize("quantization", ["", ":q4_k_m"])
def test_a_quantized_model_answers_and_then_starts_offline(brasa, quantization):
    with brasa.serve("-hf", MODEL + quantization) as server:
        assert "Converting" in server.log()
        chunks = ask(server, TASK, max_tokens=60, stream=True)
        assert "[::-1]" in "".join(chunk.choices[0].delta.content or "" for chunk in chunks)
        assert [model.id for model in server.client.models.list()] == [MODEL]
        assert re.search(r"request: \d+ prompt tokens \(0 cached\) at [\d.]+/s", server.wait_for_log("request:")[0])
        assert "reverses" not in server.log()
    with brasa.serve("-hf", MODEL + quantization, "--offline") as server:
        assert "Converting" not in server.log()
        assert "[::-1]" in ask(server, TASK, max_tokens=60).choices[0].message.content


def test_resident_memory_follows_the_plan(brasa, build, checkpoint):
    if build.name == "sanitize":
        pytest.skip("the sanitizers' own memory is not in the plan")
    with brasa.serve("-m", checkpoint, "-c", 2048, "--cache-ram", 16, "--no-cache-disk") as server:
        assert server.resident_bytes() == pytest.approx(planned(server, "at start"), rel=0.05)
        for token in (100, 200):
            server.ask("/completion", {"prompt": [token] * 2040, "n_predict": 4})
        assert server.resident_bytes() == pytest.approx(planned(server, "when full"), rel=0.05)
