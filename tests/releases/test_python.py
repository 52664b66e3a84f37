"""A program that was written for a release still finds its names, its generated modules and its pickles."""

import importlib
import pickle
import sys

import numpy as np
import pytest

import kernspec
from kernspec import ops
from tests.releases import surface
from tests.releases.kept import call_of, calls_of, same_paths_anywhere, surface_of

BY_NAME_OR_ABSENT = ("KEYWORD_ONLY", "VAR_KEYWORD")


@pytest.fixture
def recorded(release):
    return surface_of(release)


@pytest.fixture
def my_ops(release, monkeypatch):
    monkeypatch.syspath_prepend(release)
    yield importlib.import_module("my_kernels.ops")
    del sys.modules["my_kernels"], sys.modules["my_kernels.ops"]


def by_position(parameters):
    return [each for each in parameters if not each.startswith(BY_NAME_OR_ABSENT)]


def test_each_public_name_takes_the_calls_that_it_took(recorded):
    now = surface.python_names()
    assert recorded["python"].keys() <= now.keys()
    for name, old in recorded["python"].items():
        if old is not None:
            new = now[name]
            assert by_position(new)[: len(by_position(old))] == by_position(old), name
            assert set(old) <= set(new), name
            assert all("=" in each or each.startswith("VAR_") for each in set(new) - set(old)), name


def test_each_error_is_caught_by_what_caught_it(recorded):
    for name, bases in recorded["errors"].items():
        assert set(bases) <= set(surface.error_bases()[name])


def test_each_command_has_the_flags_that_it_had(recorded):
    now = surface.commands()
    for command, flags in recorded["commands"].items():
        assert set(flags) <= set(now[command]), command


def test_a_generated_module_gives_its_operations(release, my_ops):
    calls = [each for each in calls_of(release) if each.spec.startswith("specs/")]
    assert calls
    for call in calls:
        call.check(call.run(getattr(my_ops, call.load().spec.name), call.tensors()))


def test_a_generated_record_is_taken_and_the_outputs_have_their_names(my_ops):
    x, calls, tag = np.float32([[1, 2]]), np.zeros((), np.int64), np.int8([3, 4])
    results = my_ops.every_key(x, gains=my_ops.Gains([2, 4]), calls=calls, tag=tag)
    assert results._fields == ("y", "totals", "same_tag")
    assert [each.tolist() for each in results] == [[[1, 4]], [4], [3, 4]]


@pytest.fixture
def unpickled(release, my_ops):
    with same_paths_anywhere(release):
        yield pickle.loads((release / "objects.pickle").read_bytes())


@pytest.mark.parametrize(("key", "spec"), [("built_in", "embedding_lookup"), ("own", "specs/pool_rows.yaml")])
def test_a_pickled_operation_runs(release, unpickled, key, spec):
    call = call_of(release, spec)
    call.check(call.run(unpickled[key], call.tensors()))


def test_pickled_records_and_dims_equal_new_ones(unpickled, my_ops):
    config = ops.LLMEngineConfig(max_kv_cache_capacity=4096, mrope=True)
    assert unpickled["config"] == config
    assert unpickled["dims"] == config.decode_dims(8) == unpickled["config"].decode_dims(8)
    assert unpickled["shape_dim"].resolve(unpickled["dims"]) == 4096
    assert unpickled["layout"] == ops.DominoStepLayout(0, 1, 2, 3, 4, 5)
    assert unpickled["scratch"] == ops.DominoCorrectScratch([[0.5]], [7])
    assert unpickled["params"] == ops.NGramRowIdParams(2, 1, 1, 9, [3, 5], [7], [0])
    assert unpickled["own_record"] == my_ops.Gains([2, 3])


def test_pickled_errors_keep_their_classes_and_words(unpickled):
    classes = [kernspec.ArgumentError, kernspec.CompileError, kernspec.DeviceError]
    assert [(type(each), str(each)) for each in unpickled["errors"]] == list(zip(classes, "acd", strict=True))
    assert isinstance(unpickled["spec_error"], kernspec.SpecError)
    assert str(unpickled["spec_error"]).startswith("absent.yaml:1:1: no such file")
