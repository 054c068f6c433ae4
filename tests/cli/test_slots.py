"""Saving, restoring and erasing slots."""

import stat
from concurrent.futures import ThreadPoolExecutor

import pytest

PROMPT = {"prompt": list(range(200)), "n_predict": 8, "ignore_eos": True, "temperature": 0, "return_tokens": True}


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "slots").mkdir()
    return tmp_path / "slots"


def act(server, action, name="a.bin", slot=0, **options):
    return server.ask(f"/slots/{slot}?action={action}", {"filename": name}, **options)


@pytest.mark.parametrize("family", ["qwen35", "qwen3"])
def test_a_restored_conversation_goes_on_with_the_same_logits(brasa, tiny, folder, family):
    flags = ["-m", tiny[family], "--slot-save-path", folder, "--no-cache-disk"]
    with brasa.serve(*flags) as server:
        first = server.ask("/completion", PROMPT)
        saved = act(server, "save", slot=first["id_slot"])
        status = (folder / "a.bin").stat()
        assert (saved["n_saved"], saved["n_written"], stat.S_IMODE(status.st_mode)) == (207, status.st_size, 0o600)
    follow_up = PROMPT | {"prompt": PROMPT["prompt"] + first["tokens"] + [5], "n_probs": 5, "id_slot": 3}
    with brasa.serve(*flags) as server:
        restored = act(server, "restore", slot=3)
        assert (restored["n_restored"], restored["n_read"]) == (207, status.st_size)
        warm = server.ask("/completion", follow_up)
        assert server.ask("/slots/3?action=erase", b"") == {"id_slot": 3, "n_erased": 216}
        cold = server.ask("/completion", follow_up)
    assert (warm["timings"]["cache_n"], cold["timings"]["cache_n"]) == (207, 0)
    assert warm["completion_probabilities"] == cold["completion_probabilities"]


def test_bad_requests_change_no_file(brasa, tiny, folder):
    (folder / "notes").write_text("not a slot")
    (folder / "old.bin").write_bytes(b"qsgg" + bytes(200))  # llama-server's
    with brasa.serve("-m", tiny["qwen3"], "--slot-save-path", folder, "-np", 2) as server:
        outside = folder.parent / "a"
        for name in (
            "../a",
            str(outside),
            "a/b",
            "a\\b",
            "..",
            ".",
            "",
            "a\0b",
            "a\n",
            "a.partial",
            "a" * 241,
            5,
            None,
        ):
            for action in ("save", "restore"):
                assert act(server, action, name, status=400)["error"]["param"] == "filename"
        for action, name, slot, cause in [
            ("save", "notes", 0, "never replaced"),
            ("restore", "notes", 0, "not a saved slot"),
            ("restore", "old.bin", 0, "llama-server"),
            ("restore", "absent", 0, "no saved slot"),
            ("copy", "a", 0, "Invalid action"),
            *(("save", "a", slot, "Invalid slot") for slot in (2, -1, "0x", 2**40)),
        ]:
            assert cause in act(server, action, name, slot, status=400)["error"]["message"]
        assert {path.name for path in folder.iterdir()} == {"notes", "old.bin"} and not outside.exists()
        assert (folder / "notes").read_text() == "not a slot"
        for name in ("old.bin", "résumé 1..2%2F.bin"):
            assert act(server, "save", name)["n_written"] == (folder / name).stat().st_size


def test_saves_under_one_name_take_turns(brasa, tiny, folder):
    with brasa.serve("-m", tiny["qwen35"], "--slot-save-path", folder) as server, ThreadPoolExecutor(8) as pool:
        server.ask("/completion", PROMPT)
        assert {reply["n_saved"] for reply in pool.map(act, [server] * 8, ["save"] * 8)} == {207}
        assert act(server, "restore")["n_restored"] == 207


def test_each_key_has_its_own_slots_and_files(brasa, tiny, folder):
    alice, bob = {"X-Api-Key": "alice"}, {"X-Api-Key": "bob"}
    with brasa.serve("-m", tiny["qwen3"], "--slot-save-path", folder, "--api-key", "alice,bob") as server:
        server.ask("/completion", PROMPT, headers=alice)
        assert act(server, "erase", headers=bob)["n_erased"] == 0
        assert act(server, "save", headers=alice)["n_saved"] == 207
        act(server, "restore", headers=bob, status=400)
        assert act(server, "save", headers=bob)["n_saved"] == 0
        assert act(server, "restore", headers=alice)["n_restored"] == 207
        act(server, "restore", status=401)


def test_routes_that_are_off(brasa, tiny):
    with brasa.serve("-m", tiny["qwen3"], LLAMA_ARG_ENDPOINT_SLOTS="0") as server:
        assert "--slots" in server.ask("/slots", status=501)["error"]["message"]
        assert "--slot-save-path" in act(server, "save", status=501)["error"]["message"]
        assert server.ask("/props")["endpoint_slots"] is False
