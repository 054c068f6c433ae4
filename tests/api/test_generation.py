"""The generating routes, on outputs that are chosen by the test."""

import math
import random
import re
from concurrent.futures import ThreadPoolExecutor

import openai
import pytest
from api.scripted import (
    BEGIN_TEXT,
    BEGIN_TURN,
    BROKEN,
    EMOJI_END,
    EMOJI_START,
    END_TURN,
    HELLO,
    VOCABULARY_SIZE,
    WORLD,
    Server,
    script,
    user,
)

CHAT = "/v1/chat/completions"

# The SDK marks text completions so.
pytestmark = pytest.mark.filterwarnings("ignore:deprecated:DeprecationWarning")


def chat(server, prompt, **fields):
    return server.client.chat.completions.create(model="any", messages=user(prompt), **fields)


def complete(server, prompt, **fields):
    return server.client.completions.create(model="any", prompt=prompt, **fields)


def logprob(token, scripted):
    """From the logits that ScriptedRunner documents."""
    logits = [8 if other == scripted else -other / 16 for other in range(VOCABULARY_SIZE)]
    return pytest.approx(logits[token] - math.log(sum(map(math.exp, logits))), abs=1e-4)


def test_chat_reply(server):
    prompt = script(HELLO, WORLD)
    reply = chat(server, prompt)
    (choice,) = reply.choices
    assert (choice.message.role, choice.message.content, choice.finish_reason) == ("assistant", "Hello world", "stop")
    assert reply.id.startswith("chatcmpl-") and reply.model == "scripted"
    prompt_tokens = len(f"#user\n{prompt}#\n#assistant\n")
    usage = reply.usage
    assert (usage.prompt_tokens, usage.completion_tokens, usage.total_tokens) == (prompt_tokens, 3, prompt_tokens + 3)
    assert reply.timings["cache_n"] + reply.timings["prompt_n"] == prompt_tokens
    assert reply.timings["predicted_n"] == 3


def test_chat_stream(server):
    body = {"messages": user(script(HELLO, WORLD)), "stream_options": {"include_usage": True}}
    *chunks, usage, done = server.events("/chat/completions", body)
    assert [(chunk["choices"][0]["delta"], chunk["choices"][0]["finish_reason"]) for chunk in chunks] == [
        ({"role": "assistant", "content": None}, None),
        ({"content": "Hello"}, None),
        ({"content": " world"}, None),
        ({}, "stop"),
    ]
    assert (usage["choices"], usage["usage"]["completion_tokens"], done) == ([], 3, "[DONE]")
    assert "timings" in usage and {chunk["id"] for chunk in chunks} == {usage["id"]}


def test_the_sdk_assembles_a_stream_of_several_choices(server):
    fields = {"n": 3, "logprobs": True, "top_logprobs": 1, "stream_options": {"include_usage": True}}
    with server.client.chat.completions.stream(model="any", messages=user(script("abc")), **fields) as stream:
        reply = stream.get_final_completion()
    assert [(choice.index, choice.message.content) for choice in reply.choices] == [(0, "abc"), (1, "abc"), (2, "abc")]
    assert [entry.token for entry in reply.choices[2].logprobs.content] == ["a", "b", "c"]
    assert reply.usage.completion_tokens == 12
    assert reply.usage.prompt_tokens == chat(server, script("abc")).usage.prompt_tokens


def test_a_seed_repeats_and_its_choices_differ(server):
    def texts(seed):
        reply = complete(server, "x", n=3, seed=seed, temperature=50, max_tokens=20, extra_body={"ignore_eos": True})
        return [choice.text for choice in reply.choices]

    assert texts(7) == texts(7) != texts(100)
    assert len(set(texts(7))) == 3


def test_invalid_utf8_is_replaced(server):
    prompt = script("a", EMOJI_START, EMOJI_END, b"\xff", "b")
    assert chat(server, prompt, logprobs=True).choices[0].message.content == "a\U0001f600\ufffdb"
    deltas = [chunk.choices[0].delta.content for chunk in chat(server, prompt, stream=True)]
    assert deltas == [None, "a", "\U0001f600", "\ufffd", "b", None]


def test_any_bytes_decode_as_python_decodes_them(server):
    generator = random.Random(1)
    edges = b"a\n\x00\x7f\x80\x8f\x90\x9f\xa0\xbf\xc0\xc2\xe0\xe2\xed\xef\xf0\xf1\xf4\xf5\xff"
    outputs = [bytes(generator.choices(edges, k=generator.randint(1, 24))) for _ in range(200)]
    reply = complete(server, [script(output) for output in outputs])
    assert [choice.text for choice in reply.choices] == [output.decode(errors="replace") for output in outputs]


