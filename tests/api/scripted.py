"""Starts scripted_server_driver, and talks to it."""

import json
import socket
import tempfile
from http.client import HTTPResponse
from pathlib import Path
from typing import Any

from support.server_process import ServerProcess

# The tokens above the 256 bytes.
BEGIN_TEXT, BEGIN_TURN, END_TURN, THINK, EMOJI_START, EMOJI_END, HELLO, WORLD = range(256, 264)
VOCABULARY_SIZE = 264
BROKEN = -1


def script(*parts: int | str | bytes) -> str:
    """A prompt to which the reply is these tokens. Text is played one byte a token."""
    tokens: list[int] = []
    for part in parts:
        tokens += [part] if isinstance(part, int) else part.encode() if isinstance(part, str) else part
    return f"[[{' '.join(map(str, tokens))}]]"


def user(content: object) -> list[dict[str, object]]:
    return [{"role": "user", "content": content}]


def request_bytes(path: str, body: object, version: str = "1.1") -> bytes:
    text = json.dumps(body).encode()
    return f"POST {path} HTTP/{version}\r\nHost: test\r\nContent-Length: {len(text)}\r\n\r\n".encode() + text


def read_reply(connection: socket.socket) -> tuple[int, Any]:
    reply = HTTPResponse(connection)
    reply.begin()
    return reply.status, json.loads(reply.read())


class Server(ServerProcess):
    """Settings of note: `template` (its text), `vocabulary` (a tokenizer.json's path), `control` and `user_defined`
    (lists of tokens to add), `eos` (a token), `context` and `key`."""

    def __init__(self, build: Path, loading: bool = False, **settings: object) -> None:
        self.playlist = tempfile.TemporaryDirectory()
        self.replies_path = Path(self.playlist.name) / "replies"
        self.replies_path.touch()
        words = [
            f"{name}={json.dumps(value) if isinstance(value, list) else value}"
            for name, value in (settings | {"folder": self.playlist.name}).items()
        ]
        super().__init__([str(build / "scripted_server_driver"), *words])
        self.use_url(self.read_line())
        if not loading:
            self.finish_loading()

    def __exit__(self, *details: object) -> None:
        with self.playlist:
            super().__exit__(*details)

    def play(self, *replies: str | list[str | int], when: str = "") -> None:
        """Each of the next requests whose prompt holds `when` gets one of these, and then the end token. A reply is a
        text, or a list of token ids and of texts that are tokenized one by one."""
        entries = [{"when": when, "say": [reply] if isinstance(reply, str) else reply} for reply in replies]
        with self.replies_path.open("a") as file:
            file.write("".join(json.dumps(entry) + "\n" for entry in entries))

    def prompts(self) -> list[str]:
        """The prompts that have taken a reply from `play`."""
        with (Path(self.playlist.name) / "prompts").open(encoding="utf-8") as lines:
            return [json.loads(line) for line in lines]

    def read_line(self) -> str:
        assert self.process.stdout
        line: str = self.process.stdout.readline()
        assert line, self.log()
        return line.strip()

    def finish_loading(self) -> None:
        print(file=self.process.stdin, flush=True)
        assert self.read_line() == "ready"
