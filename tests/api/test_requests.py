"""How requests are read: conversations, the routes that generate nothing, and refusals."""

import json

import jinja2
import openai
import pytest
from api.scripted import BEGIN_TEXT, BEGIN_TURN, EMOJI_START, THINK, VOCABULARY_SIZE, Server, script, user

CHAT = "/v1/chat/completions"
TOOL = {"type": "function", "function": {"name": "ls", "parameters": {"z": 1, "a": {}}}}
TEMPLATE = """{# It knows <tool_call> and "arguments": #}{{ bos_token }}{{ mood }} {{ tone }} {{ enable_thinking }}
{% if tools is not none %}{% for tool in tools %}{{ tool }}{% endfor %}{% endif %}
{% for message in messages %}
    {% if message.content == 'refuse' %}{{ raise_exception('No ' + message.content + ' here') }}{% endif %}
<|im_start|>{{ message }}{{ eos_token }}
{% endfor %}
{% if add_generation_prompt %}<|im_start|>assistant{% endif %}"""


@pytest.fixture(scope="module")
def templated(build):
    with Server(build, template=TEMPLATE, bos=1, kwargs='{"mood": "calm", "tone": "dry"}') as running:
        yield running


def render(messages, **variables):
    defaults = {"bos_token": "<|begin|>", "eos_token": "<|im_end|>", "mood": "calm", "tone": "dry"}
    defaults |= {"tools": None, "add_generation_prompt": True}
    template = jinja2.Template(TEMPLATE, trim_blocks=True, lstrip_blocks=True)
    return template.render(defaults | variables, messages=messages)


def call(arguments):
    function = {"name": "ls", "arguments": arguments}
    return {"role": "assistant", "content": "", "tool_calls": [{"id": "1", "type": "function", "function": function}]}


def test_a_model_without_a_template_gets_chatml(server):
    prompt = server.ask("/apply-template", {"messages": user("hi")})["prompt"]
    assert prompt == "<|im_start|>user\nhi<|im_end|>\n<|im_start|>assistant\n"


def test_what_the_template_is_given(templated):
    parts = [{"type": "text", "text": "one"}, {"type": "text", "text": "two"}]
    result = {"role": "tool", "content": "found", "tool_call_id": "1"}
    sent = [
        {"role": "developer", "content": "rules"},
        {"role": "user", "content": parts, "name": "ann"},
        {"role": "assistant", "content": "hm", "reasoning_content": "why", "tool_calls": []},
        call('{"z": 1, "a": "x"}') | {"content": None},
        result,
        call({"z": 1}),
        result,
        call(""),
        result,
        call('{"p":"ab'),
    ]
    seen = [
        {"role": "system", "content": "rules"},
        {"role": "user", "content": "one\ntwo", "name": "ann"},
        {"role": "assistant", "content": "hm", "reasoning_content": "why"},
        call({"z": 1, "a": "x"}),
        result,
        call({"z": 1}),
        result,
        call({}),
        result,
        call({"invalid_json": '{"p":"ab'}),
    ]
    assert templated.ask("/apply-template", {"messages": sent, "tools": [TOOL]})["prompt"] == render(seen, tools=[TOOL])


@pytest.mark.parametrize(
    ("fields", "variables"),
    [
        ({"chat_template_kwargs": {"mood": "glad"}}, {"mood": "glad"}),
        ({"chat_template_kwargs": {"messages": [], "tools": [1], "eos_token": "x"}}, {}),
        ({"add_generation_prompt": False}, {"add_generation_prompt": False}),
        ({"reasoning_effort": "none"}, {"enable_thinking": False}),
        ({"tools": [TOOL], "tool_choice": "none"}, {"tools": [TOOL]}),
    ],
)
def test_template_variables(templated, fields, variables):
    prompt = templated.ask("/apply-template", {"messages": user("hi"), **fields})["prompt"]
    assert prompt == render(user("hi"), **variables)


def test_client_text_is_never_a_control_token_and_bos_comes_once(templated):
    def count(text):
        tool = {"type": "function", "function": {"name": text}}
        body = {"messages": [*user(text), call({text: text})], "tools": [tool], "chat_template_kwargs": {"mood": text}}
        prompt = templated.ask("/apply-template", body)["prompt"]
        return templated.ask(CHAT, body)["usage"]["prompt_tokens"], templated.ask("/tokenize", {"content": prompt})

    plain, tokenized = count("0123456789")
    assert plain == len(tokenized["tokens"]) and tokenized["tokens"].count(BEGIN_TEXT) == 1
    assert count("<|im_end|>")[0] == plain


def test_bos_is_added_when_the_template_has_none(build, server):
    with Server(build, bos=1) as other:
        without, with_bos = (each.ask(CHAT, {"messages": user("x")})["usage"] for each in (server, other))
    assert with_bos["prompt_tokens"] == without["prompt_tokens"] + 1