@pytest.mark.parametrize("stop", ["lo w", ["never", "lo w"]])
def test_stop_string_across_tokens(server, stop):
    prompt = script(HELLO, WORLD, "more")
    reply = chat(server, prompt, stop=stop)
    assert (reply.choices[0].message.content, reply.choices[0].finish_reason) == ("Hel", "stop")
    assert reply.usage.completion_tokens == 2
    assert (
        "".join(chunk.choices[0].delta.content or "" for chunk in chat(server, prompt, stop=stop, stream=True)) == "Hel"
    )
    native = server.ask("/completion", {"prompt": prompt, "stop": stop})
    assert (native["content"], native["stop_type"], native["stopping_word"]) == ("Hel", "word", "lo w")


@pytest.mark.parametrize(
    ("fields", "text", "reason"),
    [
        ({"max_tokens": 0}, "", "length"),
        ({"max_tokens": 2.0}, "ab", "length"),
        ({"max_tokens": -1}, "abcd", "stop"),
        ({"max_tokens": 10**30}, "abcd", "stop"),
        ({"max_tokens": 1, "max_completion_tokens": 2}, "ab", "length"),
        ({"max_completion_tokens": 2, "n_predict": 3}, "abc", "length"),
        ({"max_tokens": None, "stop": None, "n": None, "tools": None, "unknown": {"a": 1}}, "abcd", "stop"),
    ],
)
def test_output_limit(server, fields, text, reason):
    reply = server.ask(CHAT, {"messages": user(script("abcd")), **fields})
    assert (reply["choices"][0]["message"]["content"], reply["choices"][0]["finish_reason"]) == (text, reason)
    assert reply["usage"]["completion_tokens"] == len(text) + (reason == "stop")


def test_a_request_may_pass_the_default_output_limit(build):
    with Server(build, max_tokens=2) as server:
        assert complete(server, script("abcd")).choices[0].text == "ab"
        assert complete(server, script("abcd"), max_tokens=3).choices[0].text == "abc"


def test_the_end_of_the_context_is_a_normal_stop(server):
    reply = server.ask("/completion", {"prompt": "x" * 4090, "ignore_eos": True, "n_predict": 32000})
    assert (reply["tokens_predicted"], reply["stop_type"], reply["truncated"]) == (6, "limit", True)


def test_chat_logprobs(server):
    first, second = chat(server, script(HELLO, b"\xff"), logprobs=True, top_logprobs=2).choices[0].logprobs.content
    assert (first.token, first.bytes, first.logprob) == ("Hello", list(b"Hello"), logprob(HELLO, HELLO))
    assert [(top.bytes, top.logprob) for top in second.top_logprobs] == [
        ([255], logprob(255, 255)),
        ([0], logprob(0, 255)),
    ]
    (bare,) = chat(server, script("a"), logprobs=True, top_logprobs=0).choices[0].logprobs.content
    assert (bare.logprob, bare.top_logprobs) == (logprob(97, 97), [])


def test_text_logprobs(server):
    logprobs = complete(server, script(HELLO, EMOJI_START, EMOJI_END, "!"), logprobs=2).choices[0].logprobs
    assert logprobs.tokens == ["Hello", r"bytes:\xf0\x9f", r"bytes:\x98\x80", "!"]
    assert logprobs.text_offset == [0, 5, 5, 6]
    assert logprobs.token_logprobs[0] == logprob(HELLO, HELLO)
    assert logprobs.top_logprobs[0] == {"Hello": logprob(HELLO, HELLO), "\0": logprob(0, HELLO)}


def test_native_probabilities(server):
    body = {"prompt": script("a"), "n_probs": 2, "n_predict": 1}
    (raw,) = server.ask("/completion", body)["completion_probabilities"]
    assert (raw["id"], raw["logprob"], len(raw["top_logprobs"])) == (97, logprob(97, 97), 2)
    (drawn,) = server.ask("/completion", {**body, "post_sampling_probs": True})["completion_probabilities"]
    assert drawn["prob"] == drawn["top_probs"][0]["prob"] == 1


def test_too_many_logprobs_for_one_body(server):
    body = {"prompt": "x", "ignore_eos": True, "n_probs": 264}
    assert "stream" in server.ask("/completion", body, 400)["error"]["message"]


def test_text_stream(server):
    # The SDK's type for these chunks forbids the null finish_reason that OpenAI itself sends.
    client = openai.OpenAI(base_url=f"{server.url}/v1", api_key="none")
    chunks = list(client.completions.create(model="any", prompt=script(HELLO, WORLD), stream=True))
    pairs = [(chunk.choices[0].text, chunk.choices[0].finish_reason) for chunk in chunks]
    assert pairs == [("Hello", None), (" world", None), ("", "stop")]
    assert chunks[-1].timings["predicted_n"] == 3


@pytest.mark.parametrize("bias", [{"98": 100}, [[98, 100]], [["b", 100]], {"b": 100}])
def test_logit_bias(server, bias):
    assert server.ask("/completion", {"prompt": script("aa"), "logit_bias": bias, "n_predict": 2})["content"] == "bb"


