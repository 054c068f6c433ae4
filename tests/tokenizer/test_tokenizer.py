"""Token ids against Hugging Face's `tokenizers` package."""

import itertools
import json
import random
import subprocess
import sysconfig
from pathlib import Path

import pytest
from tokenizers import Tokenizer

ROOT = Path(__file__).resolve().parents[2]

# The families' published patterns, in parts.
CONTRACTION = r"(?i:'s|'t|'re|'ve|'m|'ll|'d)"
LEAD = r"[^\r\n\p{L}\p{N}]?"
SPACES = r"\s*[\r\n]+|\s+(?!\S)|\s+"
UPPER = r"[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]"
LOWER = r"[\p{Ll}\p{Lm}\p{Lo}\p{M}]"


def byte_level(use_regex, add_prefix_space=False):
    return {"type": "ByteLevel", "add_prefix_space": add_prefix_space, "trim_offsets": False, "use_regex": use_regex}


def sequence(*steps):
    return {"type": "Sequence", "pretokenizers": list(steps)}


def split(*alternatives, behavior="Isolated", invert=False):
    step = {"type": "Split", "pattern": {"Regex": "|".join(alternatives)}, "behavior": behavior, "invert": invert}
    return sequence(step, byte_level(use_regex=False))


PRE_TOKENIZERS = {
    "gpt-2": byte_level(use_regex=True),
    "smollm": sequence({"type": "Digits", "individual_digits": True}, byte_level(use_regex=True)),
    "llama-bpe": split(CONTRACTION, LEAD + r"\p{L}+", r"\p{N}{1,3}", r" ?[^\s\p{L}\p{N}]+[\r\n]*", SPACES),
    "qwen2": split(CONTRACTION, LEAD + r"\p{L}+", r"\p{N}", r" ?[^\s\p{L}\p{N}]+[\r\n]*", SPACES),
    "qwen35": split(CONTRACTION, LEAD + r"[\p{L}\p{M}]+", r"\p{N}", r" ?[^\s\p{L}\p{M}\p{N}]+[\r\n]*", SPACES),
    "minimax-m2": split(
        f"{LEAD}{UPPER}*{LOWER}+{CONTRACTION}?",
        f"{LEAD}{UPPER}+{LOWER}*{CONTRACTION}?",
        r"\p{N}{1,3}",
        r" ?[^\s\p{L}\p{N}]+[\r\n/]*",
        SPACES,
        behavior="Removed",
        invert=True,
    ),
}
NFC_FAMILIES = {"qwen2", "qwen35", "minimax-m2"}

MIXED_SCRIPTS = [
    "",
    "The fox's den, THEY'LL say, isn't 12345.678 m away; camelCaseHTTPServer's path/to/\n/file",
    "Größe, naïve café; cafe\u0301, \u212b, A\u030a, q\u0307\u0323, \u1e0b\u0323, \u0344, \u0958, \ufb01, ǅungla",
    "Съешь же ещё этих булок. Ταχίστη αλώπηξ. نص عربي ١٢٣ مَعَ الحَرَكَات. שָׁלוֹם עוֹלָם",
    "日本語のテキスト、カ\u3099タカナー。中文，标点！한국어 \u1112\u1161\u11ab\u1100\u1173\u11af \uac00\u11a7",
    "हिन्दी में परीक्षण, தமிழ் \u0bc6\u0bbe, ภาษาไทยไม่มีช่องว่าง, Tiếng Việt, ½ Ⅷ x²",
    "👩\u200d👩\u200d👧 🇵🇹 👍🏽 ❤\ufe0f 𝔘𝔫𝔦 \U0002f800 \ufeff\ufffd\U0010ffff",
    "a  \t b\r\n\r\n  c \n \n\u00a0\u2003\u3000d\u180e \u180e\u0085\u2028e   1  \x00\x04\x1c\x1f\x7f  ",
    "<|im_start|>user\n<think>hi</think><think<|im_end|>\u0338 <|im_end|<|endoftext|>",
]
FRAGMENTS = [
    *"   \n\n\r\t\x0b\x04\u00a0\u180e\u3000aAsStTeZ019/.,!<>'ſéÅǅʰ中ー½٣😀\u0301\u0323\u093e\u1100\u1161\u11a8",
    *["'s", "'LL", "'re", "'d", " the", "ing", "<|im_end|>", "<|im_", "<think>", "<think>>"],
]


