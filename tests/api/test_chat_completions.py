"""What only chat completions have of tools, reasoning and formats."""

import json

import pydantic
import pytest
from api.agent_model import TOOLS, call, reply
from api.scripted import script, user
from api.vendors import Chat

CHAT = Chat.path


def test_the_chunks_of_a_call(agent):
    agent.play(reply(call("grep", pattern="ab"), call("ls"), reasoning="r"))
    *chunks, done = agent.events(CHAT, Chat(agent).body(user("go"), TOOLS))
    first, reasoning, *deltas, last = [chunk["choices"][0]["delta"] for chunk in chunks]
    assert (first, reasoning, last) == ({"role": "assistant", "content": None}, {"reasoning_content": "r"}, {})
    assert (chunks[-1]["choices"][0]["finish_reason"], done) == ("tool_calls", "[DONE]")
    for index, (name, arguments) in enumerate([("grep", {"pattern": "ab"}), ("ls", {})]):
        head, *rest = [part for delta in deltas for part in delta["tool_calls"] if part["index"] == index]
        assert (head["type"], head["function"]) == ("function", {"name": name, "arguments": ""}) and head["id"]
        assert all(part.keys() == {"index", "function"} and part["function"].keys() == {"arguments"} for part in rest)
        assert json.loads("".join(part["function"]["arguments"] for part in rest)) == arguments


def test_several_choices_call_tools(agent):
    agent.play(*[reply(call("ls"), reasoning="abc")] * 3)
    completion = agent.client.chat.completions.create(**Chat(agent).body(user("go"), TOOLS, n=3))
    assert [(choice.message.content, choice.finish_reason) for choice in completion.choices] == [
        (None, "tool_calls")
    ] * 3
    assert len({choice.message.tool_calls[0].id for choice in completion.choices}) == 3
    assert completion.usage.completion_tokens_details.reasoning_tokens == 9


def test_logprobs_are_those_of_the_content(agent):
    agent.play(reply("ok"))
    (choice,) = agent.client.chat.completions.create(model="any", messages=user("go"), logprobs=True).choices
    assert "".join(entry.token for entry in choice.logprobs.content).endswith("ok")
    assert "h" not in [entry.token for entry in choice.logprobs.content]


@pytest.mark.parametrize(
    ("name", "reasoning", "keeps_tags"),
    [("deepseek", "hm", False), ("none", "", True), ("deepseek-legacy", "hm", True)],
)
def test_reasoning_format(agent, name, reasoning, keeps_tags):
    for stream in (False, True):
        agent.play(reply("ok"))
        turn = Chat(agent).ask(user("go"), stream=stream, reasoning_format=name)
        assert (turn.reasoning, turn.text) == (reasoning, "<think>\nhm\n</think>\n\nok" if keeps_tags else "ok")


def test_past_arguments_as_text_or_as_an_object(agent):
    def prompt(arguments, **fields):
        calls = [{"id": "1", "type": "function", "function": {"name": "grep", "arguments": arguments}}]
        turn = {"role": "assistant", "tool_calls": calls, **fields}
        return agent.ask("/apply-template", {"messages": [*user("go"), turn, *user("on")]})["prompt"]

    assert prompt('{"p":"x"}') == prompt({"p": "x"}) and "<parameter=p>\nx\n" in prompt({"p": "x"})
    assert '<parameter=invalid_json>\n{"p":"ab\n' in prompt('{"p":"ab')
    assert prompt("", reasoning="why") == prompt("", reasoning_content="why") != prompt("")


def test_allowed_tools(agent):
    allowed = {"mode": "required", "tools": [{"type": "function", "function": {"name": "ls"}}]}
    agent.play(reply(call("grep", pattern="a")))
    choice = {"type": "allowed_tools", "allowed_tools": allowed}
    turn = Chat(agent).ask(user("go"), TOOLS, tool_choice=choice, max_tokens=100)
    assert {name for name, _ in turn.calls} == {"ls"}


def test_a_final_message_is_continued(agent):
    messages = [*user("go"), {"role": "assistant", "content": "Once"}]
    agent.play(" upon")
    assert Chat(agent).ask(messages, TOOLS, continue_final_message=True).text == " upon"
    assert agent.prompts()[-1].endswith("Once")
    body = {"messages": messages, "continue_final_message": True, "add_generation_prompt": True}
    assert agent.ask(CHAT, body, 400)["error"]["param"] == "continue_final_message"


def test_the_sdk_parses_a_structured_output(agent):
    class Answer(pydantic.BaseModel):
        count: int

    agent.play(reply('{"count": 3}'))
    completion = agent.client.chat.completions.parse(model="any", messages=user("go"), response_format=Answer)
    assert completion.choices[0].message.parsed == Answer(count=3)


@pytest.mark.parametrize("path", [CHAT, "/v1/completions", "/completion"])
@pytest.mark.parametrize(
    ("fields", "text"),
    [
        ({"grammar": 'root ::= "yes" | "no"'}, "no"),
        ({"json_schema": {"const": "42"}}, '"42"'),
        ({"response_format": {"type": "json_object", "schema": {"const": 7}}}, "7"),
        ({"response_format": {"type": "json_schema", "json_schema": {"schema": {"const": True}}}}, "true"),
    ],
)
def test_formats_of_every_completion(server, path, fields, text):
    prompt = script("zz")
    answer = server.ask(path, {"prompt": prompt, "messages": user(prompt), "max_tokens": 60, **fields})
    choice = answer.get("choices", [answer])[0]
    assert choice.get("text", choice.get("message", choice).get("content")).strip() == text
