"""The weights layer against the gguf package, and against llama.cpp's results as record_llama_cpp.py recorded them."""

import hashlib
import json
import subprocess
from pathlib import Path

import gguf
import numpy as np
import pytest
from gguf import GGMLQuantizationType, GGUFValueType

from weights import samples


def golden(name):
    lines = (Path(__file__).parent / "goldens" / name).read_text().splitlines()
    return {key: json.loads(value) for key, value in (line.split(" ", 1) for line in lines)}


@pytest.fixture
def source(tmp_path):
    return tmp_path / "source.gguf"


@pytest.fixture
def run(build, source):
    """Runs the driver on the source file and returns the path of the file it wrote."""

    def run(command, type_name):
        target = source.with_name(f"{type_name}.gguf")
        subprocess.run([build / "weights_driver", command, source, target, type_name], check=True)
        return target

    return run


def write_tensors(path, tensors, raw_dtype=None):
    writer = gguf.GGUFWriter(path, "llama")
    for name, data in tensors.items():
        writer.add_tensor(name, data, raw_dtype=raw_dtype)
    samples.finish(writer)


@pytest.mark.parametrize("name", ["F32", "F16", "BF16", *samples.WRITTEN_FORMATS, *samples.READ_FORMATS])
def test_random_blocks_dequantize_bit_for_bit(run, source, name):
    kind = GGMLQuantizationType[name]
    blocks = np.random.RandomState(1).randint(0, 256, gguf.quant_shape_to_byte_shape((2, 64, 1024), kind), np.uint8)
    write_tensors(source, {"blocks": blocks}, kind)
    with np.errstate(invalid="ignore"):
        expected = gguf.dequantize(blocks, kind)
    actual = gguf.GGUFReader(run("convert", "F32")).tensors[0].data
    numbers = ~np.isnan(expected)  # which NaN an operation yields is up to the processor
    np.testing.assert_array_equal(~np.isnan(actual), numbers)
    np.testing.assert_array_equal(actual[numbers].view(np.uint32), expected[numbers].view(np.uint32))


@pytest.mark.parametrize("name", samples.NEWER_FORMATS)
def test_newer_formats_dequantize_as_ggml_does(run, source, name):
    type_id, block_weights = samples.NEWER_FORMATS[name]
    blocks = samples.newer_blocks()
    writer = gguf.GGUFWriter(source, "llama")
    writer.add_tensor("blocks", blocks.view(np.int8), raw_shape=(len(blocks), block_weights), raw_dtype=type_id)
    samples.finish(writer)
    actual = gguf.GGUFReader(run("convert", "F32")).tensors[0].data
    assert hashlib.sha256(actual.tobytes()).hexdigest() == golden("digests.txt")[name]


@pytest.mark.parametrize("name", ["F16", "BF16"])
def test_floats_round_as_the_gguf_package_does(run, source, name):
    random = np.random.RandomState(1)
    values = (random.normal(size=(8, 1001)) * 10.0 ** random.randint(-9, 4, (8, 1001))).astype(np.float32)
    values[:4] = (values[:4].view(np.uint32) & 0xFFFFF000).view(np.float32)  # many ties
    write_tensors(source, {"values": values})
    actual = gguf.GGUFReader(run("convert", name)).tensors[0].data
    assert actual.tobytes() == gguf.quantize(values, GGMLQuantizationType[name]).tobytes()


@pytest.mark.parametrize("name", samples.WRITTEN_FORMATS)
def test_quantizers_lose_less_than_ggml(run, source, name):
    matrices = samples.weights()
    write_tensors(source, matrices)
    errors = {
        tensor.name: samples.relative_error(matrices[tensor.name], gguf.dequantize(tensor.data, tensor.tensor_type))
        for tensor in gguf.GGUFReader(run("convert", name)).tensors
    }
    for matrix, ggml_error in golden("errors.txt")[name].items():
        assert errors[matrix] < ggml_error, matrix


# A power of two cannot be stretched.
@pytest.mark.parametrize("name", [name for name in samples.WRITTEN_FORMATS if name != "MXFP4"])
def test_quantizers_do_not_shrink_weights(run, source, name):
    weights = samples.weights()["normal"] * 10
    write_tensors(source, {"weights": weights})
    tensor = gguf.GGUFReader(run("convert", name)).tensors[0]
    restored = gguf.dequantize(tensor.data, tensor.tensor_type).astype(np.float64)
    assert (restored * weights).sum() / np.square(weights, dtype=np.float64).sum() == pytest.approx(1, abs=1e-4)


@pytest.mark.parametrize("model", samples.MODELS)
def test_recipes_assign_the_types_of_llama_quantize(run, source, model):
    samples.write_model(source, model)
    expected = golden("recipes.txt")
    for recipe in samples.recipes_for(model):
        assert samples.assignment(run("quantize", recipe)) == expected[f"{model}:{recipe}"], recipe


def test_metadata_and_tensors_survive_a_round_trip(run, source):
    writer = gguf.GGUFWriter(source, "llama")
    writer.add_custom_alignment(256)
    for kind in set(GGUFValueType) - {GGUFValueType.ARRAY}:
        value = {GGUFValueType.STRING: "naïve\0\n", GGUFValueType.BOOL: True}.get(kind, 100)
        writer.add_key_value(f"one.{kind.name}", value, kind)
        writer.add_key_value(f"many.{kind.name}", [value] * 3, GGUFValueType.ARRAY, kind)
    for shape in [(3,), (2, 5), (2, 3, 1, 7)]:
        writer.add_tensor(f"rank{len(shape)}", np.random.RandomState(1).normal(size=shape).astype(np.float32))
    samples.finish(writer)

    def contents(path):
        reader = gguf.GGUFReader(path)
        keys = [key for key in reader.fields if not key.startswith("GGUF.") and key != "general.alignment"]
        fields = {key: (reader.fields[key].types, reader.fields[key].contents()) for key in keys}
        return fields, [(tensor.name, tensor.data.tolist()) for tensor in reader.tensors]

    assert contents(run("convert", "F32")) == contents(source)
