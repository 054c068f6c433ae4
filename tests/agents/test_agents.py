"""Codex and Claude Code edit a file through the real server, whose model is a script, and never miss the cache.

BRASA_AGENTS names a folder into which pip has installed openai-codex-cli-bin and claude-agent-sdk.
"""

import json
import os
import re
import subprocess
from pathlib import Path

import pytest
from api.scripted import HELLO, WORLD
from chat.histories import ALL_TEMPLATES, TEMPLATES, serve

AGENTS = os.environ.get("BRASA_AGENTS")
DOCS = (Path(__file__).parents[2] / "docs" / "clients.md").read_text(encoding="utf-8")
BROKEN = "def add(a, b):\n    return a - b\n"
FIXED = "def add(a, b):\n    return a + b\n"
PIXEL = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg=="

pytestmark = pytest.mark.skipif(not AGENTS, reason="BRASA_AGENTS is not set")
qwen_templates = pytest.mark.parametrize(
    "template",
    [path for path in ALL_TEMPLATES if path.stem in ("xml", "hermes", "Qwen3.5", "Qwen3", "Qwen3-Coder")],
    ids=lambda path: path.stem,
)


class Session:
    """A scripted model, an empty home folder and a project with a fault in it."""

    def __init__(self, server, template, folder):
        self.server, self.source = server, template.read_text(encoding="utf-8")
        self.home, self.project = folder / "home", folder / "project"
        self.home.mkdir()
        self.project.mkdir()
        (self.project / "add.py").write_text(BROKEN)
        self.replies = []

    def documented(self, client):
        """The first block under the client's heading, for this server."""
        block = re.search(rf"^## {client}\n.*?^```\w*\n(.*?)^```", DOCS, re.DOTALL | re.MULTILINE)[1]
        return block.replace("http://127.0.0.1:8080", self.server.url).replace("131072", "262144")

    def call(self, name, **arguments):
        if "<function=" not in self.source:
            compact = json.dumps(arguments, separators=(",", ":"))
            return f'<tool_call>\n{{"name": "{name}", "arguments": {compact}}}\n</tool_call>'
        values = {key: value if isinstance(value, str) else json.dumps(value) for key, value in arguments.items()}
        parameters = "".join(f"<parameter={key}>\n{value}\n</parameter>\n" for key, value in values.items())
        return f"<tool_call>\n<function={name}>\n{parameters}</function>\n</tool_call>"

    def say(self, *lines):
        """Adds a reply, which starts with tokens that the tokenizer would not choose."""
        opening = "<think>\n" if "<function=" not in self.source else ""
        closing = ".\n</think>\n\n" if "</think>" in self.source else ".\n\n"
        self.server.play([opening, HELLO, WORLD, closing + "\n".join(lines)])
        self.replies.append(f"{opening}Hello world{closing}" + "\n".join(lines))

    def claude_code(self, *arguments, stdin=""):
        environment = dict(re.findall(r"(\w+)=(\S+)", self.documented("Claude Code")))
        return self.run([Path(AGENTS) / "claude_agent_sdk/_bundled/claude", "-p", *arguments], stdin, **environment)

    def codex(self, *arguments):
        (self.home / ".codex").mkdir(exist_ok=True)
        (self.home / ".codex/config.toml").write_text(self.documented("Codex"))
        return self.run([Path(AGENTS) / "codex_cli_bin/bin/codex", "exec", "--skip-git-repo-check", *arguments])

    def run(self, command, stdin="", **environment):
        environment |= {"HOME": str(self.home), "PATH": os.environ["PATH"]}
        done = subprocess.run(
            command, cwd=self.project, env=environment, input=stdin, capture_output=True, text=True, timeout=300
        )
        assert done.returncode == 0, done.stdout + done.stderr + self.server.log()
        return done.stdout

    def check_cache(self):
        """Each prompt goes on from the last one and its reply, and no token was computed twice."""
        prompts = self.server.prompts()
        assert len(prompts) == len(self.replies)
        for prompt, reply, following in zip(prompts, self.replies, prompts[1:], strict=False):
            assert following.startswith(prompt + reply)

        def size(text):
            return len(self.server.ask("/tokenize", {"content": text})["tokens"])

        metrics = self.server.exchange("/metrics")[1]
        computed = float(re.search(r"^llamacpp:prompt_tokens_total (\S+)", metrics, re.MULTILINE)[1])
        assert computed == size(prompts[-1]) - sum(map(size, self.replies[:-1]))


@pytest.fixture
def template():
    return TEMPLATES / "xml.jinja"


@pytest.fixture
def session(build, template, tmp_path):
    with serve(build, template, context=262144) as server:
        yield Session(server, template, tmp_path)


@qwen_templates
def test_codex(session):
    session.say(session.call("exec_command", cmd="ls"), session.call("exec_command", cmd="cat add.py"))
    session.say("It subtracts.", session.call("exec_command", yield_time_ms=5000, cmd="sed -i 's/a - b/a + b/' add.py"))
    session.say(session.call("exec_command", cmd="grep -c 'a + b' add.py | sed 's/^/matches: /'"))
    session.say("It adds now.")

    output = session.codex("--sandbox", "workspace-write", "Fix add.py.")
    assert "It adds now." in output
    assert (session.project / "add.py").read_text() == FIXED
    assert "return a - b" in session.server.prompts()[1] and "matches: 1" in session.server.prompts()[3]
    session.check_cache()


@qwen_templates
def test_claude_code(session):
    path, notes = str(session.project / "add.py"), session.project / "notes.txt"
    call = session.call
    # Claude Code sends these back with their keys reordered, a default added, spaces cut and the cd removed.
    session.say(call("Bash", description="List", command=f"cd {session.project} && ls"), call("Read", file_path=path))
    session.say("It subtracts.", call("Edit", new_string="a + b", old_string="a - b", file_path=path))
    session.say(call("Write", content="Fixed.  \nSee add.py.\n", file_path=str(notes)))
    session.say(call("ToolSearch", query="select:NotebookEdit"))
    session.say("It adds now.")

    output = session.claude_code("Fix add.py.", "--permission-mode", "acceptEdits")
    assert "It adds now." in output
    assert (session.project / "add.py").read_text() == FIXED and notes.read_text().startswith("Fixed.")
    prompts = session.server.prompts()
    assert "return a - b" in prompts[1] and "billing-header" not in prompts[0]
    assert "notebook_path" not in prompts[-2] and "notebook_path" in prompts[-1]
    session.check_cache()


def test_codex_starts_a_sub_agent(session):
    session.server.play("</think>It subtracts.", when="user\nRead add.py.")
    session.say(session.call("multi_agent_v1__spawn_agent", message="Read add.py."))
    session.say(session.call("exec_command", cmd="sleep 3"))
    session.say("It is started.")
    session.codex("Delegate.")
    assert any("user\nRead add.py." in prompt for prompt in session.server.prompts())


def test_claude_code_goes_on_after_a_refused_image(session):
    image = {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": PIXEL}}
    line = json.dumps({"type": "user", "message": {"role": "user", "content": [image]}})
    session.say("I cannot see it.")
    session.say("Going on.")
    session.claude_code("--input-format", "stream-json", "--output-format", "stream-json", "--verbose", stdin=line)
    assert "image input is not supported" in session.server.prompts()[0]
    assert "Going on." in session.claude_code("--continue", "Never mind.")
