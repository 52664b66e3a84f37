"""The folders of what users have kept from each release, and the calls that are recorded in them."""

import contextlib
import json
import tempfile
from dataclasses import dataclass
from pathlib import Path
from types import SimpleNamespace

import ml_dtypes
import numpy as np
import pytest

import kernspec
from kernspec.runtime.operation import check_call

RELEASES = sorted(Path(__file__).parent.glob("[0-9]*/"), key=lambda folder: int(folder.name))
GPU = "NVIDIA H200"  # the one that the tuning files name
ANY_MACHINE = Path("/proc/self/cwd")


@dataclass(frozen=True)
class Call:
    """One small call, and all that it returned or wrote. A record's field is named `record.field`."""

    release: Path
    spec: str  # a built-in's name, or a path from the release's folder
    arguments: dict
    results: dict
    knobs: dict  # those of its tuning file

    def __str__(self):
        return f"{self.release.name}/{self.spec}"

    @property
    def is_built_in(self):
        return self.spec.isidentifier()

    def load(self):
        return kernspec.load(self.spec if self.is_built_in else self.release / self.spec)

    def tensors(self, convert=np.asarray):
        return {
            name: convert(decoded(each)) for name, each in self.arguments.items() if isinstance(each, dict)
        }

    def keywords(self, tensors):
        found = {}
        for name, value in (self.arguments | tensors).items():
            record, _, field = name.partition(".")
            if field:
                setattr(found.setdefault(record, SimpleNamespace()), field, value)
            else:
                found[name] = value
        return found

    def variant(self, op):
        return check_call(op, **self.keywords(self.tensors())).variant

    def run(self, function, tensors):
        """The outputs, then the tensors that were written in place."""
        returned = function(**self.keywords(tensors))
        outputs = () if returned is None else returned if isinstance(returned, tuple) else (returned,)
        return [*outputs, *(tensors[name] for name in self.results if name in tensors)]

    def check(self, results):
        for got, (name, recorded) in zip(results, self.results.items(), strict=True):
            want = decoded(recorded)
            assert (got.dtype, got.shape) == (want.dtype, want.shape), name
            if "float" not in want.dtype.name:
                np.testing.assert_array_equal(got, want, err_msg=name)
                continue
            # The order of a float32 sum may change, and with it the last place of a narrower result.
            step = max(float(ml_dtypes.finfo(want.dtype).eps), 2**-21)
            got, want = got.astype(float), want.astype(float)
            np.testing.assert_allclose(got, want, rtol=step, atol=2**-21 * abs(want).max(), err_msg=name)


def calls_of(release):
    return [Call(release, **json.loads(line)) for line in (release / "calls.jsonl").read_text().splitlines()]


def every_call():
    return [call for release in RELEASES for call in calls_of(release)]


def call_of(release, spec):
    return next(each for each in calls_of(release) if each.spec == spec)


def surface_of(release):
    return json.loads((release / "surface.json").read_text())


def encoded(array):
    values = array.astype(float) if "float" in array.dtype.name else array
    return {"dtype": array.dtype.name, "shape": array.shape, "values": values.ravel().tolist()}


def decoded(record):
    return np.array(record["values"], record["dtype"]).reshape(record["shape"])


@contextlib.contextmanager
def same_paths_anywhere(release):
    """Release 1 pickled an operation as a path. In here, those under ANY_MACHINE lead to the same specs."""
    with tempfile.TemporaryDirectory() as folder, pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        Path("project").symlink_to(release)
        Path("kernspec").symlink_to(Path(kernspec.__file__).parent)
        yield
