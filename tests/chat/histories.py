"""Servers with the templates of this folder, and the parts of chat requests."""

import json
import os
from pathlib import Path
from typing import Any

from api.scripted import Server

Object = dict[str, Any]

TEMPLATES = Path(__file__).parent / "templates"
OTHER_TEMPLATES = sorted(Path(folder).glob("*.jinja")) if (folder := os.environ.get("BRASA_TEMPLATES")) else []
ALL_TEMPLATES = sorted(TEMPLATES.glob("*.jinja")) + OTHER_TEMPLATES


def serve(build: Path, template: str | Path, **settings: object) -> Server:
    """`template` is a path, or the name of one of ours. The vocabulary has a token for each byte and each tag."""
    source = (template if isinstance(template, Path) else TEMPLATES / f"{template}.jinja").read_text("utf-8-sig")
    eos = next((token for token in ("[e~[", "<|eot_id|>") if token in source), "<|im_end|>")
    tokens = {
        "eos": eos,
        "control": ["]~b]", "<|start_header_id|>", "<|end_header_id|>"],
        "user_defined": ["</think>", "<tool_call>", "</tool_call>", "<tool_response>", "</tool_response>"],
    }
    return Server(build, False, template=source, **({"context": 16384} | tokens | settings))


def message(role: str, content: object, **rest: object) -> Object:
    return {"role": role, "content": content, **rest}


def call(identifier: str, name: str, arguments: object) -> Object:
    return {"id": identifier, "type": "function", "function": {"name": name, "arguments": arguments}}


def calling(*identifiers: str, **rest: object) -> Object:
    """An assistant's message that reads the files of these names."""
    calls = [call(identifier, "read", json.dumps({"p": identifier})) for identifier in identifiers]
    return message("assistant", "", tool_calls=calls, **rest)


def result(identifier: str, content: object) -> Object:
    return message("tool", content, tool_call_id=identifier)


def tool(name: str, **properties: object) -> Object:
    parameters = {"type": "object", "properties": properties}
    return {"type": "function", "function": {"name": name, "description": f"Does {name}.", "parameters": parameters}}


def anthropic_tool(definition: Object, **rest: object) -> Object:
    function = definition["function"]
    return {
        "name": function["name"],
        "description": function["description"],
        "input_schema": function["parameters"],
        **rest,
    }


def render(server: Server, messages: list[Object], **fields: object) -> str:
    prompt: str = server.ask("/apply-template", {"messages": messages, **fields})["prompt"]
    return prompt


def prompt_of(server: Server, path: str, body: Object) -> str:
    """What the model is given for a request."""
    server.play("")
    server.ask(path, {"model": "any", "max_tokens": 1, **body})
    return server.prompts()[-1]


READ = tool("read", p={"type": "string"})
SYSTEM = message("system", "Rules.")
QUESTION = message("user", "Question?")
