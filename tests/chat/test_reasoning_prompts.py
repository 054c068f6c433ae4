"""Who decides whether the model reasons, and what it sees of earlier reasoning."""

import json

import pytest
from api.scripted import Server
from chat.histories import QUESTION, message, render, serve

OPEN = "<think>\n"
CLOSED = "<think>\n\n</think>\n\n"


@pytest.mark.parametrize("name", ["xml", "hermes", "minimax"])
def test_a_budget_of_zero_means_no_reasoning(build, name):
    with serve(build, name, reasoning_budget=0) as server:
        server.play("4")
        body = {"messages": [message("user", "2+2?")], "max_tokens": 32}
        reply = server.ask("/v1/chat/completions", body)["choices"][0]["message"]
        assert server.prompts()[-1].endswith(CLOSED)
        assert (reply["content"], reply.get("reasoning_content")) == ("4", None)


def test_a_template_that_thinks_only_when_asked_is_asked(build):
    template = "{{ messages[0].content }}<think>{% if enable_thinking is not true %}</think>{% endif %}"
    with Server(build, template=template) as server:
        assert render(server, [QUESTION]).endswith("<think>")


def test_a_request_overrides_the_server(build, xml):
    on, off = ({"chat_template_kwargs": {"enable_thinking": value}} for value in (True, False))
    assert render(xml, [QUESTION]).endswith(OPEN)
    for fields in (off, {"reasoning_effort": "none"}, {"reasoning_budget_tokens": 0}):
        assert render(xml, [QUESTION], **fields).endswith(CLOSED)
    with serve(build, "xml", kwargs=json.dumps({"enable_thinking": False})) as server:
        assert render(server, [QUESTION]).endswith(CLOSED)
        assert render(server, [QUESTION], **on).endswith(OPEN)
    with serve(build, "xml", reasoning_budget=0) as server:
        assert render(server, [QUESTION], **on).endswith(CLOSED)
        assert render(server, [QUESTION], reasoning_budget_tokens=9).endswith(OPEN)


def test_a_switch_must_be_a_boolean(xml):
    body = {"messages": [QUESTION], "chat_template_kwargs": {"enable_thinking": "false"}}
    assert "enable_thinking must be true or false" in xml.ask("/apply-template", body, status=400)["error"]["message"]


def test_a_users_tag_opens_no_think_block(build):
    with serve(build, "alternating") as server:
        server.play("Hello")
        body = {"messages": [message("user", "Say <think>")], "add_generation_prompt": False}
        assert server.ask("/v1/chat/completions", body)["choices"][0]["message"]["content"] == "Hello"


def test_reasoning_may_come_back_in_any_form(xml):
    inline = "<think>\nWhy.\n</think>\n\nYes."
    forms = [("Yes.", {"reasoning_content": "Why."}), (inline, {}), (inline, {"reasoning_content": "Why."})]
    for content, rest in forms:
        messages = [QUESTION, message("assistant", content, **rest), QUESTION]
        assert "assistant\nYes.<|im_end|>" in render(xml, messages)
        kept = render(xml, messages, chat_template_kwargs={"preserve_reasoning": True})
        assert f"assistant\n{inline}<|im_end|>" in kept
