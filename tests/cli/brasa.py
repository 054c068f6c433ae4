"""Runs the real binary, with a cache folder of its own and none of the caller's flags."""

import os
import re
import subprocess
from pathlib import Path

from support.server_process import TIMEOUT, ServerProcess


def assert_refused(result: subprocess.CompletedProcess[str], cause: str) -> None:
    assert result.returncode == 1
    assert len(result.stderr.splitlines()) == 1, result.stderr
    assert cause in result.stderr, result.stderr


class Server(ServerProcess):
    def __init__(self, command: list[str], environment: dict[str, str]) -> None:
        super().__init__(command, environment)
        urls = re.findall(r"https?://[^;/]+", self.wait_for_log("listening on")[0])
        self.use_url(urls[0] if urls else "http://127.0.0.1:0")  # a Unix socket has none

    def metrics(self, headers: dict[str, str] | None = None) -> dict[str, float]:
        lines = self.exchange("/metrics", headers=headers)[1].splitlines()
        return {name: float(value) for name, value in (line.split() for line in lines if not line.startswith("#"))}

    def resident_bytes(self) -> int:
        return 1024 * int(re.findall(r"VmRSS:\s+(\d+)", Path(f"/proc/{self.process.pid}/status").read_text())[0])


class Brasa:
    def __init__(self, build: Path, home: Path) -> None:
        self.program = str(build / "brasa")
        self.cache = home / "brasa"
        inherited = {name: value for name, value in os.environ.items() if not name.startswith(("LLAMA_", "BRASA_"))}
        hub = os.environ.get("HF_HOME", Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache")) / "huggingface")
        self.environment = inherited | {"XDG_CACHE_HOME": str(home), "CACHE_DIRECTORY": "", "HF_HOME": str(hub)}
        self.environment["LLAMA_ARG_DEVICE"] = "none"  # tests count on the CPU's exact logits

    def run(self, *words: object, **variables: str) -> subprocess.CompletedProcess[str]:
        command = [self.program, *map(str, words)]
        return subprocess.run(
            command, env=self.environment | variables, capture_output=True, text=True, timeout=TIMEOUT
        )

    def output(self, *words: object, **variables: str) -> str:
        result = self.run(*words, **variables)
        assert result.returncode == 0, result.stderr
        return result.stdout

    def serve(self, *words: object, **variables: str) -> Server:
        return Server([self.program, *map(str, words), "--port", "0"], self.environment | variables)
