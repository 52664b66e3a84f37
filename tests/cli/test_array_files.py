import numpy as np
import pytest

from kernspec.cli import array_files
from kernspec.cli.console import UsageError
from kernspec.codegen.model.dtypes import DTYPES


@pytest.mark.parametrize("suffix", array_files.SUFFIXES)
@pytest.mark.parametrize("dtype", DTYPES)
def test_every_dtype_keeps_its_bits_in_every_format_that_can_name_it(tmp_path, suffix, dtype):
    if dtype in ("float8_e5m2", "float8_e8m0fnu") and suffix != ".safetensors":
        with pytest.raises(UsageError, match=r"write a \.safetensors file"):
            array_files.write(tmp_path / f"file{suffix}", {"file": np.ones(2, dtype)})
        assert not (tmp_path / f"file{suffix}").exists()
        return
    for shape in (2, 3), (), (0, 4):
        array = np.arange(1, 7)[: np.prod(shape, dtype=int)].reshape(shape).astype(dtype)
        path = tmp_path / f"file{suffix}"
        array_files.write(path, {"file": array})
        found = array_files.read(path, *array_files.names_in(path))
        assert (found.dtype, found.shape, found.tobytes()) == (array.dtype, shape, array.tobytes())