@pytest.fixture(scope="module")
def texts():
    library = Path(sysconfig.get_path("stdlib"))
    files = [library / name for name in ["textwrap.py", "json/decoder.py", "encodings/cp1251.py"]]
    files += sorted((ROOT / "src" / "tokenizer").iterdir())
    generator = random.Random(1)
    noise = ["".join(generator.choices(FRAGMENTS, k=generator.randrange(40))) for _ in range(2000)]
    runs = [unit * 3001 + end for unit in ["a", "A", " ", "\n", "7", "=", "\u0323\u0301"] for end in ["", "x"]]
    return [file.read_text(encoding="utf-8") for file in files] + MIXED_SCRIPTS + noise + runs


def byte_pair_tokenizer(family, texts):
    """Any two neighbouring bytes merge, in a random order, so that a misplaced border between words changes tokens."""
    printable = [*range(33, 127), *range(161, 173), *range(174, 256)]
    spare = itertools.count(256)
    alphabet = [chr(byte if byte in printable else next(spare)) for byte in range(256)]
    pairs = sorted(set(itertools.pairwise("".join(texts).encode())))
    merges = [(alphabet[left], alphabet[right]) for left, right in pairs]
    random.Random(2).shuffle(merges)
    unreachable = ["Ġthe", "self", "Ġreturn"]  # unless merges are ignored
    spellings = alphabet + ["".join(merge) for merge in merges] + unreachable
    added = {"<|im_start|>": True, "<|im_end|>": True, "<think>": False, "<think>>": False, "</think>": False}
    flags = dict.fromkeys(["single_word", "lstrip", "rstrip", "normalized"], False)
    return {
        "version": "1.0",
        "added_tokens": [
            {"id": len(spellings) + index, "content": content, "special": special, **flags}
            for index, (content, special) in enumerate(added.items())
        ],
        "normalizer": {"type": "NFC"} if family in NFC_FAMILIES else None,
        "pre_tokenizer": PRE_TOKENIZERS[family],
        "model": {
            "type": "BPE",
            "ignore_merges": family == "llama-bpe",
            "vocab": {spelling: token for token, spelling in enumerate(spellings)},
            "merges": [" ".join(merge) for merge in merges],
        },
    }


def run_driver(build, description, texts):
    request = json.dumps({"tokenizer": description, "texts": texts})
    return subprocess.run([build / "tokenizer_driver"], input=request, capture_output=True, text=True, check=False)


def assert_same_tokens(build, description, family, texts):
    result = run_driver(build, description, texts)
    assert result.returncode == 0, result.stderr
    reply = json.loads(result.stdout)
    assert reply["pre_tokenizer"] == family
    oracle = Tokenizer.from_str(json.dumps(description)).compile()
    for text, special, plain in zip(texts, reply["special"], reply["plain"], strict=True):
        for tokens, as_text in [(special, False), (plain, True)]:
            expected = oracle.encode(text, add_special_tokens=False, encode_special_tokens=as_text).ids
            assert tokens == list(expected), ascii(text[:200])


def test_smollm2(build, checkpoint, texts):
    assert_same_tokens(build, json.loads((checkpoint / "tokenizer.json").read_bytes()), "smollm", texts)


@pytest.mark.parametrize("family", PRE_TOKENIZERS)
def test_family(build, family, texts):
    assert_same_tokens(build, byte_pair_tokenizer(family, texts), family, texts)


@pytest.mark.parametrize(
    "pre_tokenizer",
    [
        None,
        {"type": "Metaspace", "replacement": "▁"},
        {"type": "Sequence", "pretokenizers": [1, []]},
        byte_level(use_regex=True, add_prefix_space=True),
        sequence({"type": "Digits", "individual_digits": False}, byte_level(use_regex=True)),
        split(r"\p{L}+", SPACES),
        sequence(PRE_TOKENIZERS["qwen2"]["pretokenizers"][0], byte_level(use_regex=True)),
        sequence(PRE_TOKENIZERS["qwen2"]["pretokenizers"][0] | {"behavior": "Removed"}, byte_level(use_regex=False)),
    ],
)
def test_other_pre_tokenizers_are_refused(build, pre_tokenizer):
    result = run_driver(build, {"pre_tokenizer": pre_tokenizer}, [])
    assert result.returncode == 1
    assert "pre-tokenizer in tokenizer.json is not supported" in result.stderr
