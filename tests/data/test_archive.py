import errno
import hashlib
import json
import math
import os
import pickle
import struct
import tracemalloc

import numpy as np
import pytest

from holler.data import archive

posix = pytest.mark.skipif(os.name != "posix", reason="needs POSIX files")


@pytest.fixture
def saved(tmp_path):
    path = tmp_path / "a.holler"
    archive.write(path, "Thing", {"n": 1}, {"x": np.arange(6.0).reshape(2, 3), "ok": [True]})
    return path


def forge(path, index, data=b"", version=1):
    """Write a file with a true checksum, following docs/reference/files.md alone."""
    text = index if isinstance(index, bytes) else json.dumps(index).encode()
    size = 28 + len(text) + len(data) + 32
    body = b"\x89HOLLER\n" + struct.pack("<IQQ", version, len(text), size) + text + data
    path.write_bytes(body + hashlib.sha256(body).digest())
    return path


def one_array(dtype, shape):
    return {"kind": "K", "header": {}, "arrays": [{"name": "x", "dtype": dtype, "shape": shape}]}


def test_round_trip(tmp_path):
    header = {"seed": 2**100, "high": math.inf, "θ": [None, "é"], "n": np.int64(3), "x": 0.1}
    arrays = {
        "strided": np.arange(24.0).reshape(4, 6)[::2, ::-1],
        "fortran": np.asfortranarray(np.arange(6, dtype=np.int32).reshape(2, 3)),
        "state": np.array([2**64 - 1], dtype=np.uint64),
        "scalar": np.array(2.5, dtype=np.float32),
        "empty": np.empty((0, 3)),
        "flags": np.array([True, False]),
        "words": np.array(["left", "öffnen", ""]),
    }
    archive.write(tmp_path / "a", "Thing", header, arrays)
    kind, loaded_header, loaded = archive.read(tmp_path / "a")
    assert (kind, loaded_header, list(loaded)) == ("Thing", header, list(arrays))
    for name, array in arrays.items():
        np.testing.assert_array_equal(loaded[name], array, strict=True)
        assert loaded[name].flags.carray


def test_bytes_are_those_of_the_specification(tmp_path):
    archive.write(tmp_path / "ours", "K", {}, {"x": np.array([1, 2], dtype=">i2")})
    expected = forge(tmp_path / "theirs", one_array("<i2", [2]), b"\1\0\2\0")
    assert (tmp_path / "ours").read_bytes() == expected.read_bytes()


def test_every_prefix_is_half_written(saved):
    whole = saved.read_bytes()
    for size in range(len(whole)):
        saved.write_bytes(whole[:size])
        with pytest.raises(ValueError, match="is half-written"):
            archive.read(saved)


def test_every_changed_or_added_byte_is_noticed(saved):
    whole = saved.read_bytes()
    for at in range(len(whole) + 1):
        changed = bytearray(whole.ljust(at + 1))
        changed[at] ^= 1 << at % 8
        saved.write_bytes(changed)
        with pytest.raises(ValueError, match=r"is damaged|foreign file|a newer|is half-written"):
            archive.read(saved)


def test_newer(tmp_path):
    with pytest.raises(ValueError, match="newer holler, in format 2"):
        archive.read(forge(tmp_path / "a", b"anything", version=2))


def test_no_pickle_runs(tmp_path):
    class Trap:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    payload = pickle.dumps(Trap()).ljust(800)
    (tmp_path / "a").write_bytes(payload)
    with pytest.raises(ValueError, match="foreign file"):
        archive.read(tmp_path / "a")
    with pytest.raises(ValueError, match="has dtype"):
        archive.read(forge(tmp_path / "a", one_array("|O", [100]), payload))
    with pytest.raises(TypeError, match="'x' cannot be saved"):
        archive.write(tmp_path / "b", "K", {}, {"x": np.array([Trap()])})
    with pytest.raises(TypeError, match="Trap cannot be saved"):
        archive.write(tmp_path / "b", "K", {"x": Trap()}, {})
    assert [path.name for path in tmp_path.iterdir()] == ["a"]


@pytest.mark.parametrize("shape", [[10**8], [2**32, 2**32], [10**30], [0, 10**30], [-1], [1.0]])
def test_huge_claims_allocate_nothing(tmp_path, shape):
    path = forge(tmp_path / "a", one_array("<f8", shape), bytes(8))
    tracemalloc.start()
    try:
        with pytest.raises(ValueError, match="is damaged"):
            archive.read(path)
        assert tracemalloc.get_traced_memory()[1] < 1e6
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(
    ("index", "data"),
    [
        (one_array("|b1", [1]), b"\2"),
        (one_array("<U1", [1]), b"\xff" * 4),
        (one_array("<f8", [1]), bytes(9)),
        (b"[" * 100_000, b""),
        (b"\xff", b""),
    ],
    ids=["bool", "character", "spare byte", "nesting", "not text"],
)
def test_invalid_contents_behind_a_true_checksum(tmp_path, index, data):
    with pytest.raises(ValueError, match="is damaged"):
        archive.read(forge(tmp_path / "a", index, data))


def test_fuzzed_index_loads_or_is_refused(tmp_path):
    rng = np.random.default_rng(0)
    junk = [None, True, -1, 2**70, 1.5, "", "<f8", "<U0", "V8", [], [[]], [1, 1], {}, {"a": 1}]
    refused = 0
    for _ in range(400):
        index = one_array("<f8", [1])
        target = [index, index["arrays"][0]][rng.integers(2)]
        target[list(target)[rng.integers(3)]] = junk[rng.integers(len(junk))]
        try:
            loaded = archive.read(forge(tmp_path / "a", index, bytes(8)))
        except ValueError as error:
            assert "is damaged" in str(error)
            refused += 1
        else:
            assert [array.nbytes for array in loaded.arrays.values()] == [8]
    assert 200 < refused < 400


def test_full_disk_keeps_the_earlier_file(saved, monkeypatch):
    def full(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(OSError, match=r"No space left on device: .*a\.holler'"):
        archive.write(saved, "Other", {}, {})
    assert archive.read(saved).kind == "Thing"
    assert list(saved.parent.iterdir()) == [saved]


def test_interrupted_write_keeps_the_earlier_file(saved):
    with pytest.raises(KeyboardInterrupt), archive.atomic(saved) as file:
        file.write(b"half")
        raise KeyboardInterrupt
    assert archive.read(saved).kind == "Thing"
    assert list(saved.parent.iterdir()) == [saved]


def test_missing_folder_is_named(tmp_path):
    with pytest.raises(FileNotFoundError, match=r"nowhere.{1,2}a\.holler'"):
        archive.write(tmp_path / "nowhere" / "a.holler", "K", {}, {})


@posix
def test_links_and_permissions_survive(saved):
    saved.chmod(0o600)
    link = saved.with_name("latest")
    link.symlink_to(saved)
    archive.write(link, "Other", {}, {})
    assert link.is_symlink()
    assert archive.read(saved).kind == "Other"
    assert saved.stat().st_mode & 0o777 == 0o600
