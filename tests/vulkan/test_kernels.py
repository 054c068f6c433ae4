"""`brasa check`, which compares every shader with the scalar definition."""

import pytest
from cli.brasa import assert_refused


def passed(brasa, *words, lanes=8):
    output = brasa.output("check", *words, LP_NATIVE_VECTOR_WIDTH=str(32 * lanes))
    assert f"\n{lanes} lanes" in output
    return [line for line in output.splitlines() if line.startswith("ok ")]


SHAPES = [f"shapes for {tokens} tokens" for tokens in (1, 3, 30, 140)] + ["heads of 32"]


@pytest.mark.parametrize("name", ["weights", "gated", "experts", "attention on", "attention with", "DeltaNet", *SHAPES])
def test_every_kernel_in_every_shape(brasa, name):
    assert passed(brasa, "--only", name)


@pytest.mark.parametrize("name", ["Q6_K weights", "gated product", "experts", "attention on q5", "odd heads"])
def test_with_sixteen_lanes(brasa, name):
    # Lavapipe crashes on cooperative matrices with any other number of lanes than eight.
    assert passed(brasa, "--only", name, "--no-matrices", lanes=16)


# With its matrices, lavapipe takes many minutes over heads of 256.
@pytest.mark.parametrize("name", ["gated product of", "experts, softmax", "heads of 256"])
def test_without_cooperative_matrices(brasa, name):
    assert passed(brasa, "--only", name, "--no-matrices")


def test_a_test_that_does_not_exist_is_refused(brasa):
    assert_refused(brasa.run("check", "--only", "Q7_K"), "no test's name holds 'Q7_K'")
