"""The three chat APIs behind one face, each through its vendor's own client and streaming helper."""

import json
from typing import Any

import anthropic
import openai
from api.agent_model import Turn
from api.scripted import Server


def load(arguments: str) -> Any:
    try:
        return json.loads(arguments)
    except ValueError:
        return arguments


class Vendor:
    path: str
    count_path: str
    messages_field = "messages"
    limit_field = "max_tokens"
    heartbeat: str | None
    image: dict[str, Any]
    sdk: Any = openai
    client: Any  # of that package

    def __init__(self, server: Server, key: str = "none") -> None:
        self.server = server
        self.client = server.client.with_options(api_key=key)

    def body(self, messages: list[Any], tools: dict[str, Any] | None = None, **fields: Any) -> dict[str, Any]:
        body: dict[str, Any] = {"model": "any", self.messages_field: messages}
        if tools:
            body["tools"] = [self.tool(name, schema) for name, schema in tools.items()]
        return body | fields

    def ask(
        self, messages: list[Any], tools: dict[str, Any] | None = None, stream: bool = False, **fields: Any
    ) -> Turn:
        """The fields travel as they are, whether the client knows them or not."""
        return self.send(self.body(messages, tools) | {"extra_body": fields}, stream)

    def tool(self, name: str, schema: Any) -> Any:
        raise NotImplementedError

    def send(self, body: dict[str, Any], stream: bool) -> Turn:
        raise NotImplementedError


class Chat(Vendor):
    path = "/v1/chat/completions"
    count_path = f"{path}/input_tokens"
    heartbeat = None
    image = {"type": "image_url", "image_url": {"url": "data:image/png;base64,AAAA"}}

    def tool(self, name: str, schema: Any) -> Any:
        return {"type": "function", "function": {"name": name, "description": "", "parameters": schema}}

    def choose(self, choice: str, parallel: bool = True) -> dict[str, Any]:
        named = {"type": "function", "function": {"name": choice}}
        return {
            "tool_choice": choice if choice in ("auto", "none", "required") else named,
            "parallel_tool_calls": parallel,
        }

    def format(self, schema: Any) -> dict[str, Any]:
        return {"response_format": {"type": "json_schema", "json_schema": {"name": "answer", "schema": schema}}}

    def no_reasoning(self) -> dict[str, Any]:
        return {"reasoning_effort": "none"}

    def results(self, ids: list[str], text: str) -> list[Any]:
        return [{"role": "tool", "tool_call_id": each, "content": text} for each in ids]

    def send(self, body: dict[str, Any], stream: bool) -> Turn:
        if stream:
            with self.client.chat.completions.stream(**body, stream_options={"include_usage": True}) as events:
                events.until_done()
                completion = events.current_completion_snapshot
        else:
            completion = self.client.chat.completions.create(**body)
        (choice,) = completion.choices
        calls = choice.message.tool_calls or []
        assert choice.finish_reason in ("length", "tool_calls" if calls else "stop")
        return Turn(
            reasoning=getattr(choice.message, "reasoning_content", ""),
            text=choice.message.content or "",
            calls=[(call.function.name, load(call.function.arguments)) for call in calls],
            ids=[call.id for call in calls],
            is_cut_off=choice.finish_reason == "length",
            prompt_tokens=completion.usage.prompt_tokens,
            cached_tokens=completion.usage.prompt_tokens_details.cached_tokens,
            output_tokens=completion.usage.completion_tokens,
            history=[choice.message.to_dict()],
        )


class Responses(Vendor):
    path = "/v1/responses"
    count_path = f"{path}/input_tokens"
    messages_field = "input"
    limit_field = "max_output_tokens"
    heartbeat = "response.in_progress"
    image = {"type": "input_image", "image_url": "data:image/png;base64,AAAA"}

    def tool(self, name: str, schema: Any) -> Any:
        return {"type": "function", "name": name, "parameters": schema}

    def choose(self, choice: str, parallel: bool = True) -> dict[str, Any]:
        named = {"type": "function", "name": choice}
        return {
            "tool_choice": choice if choice in ("auto", "none", "required") else named,
            "parallel_tool_calls": parallel,
        }

    def format(self, schema: Any) -> dict[str, Any]:
        return {"text": {"format": {"type": "json_schema", "name": "answer", "schema": schema}}}

    def no_reasoning(self) -> dict[str, Any]:
        return {"reasoning": {"effort": "none"}}

    def results(self, ids: list[str], text: str) -> list[Any]:
        return [{"type": "function_call_output", "call_id": each, "output": text} for each in ids]

    def send(self, body: dict[str, Any], stream: bool) -> Turn:
        if stream:
            with self.client.responses.stream(**body) as events:
                *_, last = events
            response = last.response
            assert last.type == f"response.{response.status}"
        else:
            response = self.client.responses.create(**body)
        calls = [item for item in response.output if item.type == "function_call"]
        return Turn(
            reasoning="".join(item.content[0].text for item in response.output if item.type == "reasoning"),
            text=response.output_text,
            calls=[(call.name, load(call.arguments)) for call in calls],
            ids=[call.call_id for call in calls],
            is_cut_off=response.status == "incomplete",
            prompt_tokens=response.usage.input_tokens,
            cached_tokens=response.usage.input_tokens_details.cached_tokens,
            output_tokens=response.usage.output_tokens,
            history=[item.to_dict(warnings=False) for item in response.output],
        )


class Messages(Vendor):
    path = "/v1/messages"
    count_path = f"{path}/count_tokens"
    heartbeat = "ping"
    image = {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": "AAAA"}}
    sdk = anthropic

    def __init__(self, server: Server, key: str = "none") -> None:
        self.server = server
        self.client = server.anthropic.with_options(api_key=key)

    def tool(self, name: str, schema: Any) -> Any:
        return {"name": name, "input_schema": schema}

    def choose(self, choice: str, parallel: bool = True) -> dict[str, Any]:
        kind = {"auto": "auto", "none": "none", "required": "any"}.get(choice, "tool")
        return {"tool_choice": {"type": kind, "name": choice, "disable_parallel_tool_use": not parallel}}

    def format(self, schema: Any) -> dict[str, Any]:
        return {"output_config": {"format": {"type": "json_schema", "schema": schema}}}

    def no_reasoning(self) -> dict[str, Any]:
        return {"thinking": {"type": "disabled"}}

    def results(self, ids: list[str], text: str) -> list[Any]:
        blocks = [{"type": "tool_result", "tool_use_id": each, "content": text} for each in ids]
        return [{"role": "user", "content": blocks}]

    def send(self, body: dict[str, Any], stream: bool) -> Turn:
        if stream:
            with self.client.messages.stream(**body, max_tokens=32000) as events:
                message = events.get_final_message()
        else:
            message = self.client.messages.create(**body, max_tokens=32000)
        calls = [block for block in message.content if block.type == "tool_use"]
        assert message.stop_reason in ("max_tokens", "tool_use" if calls else "end_turn")
        usage = message.usage
        return Turn(
            reasoning="".join(block.thinking for block in message.content if block.type == "thinking"),
            text="".join(block.text for block in message.content if block.type == "text"),
            calls=[(call.name, call.input) for call in calls],
            ids=[call.id for call in calls],
            is_cut_off=message.stop_reason == "max_tokens",
            prompt_tokens=usage.input_tokens + usage.cache_read_input_tokens + usage.cache_creation_input_tokens,
            cached_tokens=usage.cache_read_input_tokens,
            output_tokens=usage.output_tokens,
            history=[{"role": "assistant", "content": [block.to_dict() for block in message.content]}],
        )
