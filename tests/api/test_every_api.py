"""What holds alike for chat completions, Responses and Messages."""

import json
import random

import jsonschema
import pytest
from api.agent_model import TOOLS, agent_server, call, reply
from api.scripted import BROKEN, EMOJI_END, EMOJI_START, user
from api.vendors import Chat, Messages, Responses

pytestmark = pytest.mark.parametrize("vendor", [Chat, Responses, Messages])
streamed_or_not = pytest.mark.parametrize("stream", [False, True])


@pytest.fixture
def api(agent, vendor):
    return vendor(agent)


@streamed_or_not
def test_reasoning_text_and_calls(api, stream):
    said = reply("Searching.", call("grep", limit=20, path="007", pattern=' a\n"b" '), call("ls"), reasoning="Where?")
    api.server.play(said)
    turn = api.ask(user("find it"), TOOLS, stream)
    assert (turn.reasoning, turn.text) == ("Where?", "Searching.")
    assert turn.calls == [("grep", {"limit": 20, "path": "007", "pattern": ' a\n"b" '}), ("ls", {})]
    assert len(set(turn.ids)) == 2 and not turn.is_cut_off
    assert turn.output_tokens == len(api.server.ask("/tokenize", {"content": said})["tokens"]) + 1


def test_any_reply_is_the_same_streamed_and_whole(api):
    generator = random.Random(1)

    def text():
        middle = generator.choices(["a", " ", "\n", '"', "\\", "é", "😀", "<", "{", "\t", "\r\n", "data: "], k=6)
        return "".join(["x", *middle, "x"])

    for _ in range(12):
        reasoning, answer = text(), generator.choice(["", text()])
        calls = [("grep", {"pattern": text()}) for _ in range(generator.randint(0, 3))]
        said = reply(*filter(None, [answer]), *(call(name, **values) for name, values in calls), reasoning=reasoning)
        for stream in (False, True):
            api.server.play(said)
            turn = api.ask(user("go"), TOOLS, stream)
            assert (turn.reasoning, turn.text, turn.calls) == (reasoning, answer, calls)


@streamed_or_not
def test_a_returned_turn_is_cached(api, stream):
    history = user(f"task {stream} {api.path}")
    # The template would put other numbers of newlines around the end of the reasoning.
    api.server.play("think\n\n</think>\nok\n" + call("grep", pattern="a") + "\n" + call("ls"), reply("done"))
    first = api.ask(history, TOOLS, stream)
    second = api.ask(history + first.history + api.results(first.ids, "found"), TOOLS, stream)
    assert second.text == "done"
    assert first.prompt_tokens + first.output_tokens - 1 <= second.cached_tokens < second.prompt_tokens


def test_a_real_vocabulary(build, checkpoint, vendor):
    """Its tokens straddle the markup, and the model's split of a word is not the tokenizer's."""
    with agent_server(build, vocabulary=checkpoint / "tokenizer.json") as server:
        api = vendor(server)
        server.play([reply("Sear"), "ching.\n" + call("grep", pattern="<é😀>")], reply("done"))
        first = api.ask(user("task"), TOOLS, stream=True)
        second = api.ask(user("task") + first.history + api.results(first.ids, "found"), TOOLS, stream=True)
    assert (first.text, first.calls, second.text) == ("Searching.", [("grep", {"pattern": "<é😀>"})], "done")
    assert second.cached_tokens == first.prompt_tokens + first.output_tokens - 1


def test_a_conversation_gives_the_same_prompt_in_every_api(api):
    api.server.play(reply("Looking.", call("grep", pattern="a"), reasoning="why"), "")
    history = [{"role": "system", "content": "rules"}, *user("task")]
    turn = api.ask(history, TOOLS)
    history += turn.history + api.results(turn.ids, "found")
    counted = api.server.ask(api.count_path, api.body(history, TOOLS))["input_tokens"]
    assert api.ask(history, TOOLS).prompt_tokens == counted
    tools = "".join(json.dumps(Chat(api.server).tool(*tool)) + "\n" for tool in TOOLS.items())
    assert api.server.prompts()[-1] == (
        f"<|im_start|>system\n{tools}<|im_end|>\n<|im_start|>system\nrules<|im_end|>\n"
        "<|im_start|>user\ntask<|im_end|>\n"
        f"<|im_start|>assistant\n<think>\nwhy\n</think>\n\nLooking.\n{call('grep', pattern='a')}<|im_end|>\n"
        "<|im_start|>tool\nfound<|im_end|>\n<|im_start|>assistant\n<think>\n"
    )


