#!/usr/bin/env python3
"""Time coding-agent work on OpenAI-compatible servers, side by side.

    agents.py "peer=llama-server -m M -c 65536 --port {port}" "brasa=brasa -m M -c 65536 --port {port}"

Sizes, sharing and concurrency follow OpenCode's. Every server gets the same requests
and must produce the same number of tokens. The history is scripted, so any model will do, and drafting gains nothing.
Each scenario starts a new server with an empty home folder. Ratios are the first server's time over each one's.

    solo     one agent: a title request beside its first step, eight tool steps, a follow-up, two more steps
    team     a parent starts four sub-agents at once, waits for their three steps each, then goes on
    resume   after a server restart: the same conversation goes on, then a new one starts in another folder
"""

import argparse
import json
import os
import random
import shlex
import socket
import statistics
import subprocess
import sysconfig
import tempfile
import time
import urllib.error
import urllib.request
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from http.client import HTTPResponse
from itertools import pairwise
from pathlib import Path
from pydoc_data.topics import topics
from typing import Any

Json = dict[str, Any]

TOOL_NAMES = ["bash", "edit", "glob", "grep", "list", "read", "skill", "task", "todo", "write"]
PARENT_ONLY_TOOLS = ("task", "todo")
TOOL_CHARACTERS = 1900
SYSTEM_CHARACTERS = 9000
RESULT_CHARACTERS = (800, 4800)
REPLY_TOKENS = (48, 160)


@dataclass
class Reply:
    prompt_tokens: int
    cached_tokens: int
    output_tokens: int
    first_token_s: float
    longest_pause_s: float


class Text:
    """Seeded cuts of real prose and code: Python's own manual and standard library."""

    def __init__(self, seed: str, scale: float) -> None:
        self.random = random.Random(seed)
        self.scale = scale

    def prose(self, characters: int) -> str:
        return self._cut(" ".join("".join(topics[name] for name in sorted(topics)).split()), characters)

    def code(self) -> tuple[str, str]:
        files = sorted(path for path in Path(sysconfig.get_path("stdlib")).glob("*.py") if path.stat().st_size > 20000)
        path = self.random.choice(files)
        return path.name, self._cut(path.read_text("utf-8"), self.random.randint(*RESULT_CHARACTERS))

    def reply_tokens(self) -> int:
        return max(4, round(self.random.randint(*REPLY_TOKENS) * self.scale))

    def _cut(self, text: str, characters: int) -> str:
        length = round(characters * self.scale)
        start = self.random.randrange(len(text) - length)
        return text[start : start + length].strip()


class Server:
    def __init__(self, command: str, home: Path) -> None:
        self.command, self.home = command, home
        self.replies: list[Reply] = []

    def start(self) -> None:
        with socket.socket() as probe:
            probe.bind(("127.0.0.1", 0))
            port = probe.getsockname()[1]
        self.url = f"http://127.0.0.1:{port}"
        log = self.home / "server.log"
        with log.open("a") as output:
            self.process = subprocess.Popen(
                shlex.split(self.command.replace("{port}", str(port))),
                env=os.environ | {"HOME": str(self.home), "XDG_CACHE_HOME": str(self.home / ".cache")},
                stdout=output,
                stderr=subprocess.STDOUT,
            )
        deadline = time.monotonic() + 600
        while self.process.poll() is None and time.monotonic() < deadline:
            try:
                urllib.request.urlopen(f"{self.url}/health", timeout=5).close()
                return
            except OSError:
                time.sleep(0.05)
        raise SystemExit(f"{self.command} did not start:\n{log.read_text(errors='replace')[-2000:]}")

    def stop(self) -> None:
        self.process.terminate()
        try:
            self.process.wait(60)
        except subprocess.TimeoutExpired:
            self.process.kill()

    def post(self, path: str, body: Json) -> HTTPResponse:
        request = urllib.request.Request(
            self.url + path, json.dumps(body).encode(), {"Content-Type": "application/json"}
        )
        reply: HTTPResponse = urllib.request.urlopen(request, timeout=3600)
        return reply

    def chat(self, request: Json) -> None:
        options = {"stream": True, "stream_options": {"include_usage": True}, "ignore_eos": True, "temperature": 1.0}
        sent, arrivals = time.monotonic(), []
        last: Json = {}
        try:
            with self.post("/v1/chat/completions", request | options | {"model": "model"}) as stream:
                for line in stream:
                    if line.startswith(b"data: {"):
                        last = json.loads(line[6:])
                        delta = last["choices"][0]["delta"] if last.get("choices") else {}
                        if any(delta.get(field) for field in ("content", "reasoning_content", "tool_calls")):
                            arrivals.append(time.monotonic())
        except urllib.error.HTTPError as error:
            raise SystemExit(f"{self.command} answered {error.code}: {error.read()[:500]!r}") from error
        usage = last.get("usage") or {}
        if usage.get("completion_tokens") != request["max_tokens"] or not arrivals:
            raise SystemExit(f"{self.command} was asked for {request['max_tokens']} tokens and ended with {last}")
        computed = last.get("timings", {}).get("prompt_n", usage["prompt_tokens"])
        cached = usage.get("prompt_tokens_details", {}).get("cached_tokens", usage["prompt_tokens"] - computed)
        pause = max((later - earlier for earlier, later in pairwise(arrivals)), default=0.0)
        self.replies.append(
            Reply(usage["prompt_tokens"], cached, usage["completion_tokens"], arrivals[0] - sent, pause)
        )


@contextmanager
def running(command: str) -> Iterator[Server]:
    """A new server, with an empty home folder."""
    with tempfile.TemporaryDirectory() as home:
        server = Server(command, Path(home))
        server.start()
        try:
            yield server
        finally:
            server.stop()


