"""/infill, and the limits that editors send with it."""

import pytest
from api.scripted import Server, script

QWEN = ["<|fim_prefix|>", "<|fim_suffix|>", "<|fim_middle|>", "<|repo_name|>", "<|file_sep|>"]
FILE = {"input_prefix": "def f(", "prompt": "a, ", "input_suffix": "):\n"}


@pytest.fixture(scope="module")
def server(build):
    with Server(build, control=QWEN) as running:
        yield running


def prompt_of(server, **body):
    return server.ask("/infill", FILE | body)["prompt"]


def test_the_order_is_llama_servers(server):
    assert prompt_of(server, input_extra=[{"filename": "a.py", "text": "A\n"}, {"text": "B\n"}]) == (
        "<|repo_name|>myproject\n<|file_sep|>a.py\nA\n<|file_sep|>tmp\nB\n<|file_sep|>filename\n"
        "<|fim_prefix|>def f(a, <|fim_suffix|>):\n<|fim_middle|>"
    )


def test_a_model_without_repository_tokens(build):
    with Server(build, control=["<fim_prefix>", "<fim_suffix>", "<fim_middle>"], bos=1) as server:
        assert prompt_of(server, input_extra=[{"text": "A"}]) == (
            "<|begin|>\n\n--- snippet ---\n\nA<fim_prefix>def f(a, <fim_suffix>):\n<fim_middle>"
        )


def test_what_is_far_from_the_cursor_goes_first(server):
    far = "x" * 5000
    prompt = prompt_of(server, input_prefix=far + "<", input_suffix=">" + far, input_extra=[{"text": far + "!"}])
    extra, rest = prompt.split("<|fim_prefix|>")
    # Of the context, an eighth is for the reply and 2,049 tokens for the current file.
    assert extra == "x" * (4096 - 512 - 2049 - 11) + "!<|file_sep|>filename\n"
    assert rest == "x" * 1535 + "<a, <|fim_suffix|>>" + "x" * (512 - 2 - 3 - 1) + "<|fim_middle|>"


@pytest.mark.parametrize("field", FILE)
def test_a_file_that_quotes_a_marker_stays_text(server, field):
    def size(text):
        return server.ask("/infill", FILE | {field: text})["tokens_evaluated"]

    assert size("<|fim_middle|>") == size("x" * len("<|fim_middle|>"))


@pytest.mark.parametrize(
    ("change", "field"),
    [
        ({"input_prefix": None}, "input_prefix"),
        ({"input_suffix": 5}, "input_suffix"),
        ({"prompt": [1]}, "prompt"),
        ({"prompt": "x" * 5000}, "prompt"),
        ({"input_extra": {}}, "input_extra"),
        ({"input_extra": [{"filename": "a"}]}, "input_extra[0].text"),
        ({"input_extra": [{"filename": 1, "text": ""}]}, "input_extra[0].filename"),
    ],
)
def test_a_bad_request_names_its_field(server, change, field):
    assert server.ask("/infill", FILE | change, 400)["error"]["param"] == field


def test_a_model_that_cannot_fill_in(build):
    with Server(build) as server:
        assert server.ask("/infill", FILE, 501)["error"]["type"] == "not_supported_error"


@pytest.mark.parametrize(
    ("indent", "content", "reason"),
    [
        (0, "a\n\t b\n\n  c\n d\ne", "eos"),
        (1, "a\n\t b\n\n  c\n d\n", "limit"),
        (2, "a\n\t b\n\n  c\n ", "limit"),
    ],
)
def test_a_completion_ends_with_its_block(server, indent, content, reason):
    body = {"prompt": script("a\n\t b\n\n  c\n d\ne"), "n_indent": indent}
    reply = server.ask("/completion", body)
    assert (reply["content"], reply["stop_type"]) == (content, reason)
    assert "".join(event["content"] for event in server.events("/completion", body)) == content


def test_a_late_completion_ends_with_its_line(build):
    with Server(build, pass_ms=5) as server:
        for limit, content in ((1, "one\n"), (600_000, "one\ntwo")):
            body = {"prompt": script("one\ntwo"), "t_max_predict_ms": limit}
            assert server.ask("/completion", body)["content"] == content
