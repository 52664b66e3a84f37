"""The generated Python, the full check and the exported C take and refuse the same seeded calls."""

import collections
import random
from types import SimpleNamespace

import numpy as np
import pytest

from kernspec import ArgumentError, Operation
from kernspec.codegen.loader import load_spec
from kernspec.runtime import operation
from kernspec.runtime.launch.loaded import program_for
from kernspec.runtime.options import Options
from kernspec.runtime.selection import Selection, select, with_fallbacks
from tests.codegen.export import harness

pytestmark = harness.needs_gxx

CALLS = 400
WINDOW = SimpleNamespace(I=3, step=2, table=[9, 1])
DTYPES = ["float16", "bfloat16", "float32", "int32", "int64"]


def in_place(draw):
    rows, width = draw.choice([(), (3,), (2, 3), (0,), (1, 2, 1)]), draw.choice([1, 4, 8, 0])
    dtype, shift = draw.choice(["float16", "bfloat16"]), draw.choice([0, 0, 1, -2])
    tensors = dict.fromkeys(["x", "other"], (dtype, (*rows, width)))
    tensors |= {"y": ("bfloat16", (*rows, width)), "few": ("int32", (max(width - shift, 0),))}
    scratch = {"staged": ("float32", (int(np.prod(rows)), width)), "spare": ("int32", (width + 2, 4))}
    tensors |= {name: each for name, each in scratch.items() if draw.random() < 0.5}
    return tensors, {"shift": shift, "count": draw.choice([1, 300])}, {"shift": [9, 2**30, -(2**30), 1]}


def awkward(draw):
    rows, text = draw.choice([(), (4,), (2, 3)]), draw.choice([0, 2, 4])
    tensors = dict.fromkeys(["x", "y"], ("float16", (*rows, 2 * text + 1)))
    tensors["total"] = "float32", (*rows, text + 2)
    if draw.random() < 0.5:
        tensors["kept"] = "float16", (int(np.prod(rows)) + draw.choice([0, 3]),)
    return tensors, {"window": WINDOW}, {"call": [0.09, 0.1, 1e39, float("inf"), float("nan")]}


def embedding_lookup(draw):
    batch, length, vocab = (draw.choice([0, 1, 3]) for _ in range(3))
    tensors = {"input_ids": ("int32", (batch, length)), "embedding_table": ("float16", (vocab, 16))}
    return tensors | {"output": ("float16", (batch, length, 16))}, {}, {"image_token_id": [5]}


SELECTIONS = {
    in_place: Selection(),
    awkward: Selection(statics={"window.I": [3], "window.table": [[9, 1]]}, without={"BUFSIZ"}),
    embedding_lookup: Selection(statics={"hidden": [16]}, without={"multimodal_indices", "scales"}),
}


@pytest.fixture(scope="module")
def export(tmp_path_factory):
    variants = {}
    for describe, selection in SELECTIONS.items():
        path = harness.SPECS / f"{describe.__name__}.yaml"
        spec = load_spec(path if path.exists() else describe.__name__)
        variants[spec] = with_fallbacks(spec, select(spec, selection))
    built = harness.Export(tmp_path_factory.mktemp("export"), variants)
    built.runs_kernels = False
    built.set_context()
    return built


def drawn_call(describe, draw):
    """A right call, with up to three changes that may or may not spoil it."""
    tensors, keywords, others = describe(draw)
    places = {}
    for position, (name, (dtype, shape)) in enumerate(tensors.items()):
        strides = np.empty([max(each, 1) for each in shape], np.int8).strides
        places[name] = SimpleNamespace(
            dtype=dtype, shape=list(shape), strides=list(strides), at=4096 * (position + 1)
        )
    for _ in range(draw.choice([0, 1, 1, 2, 3])):
        ours, theirs = (places[name] for name in draw.sample(sorted(places), 2))
        axis = draw.randrange(len(ours.shape)) if ours.shape else None
        match draw.choice(
            ["dtype", "length", "rank", "stride", "pitch", "shift", "onto", "onto", "beside", "scalar"]
        ):
            case "dtype":
                ours.dtype = draw.choice(DTYPES)
            case "length" if axis is not None:
                ours.shape[axis] = max(ours.shape[axis] + draw.choice([-1, 1]), 0)
            case "rank":
                ours.shape, ours.strides = [1, *ours.shape], [1, *ours.strides]
            case "stride" if axis is not None:
                ours.strides[axis] = draw.choice([0, 1, 2, 3, -1, -ours.strides[axis]])
            case "pitch":
                ours.strides[:-1] = [8 * each for each in ours.strides[:-1]]
            case "shift":
                ours.at += draw.choice([1, 2, 4, 8])
            case "onto":
                ours.at = theirs.at + draw.choice([0, 0, 0, 4, 16])
            case "beside":  # their rows interleave, as those of q and k do
                ours.at = theirs.at + draw.choice([16, 32, 64])
                for each in ours, theirs:
                    each.strides[:-1] = [8 * stride for stride in each.strides[:-1]]
            case "scalar":
                name = draw.choice(sorted(others))
                keywords[name] = draw.choice(others[name])
    return keywords | {name: array_at(each) for name, each in places.items()}


MEMORY = np.zeros(2**20, np.uint8)


def array_at(place):
    dtype = np.dtype(place.dtype)
    strides = [each * dtype.itemsize for each in place.strides]
    return np.ndarray(place.shape, dtype, MEMORY, 2**18 - MEMORY.ctypes.data % 256 + place.at, strides)


def verdict(function, keywords):
    try:
        return function(**keywords), None
    except ArgumentError as error:
        return None, error


@pytest.mark.parametrize("describe", SELECTIONS, ids=lambda each: each.__name__)
def test_they_take_and_refuse_the_same_calls_and_launch_the_same_grids(export, describe, monkeypatch):
    exported, launched, counts = export.operations[describe.__name__], [], collections.Counter()

    def recorder(program):
        return SimpleNamespace(launch=lambda index, grid, *_: launched.append((program, index, list(grid))))

    python = Operation(exported.spec, Options(load=recorder))
    for seed in range(CALLS):
        keywords = drawn_call(describe, random.Random(seed))
        launched.clear()
        export.launches.clear()
        variant, refusal = verdict(lambda **passed: operation.check_call(python, **passed).variant, keywords)
        errors = [verdict(each, keywords)[1] for each in (python, exported)]
        assert [each is None for each in errors] == [refusal is None] * 2, (seed, refusal, errors)
        if refusal:
            assert not launched and not export.launches
            counts["refused"] += 1
            continue
        launched.clear()
        with monkeypatch.context() as patch:
            patch.delattr(operation, "read")  # so that only a generated path can serve it
            python(**keywords)
        assert all(program is program_for(exported.spec, variant) for program, _, _ in launched), seed
        sources = {program_for(exported.spec, each.variant).source for each in export.launches}
        if sources == {program_for(exported.spec, variant).source}:  # else the export took a fallback
            grids = [(program.launches[index].kernel, grid) for program, index, grid in launched]
            assert grids == [(each.launch.kernel, each.grid) for each in export.launches], seed
            counts["compared"] += 1
        counts["with views"] += bool(variant.layouts)
    assert min(counts["refused"], 2 * counts["compared"], 4 * counts["with views"]) >= CALLS // 8, counts