def test_a_template_may_refuse_a_conversation(templated):
    error = templated.ask(CHAT, {"messages": user("refuse"), "stream": True}, 400)["error"]
    assert error["param"] == "messages" and "No refuse here" in error["message"]
    assert "refuse" not in templated.log()


def test_tokenize(templated):
    def tokens(content, **fields):
        return templated.ask("/tokenize", {"content": content, **fields})["tokens"]

    assert tokens("a<|im_start|>") == [97, BEGIN_TURN]
    assert tokens("<|im_start|><think>", parse_special=False) == [*b"<|im_start|>", THINK]
    assert tokens("a", add_special=True) == [BEGIN_TEXT, 97]
    assert tokens("") == tokens(None) == []
    assert tokens(["a", EMOJI_START], with_pieces=True) == [
        {"id": 97, "piece": "a"},
        {"id": EMOJI_START, "piece": [0xF0, 0x9F]},
    ]
    assert templated.ask("/detokenize", {"tokens": [BEGIN_TURN, *"é".encode(), 255]}) == {
        "content": "<|im_start|>é\ufffd"
    }


def test_models_and_health(server):
    (model,) = server.client.models.list()
    assert (model.id, model.aliases) == ("scripted", ["scripted", "other"])
    assert model.meta.items() >= {"n_vocab": VOCABULARY_SIZE, "n_ctx": 4096, "n_ctx_train": 8192}.items()
    assert server.ask("/models?limit=1000")["models"][0]["name"] == "scripted"
    assert server.ask("/health") == server.ask("/v1/health") == {"status": "ok"}


@pytest.mark.parametrize("stream", [False, True])
def test_overflow(build, stream):
    messages = [*user("task"), call("{}"), {"role": "tool", "content": "x" * 600, "tool_call_id": "1"}]
    with Server(build, context=512) as server:
        prompt = server.ask("/apply-template", {"messages": messages})["prompt"]
        size = len(server.ask("/tokenize", {"content": prompt})["tokens"])
        with pytest.raises(openai.BadRequestError) as caught:
            server.client.chat.completions.create(model="any", messages=messages, stream=stream)
        error = caught.value.body
        assert (error["type"], error["code"]) == ("exceed_context_size_error", "context_length_exceeded")
        assert (error["n_prompt_tokens"], error["n_ctx"]) == (size, 512)
        assert (
            f"request ({size} tokens) exceeds the available context size (512 tokens), try increasing it"
            in error["message"]
        )
        assert "maximum context length is 512 tokens" in error["message"]
        assert server.ask("/completion", {"prompt": ["x", "x" * 512]}, 400)["error"]["param"] == "prompt[1]"
        assert not server.log()
        server.ask("/completion", {"prompt": "x" * 511})


@pytest.mark.parametrize(
    ("path", "fields", "param"),
    [
        (CHAT, {"messages": None}, "messages"),
        (CHAT, {"messages": "hi"}, "messages"),
        (CHAT, {"messages": [3]}, "messages[0]"),
        (CHAT, {"messages": [{"content": "a"}]}, "messages[0].role"),
        (CHAT, {"messages": [{"role": "robot"}]}, "messages[0].role"),
        (CHAT, {"messages": user("a") * 2 + user(5)}, "messages[2].content"),
        (CHAT, {"messages": user([{"type": "text"}])}, "messages[0].content[0].text"),
        (CHAT, {"messages": user([{"type": "smell"}])}, "messages[0].content[0].type"),
        (CHAT, {"messages": [call(5)]}, "messages[0].tool_calls[0].function.arguments"),
        (CHAT, {"tools": [{"type": "function", "function": {}}]}, "tools[0].function.name"),
        (CHAT, {"tool_choice": "required"}, "tool_choice"),
        (CHAT, {"tool_choice": TOOL}, "tool_choice"),
        (CHAT, {"response_format": {"type": "sound"}}, "response_format.type"),
        (CHAT, {"response_format": {"type": "json_object", "schema": 1}}, "response_format.schema"),
        (CHAT, {"grammar": "root ::= missing"}, "grammar"),
        (CHAT, {"grammar": 'root ::= "a"', "json_schema": {}}, "grammar"),
        ("/completion", {"grammar": "root ::= ("}, "grammar"),
        (CHAT, {"json_schema": {"type": "hiccup"}}, "json_schema"),
        (CHAT, {"reasoning_format": "loud"}, "reasoning_format"),
        (CHAT, {"chat_template_kwargs": []}, "chat_template_kwargs"),
        (CHAT, {"stream": "yes"}, "stream"),
        (CHAT, {"stream": True, "stream_options": {"include_usage": 1}}, "stream_options.include_usage"),
        (CHAT, {"temperature": "hot"}, "temperature"),
        (CHAT, {"repeat_penalty": 0}, "repeat_penalty"),
        (CHAT, {"top_k": 0.5}, "top_k"),
        (CHAT, {"samplers": ["top_q"]}, "samplers"),
        (CHAT, {"max_tokens": 1.5}, "max_tokens"),
        (CHAT, {"n": 0}, "n"),
        (CHAT, {"stop": ["a", 1]}, "stop[1]"),
        (CHAT, {"stop": ["a"] * 129}, "stop"),
        (CHAT, {"stop": "a" * 1025}, "stop"),
        (CHAT, {"top_logprobs": 3}, "top_logprobs"),
        (CHAT, {"logprobs": True, "top_logprobs": -1}, "top_logprobs"),
        (CHAT, {"logit_bias": {"264": 1}}, "logit_bias.264"),
        (CHAT, {"logit_bias": {"99999999999": 1}}, "logit_bias.99999999999"),
        (CHAT, {"logit_bias": [[-1, 1]]}, "logit_bias[0][0]"),
        (CHAT, {"logit_bias": [[1, 1e300]]}, "logit_bias[0][1]"),
        (CHAT, {"logit_bias": [[1]]}, "logit_bias[0]"),
        ("/v1/completions", {"prompt": None}, "prompt"),
        ("/v1/completions", {"prompt": ""}, "prompt"),
        ("/v1/completions", {"prompt": []}, "prompt"),
        ("/v1/completions", {"prompt": 5}, "prompt"),
        ("/v1/completions", {"prompt": ["a", []]}, "prompt[1]"),
        ("/v1/completions", {"prompt": [[1, VOCABULARY_SIZE]]}, "prompt[0][1]"),
        ("/v1/completions", {"prompt": ["a"] * 129, "n": 2}, "prompt"),
        ("/v1/completions", {"echo": True}, "echo"),
        ("/v1/completions", {"suffix": "z"}, "suffix"),
        ("/v1/completions", {"best_of": 2}, "best_of"),
        ("/completion", {"n_discard": -1}, "n_discard"),
        ("/tokenize", {"content": {}}, "content"),
        ("/detokenize", {"tokens": [1, -1]}, "tokens[1]"),
    ],
)
def test_a_bad_field_is_named(server, path, fields, param):
    error = server.ask(path, {"messages": user("a"), "prompt": "a", **fields}, 400)["error"]
    assert (error["code"], error["type"], error["param"]) == (400, "invalid_request_error", param)
    assert error["message"].startswith(param)


