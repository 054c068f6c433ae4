"""What only OpenAI's Responses API has."""

import itertools
import json

import openai
import pytest
from api.agent_model import GREP, TOOLS, call, reply
from api.scripted import user
from api.vendors import Responses
from openai.types import ErrorObject
from openai.types.responses import ResponseStreamEvent
from pydantic import TypeAdapter

PATH = Responses.path
EVENT = TypeAdapter(ResponseStreamEvent)
PATCH = {"type": "custom", "name": "patch", "format": {"type": "grammar", "syntax": "lark", "definition": "start: X"}}
GROUP = {
    "type": "namespace",
    "name": "agents",
    "description": "Runs others.",
    "tools": [{"type": "function", "name": "grep", "parameters": GREP}, PATCH],
}


def stream(server, said, **body):
    """The events of a reply, each checked against OpenAI's own types."""
    server.play(said)
    events = server.events(PATH, {"input": "go", **body})
    assert [EVENT.validate_python(event).sequence_number for event in events] == list(range(len(events)))
    output = events[-1]["response"]["output"]
    assert [event["item"] for event in events if event["type"] == "response.output_item.done"] == output
    assert all(event["item_id"] == output[event["output_index"]]["id"] for event in events if "item_id" in event)
    return events, output


def prompt_of(server, **body):
    server.play("")
    server.ask(PATH, body)
    return server.prompts()[-1]


def test_the_order_of_events(agent):
    events, output = stream(agent, reply("ok", call("grep", pattern="a")), tools=[Responses(agent).tool("grep", GREP)])
    assert [kind.removeprefix("response.") for kind, _ in itertools.groupby(event["type"] for event in events)] == [
        *("created", "in_progress"),
        *("output_item.added", "content_part.added", "reasoning_text.delta", "reasoning_text.done"),
        *("content_part.done", "output_item.done"),
        *("output_item.added", "content_part.added", "output_text.delta", "output_text.done"),
        *("content_part.done", "output_item.done"),
        *("output_item.added", "function_call_arguments.delta", "function_call_arguments.done", "output_item.done"),
        "completed",
    ]
    assert [item["id"].partition("_")[0] for item in output] == ["rs", "msg", "fc"]
    fragments = [event["delta"] for event in events if event["type"] == "response.function_call_arguments.delta"]
    assert "".join(fragments) == output[2]["arguments"]
    assert events[-1]["response"]["usage"]["output_tokens_details"] == {"reasoning_tokens": 2}


def test_a_cut_off_response_is_incomplete(agent):
    events, output = stream(agent, reply("abcdef"), max_output_tokens=8)
    assert events[-1]["type"] == "response.incomplete"
    assert events[-1]["response"]["incomplete_details"] == {"reason": "max_output_tokens"}
    assert [item["status"] for item in output] == ["completed", "incomplete"]


def test_namespaced_and_custom_tools(agent):
    tools = [Responses(agent).tool("grep", GREP), GROUP, PATCH, {"type": "web_search"}]
    patch = '*** Begin\n+"a"\\n\n*** End'
    calls = [call("grep", pattern="a"), call("agents__grep", pattern="b")]
    calls += [call("patch", input=patch), call("agents__patch", input="{}")]
    events, (_, *items) = stream(agent, reply(*calls), tools=tools)
    assert [(item["type"], item.get("namespace"), item["name"]) for item in items] == [
        ("function_call", None, "grep"),
        ("function_call", "agents", "grep"),
        ("custom_tool_call", None, "patch"),
        ("custom_tool_call", "agents", "patch"),
    ]
    inputs = [event["delta"] for event in events if event["type"] == "response.custom_tool_call_input.delta"]
    assert inputs == [item["input"] for item in items[2:]] == [patch, "{}"]
    shown = agent.prompts()[-1]
    assert "start: X" in shown and "Runs others." in shown and "web_search" not in shown

    # A request for a summary has the history without the tools.
    results = [{"type": f"{item['type']}_output", "call_id": item["call_id"], "output": "fine"} for item in items]
    prompt = prompt_of(agent, input=user("go") + items + results, tools=[])
    assert "\n".join(calls) in prompt and prompt.count("fine") == 4


