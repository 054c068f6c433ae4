#!/usr/bin/env python3
"""Compare the next-token distributions of servers that have llama-server's /completion.

    agreement.py "exact=brasa -m F32.gguf --port {port}" "peer=llama-server -m Q4.gguf --port {port}" ...

Every server continues the same prefixes of real code. Each is scored against the first by the KL divergence over that
one's likeliest tokens, with the rest as one more outcome, and by how often their likeliest token is the same.
"""

import argparse
import json
import math
import statistics
from typing import Any

from agents import Server, Text, running

Distribution = dict[int, float]  # probability by token, likeliest first

COMPARED = 20
FETCHED = 200


def post(server: Server, path: str, body: dict[str, Any]) -> Any:
    with server.post(path, body) as reply:
        return json.load(reply)


def distributions(server: Server, text: str, lengths: range) -> list[Distribution]:
    tokens = post(server, "/tokenize", {"content": text})["tokens"]
    # Forcing a plain token keeps a server from withholding the figures of half a character.
    plain = post(server, "/tokenize", {"content": "a"})["tokens"][0]
    found = []
    for length in lengths:
        body = {"prompt": tokens[:length], "n_predict": 1, "n_probs": FETCHED, "logit_bias": [[plain, 100]]}
        likeliest = post(server, "/completion", body)["completion_probabilities"][0]["top_logprobs"]
        found.append({entry["id"]: math.exp(entry["logprob"]) for entry in likeliest})
    return found


def divergence(reference: Distribution, other: Distribution) -> float:
    pairs = [(p, other.get(token, min(other.values()))) for token, p in list(reference.items())[:COMPARED]]
    pairs.append((1 - sum(p for p, _ in pairs), 1 - sum(q for _, q in pairs)))
    return sum(p * math.log(p / q) for p, q in pairs if p > 0 and q > 0)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("servers", nargs="+", metavar="NAME=COMMAND", help="{port} in a command is replaced")
    parser.add_argument("--prefixes", type=int, default=200)
    parser.add_argument("--step", type=int, default=7, help="tokens from one prefix to the next")
    args = parser.parse_args()

    lengths = range(args.step, args.step * args.prefixes + 1, args.step)
    source = Text("agreement", 1)
    text = "\n".join(source.code()[1] for _ in range(lengths.stop // 200 + 1))
    reference: list[Distribution] = []
    print("| server | mean KL | largest KL | same likeliest token |\n|---|--:|--:|--:|")
    for name, command in (server.split("=", 1) for server in args.servers):
        with running(command) as server:
            found = distributions(server, text, lengths)
        if not reference:
            reference = found
            continue
        pairs = list(zip(reference, found, strict=True))
        divergences = [divergence(p, q) for p, q in pairs]
        same = statistics.mean(next(iter(p)) == next(iter(q)) for p, q in pairs)
        print(f"| {name} | {statistics.mean(divergences):.1e} | {max(divergences):.1e} | {same:.1%} |", flush=True)


if __name__ == "__main__":
    main()
