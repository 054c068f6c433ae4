"""Records what llama.cpp makes of the inputs in samples.py.

From tests/:  python -m weights.record_llama_cpp LLAMA_CPP/build/bin

errors.txt   the root-mean-square error of ggml_quantize_chunk without an importance matrix, relative to the weights'
             own root mean square, with blocks decoded by the gguf package
digests.txt  the SHA-256 of the floats that ggml decodes, for the formats that the gguf package cannot
recipes.txt  the type that llama-quantize gives each tensor
"""

import ctypes
import hashlib
import json
import subprocess
import sys
import tempfile
from pathlib import Path

import gguf
import numpy as np

from weights import samples


def ggml_error(ggml: ctypes.CDLL, matrix: samples.Floats, format_name: str) -> float:
    kind = gguf.GGMLQuantizationType[format_name]
    blocks = np.zeros(gguf.quant_shape_to_byte_shape(matrix.shape, kind), np.uint8)
    ggml.ggml_quantize_chunk(kind.value, matrix.ctypes, blocks.ctypes, *map(ctypes.c_int64, (0, *matrix.shape)), None)
    error: float = samples.relative_error(matrix, gguf.dequantize(blocks, kind))
    return round(error, 6)


def ggml_digest(ggml: ctypes.CDLL, format_name: str, block_weights: int) -> str:
    blocks = samples.newer_blocks()
    values = np.zeros(len(blocks) * block_weights, np.float32)
    ggml[f"dequantize_row_{format_name.lower()}"](blocks.ctypes, values.ctypes, ctypes.c_int64(len(values)))
    return hashlib.sha256(values.tobytes()).hexdigest()


def main(binaries: Path) -> None:
    goldens = Path(__file__).parent / "goldens"
    ggml = ctypes.CDLL(str(binaries / "libggml-base.so"))
    with (goldens / "errors.txt").open("w") as file:
        for format_name in samples.WRITTEN_FORMATS:
            errors = {name: ggml_error(ggml, matrix, format_name) for name, matrix in samples.weights().items()}
            print(format_name, json.dumps(errors), file=file)

    with (goldens / "digests.txt").open("w") as file:
        for format_name, (_, block_weights) in samples.NEWER_FORMATS.items():
            print(format_name, json.dumps(ggml_digest(ggml, format_name, block_weights)), file=file)

    with tempfile.TemporaryDirectory() as folder, (goldens / "recipes.txt").open("w") as file:
        source, target = Path(folder, "source.gguf"), Path(folder, "target.gguf")
        for model in samples.MODELS:
            samples.write_model(source, model)
            for recipe in samples.recipes_for(model):
                command = [str(binaries / "llama-quantize"), str(source), str(target), recipe, "1"]
                subprocess.run(command, check=True, capture_output=True)
                print(f"{model}:{recipe}", json.dumps(samples.assignment(target)), file=file)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