def test_a_call_inside_the_reasoning(api):
    api.server.play("look\n" + call("ls"), "the <tool_call> tag is XML</think>ok")
    turn = api.ask(user("go"), TOOLS, stream=True)
    assert (turn.reasoning, turn.text, turn.calls) == ("look", "", [("ls", {})])
    turn = api.ask(user("go"), TOOLS, stream=True)
    assert (turn.reasoning, turn.text, turn.calls) == ("the <tool_call> tag is XML", "ok", [])


@streamed_or_not
def test_a_cut_off_call_does_not_poison_the_history(api, stream):
    api.server.play(reply(call("grep", pattern="ab" * 50)), reply("sorry"))
    turn = api.ask(user("go"), TOOLS, stream, **{api.limit_field: 60})
    assert turn.is_cut_off and turn.output_tokens == 60
    assert ([name for name, _ in turn.calls], turn.text) == (["grep"], "")
    history = user("go") + turn.history + api.results(turn.ids, "invalid arguments") + user("again")
    assert api.ask(history, TOOLS).text == "sorry"


@pytest.mark.parametrize("roles", [("system", "user", "system"), ("system", "developer", "user")])
def test_system_messages_anywhere(api, roles):
    messages = [{"role": role, "content": f"text {number}"} for number, role in enumerate(roles)]
    api.server.play("", "")
    api.ask(messages[:2])
    api.ask(messages)
    before, prompt = api.server.prompts()[-2:]
    assert all(message["content"] in prompt for message in messages)
    assert prompt.startswith(before[: before.index("text 1") + len("text 1")])


def test_tool_choice(api):
    def names(said, choice, parallel=True):
        # Where the script breaks a rule, the lowest token that is allowed takes its place.
        api.server.play(said)
        turn = api.ask(user("go"), TOOLS, **api.choose(choice, parallel), **{api.limit_field: 200})
        return [name for name, _ in turn.calls]

    both = reply(call("ls"), call("grep", pattern="a"))
    assert names(both, "auto") == names(both, "required") == ["ls", "grep"]
    assert names(both, "auto", parallel=False) == ["ls"]
    assert names(both, "none") == []
    assert names(reply(call("ls")), "grep") == ["grep"]
    assert names(reply("no"), "auto") == [] != names(reply("no"), "required")


def test_awkward_schemas_do_not_fail_a_request(api):
    limits = {"a": {"maxLength": 2000}, "b": {"maxLength": 65536}, "c": {"pattern": r"\S"}}
    nested = {"type": "object", "properties": {name: {"type": "string"} | limit for name, limit in limits.items()}}
    schema = {"type": "object", "properties": {"options": nested}, "required": ["options"]}
    tools = {f"tool{number}": schema for number in range(100)} | TOOLS
    options = {"a": "x", "b": "y", "c": "z"}
    api.server.play(reply(call("tool99", options=json.dumps(options)), call("ls")))
    assert api.ask(user("go"), tools).calls == [("tool99", {"options": options}), ("ls", {})]


def test_a_tool_choice_that_cannot_be_met(api):
    for tools, choice in ((TOOLS, "cat"), (None, "required")):
        error = api.server.ask(api.path, api.body(user("go"), tools, **api.choose(choice)), 400)["error"]
        assert error["message"].startswith("tool_choice")


def test_a_format_is_enforced_after_the_reasoning(api):
    schema = {"type": "object", "properties": {"ok": {"enum": ["yes"]}}, "required": ["ok"]}
    api.server.play(reply('{"ok": "nah"}'))
    turn = api.ask(user("go"), **api.format(schema))
    assert turn.reasoning == "hm"
    jsonschema.validate(json.loads(turn.text), schema)


def test_a_bad_format_is_named(api):
    fields = api.format({"type": "hiccup"})
    error = api.server.ask(api.path, api.body(user("go"), stream=True, **fields), 400)["error"]
    assert error["message"].startswith(next(iter(fields)))


def test_reasoning_can_be_turned_off(api):
    for fields in (api.no_reasoning(), {"chat_template_kwargs": {"enable_thinking": False}}):
        api.server.play("4")
        turn = api.ask(user("2+2?"), **fields)
        assert (turn.reasoning, turn.text) == ("", "4")


def test_a_server_budget_of_zero_means_no_reasoning(build, vendor):
    with agent_server(build, reasoning_budget=0) as server:
        server.play("4")
        turn = vendor(server).ask(user("2+2?"))
    assert (turn.reasoning, turn.text) == ("", "4")


def test_a_reasoning_budget(api):
    api.server.play("a" * 40)
    turn = api.ask(user("go"), reasoning_budget_tokens=5, reasoning_budget_message="!")
    assert turn.reasoning == "aaaaa!" and turn.text.strip("a") == "" != turn.text


@streamed_or_not
def test_invalid_utf8_is_replaced(api, stream):
    api.server.play([reply("a"), EMOJI_START, EMOJI_END, 0xFF, "b"])
    assert api.ask(user("go"), stream=stream).text == "a\U0001f600\ufffdb"


