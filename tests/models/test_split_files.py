"""A model in several GGUF files, as the gguf package splits it."""

import pytest
from models.harness import TOLERANCE, Gguf

GOLDEN = "minimax-m2"


def split(source, folder, tensors=14):
    """The first part holds the metadata and no weights, as in the published files."""
    folder.mkdir(exist_ok=True)
    Gguf(source).save(folder / "m.gguf", split_max_tensors=tensors, small_first_shard=True)
    return sorted(folder.glob("m-*.gguf"))


@pytest.fixture
def parts(converted, tmp_path):
    paths = split(converted(GOLDEN), tmp_path)
    assert len(paths) == 4
    return paths


def test_any_part_names_the_model(driver, parts):
    for part in parts:
        assert driver.error(part, GOLDEN, "cpu", 80, 0) < TOLERANCE


def test_parts_behind_links_as_in_the_hubs_cache(driver, parts, tmp_path):
    for index, part in enumerate(parts):
        part.symlink_to(part.rename(tmp_path / f"blob{index}").name)
    (tmp_path / "current.gguf").symlink_to(parts[2].name)
    assert driver.error(tmp_path / "current.gguf", GOLDEN) < TOLERANCE


def test_names_in_capitals(driver, parts):
    renamed = [part.rename(part.with_name(part.name.upper())) for part in parts]
    assert driver.error(renamed[1], GOLDEN) < TOLERANCE


@pytest.mark.parametrize("missing", [0, 3])
def test_a_missing_part_is_named(driver, parts, missing):
    parts[missing].unlink()
    assert driver.refusal("describe", parts[1]) == f"{parts[missing]}: part {missing + 1} of 4 is missing"


def test_a_part_that_is_cut_off_is_named(driver, parts):
    parts[2].write_bytes(parts[2].read_bytes()[:-100])
    assert driver.refusal("describe", parts[0]).startswith(f"{parts[2]}: the file is cut off")


def test_a_part_under_anothers_name_is_refused(driver, parts):
    parts[2].write_bytes(parts[1].read_bytes())
    assert driver.refusal("describe", parts[0]) == f"{parts[2]}: this is part 2 of 4, and not part 3 of 4"


@pytest.mark.parametrize(("part", "cause"), [(3, "appears twice"), (1, "split.tensors.count is 29, but")])
def test_a_part_of_another_split_is_refused(driver, converted, parts, tmp_path, part, cause):
    other = split(converted(GOLDEN), tmp_path / "other", 13)[part]
    parts[part].write_bytes(other.read_bytes())
    assert cause in driver.refusal("describe", parts[0])


def test_a_renamed_part_is_refused(driver, parts, tmp_path):
    message = driver.refusal("describe", parts[0].rename(tmp_path / "model.gguf"))
    assert "this is one of 4 parts, which must be named STEM-00001-of-00004.gguf" in message