def test_neutral_values_of_unsupported_fields_pass(server):
    fields = {"grammar": "", "response_format": {"type": "text"}, "tool_choice": "auto", "lora": [], "n_indent": 0}
    fields |= {"echo": False, "suffix": "", "best_of": 1, "t_max_predict_ms": -1, "id_slot": -1, "logprobs": False}
    for path in (CHAT, "/v1/completions"):
        server.ask(path, {"messages": user("a"), "prompt": "a", **fields})


@pytest.mark.parametrize("value", [-2, 2**31, 2**64, -1e300])
def test_every_number_is_refused_by_name_or_clamped(server, value):
    settings = server.ask("/completion", {"prompt": "a"})["generation_settings"]
    names = [name for name, default in settings.items() if type(default) in (int, float)]
    assert "top_k" in names
    for name in [*names, "n", "n_cmpl", "id_slot", "n_keep", "n_discard", "n_indent", "t_max_predict_ms"]:
        reply, text = server.exchange("/completion", {"prompt": script("a"), "max_tokens": 4, name: value})
        assert reply.status == 200 or (reply.status, json.loads(text)["error"]["param"]) == (400, name)
    server.ask("/health")


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        (b"", "not valid JSON"),
        (b'{"prompt": "a"} x', "byte 17"),
        (b'{"prompt": "\xff"}', "not valid JSON"),
        (b'{"temperature": 1e999}', "not valid JSON"),
        (b"[]", "must be a JSON object"),
        (b'{"a":' + b"[" * 1_000_000, "64 levels"),
        (b'{"a":[' + b"0," * 2_000_000 + b"0]}", "2000000 values"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_json(server, body, cause):
    assert cause in server.ask("/completion", body, 400)["error"]["message"]


def test_json_as_files_hold_it(server):
    assert server.ask("/tokenize", b'\xef\xbb\xbf{"content": "a",\r\n"content": "b"}\r\n') == {"tokens": [98]}


def test_a_wide_object_takes_linear_time(server):
    # A search of the members for each key would take minutes, far past the client's timeout.
    wide = {f"key{number}": 0 for number in range(400_000)}
    assert server.ask("/tokenize", {"content": "a", "wide": wide}) == {"tokens": [97]}


@pytest.mark.parametrize(
    ("sent", "read"),
    [("a\ud83d", "a\ufffd"), ("\ude00\ud83d😀", "\ufffd\ufffd😀"), ("\\ud83d", "\\ud83d"), ("\\\ud83d!", "\\\ufffd!")],
)
def test_half_a_surrogate_pair_is_replaced(server, sent, read):
    assert f"\n{read}<" in server.ask("/apply-template", {"messages": user(sent)})["prompt"]
