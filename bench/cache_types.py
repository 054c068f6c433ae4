#!/usr/bin/env python3
"""Measure how far each cache type moves a model's predictions from those with f16, in Brasa and in llama.cpp.

    cache_types.py F32.gguf code.py --brasa build/release/brasa --peer llama-perplexity

Each program is compared with its own f16 run, on the same tokens. Give a model with float weights: with quantized ones
the rounding of activations adds a divergence of its own, which hides the finer types.
"""

import argparse
import json
import re
import subprocess
import tempfile
from collections.abc import Callable
from pathlib import Path

Figures = dict[str, float]

TYPES = ["i16", "f16/q8_0", "bf16", "q8_0", "q8_0/q4_0", "q5_1", "q5_0", "q4_1", "iq4_nl", "q4_0"]
COLUMNS = {"kl_mean": "mean KL", "kl_99": "99%", "kl_max": "largest", "same_top_token": "same top token"}
PEER_LABELS = {"kl_mean": "Mean +KLD", "kl_99": r"99\.0% +KLD", "kl_max": "Maximum KLD", "same_top_token": "Same top p"}


def output_of(*command: object) -> str:
    result = subprocess.run([str(word) for word in command], capture_output=True, text=True, errors="replace")
    if result.returncode != 0:
        raise SystemExit(result.stderr)
    return result.stdout


def peer_figures(report: str) -> Figures:
    figures = {name: float(re.findall(rf"{label}: *(\S+)", report)[0]) for name, label in PEER_LABELS.items()}
    return figures | {"same_top_token": figures["same_top_token"] / 100}


def measure(name: str, command: list[object], parse: Callable[[str], Figures], types: list[str]) -> None:
    with tempfile.TemporaryDirectory() as folder:
        command = [*command, "--kl-divergence-base", Path(folder) / "base"]
        output_of(*command, "-ctk", "f16", "-ctv", "f16")
        for pair in types:
            keys, _, values = pair.partition("/")
            figures = parse(output_of(*command, "--kl-divergence", "-ctk", keys, "-ctv", values or keys))
            cells = [format(figures[column], ".3g" if column.startswith("kl") else ".1%") for column in COLUMNS]
            print(f"| {pair} | {name} | {' | '.join(cells)} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("model", type=Path)
    parser.add_argument("text", type=Path)
    parser.add_argument("--brasa", type=Path, help="the brasa program")
    parser.add_argument("--peer", type=Path, help="the llama-perplexity program")
    parser.add_argument("--types", nargs="+", default=TYPES, metavar="KEYS[/VALUES]")
    parser.add_argument("--kernels", help="Brasa's instruction set")
    parser.add_argument("--context", type=int, default=2048)
    parser.add_argument("--chunks", type=int, default=2)
    parser.add_argument("--threads", type=int, default=2)
    args = parser.parse_args()

    flags = ["-m", args.model, "-f", args.text, "-c", args.context, "--chunks", args.chunks, "-t", args.threads]
    print(f"| type | program | {' | '.join(COLUMNS.values())} |\n|---|---|{'--:|' * len(COLUMNS)}")
    if args.brasa:
        kernels = ["--kernels", args.kernels] if args.kernels else []
        measure("Brasa", [args.brasa, "perplexity", "--json", *flags, *kernels], json.loads, args.types)
    if args.peer:
        types = [pair for pair in args.types if "i16" not in pair]
        measure("llama.cpp", [args.peer, *flags, "-fa", "on", "--no-warmup"], peer_figures, types)


if __name__ == "__main__":
    main()
