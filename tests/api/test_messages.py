"""What only Anthropic's Messages API has."""

import itertools

import pytest
from anthropic.types import ErrorResponse, RawMessageStreamEvent
from api.agent_model import GREP, TOOLS, agent_server, call, reply
from api.scripted import Server, user
from api.vendors import Messages
from pydantic import TypeAdapter

PATH = Messages.path
EVENT = TypeAdapter(RawMessageStreamEvent)


def text(words, **fields):
    return {"type": "text", "text": words, **fields}


def use(identity, name="grep", **arguments):
    return {"type": "tool_use", "id": identity, "name": name, "input": arguments}


def result(identity, content, **fields):
    return {"type": "tool_result", "tool_use_id": identity, "content": content, **fields}


def assistant(*blocks):
    return [{"role": "assistant", "content": list(blocks)}]


def prompt_of(server, messages, **fields):
    server.play("")
    server.ask(f"{PATH}?beta=true", {"messages": messages, **fields})
    return server.prompts()[-1]


def test_the_order_of_events(agent):
    agent.play(reply("ok", call("grep", pattern="a")))
    events = [EVENT.validate_python(event) for event in agent.events(PATH, Messages(agent).body(user("go"), TOOLS))]

    def label(event):
        return (event.delta.type if event.type == "content_block_delta" else event.type, getattr(event, "index", None))

    assert [key for key, _ in itertools.groupby(map(label, events))] == [
        ("message_start", None),
        *[("content_block_start", 0), ("thinking_delta", 0), ("signature_delta", 0), ("content_block_stop", 0)],
        *[("content_block_start", 1), ("text_delta", 1), ("content_block_stop", 1)],
        *[("content_block_start", 2), ("input_json_delta", 2), ("content_block_stop", 2)],
        ("message_delta", None),
        ("message_stop", None),
    ]
    assert (events[-2].delta.stop_reason, events[-2].usage.output_tokens_details.thinking_tokens) == ("tool_use", 2)


def test_input_tokens_leave_out_the_cached_ones_from_the_first_event(agent):
    body = {"model": "claude-haiku-5-5", "messages": user("cached " * 40)}
    size = agent.anthropic.messages.count_tokens(**body).input_tokens
    first = agent.anthropic.messages.create(**body, max_tokens=128000)
    start, end, _ = agent.anthropic.messages.create(**body, max_tokens=128000, stream=True)
    assert (
        first.usage.input_tokens + first.usage.cache_read_input_tokens == size > 2 * first.usage.cache_read_input_tokens
    )
    for usage in (start.message.usage, end.usage):
        assert (usage.input_tokens, usage.cache_read_input_tokens) == (1, size - 1)
    assert first.id != start.message.id and first.model == "claude-haiku-5-5"


def test_stop_reasons(agent):
    agent.play(reply("one END two"))
    message = agent.anthropic.messages.create(model="any", max_tokens=99, messages=user("go"), stop_sequences=["END"])
    assert (message.stop_reason, message.stop_sequence) == ("stop_sequence", "END")
    assert message.content[-1].text.strip() == "one"
    full = agent.ask(PATH, {"messages": user("x" * 65490), "max_tokens": 32000, "ignore_eos": True})
    assert (full["stop_reason"], full["stop_sequence"]) == ("model_context_window_exceeded", None)


@pytest.mark.parametrize("stream", [False, True])
def test_omitted_thinking_comes_back_in_its_signature(agent, stream):
    agent.play(reply("ok", reasoning=f"café {stream}"))
    turn = Messages(agent).ask(user("go"), stream=stream, thinking={"type": "adaptive", "display": "omitted"})
    assert (turn.reasoning, turn.text) == ("", "ok")
    assert f"<think>\ncafé {stream}\n" in prompt_of(agent, user("new") + turn.history + user("on"))


@pytest.mark.parametrize("signature", ["", "EqQBCkYI", "brasa1:zz", "brasa1:4"])
def test_a_signature_that_holds_nothing_is_no_error(agent, signature):
    blocks = [{"type": "thinking", "thinking": "", "signature": signature}, {"type": "redacted_thinking", "data": "x"}]
    assert "<think>\n\n</think>\n\nso<" in prompt_of(agent, user("go") + assistant(*blocks, text("so")) + user("on"))


def test_thinking_overrides_the_server_unless_it_is_adaptive(build):
    with agent_server(build, reasoning_budget=0) as server:
        server.play("a" * 9, "a" * 9)
        assert Messages(server).ask(user("go"), thinking={"type": "adaptive"}).reasoning == ""
        assert Messages(server).ask(user("go"), thinking={"type": "enabled", "budget_tokens": 3}).reasoning == "aaa"


