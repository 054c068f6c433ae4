"""The chat flags, and remembered turns, through the real binary."""

import pytest
from chat.histories import QUESTION, SYSTEM, TEMPLATES, message, render, result, tool

THINKING = ["--chat-template-file", TEMPLATES / "xml.jinja"]
CLOSED = "<think>\n\n</think>\n\n"
ANSWER = message("assistant", "Yes.", reasoning_content="Why.")


@pytest.mark.parametrize(
    ("flags", "messages", "ending"),
    [
        ([*THINKING, "--jinja", "--reasoning", "auto"], [QUESTION], "assistant\n<think>\n"),
        ([*THINKING, "--reasoning", "off"], [QUESTION], CLOSED),
        ([*THINKING, "--reasoning-budget", 0], [QUESTION], CLOSED),
        ([*THINKING, "--chat-template-kwargs", '{"enable_thinking": false}'], [QUESTION], CLOSED),
        ([*THINKING, "--no-prefill-assistant"], [QUESTION, ANSWER], "Yes.<|im_end|>\n<|im_start|>assistant\n<think>\n"),
        (["--chat-template", "{{ preserve_thinking }}", "--reasoning-preserve"], [QUESTION], "True"),
        (["--chat-template", "llama3"], [QUESTION], "?<|eot_id|><|start_header_id|>assistant<|end_header_id|>\n\n"),
    ],
)
def test_flags_shape_the_prompt(brasa, tiny, flags, messages, ending):
    with brasa.serve("-m", tiny["qwen3"], "-c", 512, *flags) as server:
        assert render(server, messages).endswith(ending)


def test_flags_limit_and_place_the_reasoning(brasa, tiny):
    flags = ["--reasoning-budget", 3, "--reasoning-budget-message", "Enough.", "--reasoning-format", "none"]
    with brasa.serve("-m", tiny["qwen3"], "-c", 512, *THINKING, *flags) as server:
        reply = server.ask("/v1/chat/completions", {"messages": [QUESTION], "max_tokens": 40, "temperature": 0})
        text = reply["choices"][0]["message"]["content"]
        assert text.startswith("<think>") and "Enough." in text.partition("</think>")[0] and "</think>" in text


def test_a_generated_turn_is_cached_after_a_restart(brasa, tiny):
    """Random weights under a grammar write a call in tokens that the tokenizer would not choose."""
    command = ["-m", tiny["qwen35"], "-c", 8192, "--chat-template", "chatml"]
    messages = [{**SYSTEM, "content": "Keep to the rules. " * 300}, QUESTION]
    tools = [tool("interesting_then_another_thing")]
    body = {"tools": tools, "tool_choice": "required", "parallel_tool_calls": False, "seed": 1, "temperature": 2}

    def ask(server):
        return server.ask("/v1/chat/completions", {"messages": messages, **body})

    def cached():
        with brasa.serve(*command) as server:
            return ask(server)["usage"]["prompt_tokens_details"]["cached_tokens"]

    with brasa.serve(*command) as server:
        for _ in range(3):
            reply = ask(server)
            turn = reply["choices"][0]["message"]
            messages += [turn, result(turn["tool_calls"][0]["id"], "Go on.")]
    last_header = reply["usage"]["prompt_tokens"] - 1
    turns = brasa.cache / "prompts" / "generated.turns"
    assert cached() >= last_header
    turns.unlink()
    assert cached() < last_header

    assert turns.exists()
    brasa.output("cache", "clear")
    assert not turns.exists()
