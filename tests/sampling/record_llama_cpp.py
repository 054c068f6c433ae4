"""Rewrites llama_cpp_draws.txt with the tokens that llama.cpp's samplers draw.

Usage: python tests/sampling/record_llama_cpp.py PATH/TO/libllama.so

The file was recorded with llama.cpp d32676d77, built with libstdc++. Each line holds the stages' letters and the
settings, a colon, and the tokens. sampler_test.cpp builds the same logits and expects the same tokens.
"""

import ctypes
import sys
from ctypes import c_bool, c_float, c_int32, c_int64, c_size_t, c_uint32, c_void_p
from pathlib import Path
from typing import Any

VOCABULARY_SIZE = 3000
STEPS = 48
PROMPT = [5, 17, 5, 17, 5]
BIAS = {7: 9.5, 100: -float("inf")}

DEFAULTS = (
    "temperature=0.8 dynatemp_range=0 dynatemp_exponent=1 top_k=40 top_p=0.95 min_p=0.05 top_n_sigma=-1 typical_p=1 "
    "xtc_probability=0 xtc_threshold=0.1 min_keep=0 repeat_last_n=64 repeat_penalty=1 presence_penalty=0 "
    "frequency_penalty=0 dry_multiplier=0 dry_base=1.75 dry_allowed_length=2 dry_penalty_last_n=64 mirostat=0 "
    "mirostat_tau=5 mirostat_eta=0.1 adaptive_target=-1 adaptive_decay=0.9"
)
CASES = [
    "edskypmxt",
    "edskypmxt temperature=0",
    "edskypmxt min_p=0.7",
    "edskypmxt min_p=0.7 min_keep=4",
    "edskypmxt top_k=0 temperature=1.5",
    "edskypmxt top_k=0 top_p=0.9 min_p=0 temperature=2",
    "edskypmxt top_k=0 top_p=1 min_p=0.01",
    "edskypmxt top_k=0 top_p=1 min_p=0 temperature=1",
    "edskypmxt top_k=500 top_p=1 min_p=0 temperature=3",
    "edskypmxt top_p=0.1 min_keep=3",
    "edskypmxt repeat_penalty=1.3 repeat_last_n=12",
    "edskypmxt presence_penalty=1.5 frequency_penalty=0.3 temperature=0",
    "edskypmxt dry_multiplier=0.8 temperature=0",
    "edskypmxt dry_multiplier=1.5 dry_base=1.2 dry_allowed_length=1 dry_penalty_last_n=20 temperature=0.3",
    "edskypmxt top_n_sigma=1.5 top_p=1 min_p=0",
    "edskypmxt typical_p=0.6 top_p=1",
    # Top-k drops only the banned token, which would make the entropy in llama.cpp's typical stage NaN.
    "edskypmxt typical_p=0.5 top_k=2999 min_keep=3",
    "edskypmxt xtc_probability=0.5",
    "edskypmxt xtc_probability=0.9 xtc_threshold=0.05 min_keep=4",
    "edskypmxt xtc_probability=0.5 temperature=0",
    "edskypmxt dynatemp_range=0.7 dynatemp_exponent=1.5",
    "st top_n_sigma=0.8 dynatemp_range=1",
    "tmpk temperature=1.6",
    "kemt presence_penalty=2",
    "kdet dry_multiplier=2 frequency_penalty=-0.2",
    "edskypmxt mirostat=1 mirostat_tau=3 temperature=1",
    "edskypmxt mirostat=2 mirostat_eta=0.3",
    "ma adaptive_target=0.2 adaptive_decay=0.8",
    "ma",
]


class Candidate(ctypes.Structure):
    _fields_ = [("id", c_int32), ("logit", c_float), ("p", c_float)]


class Candidates(ctypes.Structure):
    _fields_ = [("data", ctypes.POINTER(Candidate)), ("size", c_size_t), ("selected", c_int64), ("sorted", c_bool)]


class Bias(ctypes.Structure):
    _fields_ = [("token", c_int32), ("bias", c_float)]