class Agent:
    """One conversation. A step asks the server for a reply, then appends a scripted tool call and its result."""

    def __init__(self, server: Server, seed: int, scale: float, name: str, folder: str = "/home/user/shop") -> None:
        shared = Text(str(seed), scale)
        self.server, self.text = server, Text(f"{seed} {name}", scale)
        tools = [self._tool(tool, shared) for tool in TOOL_NAMES]
        self.tools = [tool for tool in tools if name == "parent" or tool["function"]["name"] not in PARENT_ONLY_TOOLS]
        system = f"{shared.prose(SYSTEM_CHARACTERS)}\nWorking directory: {folder}\n{shared.prose(900)}"
        self.messages: list[Json] = [{"role": "system", "content": system}]
        self.ask()

    def ask(self) -> None:
        self.messages.append({"role": "user", "content": self.text.prose(500)})

    def step(self, count: int = 1) -> None:
        for _ in range(count):
            self._generate()
            path, content = self.text.code()
            call_id = f"call_{len(self.messages)}"
            function = {"name": "read", "arguments": json.dumps({"path": path}, separators=(",", ":"))}
            calls = [{"id": call_id, "type": "function", "function": function}]
            thought = self.text.prose(200)
            self.messages.append(
                {"role": "assistant", "content": "", "reasoning_content": thought, "tool_calls": calls}
            )
            self.messages.append({"role": "tool", "tool_call_id": call_id, "content": content})

    def answer(self) -> None:
        self._generate()
        self.messages.append({"role": "assistant", "content": self.text.prose(400)})

    def _generate(self) -> None:
        self.server.chat({"messages": self.messages, "tools": self.tools, "max_tokens": self.text.reply_tokens()})

    @staticmethod
    def _tool(name: str, text: Text) -> Json:
        path = {"type": "string", "description": text.prose(100)}
        parameters = {"type": "object", "properties": {"path": path}, "required": ["path"]}
        function = {"name": name, "description": text.prose(TOOL_CHARACTERS), "parameters": parameters}
        return {"type": "function", "function": function}


def together(*jobs: Callable[[], None]) -> None:
    with ThreadPoolExecutor(len(jobs)) as pool:
        for future in [pool.submit(job) for job in jobs]:
            future.result()


def solo(server: Server, seed: int, scale: float) -> float:
    agent, text = Agent(server, seed, scale, "parent"), Text(f"{seed} title", scale)
    title = {"messages": [{"role": "system", "content": text.prose(2000)}, agent.messages[1]], "max_tokens": 16}
    start = time.monotonic()
    together(lambda: server.chat(title), agent.step)
    agent.step(7)
    agent.answer()
    agent.ask()
    agent.step(2)
    return time.monotonic() - start


def team(server: Server, seed: int, scale: float) -> float:
    parent = Agent(server, seed, scale, "parent")
    helpers = [Agent(server, seed, scale, f"helper {index}") for index in range(4)]
    start = time.monotonic()
    parent.step(2)
    together(*(lambda helper=helper: helper.step(3) for helper in helpers))
    parent.step(2)
    return time.monotonic() - start


def resume(server: Server, seed: int, scale: float) -> float:
    agent = Agent(server, seed, scale, "parent")
    agent.step(3)
    server.stop()
    server.replies.clear()
    start = time.monotonic()
    server.start()
    agent.step()
    Agent(server, seed, scale, "parent", folder="/home/user/blog").step()
    return time.monotonic() - start


SCENARIOS = {"solo": solo, "team": team, "resume": resume}


def measure(scenario: str, command: str, seed: int, scale: float) -> Json:
    with running(command) as server:
        seconds = SCENARIOS[scenario](server, seed, scale)
    replies = server.replies
    return {
        "seconds": seconds,
        "prompt_tokens": sum(reply.prompt_tokens for reply in replies),
        "computed_tokens": sum(reply.prompt_tokens - reply.cached_tokens for reply in replies),
        "output_tokens": sum(reply.output_tokens for reply in replies),
        "first_token_s": statistics.median(reply.first_token_s for reply in replies),
        "longest_pause_s": max(reply.longest_pause_s for reply in replies),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("servers", nargs="+", metavar="NAME=COMMAND", help="{port} in a command is replaced")
    parser.add_argument("--scenario", action="append", choices=SCENARIOS, help="default: all")
    parser.add_argument("--scale", type=float, default=1.0, help="multiplies every length; 1 is the real size")
    parser.add_argument("--seed", type=int, default=0, help="chooses the texts and lengths")
    parser.add_argument("--rounds", type=int, default=1, help="alternate the servers this often; the best time counts")
    parser.add_argument("--json", type=Path, help="also write the figures here")
    args = parser.parse_args()

    commands = dict(server.split("=", 1) for server in args.servers)
    results: Json = {}
    print("| scenario | server | seconds | ratio | prompt | computed | output | median first token | longest pause |")
    print("|---" * 9 + "|")
    for scenario in args.scenario or SCENARIOS:
        rounds = [
            {name: measure(scenario, command, args.seed, args.scale) for name, command in commands.items()}
            for _ in range(args.rounds)
        ]
        best = results[scenario] = {
            name: min((r[name] for r in rounds), key=lambda m: m["seconds"]) for name in commands
        }
        baseline = next(iter(best.values()))["seconds"]
        for name, m in best.items():
            print(
                f"| {scenario} | {name} | {m['seconds']:.1f} | {baseline / m['seconds']:.2f}x | {m['prompt_tokens']} "
                f"| {m['computed_tokens']} | {m['output_tokens']} | {m['first_token_s']:.1f} s "
                f"| {m['longest_pause_s']:.1f} s |",
                flush=True,
            )
    if args.json:
        args.json.write_text(json.dumps(results, indent=2))


if __name__ == "__main__":
    main()
