#!/usr/bin/env python3
"""Run a command on an idle machine with only so much memory left, to measure a model that does not fit.

    capped.py 8 model.gguf brasa bench -m model.gguf -p 512 -n 32

It takes the rest of the memory itself, and first drops the model from the page cache. It needs no privileges, but any
swap must be off. With systemd, `systemd-run --user --scope -p MemoryMax=8G -p MemorySwapMax=0 COMMAND` does the same.
"""

import argparse
import mmap
import os
import re
import resource
import subprocess
import sys
from pathlib import Path

GIB = 2**30


def memory_figure(key: str) -> int:
    return 1024 * int(re.findall(rf"^{key}:\s+(\d+)", Path("/proc/meminfo").read_text(), re.MULTILINE)[0])


def drop_from_page_cache(model: Path) -> None:
    parts = model.parent.glob(re.sub(r"\d{5}(?=-of-\d{5}\.gguf$)", "?????", model.name))
    for part in parts:
        with part.open("rb") as file:
            os.fsync(file.fileno())
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("gibibytes", type=float, help="what is left for the command and the page cache")
    parser.add_argument("model", type=Path)
    parser.add_argument("command", nargs=argparse.REMAINDER)
    args = parser.parse_args()
    if memory_figure("SwapTotal") > 0:
        parser.error("swap is on, so memory that is taken does not stay taken")
    excess = memory_figure("MemAvailable") - int(args.gibibytes * GIB)
    if excess <= 0 or args.gibibytes < 1 or not args.command or not args.model.is_file():
        parser.error("it needs a cap from 1 GiB to the memory that is available, a model file and a command")

    drop_from_page_cache(args.model)
    with mmap.mmap(-1, excess, flags=mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS | mmap.MAP_POPULATE):
        print(f"{memory_figure('MemAvailable') / GIB:.1f} GiB are available", file=sys.stderr)
        status = subprocess.run(args.command).returncode
    print(f"{resource.getrusage(resource.RUSAGE_CHILDREN).ru_inblock * 512 / GIB:.1f} GiB were read", file=sys.stderr)
    sys.exit(status)


if __name__ == "__main__":
    main()