@streamed_or_not
def test_an_empty_reply(api, stream):
    turn = api.ask(user("go"), stream=stream)
    assert (turn.reasoning, turn.text, turn.calls, turn.output_tokens) == ("", "", [], 1)


def test_an_image_is_refused_only_when_it_is_new(api):
    with pytest.raises(api.sdk.BadRequestError, match="image input is not supported"):
        api.ask(user([api.image]), stream=True)
    api.server.play(reply("ok"))
    assert api.ask([*user([api.image]), {"role": "assistant", "content": "?"}, *user("forget it")]).text == "ok"
    assert "image omitted" in api.server.prompts()[-1] and "AAAA" not in api.server.prompts()[-1]


@streamed_or_not
def test_overflow(api, stream):
    api.server.play(reply(call("ls")))
    turn = api.ask(user("task"), TOOLS)
    history = user("task") + turn.history + api.results(turn.ids, "x" * 66000)
    size = api.server.ask(api.count_path, api.body(history, TOOLS))["input_tokens"]
    with pytest.raises(api.sdk.BadRequestError) as caught:
        api.ask(history, TOOLS, stream)
    error = caught.value.response.json()["error"]
    assert (error["n_prompt_tokens"], error["n_ctx"]) == (size, 65536)
    assert f"request ({size} tokens) exceeds the available context size (65536 tokens)" in error["message"]
    assert "maximum context length is 65536 tokens" in error["message"]
    if isinstance(api, Messages):
        assert error["type"] == "invalid_request_error"
        assert error["message"].startswith(f"prompt is too long: {size} tokens > 65535 maximum")
    else:
        assert (error["type"], error["code"]) == ("exceed_context_size_error", "context_length_exceeded")


def test_a_failed_generation(api):
    api.server.play(["a", BROKEN])
    with pytest.raises(api.sdk.InternalServerError, match="(?i)nan"):
        api.ask(user("go"))
    api.server.play(["a", BROKEN])
    if isinstance(api, Responses):
        with api.client.responses.stream(model="any", input="go") as events:
            *_, last = events
        assert (last.type, last.response.error.code) == ("response.failed", "server_error")
    else:
        with pytest.raises(api.sdk.APIError, match="(?i)nan"):
            api.ask(user("go"), stream=True)


def test_a_long_wait_is_filled_with_real_events(build, vendor):
    with agent_server(build, pass_ms=400, heartbeat_ms=100) as server:
        api = vendor(server)
        events = server.events(api.path, api.body(user("x" * 100)))
        if api.heartbeat:
            empty = [event for event in events if event["type"] == api.heartbeat]
        else:
            empty = [event for event in events[:-2] if event["choices"][0]["delta"] == {}]
        assert len(empty) >= 2
        server.play("a")
        assert api.ask(user("y"), stream=True).reasoning == "a"


def test_api_keys_share_no_cache(build, vendor):
    with agent_server(build, key="one") as server:
        keys = ("one", "another key", "one", "another key")
        cached = [vendor(server, key).ask(user("secret " * 50)).cached_tokens for key in keys]
        assert cached[:2] == [0, 0] and min(cached[2:]) > 300
        with pytest.raises(vendor.sdk.AuthenticationError) as caught:
            vendor(server, "wrong").ask(user("a"))
        assert caught.value.response.json()["error"]["type"] == "authentication_error"


@pytest.mark.parametrize("value", [-2, 2**31, "9"])
def test_every_number_is_refused_by_name_or_clamped(api, value):
    for name in (api.limit_field, "n", "reasoning_budget_tokens", "thinking_budget_tokens", "top_k", "id_slot"):
        answer, text = api.server.exchange(api.path, api.body(user("a"), **{name: value}))
        assert answer.status == 200 or (answer.status == 400 and json.loads(text)["error"]["message"].startswith(name))


def test_any_damaged_request_is_served_or_refused(api):
    """Replaces each value of a full request in turn. None may be the server's fault."""
    api.server.play(reply("a", call("grep", pattern="a")))
    turn = api.ask(user("go"), TOOLS)
    history = user([api.image]) + turn.history + api.results(turn.ids, "found")
    body = api.body(history, TOOLS, **api.choose("ls"), **api.no_reasoning(), **{api.limit_field: 1})
    generator = random.Random(1)

    def damage(parent):
        for key in list(parent) if isinstance(parent, dict) else range(len(parent)):
            kept = parent[key]
            for parent[key] in generator.sample([None, 3, "", "x", [], [[]], {}, True], 3):
                answer, text = api.server.exchange(api.path, body)
                assert answer.status in (200, 400), (body, text)
            parent[key] = kept
            if isinstance(kept, dict | list):
                damage(kept)

    damage(body)
