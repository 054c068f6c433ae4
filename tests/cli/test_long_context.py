"""Contexts as long as the target models', through the real binary."""

import re
from pathlib import Path

import pytest
from cli.test_real_model import planned

REQUEST_BYTES = 24 << 20  # a long prompt, as JSON and as tokens, is not in the plan


@pytest.mark.parametrize(("scale", "types"), [(8, "-ctk q8_0 -ctv q4_0"), (12, "")])
def test_a_scaled_context_fills_within_the_planned_memory(brasa, build, tiny, scale, types):
    if build.name == "sanitize":
        pytest.skip("the sanitizers' own memory is not in the plan")
    context = 16384 * scale
    flags = f"--rope-scaling yarn --rope-scale {scale} -c {context} {types} -np 1 --cache-ram 0 --no-cache-disk"
    prompt = [3 + position * position % 251 for position in range(context - 8)]
    with brasa.serve("-m", tiny["qwen35"], *flags.split()) as server:
        reply = server.ask("/completion", {"prompt": prompt, "n_predict": 4, "ignore_eos": True})
        assert (reply["tokens_evaluated"], reply["tokens_predicted"]) == (context - 8, 4)
        peak = 1024 * int(re.findall(r"VmHWM:\s+(\d+)", Path(f"/proc/{server.process.pid}/status").read_text())[0])
        assert peak < planned(server, "when full") + REQUEST_BYTES
        refusal = server.ask("/completion", {"prompt": [3] * (context + 1)}, status=400)
        assert refusal["error"]["n_ctx"] == context