def test_tools_that_a_search_loads_leave_the_prefix_alone(agent):
    search = {"type": "tool_search", "execution": "client", "parameters": GREP}
    _, (*_, item) = output = stream(agent, reply(call("tool_search", pattern="x")), tools=[search])
    assert (item["type"], item["execution"], item["arguments"]) == ("tool_search_call", "client", {"pattern": "x"})
    before = agent.prompts()[-1]

    found = {"type": "tool_search_output", "call_id": item["call_id"], "tools": [GROUP]}
    history = user("go") + output[1] + [found]
    _, (_, item) = stream(agent, reply(call("agents__grep", pattern="b")), tools=[search], input=history)
    assert (item["namespace"], item["name"]) == ("agents", "grep")
    assert agent.prompts()[-1].startswith(before) and "agents__grep" in agent.prompts()[-1]


def test_a_deferred_tool_is_shown_if_nothing_could_load_it(agent):
    tool = {"type": "function", "name": "rare", "defer_loading": True}
    assert "rare" in prompt_of(agent, input="go", tools=[tool, {"type": "tool_search"}])
    assert "rare" not in prompt_of(agent, input="go", tools=[tool, {"type": "tool_search", "execution": "client"}])


@pytest.mark.parametrize("kept", ["content", "encrypted_content"])
def test_reasoning_comes_back_in_either_form(agent, kept):
    _, (item, _) = stream(agent, reply("a", reasoning=f"café {kept}"), include=["reasoning.encrypted_content"])
    returned = {"type": "reasoning", "summary": [], kept: item[kept]}
    history = [*user("new"), returned, {"role": "assistant", "content": "b"}, *user("on")]
    assert f"<think>\ncafé {kept}\n</think>\n\nb<" in prompt_of(agent, input=history)


def test_a_history_from_another_provider(agent):
    history = [
        {"role": "developer", "content": [{"type": "input_text", "text": "rules"}]},
        *user("go"),
        {"type": "reasoning", "encrypted_content": "gAAAA", "summary": [{"type": "summary_text", "text": "gist"}]},
        {"type": "web_search_call", "id": "ws_1", "status": "completed"},
        {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": "so"}]},
    ]
    assert prompt_of(agent, instructions="be brief", input=history) == (
        "<|im_start|>system\nbe brief\n\nrules<|im_end|>\n<|im_start|>user\ngo<|im_end|>\n"
        "<|im_start|>assistant\n<think>\ngist\n</think>\n\nso<|im_end|>\n<|im_start|>assistant\n<think>\n"
    )


def test_the_sdk_counts_tokens_and_reads_the_request_back(agent):
    body = Responses(agent).body(user("go"), TOOLS, instructions="be brief")
    response = agent.client.responses.create(**body, metadata={"a": "b"})
    assert agent.client.responses.input_tokens.count(**body).input_tokens == response.usage.input_tokens
    assert (response.model, response.instructions, response.metadata) == ("any", "be brief", {"a": "b"})
    assert [tool.name for tool in response.tools] == list(TOOLS)


def test_progress_and_timings(agent):
    events, _ = stream(agent, "a", return_progress=True, timings_per_token=True)
    assert {event["type"] for event in events if "prompt_progress" in event} == {"response.in_progress"}
    assert [event["type"] for event in events if "timings" in event] == [
        "response.reasoning_text.delta",
        "response.completed",
    ]


@pytest.mark.parametrize(
    ("fields", "param"),
    [
        ({"input": None}, "input"),
        ({"input": [{"type": "item_reference", "id": "1"}]}, "input[0]"),
        ({"input": [{"type": "function_call", "arguments": "{}"}]}, "input[0].name"),
        ({"input": user([{"type": "smell"}])}, "input[0].content[0].type"),
        ({"previous_response_id": "resp_1"}, "previous_response_id"),
        ({"background": True}, "background"),
        ({"top_logprobs": 2}, "top_logprobs"),
        ({"include": ["message.output_text.logprobs"]}, "include"),
        ({"n": 2}, "n"),
        ({"tools": [GROUP, {"type": "function", "name": "agents__grep"}]}, "tools[1]"),
        ({"tools": [GROUP | {"name": "a" * 257}]}, "tools[0].name"),
    ],
)
def test_a_bad_field_is_named(agent, fields, param):
    with pytest.raises(openai.BadRequestError) as caught:
        agent.client.responses.create(model="any", input="go", extra_body=fields)
    error = ErrorObject.model_validate_json(json.dumps(caught.value.body), strict=True)
    assert (error.type, error.param) == ("invalid_request_error", param) and error.message.startswith(param)