def test_claude_codes_habits_leave_the_prompt_alone(agent):
    def prompt(stamp, reminder):
        system = [text(f"x-anthropic-billing-header: cc_version={stamp};"), text("one"), text("two")]
        return prompt_of(agent, [*user("go"), {"role": "system", "content": reminder}], system=system)

    first = prompt("3ef", [text("date", cache_control={"type": "ephemeral"})])
    assert first == prompt("a01", "date") and first.startswith("<|im_start|>system\none\ntwo<")


def test_results_come_in_the_order_of_their_calls_and_before_the_text(agent):
    results = [result("2", [text("second"), Messages.image], is_error=True), result("1", "first"), text("hurry")]
    assert prompt_of(agent, user("go") + assistant(use("1"), use("2")) + user(results)).endswith(
        "<|im_start|>tool\nfirst<|im_end|>\n"
        "<|im_start|>tool\nError: second\n[image omitted: this model reads only text]<|im_end|>\n"
        "<|im_start|>user\nhurry<|im_end|>\n<|im_start|>assistant\n<think>\n"
    )


def test_a_deferred_tool_is_described_where_it_is_loaded(agent):
    search, rare = {"name": "search", "input_schema": GREP}, {"name": "rare", "input_schema": GREP}
    deferred = rare | {"defer_loading": True, "description": "Seldom needed."}
    before = prompt_of(agent, user("go"), tools=[search])
    assert prompt_of(agent, user("go"), tools=[deferred, search]) == before

    history = user("go") + assistant(use("1", "search"))
    history += user([result("1", [{"type": "tool_reference", "tool_name": "rare"}])])
    agent.play(reply(call("rare", pattern="a", limit=2)))
    message = agent.anthropic.messages.create(model="any", max_tokens=999, messages=history, tools=[deferred, search])
    assert (message.content[-1].name, message.content[-1].input) == ("rare", {"pattern": "a", "limit": 2})
    assert agent.prompts()[-1].startswith(before) and "Seldom needed." in agent.prompts()[-1]

    hosted = {"type": "tool_search_tool_regex_20251119", "name": "tool_search_tool_regex"}
    assert prompt_of(agent, user("go"), tools=[hosted, rare | {"defer_loading": True}]) == before.replace(
        "search", "rare"
    )


def test_documents_of_text_are_read(agent):
    blocks = [
        {"type": "document", "title": "Notes", "source": {"type": "text", "media_type": "text/plain", "data": "a"}},
        {"type": "search_result", "title": "Hit", "source": "here", "content": [text("b")]},
    ]
    assert "user\nNotes\na\nHit\nb<" in prompt_of(agent, user(blocks))


def test_a_final_assistant_message_is_continued(agent):
    assert prompt_of(agent, user("go") + assistant(text("Once"))).endswith("</think>\n\nOnce")


@pytest.mark.parametrize(
    ("fields", "param"),
    [
        ({"messages": [], "system": "a"}, "messages"),
        ({"messages": [{"role": "tool", "content": "a"}]}, "messages[0].role"),
        ({"messages": user([{"type": "tool_result"}])}, "messages[0].content[0].tool_use_id"),
        ({"messages": user([{"type": "smell"}])}, "messages[0].content[0].type"),
        ({"system": 3}, "system"),
        ({"tools": [{"name": "ls"}]}, "tools[0].input_schema"),
        ({"tool_choice": {"type": "all"}}, "tool_choice.type"),
        ({"thinking": {"type": "enabled", "budget_tokens": -2}}, "thinking.budget_tokens"),
        ({"mcp_servers": [{}]}, "mcp_servers"),
    ],
)
def test_a_bad_field_is_named(agent, fields, param):
    for path in (PATH, Messages.count_path):
        error = ErrorResponse.model_validate(agent.ask(path, {"messages": user("a"), **fields}, 400)).error
        assert error.type == "invalid_request_error" and error.message.startswith(param)


def test_the_servers_own_refusals_have_anthropics_shape(build):
    with Server(build, loading=True, key="one") as server:

        def refusal(path, body, status, key="one"):
            return ErrorResponse.model_validate(server.ask(path, body, status, {"X-Api-Key": key})).error.type

        assert refusal(PATH, {}, 503) == "overloaded_error"
        server.finish_loading()
        assert refusal(PATH, {}, 401, key="two") == "authentication_error"
        assert refusal(PATH, b"{", 400) == "invalid_request_error"
        assert refusal(f"{PATH}/batches", {}, 404) == "not_found_error"