def test_false_bans_a_token(server):
    assert server.ask("/completion", {"prompt": script("ab"), "logit_bias": [[97, False]]})["content"] == "\0b"


def test_sampler_fields_reach_the_sampler(server):
    assert server.ask("/completion", {"prompt": script("zz"), "presence_penalty": 20})["content"] == "z\0"
    fields = {"top_k": 3, "top_p": 0.5, "mirostat_tau": 2, "seed": 9, "samplers": ["top_k", "temperature"]}
    assert server.ask("/completion", {"prompt": "x", **fields})["generation_settings"].items() >= fields.items()


def test_native_reply_and_stream(server):
    prompt = script(HELLO, BEGIN_TURN, "\n")
    tokens = [HELLO, BEGIN_TURN, 10, END_TURN]
    expected = {"stop": True, "stop_type": "eos", "has_new_line": True, "truncated": False, "prompt": prompt}
    expected |= {"tokens_predicted": 4, "tokens_evaluated": len(prompt)}
    reply = server.ask("/completions", {"prompt": prompt, "return_tokens": True})
    assert reply.items() >= (expected | {"content": "Hello\n", "tokens": tokens}).items()

    *parts, last = events = server.events("/completion", {"prompt": prompt, "timings_per_token": True})
    assert [(part["content"], part["stop"]) for part in parts] == [("Hello", False), ("\n", False)]
    assert last.items() >= (expected | {"content": ""}).items()
    assert [token for event in events for token in event["tokens"]] == tokens
    assert [event["timings"]["predicted_n"] for event in events] == [1, 3, 4]


def test_response_fields(server):
    body = {"prompt": script("a"), "response_fields": ["content", "timings/predicted_n", "content/none"]}
    assert server.ask("/completion", body) == {"content": "a", "timings/predicted_n": 2}


def test_prompt_forms(build):
    with Server(build, bos=1) as server:
        forms = ["a<|im_start|>", "<|begin|>a", [97, 98], ["a", 98, "c"], [97, "b"], [BEGIN_TEXT, 97]]
        expected = ["<|begin|>a<|im_start|>", "<|begin|>a", "ab", "<|begin|>abc", "ab", "<|begin|>a"]
        assert [server.ask("/completion", {"prompt": form})["prompt"] for form in forms] == expected
        replies = server.ask("/completion", {"prompt": forms})
        assert [(reply["index"], reply["prompt"]) for reply in replies] == list(enumerate(expected))
        assert replies[0]["tokens_evaluated"] == 3

        reply = complete(server, [script("a"), script("b")], n=2)
        assert [choice.text for choice in reply.choices] == ["a", "a", "b", "b"]
        assert reply.usage.prompt_tokens == 2 * len("#[[97]]")


def test_cached_tokens(server):
    prompt = "cached " * 60 + script("a")
    chat(server, prompt)
    usage = chat(server, prompt).usage
    assert 0 < usage.prompt_tokens_details.cached_tokens < usage.prompt_tokens
    assert chat(server, prompt, extra_body={"cache_prompt": False}).usage.prompt_tokens_details.cached_tokens == 0


@pytest.mark.parametrize("path", [CHAT, "/v1/completions", "/completion"])
def test_progress(server, path):
    text = "p" * 300
    events = server.events(
        path, {"prompt": text, "messages": user(text), "return_progress": True, "cache_prompt": False}
    )
    steps = [event["prompt_progress"] for event in events if "prompt_progress" in event]
    processed = [step["processed"] for step in steps]
    assert len(steps) > 4 and processed == sorted(processed)
    assert (processed[0], processed[-1]) == (0, steps[0]["total"])


def test_a_failed_generation_harms_no_other(server):
    assert server.ask(CHAT, {"messages": user(script("a", BROKEN))}, 500)["error"]["type"] == "server_error"
    with pytest.raises(openai.APIError, match="(?i)nan"):
        list(chat(server, script("a", BROKEN), stream=True))
    assert chat(server, script("ok")).choices[0].message.content == "ok"


def test_concurrent_requests_keep_their_own_text(server):
    texts = [f"reply {number} " * 4 for number in range(32)]

    def stream(text):
        return "".join(chunk.choices[0].delta.content or "" for chunk in chat(server, script(text), stream=True))

    with ThreadPoolExecutor(len(texts)) as pool:
        assert list(pool.map(stream, texts)) == texts


def test_the_log_has_one_line_a_request_and_no_text(build):
    with Server(build) as server:
        complete(server, "secret" + script(HELLO))
        server.ask(CHAT, b'{"messages": "secret', 400)
        server.ask(CHAT, {"messages": [{"role": "secret"}]}, 400)
        (line,) = server.log().splitlines()
        assert re.search(r"13 prompt tokens \(0 cached\) at [\d.]+/s, 2 generated at [\d.]+/s, end token$", line)
        assert "secret" not in line and "Hello" not in line
