#!/usr/bin/env python3
"""Measure how long Brasa keeps its clients waiting.

    latency.py pauses "brasa -m MODEL --port {port}"    a stream and a short request beside a prompt of 30,000 tokens
    latency.py overhead "brasa -m TINY --port {port}"   a cached request of 200,000 tokens; a cache that fills up

The second is for the stand-in named Tiny, whose passes take next to no time.
"""

import argparse
import json
import statistics
import time
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise

from agents import Json, Server, Text, running


def timed(server: Server, path: str, body: Json) -> tuple[float, Json]:
    start = time.monotonic()
    with server.post(path, body) as reply:
        answer = json.load(reply)
    return time.monotonic() - start, answer


def pauses(server: Server) -> None:
    def prefill(token: int) -> float:
        return timed(server, "/completion", {"prompt": [token] * 30_000, "n_predict": 1})[0]

    def interrupt() -> float:
        time.sleep(alone / 2)
        return timed(server, "/completion", {"prompt": [3000] * 200, "n_predict": 1})[0]

    alone = prefill(1000)
    stream = server.post("/completion", {"prompt": "Once", "stream": True, "ignore_eos": True})
    with stream, ThreadPoolExecutor() as pool:
        events = (time.monotonic() for line in stream if line.startswith(b"data: "))
        arrivals = [next(events) for _ in range(10)]
        long, short = pool.submit(prefill, 2000), pool.submit(interrupt)
        while not long.done():
            arrivals.append(next(events))
    gaps = [later - earlier for earlier, later in pairwise(arrivals[9:])]
    print(f"the prompt takes {alone:.1f} s alone, and {long.result():.1f} s beside {len(gaps)} streamed tokens")
    print(f"their pauses: median {statistics.median(gaps):.2f} s, longest {max(gaps):.2f} s")
    print(f"a prompt of 200 tokens is answered in {short.result():.2f} s")


def overhead(server: Server) -> None:
    text = Text("overhead", 1)

    def ask(messages: list[Json]) -> tuple[float, Json]:
        return timed(server, "/v1/chat/completions", {"messages": messages, "max_tokens": 1})

    system = {"role": "system", "content": text.prose(9000)}
    asked = 0
    for count in (50, 500):
        times = [ask([system, {"role": "user", "content": f"{i} {text.prose(500)}"}])[0] for i in range(asked, count)]
        print(f"with {count} conversations cached, another takes {1000 * statistics.median(times[-20:]):.1f} ms")
        asked = count

    messages = [system]
    tokens = 0
    while tokens < 200_000:
        for _ in range(10):
            messages += [{"role": "assistant", "content": text.prose(300)}, {"role": "user", "content": text.code()[1]}]
        tokens = ask(messages)[1]["usage"]["prompt_tokens"]
    times = []
    for _ in range(9):
        messages += [{"role": "assistant", "content": "Done."}, {"role": "user", "content": "Go on."}]
        times.append(ask(messages)[0])
    print(f"the next turn after {tokens} tokens is answered in {1000 * statistics.median(times):.1f} ms")


def main() -> None:
    tests = {"pauses": pauses, "overhead": overhead}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("test", choices=tests)
    parser.add_argument("command", help="{port} in it is replaced")
    args = parser.parse_args()
    with running(args.command) as server:
        tests[args.test](server)


if __name__ == "__main__":
    main()
