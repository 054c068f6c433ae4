"""A scripted model that reasons and calls tools in Qwen's XML, and one face for the three chat APIs."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from api.scripted import Server

# Like Qwen3.5's, it fails on a late system message and on arguments that are not a map.
TEMPLATE = """
{%- if tools %}{{ '<|im_start|>system\\n' }}{% for tool in tools %}{{ tool | tojson + '\\n' }}{% endfor %}
    {{- '<|im_end|>\\n' }}
{%- endif %}
{%- for message in messages %}
    {%- if message.role == 'system' and not loop.first %}{{ raise_exception('Late system message') }}{% endif %}
    {{- '<|im_start|>' + message.role + '\\n' }}
    {%- if message.role == 'assistant' %}
        {{- '<think>\\n' + (message.reasoning_content or '') | trim + '\\n</think>\\n\\n' }}
    {%- endif %}
    {{- message.content }}
    {%- for call in message.tool_calls or [] %}
        {{- '\\n' if message.content or not loop.first else '' }}
        {{- '<tool_call>\\n<function=' + call.function.name + '>\\n' }}
        {%- for name, value in call.function.arguments | items %}
            {{- '<parameter=' + name + '>\\n' + (value if value is string else value | tojson) + '\\n</parameter>\\n' }}
        {%- endfor %}
        {{- '</function>\\n</tool_call>' }}
    {%- endfor %}
    {{- '<|im_end|>\\n' }}
{%- endfor %}
{%- if add_generation_prompt %}
    {{- '<|im_start|>assistant\\n<think>\\n' + ('\\n</think>\\n\\n' if enable_thinking is false else '') }}
{%- endif %}"""

GREP = {
    "type": "object",
    "properties": {"pattern": {"type": "string"}, "path": {"type": "string"}, "limit": {"type": "integer"}},
    "required": ["pattern"],
}
TOOLS = {"grep": GREP, "ls": {"type": "object", "properties": {}}}


def agent_server(build: Path, **settings: Any) -> Server:
    markup = ["</think>", "<tool_call>", "</tool_call>"]
    defaults: dict[str, Any] = {"template": TEMPLATE, "user_defined": markup, "context": 65536}
    return Server(build, **defaults | settings)


def call(name: str, /, **arguments: object) -> str:
    parameters = "".join(f"<parameter={key}>\n{value}\n</parameter>\n" for key, value in arguments.items())
    return f"<tool_call>\n<function={name}>\n{parameters}</function>\n</tool_call>"


def reply(*parts: str, reasoning: str = "hm") -> str:
    """What the model says after the template's open think block."""
    return f"{reasoning}\n</think>\n\n" + "\n".join(parts)


@dataclass
class Turn:
    """A reply, as a vendor's own client reads it."""

    reasoning: str = ""
    text: str = ""
    calls: list[tuple[str, Any]] = field(default_factory=list)
    ids: list[str] = field(default_factory=list)
    is_cut_off: bool = False
    prompt_tokens: int = 0  # with the cached ones
    cached_tokens: int = 0
    output_tokens: int = 0
    history: list[Any] = field(default_factory=list)  # how the client sends it back
