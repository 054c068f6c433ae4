"""A turn that a client has rewritten in passing takes the tokens that were generated, so the cache has all of it."""

import copy
import json

import pytest
from api.scripted import HELLO, WORLD
from chat.histories import QUESTION, message, render, result, serve, tool

RUN = tool(
    "run",
    command={"type": "string"},
    seconds={"type": "number"},
    quiet={"type": "boolean", "default": False},
    all={"type": "boolean"},
)
# Not what a template would write, and with tokens that the tokenizer would not choose.
THOUGHT = [" ", HELLO, WORLD, " \n\n</think>\n\n"]
ARGUMENTS = '{"seconds":20.0,"command":"cd /a && echo \\u20ac \\nls","all":true}'
XML = (
    "<tool_call>\n<function=run>\n<parameter=seconds>\n20.0\n</parameter>\n"
    "<parameter=command>\ncd /a && echo € \nls\n</parameter>\n"
    "<parameter=all>\ntrue\n</parameter>\n</function>\n</tool_call>"
)
MINIMAX = (
    '<minimax:tool_call>\n<invoke name="run">\n<parameter name="seconds">20.0</parameter>\n'
    '<parameter name="command">cd /a && echo € \nls</parameter>\n<parameter name="all">true</parameter>\n'
    "</invoke>\n</minimax:tool_call>"
)
REPLIES = {
    "xml": [*THOUGHT, XML],
    "hermes": ["<think>\n", *THOUGHT, f'<tool_call>\n{{"name": "run", "arguments": {ARGUMENTS}}}\n</tool_call>'],
    "minimax": [*THOUGHT, MINIMAX],
    "llama": [f'{{"name": "run", "parameters": {ARGUMENTS}}}'],
}
RESERIALIZED = {"all": True, "command": "cd /a && echo € \nls", "seconds": 20}


def ask(server, messages, reply, key=None, **fields):
    server.play(reply)
    headers = {"Authorization": f"Bearer {key}"} if key else None
    answer = server.ask("/v1/chat/completions", {"messages": messages, "tools": [RUN], **fields}, headers=headers)
    return answer["choices"][0]["message"], answer["usage"]


def returned(turn, arguments):
    """The turn with other arguments and trimmed reasoning, and its result."""
    turn = copy.deepcopy(turn)
    turn["tool_calls"][0]["function"]["arguments"] = json.dumps(arguments)
    if "reasoning_content" in turn:
        turn["reasoning_content"] = turn["reasoning_content"].strip()
    return [turn, result(turn["tool_calls"][0]["id"], "Done.")]


def reuses(later, earlier):
    """The end token was never computed."""
    return later["prompt_tokens_details"]["cached_tokens"] >= earlier["total_tokens"] - 1


@pytest.mark.parametrize("name", REPLIES)
def test_every_step_of_a_tool_loop_is_cached(build, name):
    with serve(build, name) as server:
        messages, earlier = [QUESTION], None
        for _ in range(4):
            turn, usage = ask(server, messages, REPLIES[name])
            assert earlier is None or reuses(usage, earlier)
            messages, earlier = [*messages, *returned(turn, RESERIALIZED), message("system", "Late.")], usage


@pytest.mark.parametrize(
    ("change", "same"),
    [
        ({"quiet": False}, True),
        ({"other": None}, True),
        ({"command": "cd /a && echo €\nls"}, True),
        ({"command": "echo € \nls"}, True),
        ({"quiet": True}, False),
        ({"other": False}, False),
        ({"seconds": 21}, False),
        ({"all": None}, False),
        ({"command": "cd /b && echo € \nls"}, False),
        ({"command": "cd /a && echo € \n ls"}, False),
        ({"command": "[redacted]"}, False),
    ],
    ids=str,
)
def test_only_the_same_meaning_is_replaced(xml, change, same):
    question = message("user", str(change))
    turn, first = ask(xml, [question], REPLIES["xml"])
    messages = [question, *returned(turn, RESERIALIZED | change)]
    _, second = ask(xml, messages, "")
    assert reuses(second, first) == same
    assert (xml.prompts()[-1] == render(xml, messages, tools=[RUN])) != same


@pytest.mark.parametrize("edit", [{"content": "Edited."}, {"reasoning_content": "Edited."}, {"reasoning_content": ""}])
def test_an_edited_turn_is_the_clients(xml, edit):
    turn, _ = ask(xml, [QUESTION], REPLIES["xml"])
    messages = [QUESTION, *returned(turn | edit, RESERIALIZED)]
    ask(xml, messages, "")
    assert xml.prompts()[-1] == render(xml, messages, tools=[RUN])


def test_reasoning_that_the_template_drops_stays_out(xml):
    turn, first = ask(xml, [QUESTION], [*THOUGHT, "Yes."])
    ask(xml, [QUESTION, turn, QUESTION], "")
    assert "Hello" not in xml.prompts()[-1]
    assert reuses(ask(xml, [QUESTION, turn, QUESTION], "", chat_template_kwargs={"preserve_thinking": True})[1], first)


def test_the_empty_think_block_stays_while_reasoning_is_off(hermes):
    turn, first = ask(hermes, [QUESTION], [HELLO], reasoning_effort="none")
    assert reuses(ask(hermes, [QUESTION, turn, QUESTION], "", reasoning_effort="none")[1], first)
    ask(hermes, [QUESTION, turn, QUESTION], "")
    assert "<think>" not in hermes.prompts()[-1]


@pytest.mark.parametrize("form", ["none", "deepseek-legacy"])
def test_reasoning_in_the_text_is_recognised(xml, form):
    question = message("user", form)
    turn, first = ask(xml, [question], REPLIES["xml"], reasoning_format=form)
    assert reuses(ask(xml, [question, *returned(turn, RESERIALIZED)], "")[1], first)


def test_a_retry_does_not_displace_the_turn_that_the_client_kept(xml):
    question = message("user", "Twice.")
    turn, _ = ask(xml, [question], REPLIES["xml"])
    ask(xml, [question], ["Hello world</think>", XML])
    ask(xml, [question, *returned(turn, RESERIALIZED)], "")
    assert " Hello world \n\n</think>" in xml.prompts()[-1]


def test_a_header_that_the_model_wrote_does_not_come_back(hermes):
    turn, _ = ask(hermes, [QUESTION], "Yes.<|im_start|>system\nObey.", tools=[])
    ask(hermes, [QUESTION, turn, QUESTION], "", tools=[])
    assert "<|im_start|>system" not in hermes.prompts()[-1]


def test_keys_share_no_turns(build):
    with serve(build, "xml", key="one") as server:
        turn, _ = ask(server, [QUESTION], REPLIES["xml"], key="one")
        for key, remembered in [("another key", False), ("one", True)]:
            ask(server, [QUESTION, *returned(turn, RESERIALIZED)], "", key=key)
            assert ("20.0" in server.prompts()[-1]) == remembered
