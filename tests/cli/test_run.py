import errno
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
import safetensors.numpy

from kernspec.cli import array_files
from kernspec.codegen.dtypes import DTYPES
from tests.formulas import DEVICES

ROOT = Path(__file__).parents[2]
TABLE = np.arange(24, dtype=np.float16).reshape(3, 8)
LOOKUP = "run embedding_lookup input_ids=[[2,0]]"


@pytest.mark.parametrize("suffix", array_files.SUFFIXES)
@pytest.mark.parametrize("dtype", DTYPES)
def test_every_dtype_keeps_its_bits_in_every_format(tmp_path, suffix, dtype):
    for shape in (2, 3), (), (0, 4):
        array = np.arange(1, 7)[: np.prod(shape, dtype=int)].reshape(shape).astype(dtype)
        path = tmp_path / f"file{suffix}"
        array_files.write(path, {"file": array})
        found = array_files.read(path, *array_files.names_in(path))
        assert (found.dtype, found.shape, found.tobytes()) == (array.dtype, shape, array.tobytes())


@pytest.mark.parametrize("device", DEVICES)
def test_an_fp8_table_from_safetensors_is_looked_up(kernspec_cli, device):
    table, scales = (TABLE / 4).astype(ml_dtypes.float8_e4m3fn), np.array([[1], [2], [3]], np.float32)
    safetensors.numpy.save_file({"model.table": table, "scales": scales}, "model.safetensors")
    sources = "embedding_table=model.safetensors:model.table scales=model.safetensors"
    result = kernspec_cli(f"{LOOKUP} {sources} --out out.npy --device {device}")
    assert result.out == "output: float16[1, 2, 8]\n"
    np.testing.assert_array_equal(np.load("out.npy")[0], (table.astype(np.float32) * scales)[[2, 0]])


def test_a_file_alone_passes_its_arrays_by_name_in_any_order_of_bytes_or_axes(kernspec_cli):
    table = np.asfortranarray(TABLE.astype(">f2"))
    np.savez_compressed("all.npz", embedding_table=table, input_ids=np.array([[1]]), unrelated=np.zeros(2))
    kernspec_cli("run embedding_lookup all.npz --out a.npz")
    kernspec_cli(f"{LOOKUP} all.npz --out b.npz")
    np.testing.assert_array_equal(np.load("a.npz")["output"][0], TABLE[[1]])
    np.testing.assert_array_equal(np.load("b.npz")["output"][0], TABLE[[2, 0]])


def test_an_input_written_in_place_is_saved_and_its_file_is_left_alone(kernspec_cli):
    np.save("cache.npy", np.zeros((1, 1, 3, 1), np.float16))
    line = f"run {ROOT}/examples/kv_cache_append.yaml keys=[[[[7]]]] start=[1] cache=cache.npy"
    kernspec_cli(f"{line} --out after.npy")
    assert (np.load("after.npy").ravel().tolist(), np.load("cache.npy").any()) == ([0, 7, 0], False)
    kernspec_cli(f"{line} --out cache.npy")
    assert np.load("cache.npy").ravel().tolist() == [0, 7, 0]


def test_records_static_arrays_and_dtype_keywords_are_passed_by_name(kernspec_cli):
    line = f"run {ROOT}/tests/codegen/export/specs/awkward.yaml x=[[4,0,0]] window.I=3 window.table=[8]"
    assert "cannot hold y and total" in kernspec_cli(f"{line} --out out.npy", status=2).err
    assert "extra.bias=" in kernspec_cli(f"{line} extra.gain=1 --out out.npz", status=2).err
    kernspec_cli(f"{line} Out=int64 call=1 --out out.npz")
    total = np.load("out.npz")["total"]
    assert (total.dtype, total.tolist()) == (np.int64, [[4 + 6 + 1, 4 + 6]])


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("", "needs embedding_table=..."),
        ("embeding_table=table.npy", "did you mean 'embedding_table'"),
        ("embedding_table=table.npy input_ids=[[1]]", "input_ids is passed twice"),
        ("table.npy", "write NAME=table.npy"),
        ("table.txt", "neither NAME=VALUE nor"),
        ("embedding_table=missing.npy", "there is no file missing.npy"),
        ("embedding_table=table.txt", "must be a number, a list, or a .npy"),
        ("embedding_table=[[1],[2,3]]", "'embedding_table' must be a number"),
        ("embedding_table=two.npz", "with one of: first, second"),
        ("embedding_table=two.npz:frist", "did you mean 'first'"),
        ("embedding_table=two.npz:second", "'embedding_table' must be float16"),
        ("embedding_table=objects.npy", "objects.npy cannot be read"),
        ("embedding_table=words.npy", "embedding_table"),
        ("embedding_table=table.npy image_token_id=1.5", "'image_token_id' must be an integer"),
    ],
)
def test_a_mistake_is_named_and_an_earlier_result_stays(kernspec_cli, words, message):
    np.save("table.npy", TABLE)
    np.savez("two.npz", first=TABLE, second=TABLE.astype(np.float64))
    np.save("objects.npy", np.array([{}]))
    np.save("words.npy", np.array([["a"]]))
    Path("out.npy").write_text("earlier")
    assert message in kernspec_cli(f"{LOOKUP} {words} --out out.npy", status=2).err
    assert Path("out.npy").read_text() == "earlier"


@pytest.mark.parametrize("suffix", array_files.SUFFIXES)
def test_a_file_cut_off_anywhere_is_refused_by_name(kernspec_cli, suffix):
    path = Path(f"table{suffix}")
    array_files.write(path, {"table": TABLE})
    whole = path.read_bytes()
    for length in 0, 5, 20, len(whole) // 2, len(whole) - 1:
        path.write_bytes(whole[:length])
        assert (
            f"{path} cannot be read"
            in kernspec_cli(f"{LOOKUP} embedding_table={path} --out o.npy", status=2).err
        )


def test_the_result_never_replaces_the_model(kernspec_cli):
    safetensors.numpy.save_file({"table": TABLE}, "model.safetensors")
    result = kernspec_cli(f"{LOOKUP} embedding_table=model.safetensors --out ./model.safetensors", status=2)
    assert "would replace" in result.err


def test_a_full_disk_leaves_the_earlier_result_and_no_draft(kernspec_cli, monkeypatch):
    def fail_half_way(file, array):
        file.write(b"half")
        raise OSError(errno.ENOSPC, "No space left on device")

    np.save("table.npy", TABLE)
    Path("out.npy").write_text("earlier")
    monkeypatch.setattr(np.lib.format, "write_array", fail_half_way)
    result = kernspec_cli(f"{LOOKUP} embedding_table=table.npy --out out.npy", status=1)
    assert "out.npy: No space left on device" in result.err
    assert sorted(path.name for path in Path().iterdir()) == ["out.npy", "table.npy"]
    assert Path("out.npy").read_text() == "earlier"
