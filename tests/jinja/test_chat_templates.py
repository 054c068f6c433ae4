"""Whole chat templates give what Jinja2 gives: ours, and those in the folder that BRASA_TEMPLATES names."""

import os
import random
from pathlib import Path

import pytest
from jinja.oracle import assert_same

OUR_TEMPLATES = sorted((Path(__file__).parent / "templates").glob("*.jinja"))
OTHER_FOLDER = os.environ.get("BRASA_TEMPLATES")

SEARCH = {
    "name": "search",
    "description": " Finds ж in <files> & 'folders'.\n",
    "parameters": {
        "type": "object",
        "properties": {
            "query": {"type": "string", "description": 'A "pattern" 🙂'},
            "limit": {"type": "integer", "description": "At most", "default": 10, "maximum": 2**64 - 1},
            "режим": {"type": "string", "description": "How", "enum": ["fast", "ж"], "default": "fast"},
            "paths": {"type": "array", "description": "Where", "items": {"type": "string"}},
            "options": {
                "type": "object",
                "description": "More",
                "properties": {"cutoff": {"type": "number", "description": "Score", "minimum": 1e-05}},
                "additionalProperties": False,
            },
        },
        "required": ["query"],
    },
}
CLOCK = {"name": "clock", "description": "The time", "parameters": {"type": "object", "properties": {}}}
TOOLS = [{"type": "function", "function": function} for function in (SEARCH, CLOCK)]
ARGUMENTS = {
    "query": "ж\n\t\"'\\",
    "limit": 3,
    "paths": ["a", "🙂"],
    "options": {"cutoff": 1.0},
    "ж": None,
    "all": True,
}


def message(role, content, **rest):
    return {"role": role, "content": content, **rest}


def call(name, arguments):
    return {"id": "call12345", "type": "function", "function": {"name": name, "arguments": arguments}}


def result(content):
    return message("tool", content, tool_call_id="call12345", name="search")


SYSTEM = message("system", " Answer in ж.\n")
QUESTION = message("user", "\u3000Où est 東京? ж🙂\r\n")
ANSWER = message("assistant", "In Japan, ж. ")
ONE_CALL = message("assistant", "", tool_calls=[call("search", ARGUMENTS)])
TWO_CALLS = message(
    "assistant", "ж", reasoning_content="\nж?\n", tool_calls=[call("search", ARGUMENTS), call("clock", {})]
)
PARTS = [
    {"type": "text", "text": "See ж"},
    {"type": "image_url", "image_url": {"url": "ж"}},
    {"type": "text", "text": ""},
]

CONVERSATIONS = [
    [QUESTION],
    [SYSTEM],
    [SYSTEM, QUESTION, ANSWER, QUESTION],
    [QUESTION, ANSWER, SYSTEM, QUESTION],
    [QUESTION, message("assistant", "<think>\nж\n</think>\n\nYes"), QUESTION, {**ANSWER, "reasoning_content": "ж"}],
    [SYSTEM, QUESTION, ONE_CALL, result('{"ж": 1}')],
    [QUESTION, TWO_CALLS, result("ж"), result(""), ANSWER, QUESTION],
    [QUESTION, {**ONE_CALL, "content": None}, result("ж")],
    [QUESTION, message("assistant", "", tool_calls=[call("search", '{"query": "ж"}')]), result("ж")],
    [message("system", PARTS[:1]), message("user", PARTS)],
    [],
]


def random_conversation(rng):
    pieces = ["ж", "🙂", "a", " ", "\n", "\u00a0", "<think>", "</think>", "<tool_response>", '"', "'", "{{", "\\"]

    def text():
        return "".join(rng.choices(pieces, k=rng.randrange(6)))

    def value(depth):
        if depth == 0 or rng.random() < 0.5:
            return rng.choice([text(), text(), rng.randrange(-9, 99), rng.random(), True, False, None])
        items = [value(depth - 1) for _ in range(rng.randrange(3))]
        return rng.choice([items, {text(): item for item in items}])

    messages = [message("system", text())] * rng.randrange(2)
    for _ in range(rng.randrange(1, 4)):
        messages.append(message("user", text()))
        if calls := [call("search", {"query": value(2), text(): value(2)}) for _ in range(rng.randrange(3))]:
            messages.append(message("assistant", text(), reasoning_content=text(), tool_calls=calls))
            messages += [result(text()) for _ in calls]
        messages.append(message("assistant", text()))
    return messages[: rng.choice([-1, None])]


def requests():
    rng = random.Random(1)
    settings = [
        {"add_generation_prompt": True},
        {"add_generation_prompt": True, "tools": TOOLS, "enable_thinking": False},
        {"add_generation_prompt": False, "tools": None, "enable_thinking": True},
    ]
    conversations = CONVERSATIONS + [random_conversation(rng) for _ in range(30)]
    return [{"messages": messages, **setting} for messages in conversations for setting in settings]


def compare(build, source):
    return assert_same(build, [(source, request) for request in requests()])


@pytest.mark.parametrize("newline", ["\n", "\r\n"], ids=["lf", "crlf"])
@pytest.mark.parametrize("path", OUR_TEMPLATES, ids=lambda path: path.stem)
def test_our_template(build, path, newline):
    assert compare(build, path.read_text(encoding="utf-8").replace("\n", newline)) > 100


@pytest.mark.skipif(not OTHER_FOLDER, reason="BRASA_TEMPLATES is not set")
def test_other_templates(build, subtests):
    paths = sorted(Path(OTHER_FOLDER).glob("*.jinja"))
    assert paths, f"no templates in {OTHER_FOLDER}"
    for path in paths:
        with subtests.test(path.name):
            assert compare(build, path.read_bytes().decode("utf-8-sig")) > 0
