#!/usr/bin/env python3
"""Compare Brasa's resident memory with the plan in its log, at the start and with every pool filled.

memory.py "brasa -m MODEL -c 2048 --cache-ram 256 --no-cache-disk --port {port}"
"""

import argparse
import re
import urllib.request
from functools import partial
from pathlib import Path

from agents import Server, running, together

UNITS = {"MiB": 2**20, "GiB": 2**30}


def report(server: Server, when: str) -> None:
    number, unit = re.findall(rf"memory {when}: ([\d.]+) (\w+)", (server.home / "server.log").read_text())[0]
    planned = float(number) * UNITS[unit]
    resident = 1024 * int(re.findall(r"VmRSS:\s+(\d+)", Path(f"/proc/{server.process.pid}/status").read_text())[0])
    print(f"{when}: planned {planned / 2**20:.0f} MiB, resident {resident / 2**20:.0f} MiB, {resident / planned:.1%}")


def cache_bytes(server: Server) -> int:
    with urllib.request.urlopen(f"{server.url}/metrics") as reply:
        return int(re.findall(r"\nbrasa:cache_memory_bytes (\d+)", reply.read().decode())[0])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("command", help="{port} in it is replaced")
    with running(parser.parse_args().command) as server:
        report(server, "at start")

        def complete(token: int) -> None:
            server.post("/completion", {"prompt": [token] * 20, "n_predict": 24, "ignore_eos": True}).close()

        # Rounds of 16 requests, a page each, until the pool has been filled and the cache has stopped growing.
        cached = [0]
        while len(cached) < 4 or cached[-1] > cached[-2]:
            together(*(partial(complete, 1000 + 16 * len(cached) + index) for index in range(16)))
            cached.append(cache_bytes(server))
        report(server, "when full")


if __name__ == "__main__":
    main()
