"""Starts scripted_server_driver, and talks to it."""

import json
import socket
import subprocess
import tempfile
import time
from contextlib import closing
from http.client import HTTPConnection, HTTPResponse
from pathlib import Path
from typing import Any, Self

import openai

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


class Server:
    """Leaving its `with` block checks that it stops cleanly."""

    def __init__(self, build: Path, loading: bool = False, **settings: object) -> None:
        self.folder = tempfile.TemporaryDirectory()
        self.log_path = Path(self.folder.name) / "log"
        command = [str(build / "scripted_server_driver"), *(f"{name}={value}" for name, value in settings.items())]
        with self.log_path.open("w") as log:
            self.process = subprocess.Popen(
                command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=log, text=True
            )
        self.url = self.read_line()
        self.port = int(self.url.rpartition(":")[2])
        # Strict validation holds every reply to the types of OpenAI's specification.
        self.client = openai.OpenAI(
            base_url=f"{self.url}/v1", api_key="none", max_retries=0, timeout=30, _strict_response_validation=True
        )
        if not loading:
            self.finish_loading()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.client.close()
        self.process.terminate()
        with self.folder, self.process:
            try:
                assert self.process.wait(20) == 0, self.log()
            finally:
                self.process.kill()

    def read_line(self) -> str:
        assert self.process.stdout
        line: str = self.process.stdout.readline()
        assert line, self.log()
        return line.strip()

    def finish_loading(self) -> None:
        print(file=self.process.stdin, flush=True)
        assert self.read_line() == "ready"

    def log(self) -> str:
        return self.log_path.read_text()

    def wait_for_log(self, text: str, count: int = 1) -> list[str]:
        """Returns the lines that hold the text, once there are enough."""
        deadline = time.monotonic() + 20
        while len(lines := [line for line in self.log().splitlines() if text in line]) < count:
            assert time.monotonic() < deadline, self.log()
            time.sleep(0.01)
        return lines

    def connect(self) -> socket.socket:
        return socket.create_connection(("127.0.0.1", self.port), timeout=30)

    def exchange(
        self, path: str, body: object = None, headers: dict[str, str] | None = None
    ) -> tuple[HTTPResponse, str]:
        """A GET, or a POST if there is a body. The reply must be UTF-8."""
        data = body if body is None or isinstance(body, bytes) else json.dumps(body).encode()
        with closing(HTTPConnection("127.0.0.1", self.port, timeout=30)) as connection:
            connection.request("GET" if body is None else "POST", path, data, headers or {})
            reply = connection.getresponse()
            return reply, reply.read().decode()

    def ask(self, path: str, body: object = None, status: int = 200, headers: dict[str, str] | None = None) -> Any:
        reply, text = self.exchange(path, body, headers)
        assert reply.status == status, text
        return json.loads(text)

    def events(self, path: str, body: dict[str, object]) -> list[Any]:
        reply, text = self.exchange(path, {**body, "stream": True})
        assert (reply.status, reply.getheader("Content-Type")) == (200, "text/event-stream"), text
        *events, rest = text.split("\n\n")
        assert not rest and all(event.startswith("data: ") for event in events)
        return ["[DONE]" if event == "data: [DONE]" else json.loads(event[6:]) for event in events]
