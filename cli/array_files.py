"""Read and write named arrays as .npy, .npz and .safetensors files, bfloat16 and FP8 included."""

import json
import os
import re
import zipfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import safetensors
import safetensors.numpy

from kernspec.cli.console import UsageError
from kernspec.cli.files import write_all
from kernspec.codegen.model.dtypes import BFLOAT16, BOOL, DTYPES, FLOAT8_E4M3FN
from kernspec.runtime.numbers.numpy_casts import Array, numpy_dtype, spec_dtype

SUFFIXES = (".npy", ".npz", ".safetensors")
KINDS = "a .npy, .npz or .safetensors file, or the .json index of a sharded checkpoint"

_INDEX = ".json"
_SAFETENSORS_DTYPES = {f"{dtype.kind[0].upper()}{8 * dtype.size}": dtype for dtype in DTYPES.values()} | {
    "BOOL": BOOL,
    "F16": DTYPES["float16"],
    "BF16": BFLOAT16,
    "F8_E4M3": FLOAT8_E4M3FN,
    "F8_E5M2": DTYPES["float8_e5m2"],
    "F8_E8M0": DTYPES["float8_e8m0fnu"],
}
# NumPy's own formats have no name for these types, and keep them as raw bytes.
_RAW_DTYPES = {dtype.size: dtype for dtype in (BFLOAT16, FLOAT8_E4M3FN)}


def path_of(text: str | Path) -> Path:
    """A shell leaves the `~` in `--out=~/y.npy` as it is."""
    return Path(os.path.expanduser(text))  # noqa: PTH111 (Path.expanduser raises for an unknown user)


def split_source(source: str) -> tuple[Path, str | None] | None:
    """The file and the array that `model.safetensors:weight` names, or None when it names no array file."""
    found = re.fullmatch(rf"(.+?(?:{'|'.join(map(re.escape, (*SUFFIXES, _INDEX)))}))(?::(.+))?", source)
    return (path_of(found[1]), found[2]) if found else None


def parts_of(path: Path) -> list[Path]:
    """The file, and its shards if it is an index."""
    return [path, *dict.fromkeys(_shards(path).values() if path.suffix == _INDEX else ())]


def names_in(path: Path) -> list[str]:
    """The names of the arrays in a file. That of a .npy file is the file's own."""
    if path.suffix == _INDEX:
        return list(_shards(path))
    with _reading(path):
        if path.suffix == ".npy":
            return [path.stem]
        if path.suffix == ".npz":
            with zipfile.ZipFile(path) as archive:
                return [name.removesuffix(".npy") for name in archive.namelist() if name.endswith(".npy")]
        with safetensors.safe_open(path, "numpy") as file:
            return list(file.keys())


def read(path: Path, name: str) -> Array:
    """One of `names_in(path)`, dense and in this machine's byte order."""
    if path.suffix == _INDEX:
        return read(_shard_with(path, name), name)
    if names_in(path).count(name) > 1:
        raise UsageError(f"{path} holds more than one array called '{name}'; save it again with one")
    with _reading(path):
        if path.suffix == ".safetensors":
            return _read_safetensors(path, name)
        if path.suffix == ".npy":
            with path.open("rb") as file:
                array: Array = np.lib.format.read_array(file)
        else:
            with zipfile.ZipFile(path) as archive, archive.open(f"{name}.npy") as member:
                array = np.lib.format.read_array(member)
        if array.dtype.kind == "V" and not array.dtype.names and array.itemsize in _RAW_DTYPES:
            array = array.view(numpy_dtype(_RAW_DTYPES[array.itemsize]))
        return np.asarray(
            array, array.dtype if array.dtype.isnative else array.dtype.newbyteorder(), order="C"
        )


def write(path: Path, arrays: Mapping[str, Array]) -> None:
    writers: dict[str, Callable[[Path], object]] = {
        ".npy": lambda draft: _write_npy(draft, *arrays.values()),
        ".npz": lambda draft: _write_npz(draft, arrays),
        ".safetensors": lambda draft: draft.write_bytes(safetensors.numpy.save(dict(arrays))),
    }
    write_all({path: writers[path.suffix]})


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    if not path.is_file():
        raise UsageError(f"there is no file {path}")
    try:
        yield
    except MemoryError as error:
        raise UsageError(f"{path} is damaged, or its array is larger than memory. {error}".strip()) from None
    except UsageError:
        raise
    except Exception as error:  # the parsers and codecs behind these formats have a dozen kinds
        raise UsageError(f"{path} cannot be read as a {path.suffix} file: {error}") from None


def _shards(index: Path) -> dict[str, Path]:
    """The file of each tensor. It is beside the index even if that is a link, as in a model hub's cache."""
    with _reading(index):
        match json.loads(index.read_bytes()):
            case {"weight_map": dict(files)} if all(isinstance(each, str) for each in files.values()):
                return {name: index.parent / file for name, file in files.items()}
    raise UsageError(f"{index} is not the index of a checkpoint, whose weight_map names each tensor's file")


def _shard_with(index: Path, name: str) -> Path:
    shard = _shards(index)[name]
    if shard.suffix != ".safetensors":
        reason = "is not a .safetensors file"
    elif not shard.is_file():
        reason = "is missing"
    elif name not in names_in(shard):
        reason = "does not hold it"
    else:
        return shard
    raise UsageError(f"{index} puts '{name}' in {shard}, which {reason}")


def _read_safetensors(path: Path, name: str) -> Array:
    """The library's NumPy reader fails on FP8. It has checked the header, in `names_in`."""
    with path.open("rb") as file:
        header_bytes = int.from_bytes(file.read(8), "little")
        entry = json.loads(file.read(header_bytes))[name]
        if entry["dtype"] not in _SAFETENSORS_DTYPES:
            raise UsageError(f"{name} in {path} has dtype {entry['dtype']}, which no kernel takes")
        start, stop = entry["data_offsets"]
        data = np.fromfile(file, np.uint8, stop - start, offset=start)
    return data.view(numpy_dtype(_SAFETENSORS_DTYPES[entry["dtype"]])).reshape(entry["shape"])


def _write_npy(path: Path, array: Array) -> None:
    with path.open("wb") as file:
        np.lib.format.write_array(file, _portable(array))


def _write_npz(path: Path, arrays: Mapping[str, Array]) -> None:
    """`np.savez` takes names as keywords, and so cannot save one called `file`."""
    with zipfile.ZipFile(path, "w") as archive:
        for name, array in arrays.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.lib.format.write_array(member, _portable(array))


def _portable(array: Array) -> Array:
    dtype = spec_dtype(array.dtype)
    if dtype in _RAW_DTYPES.values():
        return array.view(f"V{array.itemsize}")
    if dtype and dtype.is_float and dtype.size == 1:
        raise UsageError(f"NumPy's formats cannot tell {dtype} from float8_e4m3fn; write a .safetensors file")
    return array
