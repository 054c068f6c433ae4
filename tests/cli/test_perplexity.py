"""`brasa perplexity` against transformers' logits, and through it the flags for cache types and positions."""

import json
import os
import struct
import subprocess
from pathlib import Path

import numpy as np
import pytest
import tokenizers
from cli.brasa import Brasa
from models.harness import Gguf
from models.tiny import GOLDENS, TOKENS, VOCABULARY_SIZE, golden_logits, write_checkpoint

TEXT = "".join(f"The user and assistant {n} think about the weather in the north.\n" for n in range(12))
SAME = 1e-7  # saved predictions have 16 bits


def log_softmax(logits):
    return logits - np.logaddexp.reduce(logits.astype(np.float64), axis=-1, keepdims=True)


def scored(logits):
    return log_softmax(logits[len(TOKENS) // 2 : -1])


def save(path, logits):
    """One chunk of TOKENS, in llama-perplexity's format."""
    content = b"_logits_" + struct.pack(f"<{3 + len(TOKENS)}i", len(TOKENS), VOCABULARY_SIZE, 1, *TOKENS)
    for row in scored(logits):
        floor = max(row.min(), row.max() - 16)
        step = (row.max() - floor) / 65535
        content += struct.pack("<2f", step, floor) + np.rint(np.maximum(row - floor, 0) / step).astype("<u2").tobytes()
    path.write_bytes(content)
    return path


def figures(brasa, *words, **variables):
    return json.loads(brasa.output("perplexity", "--json", "-t", 1, "-ctk", "f32", "-ctv", "f32", *words, **variables))


def compare(brasa, model, base, *words, **variables):
    return figures(brasa, "-m", model, "--kl-divergence-base", base, "--kl-divergence", *words, **variables)


@pytest.fixture(scope="module")
def models(build, tmp_path_factory):
    folder = tmp_path_factory.mktemp("perplexity")
    files = {golden: folder / f"{golden}.gguf" for golden in ("llama", "qwen2", "qwen3", "qwen35")}
    for golden, path in files.items():
        Brasa(build, folder).output("quantize", write_checkpoint(golden, folder / golden), path, "f32")
    return files


@pytest.fixture
def text(tmp_path):
    (tmp_path / "text").write_text(TEXT)
    return tmp_path / "text"


@pytest.mark.parametrize("batch", [512, 7])
def test_figures_are_those_of_their_definitions(brasa, models, tmp_path, batch):
    logits = golden_logits("qwen35")
    other = logits + np.random.RandomState(0).normal(0, 0.3, logits.shape)
    p, q = scored(other), scored(logits)
    divergences = (np.exp(p) * (p - q)).sum(-1)
    losses = -q[np.arange(len(q)), TOKENS[-len(q) :]]
    expected = {
        "scored_tokens": 39,
        "perplexity": np.exp(losses.mean()),
        "perplexity_error": np.exp(losses.mean()) * losses.std(ddof=1) / np.sqrt(39),
        "kl_mean": divergences.mean(),
        "kl_mean_error": divergences.std(ddof=1) / np.sqrt(39),
        "kl_median": np.median(divergences),
        "kl_99": np.quantile(divergences, 0.99),
        "kl_99.9": np.quantile(divergences, 0.999),
        "kl_max": divergences.max(),
        "same_top_token": np.mean(p.argmax(-1) == q.argmax(-1)),
    }
    found = compare(brasa, models["qwen35"], save(tmp_path / "base", other), "-ub", batch)
    assert found == pytest.approx(expected, rel=1e-3)


def test_mass_on_tokens_under_the_saved_floor_counts(brasa, models, tmp_path):
    logits = golden_logits("qwen35")
    other = logits - 40 * (np.arange(VOCABULARY_SIZE) % 2)
    expected = (np.exp(scored(other)) * (scored(other) - scored(logits))).sum(-1).mean()
    found = compare(brasa, models["qwen35"], save(tmp_path / "base", other))
    assert found["kl_mean"] == pytest.approx(expected, rel=1e-3)


@pytest.mark.parametrize("golden", ["llama", "qwen35"])
def test_a_saved_run_holds_the_text_and_matches_itself(brasa, models, text, tmp_path, golden):
    base = tmp_path / "base"
    first = figures(brasa, "-m", models[golden], "-f", text, "-c", 70, "--chunks", 3, "--kl-divergence-base", base)
    tokens = tokenizers.Tokenizer.from_file(str(GOLDENS / golden / "tokenizer.json")).compile().encode(TEXT).ids
    assert np.fromfile(base, "<i4", 213, offset=8).tolist() == [70, VOCABULARY_SIZE, 3, *tokens[:210]]
    again = compare(brasa, models[golden], base, "-ub", 16)
    assert again.items() >= first.items() and first["scored_tokens"] == 3 * 34
    assert again["kl_max"] < SAME and again["same_top_token"] == 1
    assert compare(brasa, models[golden], base, "--chunks", 1)["scored_tokens"] == 34


def test_line_endings_and_a_byte_order_mark_change_nothing(brasa, models, text):
    clean = brasa.output("perplexity", "-m", models["qwen3"], "-f", text, "-c", 64)
    text.write_bytes(TEXT.replace("\n", "\r\n").encode("utf-8-sig"))
    assert "perplexity" in clean and brasa.output("perplexity", "-m", models["qwen3"], "-f", text, "-c", 64) == clean


def test_bad_input_is_refused_by_name(brasa, models, text, tmp_path):
    def refusal(*words):
        result = brasa.run("perplexity", "-m", models["qwen3"], *words)
        assert result.returncode == 1
        return result.stderr

    base = save(tmp_path / "base", golden_logits("qwen3"))
    against = ["--kl-divergence", "--kl-divergence-base", base]
    assert "-f FILE" in refusal()
    assert "--kl-divergence-base" in refusal("--kl-divergence")
    assert "fewer than one chunk" in refusal("-f", text, "-c", 100000)
    assert "is an input" in refusal("-f", text, "--kl-divergence-base", text)
    assert "chunks of 80" in refusal(*against, "-c", 64)
    assert "iq4_nl" in refusal(*against, "-ctk", "q3_k")
    good = base.read_bytes()
    for at, number, words in [(0, 0, "not a file"), (8, 2**31 - 1, "damaged"), (12, 321, "vocabulary of 321"),
                              (16, -1, "damaged"), (16, 2, "damaged"), (20, 320, "damaged")]:  # fmt: skip
        base.write_bytes(good[:at] + struct.pack("<i", number) + good[at + 4 :])
        assert words in refusal(*against)
    base.write_bytes(good[:-2])
    assert "incomplete" in refusal(*against)


def test_each_cache_type_is_used_and_more_bits_are_nearer(brasa, models, tmp_path):
    base = save(tmp_path / "base", golden_logits("qwen35"))
    for flag in ("-ctk", "-ctv"):
        types = ["F16", "bf16", "q8_0", "q5_1", "q5_0", "q4_1", "q4_0"]
        divergences = [compare(brasa, models["qwen35"], base, flag, name)["kl_mean"] for name in types]
        assert divergences == sorted(set(divergences)) and divergences[-1] < 0.01


def without_rope_settings(source, path):
    file = Gguf(source)
    file.metadata = {key: value for key, value in file.metadata.items() if ".rope." not in key}
    return file.save(path)


@pytest.mark.parametrize(
    ("golden", "flags"),
    [
        ("qwen2", "--rope-scaling yarn --rope-scale 4 --yarn-orig-ctx 128"),
        ("qwen2", "--rope-scaling YaRN --rope-freq-scale 0.25 --yarn-orig-ctx 128 --yarn-ext-factor -1"),
        ("qwen2", "--rope-scale 4 --yarn-orig-ctx 128 --yarn-ext-factor 1 --yarn-beta-fast 32 --yarn-attn-factor 1"),
        ("qwen2", "--rope-scaling yarn --rope-scale 4 --yarn-beta-fast 128 --yarn-beta-slow 4"),
        ("qwen3", "--rope-scale 2"),
        ("qwen3", "--rope-scaling yarn --rope-scale 2 --yarn-ext-factor 0"),
    ],
)
def test_position_flags_give_what_transformers_does(brasa, models, tmp_path, golden, flags):
    base = save(tmp_path / "base", golden_logits(golden))
    plain = without_rope_settings(models[golden], tmp_path / "plain.gguf")
    assert compare(brasa, plain, base, "--rope-freq-base", 1000)["kl_mean"] > 1e4 * SAME
    assert compare(brasa, plain, base, "--rope-freq-base", 1000, *flags.split())["kl_max"] < SAME


def test_position_flags_override_the_file_unless_they_ask_for_its_values(brasa, models, tmp_path):
    base = save(tmp_path / "base", golden_logits("qwen2"))
    unset = "--rope-freq-base 0 --rope-freq-scale 0 --yarn-orig-ctx 0 --yarn-attn-factor -1 --yarn-beta-slow -1.0"
    assert compare(brasa, models["qwen2"], base, *unset.split())["kl_max"] < SAME
    for flags in ("--rope-scaling none", "--yarn-attn-factor 1.2", "--yarn-ext-factor 0.5", "--yarn-beta-slow 4"):
        assert compare(brasa, models["qwen2"], base, *flags.split())["kl_mean"] > 1e3 * SAME, flags
    assert compare(brasa, models["qwen2"], base, LLAMA_ARG_ROPE_SCALE="8")["kl_mean"] > 1e3 * SAME
    for flags in ("--rope-scaling ntk", "--rope-scale -1", "--rope-freq-base 0.5", "--yarn-ext-factor 2"):
        assert flags.split()[0] in brasa.run("perplexity", "-m", models["qwen2"], *flags.split()).stderr


@pytest.mark.skipif("LLAMA_CPP" not in os.environ, reason="set LLAMA_CPP to a built checkout")
@pytest.mark.parametrize("flags", ["", "--rope-scaling yarn --rope-scale 3 --yarn-orig-ctx 100 --yarn-ext-factor 0.5"])
def test_llama_perplexity_writes_the_same_file(brasa, models, text, tmp_path, flags):
    ours, theirs = tmp_path / "ours", tmp_path / "theirs"
    words = ["-m", models["llama"], "-f", text, "-c", "64", *flags.split(), "--kl-divergence-base"]
    figures(brasa, *words, ours)
    program = Path(os.environ["LLAMA_CPP"]) / "build/bin/llama-perplexity"
    subprocess.run([program, *words, theirs, "-t", "1"], check=True, capture_output=True)
    assert ours.stat().st_size == theirs.stat().st_size and ours.read_bytes()[:276] == theirs.read_bytes()[:276]
    assert compare(brasa, models["llama"], theirs, *flags.split())["kl_mean"] < 1e-5
