"""A turn that Jinja2 renders with a chat template is read back as it was: ours, and those in BRASA_TEMPLATES."""

import json
import os
import random
import re
import subprocess
from pathlib import Path

import pytest
from jinja.oracle import render_with_jinja2

SYNTAXES = {
    "hermes": "Hermes JSON",
    "xml": "Qwen XML",
    "minimax": "MiniMax XML",
    "llama": "Llama 3 JSON",
    "Qwen2.5": "Hermes JSON",
    "Qwen3": "Hermes JSON",
    "Qwen3-Coder": "Qwen XML",
    "Qwen3.5": "Qwen XML",
    "MiniMax-M2": "MiniMax XML",
    "Llama-3.2": "Llama 3 JSON",
}
FOLDERS = filter(None, [Path(__file__).parent / "templates", os.environ.get("BRASA_TEMPLATES")])
TEMPLATES = [path for folder in FOLDERS for path in sorted(Path(folder).glob("*.jinja")) if path.stem in SYNTAXES]
END_OF_TURN = re.compile(r"(<\|im_end\|>|<\|eot_id\|>|\[e~\[)\n?\Z")

PROPERTIES = {
    "text": {"type": "string"},
    "count": {"type": "integer"},
    "ratio": {"type": "number"},
    "all": {"type": "boolean"},
    "limit": {"anyOf": [{"type": "integer"}, {"type": "null"}]},
    "edits": {"type": "array", "items": {"$ref": "#/$defs/edit"}},
}
PARAMETERS = {"type": "object", "properties": PROPERTIES, "$defs": {"edit": {"properties": PROPERTIES}}}
TOOLS = [{"type": "function", "function": {"name": "edit", "description": "Edits.", "parameters": PARAMETERS}}]
PIECES = [
    "a",
    "1",
    "True",
    "ж🙂",
    " ",
    "\t",
    "\n",
    "\r\n",
    '"',
    "'",
    "\\",
    "\0",
    "{",
    "<b>",
    "</parameter>.",
    "</think>",
]


def random_arguments(rng, depth=0):
    values = {
        "text": "".join(rng.choices(PIECES, k=rng.randrange(8))),
        "count": rng.randint(-(2**70), 2**70),
        "ratio": rng.choice([0.0, 2.0, -1e-7, 1e22]),
        "all": rng.random() < 0.5,
        "limit": rng.choice([None, 3]),
        "edits": [random_arguments(rng, depth + 1) for _ in range(rng.randrange(3 - depth))],
    }
    return dict(rng.sample(list(values.items()), rng.randint(0, len(values))))


def random_turn(rng, source, syntax):
    """The driver's job, and the parts that it should find."""
    is_llama = syntax == "Llama 3 JSON"  # a turn is one call and nothing else
    reasoning = "So:\n\n1 < 2" if "<think>" in source else ""
    text = "" if is_llama else rng.choice(["", "I will\n  edit <it>."])
    calls = [random_arguments(rng) for _ in range(1 if is_llama else rng.randint(1, 3))]
    tool_calls = [{"type": "function", "function": {"name": "edit", "arguments": call}} for call in calls]
    turn = {"role": "assistant", "content": text, "reasoning_content": reasoning, "tool_calls": tool_calls}

    asked = {"messages": [{"role": "user", "content": "Edit."}], "tools": TOOLS}
    prompt = render_with_jinja2(source, asked | {"add_generation_prompt": True})["text"]
    whole = render_with_jinja2(source, asked | {"messages": [*asked["messages"], turn]})["text"]
    assert whole.startswith(prompt)
    job = {"template": source, "tools": TOOLS, "prompt": prompt, "reply": END_OF_TURN.sub("", whole[len(prompt) :])}
    parts = [part for part in (reasoning, text) if part]
    for call in calls:
        parts += ["edit", json.dumps(call, ensure_ascii=False, separators=(",", ":"))]
    return job, parts


@pytest.mark.parametrize("path", TEMPLATES, ids=lambda path: path.stem)
def test_a_rendered_turn_is_read_back(build, path):
    rng = random.Random(1)
    turns = [random_turn(rng, path.read_text(), SYNTAXES[path.stem]) for _ in range(200)]
    jobs = "\n".join(json.dumps(job) for job, _ in turns).encode()
    run = subprocess.run([build / "reply_driver"], input=jobs, stdout=subprocess.PIPE, check=True)
    for (job, parts), line in zip(turns, run.stdout.splitlines(), strict=True):
        assert json.loads(line) == {"syntax": SYNTAXES[path.stem], "parts": parts}, job["reply"]