def uniform(stream: int, token: int) -> float:
    value = (stream * VOCABULARY_SIZE + token + 1) * 2654435761 % 2**32
    value = (value ^ value >> 15) * 2246822519 % 2**32
    return (value ^ value >> 13) / 2**32


def logit(step: int, previous: int, token: int) -> float:
    """A few tokens stand out, chosen by the previous token so that sequences repeat, over a bed of noise."""
    return 0.04 / (uniform(previous % 3, token) + 0.004) + 2 * uniform(step + 3, token) - 1


def make_chain(library: ctypes.CDLL, letters: str, settings: dict[str, float]) -> list[c_void_p]:
    """The samplers that llama-server puts together for these settings."""

    def make(name: str, *arguments: Any) -> c_void_p:
        function = getattr(library, f"llama_sampler_init_{name}")
        function.restype = c_void_p
        return c_void_p(function(*arguments))

    def floats(names: str) -> list[c_float]:
        return [c_float(settings[name]) for name in names.split()]

    def integers(names: str) -> list[int]:
        return [int(settings[name]) for name in names.split()]

    seed, keep = c_uint32(int(settings["seed"])), c_size_t(int(settings["min_keep"]))
    biases = [Bias(*item) for item in BIAS.items()]
    bias = make("logit_bias", VOCABULARY_SIZE, len(biases), (Bias * len(biases))(*biases))
    if settings["mirostat"]:
        rates = floats("mirostat_tau mirostat_eta")
        first, second = make("mirostat", VOCABULARY_SIZE, seed, *rates, 100), make("mirostat_v2", seed, *rates)
        return [bias, make("temp", *floats("temperature")), first if settings["mirostat"] == 1 else second]
    penalties = floats("repeat_penalty frequency_penalty presence_penalty")
    dry = [*floats("dry_multiplier dry_base"), *integers("dry_allowed_length dry_penalty_last_n")]
    stages = {
        "e": make("penalties", VOCABULARY_SIZE, *integers("repeat_last_n"), *penalties),
        "d": make("dry", None, *dry, None, c_size_t(0)),
        "s": make("top_n_sigma", *floats("top_n_sigma")),
        "k": make("top_k", *integers("top_k")),
        "y": make("typical", *floats("typical_p"), keep),
        "p": make("top_p", *floats("top_p"), keep),
        "m": make("min_p", *floats("min_p"), keep),
        "x": make("xtc", *floats("xtc_probability xtc_threshold"), keep, seed),
        "t": make("temp_ext", *floats("temperature dynatemp_range dynatemp_exponent")),
    }
    draw = make("adaptive_p", *floats("adaptive_target adaptive_decay"), seed) if "a" in letters else make("dist", seed)
    return [bias, *(stages[letter] for letter in letters if letter != "a"), draw]


def record(library: ctypes.CDLL, case: str) -> list[int]:
    letters, *assignments = case.split()
    pairs = (assignment.split("=") for assignment in DEFAULTS.split() + assignments)
    chain = make_chain(library, letters, {name: float(value) for name, value in pairs})
    tokens: list[int] = []
    for step in range(-len(PROMPT), STEPS):
        if step < 0:
            tokens.append(PROMPT[step])
        else:
            row = [Candidate(token, logit(step, tokens[-1], token), 0) for token in range(VOCABULARY_SIZE)]
            storage = (Candidate * VOCABULARY_SIZE)(*row)
            candidates = Candidates(storage, VOCABULARY_SIZE, -1, False)
            for sampler in chain:
                library.llama_sampler_apply(sampler, ctypes.byref(candidates))
            tokens.append(candidates.data[candidates.selected].id)
        for sampler in chain:
            library.llama_sampler_accept(sampler, tokens[-1])
    return tokens[len(PROMPT) :]


def main() -> None:
    library = ctypes.CDLL(sys.argv[1])
    cases = [f"{case} seed={seed}" for seed, case in enumerate(CASES)]
    lines = [f"{case} : {' '.join(map(str, record(library, case)))}\n" for case in cases]
    Path(__file__).with_name("llama_cpp_draws.txt").write_text("".join(lines))


if __name__ == "__main__":
    main()
