import errno
import json
import zipfile
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
import safetensors.numpy

from kernspec.cli import array_files
from tests.cli.specs import AWKWARD
from tests.formulas import DEVICES

ROOT = Path(__file__).parents[2]
TABLE = np.arange(24, dtype=np.float16).reshape(3, 8)
LOOKUP = "run embedding_lookup input_ids=[[2,0]]"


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
    line = f"run {AWKWARD} x=[[4,0,0]] window.I=3 window.table=[8]"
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
        ("embedding_table=[[1],[2,3]]", "the rows of 'embedding_table' must all have one length"),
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


@pytest.fixture
def add(kernspec_cli):
    """Run y = a + b + lr. The dtype of `lr` follows from that of the others."""
    Path("add.yaml").write_text(
        "name: add\ntypes:\n  T: [int8, float16, float32, int64]\n  Rate: float64 if T == float32 else T\n"
        "inputs: {a: 'T[n]', b: 'T[n]', lr: 'Rate[n] = None', size: int64 = 2}\noutputs: {y: 'T[size]'}\n"
        "reference: y = a + b\nkernel:\n  template: map\n  over: {i: size}\n"
        "  body: y[i] = a[i] + b[i] + (lr[i] if given(lr) else 0)"
    )

    def run(words, status=0, out="y.npy"):
        result = kernspec_cli(f"run add.yaml {words} --device cpu --out {out}", status)
        return result.err if status else (np.load(out).dtype.name, np.load(out).tolist())

    return run


def test_numbers_take_the_dtype_that_the_rest_of_the_call_asks_for(add):
    for dtype in "int64", "float32", "float64":
        np.save(f"{dtype}.npy", np.array([10, 20], dtype))
    assert add("a=int64.npy b=[1,2]") == ("int64", [11, 22])
    assert add("a=[1,2] b=float32.npy lr=[0.5,0]") == ("float32", [11.5, 22])
    assert add("a=[1,2] b=[1,2] lr=float64.npy") == ("float32", [12, 24])
    assert add("a=[1,2] b=[1,2] y=int64.npy") == ("int64", [2, 4])
    assert "'b' must be an integer (int64)" in add("a=int64.npy b=[1.5,2]", status=2)


def test_numbers_alone_take_the_first_dtype_that_holds_them_all(add):
    assert add("a=[1,2] b=[3,4]") == ("int8", [4, 6])
    assert add("a=[1,2] b=[0.5,4]") == ("float16", [1.5, 6])
    assert add("a=[1,2] b=[100000,4]") == ("float32", [100001, 6])


def test_an_input_that_two_files_hold_must_be_chosen(add):
    np.savez("one.npz", a=np.array([1, 2]), b=np.array([10, 20]))
    np.savez("two.npz", b=np.array([100, 200]))
    assert "one.npz and two.npz both hold 'b'" in add("one.npz two.npz", status=2)
    assert add("one.npz two.npz b=one.npz") == add("one.npz one.npz") == ("int64", [11, 22])
    with zipfile.ZipFile("two.npz", "a") as archive, pytest.warns(UserWarning, match="Duplicate"):
        archive.writestr("b.npy", archive.read("b.npy"))
    assert "more than one array called 'b'" in add("one.npz b=two.npz:b", status=2)


@pytest.mark.parametrize("folder", ["lr=0.1", "seed=3", "runs/lr=0.1"])
def test_a_path_may_have_an_equals_sign(add, folder):
    Path(folder).mkdir(parents=True)
    np.savez(f"{folder}/all.npz", a=np.array([1, 2]), b=np.array([10, 20]))
    assert add(f"{folder}/all.npz") == add(f"a={folder}/all.npz b=[10,20]") == ("int64", [11, 22])
    assert "there is no file" in add(f"a=[1] b=[1] {folder}/none.npz", status=2)


def test_a_word_that_is_a_file_and_also_names_one_is_refused(add):
    np.savez("b=all.npz", b=np.array([1, 2]))
    np.savez("all.npz", b=np.array([10, 20]))
    assert "write ./b=all.npz or b=./all.npz" in add("a=[0,0] b=all.npz", status=2)
    assert (add("a=[0,0] ./b=all.npz")[1], add("a=[0,0] b=./all.npz")[1]) == ([1, 2], [10, 20])


@pytest.mark.parametrize("suffix", [".npy", ".npz"])
@pytest.mark.parametrize("shape", [(2**47,), (2**31, 2**31), (2**64,), (10**6,)])
def test_a_header_that_claims_more_than_there_is_is_refused(add, suffix, shape):
    with Path("b.npy").open("wb") as file:
        np.lib.format.write_array_header_1_0(file, {"descr": "<i8", "fortran_order": False, "shape": shape})
        file.write(bytes(16))
    with zipfile.ZipFile("b.npz", "w") as archive:
        archive.write("b.npy")
    assert f"error: b{suffix} " in add(f"a=[1,2] b=b{suffix}", status=2)


def test_a_result_larger_than_memory_is_refused(add):
    spec = Path("add.yaml")
    spec.write_text(spec.read_text().replace("{i: size}", "{i: n}"))
    assert "out of memory" in add(f"a=[1] b=[1] size={2**60}", status=1)
    assert "no memory can hold" in add(f"a=[1] b=[0.5] size={2**62}", status=2)
    assert not Path("y.npy").exists()


@pytest.fixture
def index(kernspec_cli):
    """A checkpoint of which only the shards of `a` and `b` were downloaded."""
    Path("model").mkdir()
    for number, (name, value) in enumerate({"a": 1, "b": 10}.items()):
        safetensors.numpy.save_file({name: np.full(2, value)}, f"model/{number}.safetensors")
    files = {"a": "0.safetensors", "b": "1.safetensors", "head": "2.safetensors", "stale": "0.safetensors"}
    path = Path("model/model.safetensors.index.json")
    path.write_text(json.dumps({"metadata": {}, "weight_map": {**files, "old": "pytorch_model.bin"}}))
    return path


def test_a_sharded_checkpoint_is_read_through_its_index(add, index):
    assert add(f"{index}") == ("int64", [11, 11])
    assert add(f"a={index}:b b={index}") == ("int64", [20, 20])
    assert "which a is read from" in add(f"{index}", status=2, out="model/1.safetensors")


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("head", "model/2.safetensors, which is missing"),
        ("stale", "model/0.safetensors, which does not hold it"),
        ("old", "pytorch_model.bin, which is not a .safetensors file"),
        ("haed", "did you mean 'head'"),
    ],
)
def test_a_tensor_that_no_shard_gives_is_refused(add, index, name, message):
    assert message in add(f"{index} b={index}:{name}", status=2)


@pytest.mark.parametrize("text", ['{"vocab_size": 8}', "[]", '{"weight_map": {"a": 1}}', '{"weight_map": {'])
def test_other_json_is_refused_by_name(add, text):
    Path("config.json").write_text(text)
    assert "error: config.json " in add("config.json", status=2)


def test_a_read_only_result_is_not_replaced(add):
    Path("y.npy").write_text("kept")
    Path("y.npy").chmod(0o444)
    assert "read-only" in add("a=[1,2] b=[1,2]", status=2)
    assert Path("y.npy").read_text() == "kept"
