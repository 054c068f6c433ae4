"""Starts scripted_server_driver, and talks to it."""

import json
import socket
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
    def __init__(self, build: Path, loading: bool = False, **settings: object) -> None:
        super().__init__(
            [str(build / "scripted_server_driver"), *(f"{name}={value}" for name, value in settings.items())]
        )
        self.use_url(self.read_line())
        if not loading:
            self.finish_loading()

    def read_line(self) -> str:
        assert self.process.stdout
        line: str = self.process.stdout.readline()
        assert line, self.log()
        return line.strip()

    def finish_loading(self) -> None:
        print(file=self.process.stdin, flush=True)
        assert self.read_line() == "ready"
