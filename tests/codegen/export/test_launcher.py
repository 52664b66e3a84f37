"""The exported C functions, called for real. One export serves every test, since g++ takes seconds."""

import copy
import ctypes
import dataclasses
import functools
import itertools
import shutil
import subprocess
import threading
from types import SimpleNamespace

import numpy as np
import pytest

import kernspec
from kernspec import ops
from kernspec.codegen.export import export_files
from kernspec.codegen.host.inference_dims import example_steps, step_dims
from kernspec.codegen.loader import builtin_names, load_inference_dims, load_spec
from kernspec.codegen.model.dtypes import FLOAT8_E4M3FN, FLOAT16, INT32
from kernspec.codegen.model.variant import Layout
from kernspec.conformance.cases.draw import NoValidCaseError
from kernspec.conformance.cases.groups import drawn_cases, groups_of, settled
from kernspec.conformance.check.trial import Trial
from kernspec.runtime.selection import Selection, select, with_fallbacks
from tests.codegen.export import harness
from tests.codegen.export.harness import BAD_ARGUMENT, DEVICE_ERROR, NOT_EXPORTED, RefusedError

pytestmark = harness.needs_gxx

WINDOW = {"window.I": [3], "window.table": [[9, 2**64 - 1]]}


@functools.cache
def spec_of(name):
    return load_spec(name if name in builtin_names() else harness.SPECS / f"{name}.yaml")


@functools.cache
def trials_of(name):
    """Conformance cases: some dense ones, some with views, and some with each aliasing."""
    spec = spec_of(name)
    groups = groups_of(spec)
    kinds = {(bool(each.views), *each.aliased.items()): each for each in reversed(groups) if not each.views}
    trials = []
    for group in [*kinds.values(), *itertools.islice((each for each in groups if each.views), 1)]:
        for case in drawn_cases(spec, settled(spec, group, seed=0), 4):
            try:
                trials.append(Trial(spec, dataclasses.replace(case, passes_outputs=True)))
            except NoValidCaseError:
                continue
    return trials


def dense_variants(name):
    operation, found = kernspec.Operation(spec_of(name)), []
    for trial in trials_of(name):
        variant = dataclasses.replace(trial.variant(operation), layouts={})
        found += [] if variant in found else [variant]
    return found


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    variants = {name: dense_variants(name) for name in builtin_names()}
    lookups = {"Id": [INT32], "Table": [FLOAT16, FLOAT8_E4M3FN]}
    chosen = {
        "awkward": Selection({"T": [FLOAT16]}, WINDOW, {"x": [Layout.DENSE, Layout.PITCHED]}),
        "host_values": Selection(),
        "embedding_lookup": Selection(
            lookups, {"hidden": [16], "groups": [2]}, without={"multimodal_indices"}
        ),
    }
    for name, selection in chosen.items():
        variants[name] = select(spec_of(name), selection) + variants.get(name, [])
    specs = {spec_of(name): with_fallbacks(spec_of(name), some) for name, some in variants.items()}
    return harness.Export(tmp_path_factory.mktemp("export"), specs)


@pytest.fixture
def export(built):
    """The export on a GPU that it has not met yet."""
    for name, value in {
        "arch": 90,
        "sm_count": 4,
        "blocks_per_sm": 1,
        "pointer_device": 0,
        "loads": 0,
        "version": 13000,
        "tells_resources": 1,
    }.items():
        built.setting(name).value = value
    built.setting("generation").value += 1
    built.launches.clear()
    built.launch_result = 0
    built.set_context()
    return built


def lookup(**changes):
    table = np.arange(80, dtype=np.float16).reshape(5, 16)
    arguments = {"input_ids": np.array([[4, 0, 9]], np.int32), "embedding_table": table}
    return arguments | {"output": np.full((1, 3, 16), -1, np.float16)} | changes


def awkward(**changes):
    x = np.arange(30, dtype=np.float16).reshape(2, 3, 5)
    window = SimpleNamespace(I=3, step=2, table=[9, 2**64 - 1])
    return {
        "x": x,
        "window": window,
        "y": np.zeros_like(x),
        "total": np.zeros((2, 3, 4), np.float32),
    } | changes


def host_values(**changes):
    tensors = {"anchor": np.zeros(1, np.int32), "whole": np.zeros(14, np.int64), "real": np.zeros(5)}
    return tensors | {"a": 1, "b": 2} | changes


def shifted(array):
    moved = np.empty(array.size + 1, array.dtype)[1:].reshape(array.shape)
    moved[...] = array
    return moved


@pytest.mark.parametrize("name", builtin_names())
def test_each_built_in_passes_conformance_cases_through_its_c_function(export, name):
    for trial in trials_of(name):
        trial.run(export.operations[name], "cpu")
    assert export.launches


@pytest.mark.parametrize(
    "changes",
    [
        {},
        {
            "extra": SimpleNamespace(gain=0.1, bias=np.array([1, 2], np.float16)),
            "BUFSIZ": 2**64 - 1,
            "call": 0.1,
        },
        {"total": np.zeros((2, 3, 4), np.int64), "kept": np.zeros(50, np.float16)},
        {"x": np.ones(5, np.float16), "y": np.zeros(5, np.float16), "total": np.zeros(4, np.float32)},
    ],
)
def test_records_defaults_and_solved_dims_give_what_python_gives(export, changes):
    operation, arguments = export.operations["awkward"], awkward(**changes)
    inputs = {name: value for name, value in arguments.items() if name not in ("y", "total")}
    expected = operation.python(**inputs, Out=arguments["total"].dtype)
    for ours, theirs in zip(operation(**arguments), expected, strict=True):
        assert theirs.any()
        np.testing.assert_array_equal(ours, theirs)


def test_an_output_that_is_its_input_takes_the_aliased_variant(export):
    arguments = awkward()
    export.operations["awkward"](**arguments | {"y": arguments["x"]})
    assert [each.variant.aliased for each in export.launches] == [{("y", "x")}] * 2


def test_host_expressions_and_packed_scalars_equal_pythons(export):
    operation = export.operations["host_values"]
    numbers = [0, 1, -1, 2, 6, -7, 10, 2**31 - 1, -(2**31)]
    reals = itertools.cycle(
        [0.1, -0.0, 1 + 2**-11, 1 + 3 * 2**-8, 3e-8, 2**-10, 447.9, -17.0, np.inf, np.nan]
    )
    for (a, b), real in zip(itertools.product(numbers, numbers), reals, strict=False):
        scalars = {"a": a, "b": b, "half_value": real, "brain_value": real, "tiny_value": real}
        expected = operation.python(**host_values(**scalars))
        for ours, theirs in zip(operation(**host_values(**scalars)), expected, strict=True):
            np.testing.assert_array_equal(ours, theirs, err_msg=str(scalars))


TABLE = lookup()["embedding_table"]
FP8 = TABLE.astype("float8_e4m3fn")
SHARED = np.zeros((8, 16), np.float16)
BAD_CALLS = [
    (
        lookup,
        {"input_ids": np.zeros((1, 3), np.float32)},
        "input_ids has dtype float32, expected int32 or int64",
    ),
    (lookup, {"input_ids": np.zeros(3, np.int32)}, "input_ids has rank 1, expected 2"),
    (lookup, {"input_ids": None}, "input_ids is required"),
    (lookup, {"output": np.zeros((1, 3, 16), np.float32)}, "output has dtype float32, expected float16"),
    (
        lookup,
        {"output": np.zeros((1, 3, 8), np.float16)},
        "length 8 where hidden is 16, as in embedding_table",
    ),
    (lookup, {"embedding_table": FP8}, "an FP8 embedding_table needs scales"),
    (lookup, {"embedding_table": FP8, "scales": np.ones((4, 2), np.float32)}, "scales .* vocab is 5"),
    (lookup, {"embedding_table": FP8, "scales": np.ones((5, 3), np.float32)}, "must divide"),
    (lookup, {"image_embeds": TABLE}, "image_embeds needs image_token_id"),
    (
        lookup,
        {"embedding_table": SHARED[:5], "output": SHARED[None, 4:7]},
        "shares memory with embedding_table",
    ),
    (lookup, {"output": np.ndarray((1, 3, 16), np.float16, SHARED, 0, (0, 16, 2))}, "elements with itself"),
    (lookup, {"output": np.ndarray((1, 3, 16), np.float16, SHARED, 1)}, "not aligned for float16"),
    (awkward, {"x": np.zeros((2, 3, 4), np.float16)}, r"length 4, which cannot be 2 \* text \+ 1"),
    (awkward, {"y": np.zeros((3, 2, 5), np.float16)}, "the leading axes of y differ from those of x"),
    (awkward, {"y": np.zeros((2, 3, 5), np.int32)}, "y has dtype int32, and must have that of x"),
    (awkward, {"x": np.zeros((2, 4, 5), np.float16)[:, :3]}, "leading axes of x cannot be seen as one"),
    (awkward, {"kept": np.zeros(5, np.float16)}, "kept has an axis of length 5 where rows is 6"),
    (awkward, {"call": 0.09}, "requires call >= 0.1"),
    (awkward, {"call": 1e39}, "call is 1e[+]39, which does not fit float32"),
    (awkward, {"window": SimpleNamespace(I=3, step=2, table=[1, 0])}, r'no "zero" entries %s \\$'),
    (host_values, {"a": 54321}, "2048"),
    (host_values, {"a": 2**21, "b": 777}, "cube comes to 9.2.*does not fit in int64"),
    (host_values, {"a": -(2**21) - 1, "b": 777}, "cube comes to -9.2.*does not fit in int64"),
]
NAMES = {lookup: "embedding_lookup", awkward: "awkward", host_values: "host_values"}


@pytest.mark.parametrize(("call", "changes", "message"), BAD_CALLS, ids=[each[2] for each in BAD_CALLS])
def test_what_python_refuses_is_refused_by_name_before_any_launch(export, call, changes, message):
    operation = export.operations[NAMES[call]]
    with pytest.raises(kernspec.ArgumentError):
        operation.python(**call(**changes))
    with pytest.raises(RefusedError, match=f"^{NAMES[call]}: .*{message}") as refusal:
        operation(**call(**changes))
    assert (refusal.value.code, export.launches) == (BAD_ARGUMENT, [])


def test_the_largest_float32_may_be_written_with_fewer_digits_as_in_python(export):
    _, total = export.operations["awkward"](**awkward(call=3.4028235e38, x=np.ones((2, 3, 5), np.float16)))
    assert (total == np.finfo(np.float32).max).all()


def test_a_tensor_with_more_axes_than_the_c_struct_holds_is_not_exported(tmp_path):
    path = tmp_path / "deep.yaml"
    path.write_text(
        (harness.SPECS / "awkward.yaml").read_text().replace("kept: T[rows", "kept: T[rows" + ", 1" * 8)
    )
    with pytest.raises(kernspec.SpecError, match="'kept' is past an export's limit of 8 axes"):
        export_files("kernspec", {load_spec(path): []})


def test_null_pointers_are_refused(export):
    with pytest.raises(RefusedError, match="args is NULL"):
        export.call("embedding_lookup", None, None, ctypes.c_size_t(0), None)
    args = export.operations["embedding_lookup"].args(**lookup())
    args.output.data = None
    with pytest.raises(RefusedError, match="the data of output is NULL"):
        export.call("embedding_lookup", ctypes.byref(args), None, ctypes.c_size_t(0), None)


def test_slices_that_interleave_share_no_memory(export):
    both = np.arange(5 * 32, dtype=np.float16).reshape(5, 32)
    expected = ops.embedding_lookup.reference(lookup()["input_ids"], both[:, :16])
    export.operations["embedding_lookup"](**lookup(embedding_table=both[:, :16], output=both[None, :3, 16:]))
    np.testing.assert_array_equal(both[None, :3, 16:], expected)


@pytest.mark.parametrize(
    ("call", "changes"),
    [
        (
            lookup,
            {"embedding_table": np.zeros((5, 48), np.float16), "output": np.zeros((1, 3, 48), np.float16)},
        ),
        (awkward, {"window": SimpleNamespace(I=4, step=2, table=[9, 2**64 - 1])}),
        (awkward, {"window": SimpleNamespace(I=3, step=2, table=[9, 2**64 - 2])}),
    ],
)
def test_other_static_values_are_not_exported_and_the_message_lists_what_is(export, call, changes):
    with pytest.raises(RefusedError, match=r"there are: .*(hidden=16|window.I=3)") as refusal:
        export.operations[NAMES[call]](**call(**changes))
    assert refusal.value.code == NOT_EXPORTED


def test_the_layouts_of_the_tensors_choose_the_variant(export):
    x = awkward()["x"]
    pitched = np.zeros((2, 3, 8), np.float16)[..., :5]
    pitched[...] = x
    for view, layout in (x, Layout.DENSE), (pitched, Layout.PITCHED), (shifted(x), Layout.STRIDED):
        y, _ = export.operations["awkward"](**awkward(x=view))
        assert export.launches[-1].variant.layout_of("x") is layout
        np.testing.assert_array_equal(y, x)


def test_a_dim_past_int32_takes_the_wide_variant(export):
    table = np.broadcast_to(TABLE[2], (2**31, 16))
    output = export.operations["embedding_lookup"](**lookup(embedding_table=table))
    assert export.launches[-1].variant.wide
    np.testing.assert_array_equal(output[0], table[:3])


def test_a_hand_written_kernel_refuses_a_strided_tensor(export):
    with pytest.raises(RefusedError, match="whole must be contiguous"):
        export.operations["host_values"](**host_values(whole=np.zeros(28, np.int64)[::2]))


def test_the_rollout_fills_views_of_larger_buffers(export):
    operation = export.operations["domino_rollout"]
    inputs = next(each for each in trials_of("domino_rollout") if each.inputs.values["batch"] > 1).inputs
    want_tokens, want_scores = operation.python(**inputs.arguments)
    tokens, scores = (np.insert(np.full_like(each, -7), 0, -7, axis=1) for each in (want_tokens, want_scores))
    operation(**inputs.arguments, draft_token_ids=tokens[:, 1:], scores=scores[:, :-1])
    np.testing.assert_array_equal(tokens, np.insert(want_tokens, 0, -7, axis=1))
    np.testing.assert_array_equal(scores, np.insert(want_scores, want_scores.shape[1], -7, axis=1))


def test_an_empty_call_launches_nothing(export):
    empty = {"input_ids": np.zeros((1, 0), np.int32), "output": np.zeros((1, 0, 16), np.float16)}
    export.operations["embedding_lookup"](**lookup(**empty))
    assert export.launches == []


def test_scratch_comes_from_the_workspace_unless_it_is_passed(export):
    operation = export.operations["awkward"]
    assert operation.workspace_size(operation.args(**awkward())) == 256
    assert operation.workspace_size(operation.args(**awkward(kept=np.zeros(6, np.float16)))) == 0
    with pytest.raises(RefusedError, match="the workspace has 255 bytes, and the call needs 256"):
        operation(workspace=np.zeros(255, np.uint8), **awkward())
    workspace = np.zeros(128, np.float16)
    with pytest.raises(RefusedError, match="the workspace is written, and shares memory with x"):
        operation(workspace=workspace, **awkward(x=workspace[:30].reshape(2, 3, 5)))
    assert export.launches == []
    operation(workspace=workspace, **awkward())
    assert workspace[:7].tolist() == [0, 5, 10, 15, 20, 25, 0]


def test_a_cooperative_grid_is_sized_from_occupancy_and_never_exceeds_it(export):
    export.setting("blocks_per_sm").value = 2
    export.setting("sm_count").value = 3
    export.operations["host_values"](**host_values())
    (launch,) = export.launches
    assert (launch.grid, launch.block, launch.attribute) == ([6, 1, 1], [32, 1, 1], harness.COOPERATIVE)
    assert export.setting("shared_limit").value == 60000
    with pytest.raises(RefusedError, match="cannot hold its 7 blocks"):
        export.operations["host_values"](**host_values(a=12345))


@pytest.mark.parametrize("version", [12060, 13000])
@pytest.mark.parametrize(("current", "stream"), [(100, 1108), (0, 1108), (204, 1108), (208, None)])
def test_the_rollout_runs_in_a_green_context_and_on_its_sms(export, version, current, stream):
    operation = export.operations["domino_rollout"]
    trial = next(each for each in trials_of("domino_rollout") if each.inputs.values["batch"] > 1)
    export.setting("sm_count").value = 12
    trial.run(operation, "cpu")  # what this learns of the whole GPU must not serve the next call
    whole = export.launches[-1]
    export.launches.clear()
    export.setting("version").value = version
    export.set_context(current)
    green = copy.copy(operation)
    green.stream = stream
    trial.run(green, "cpu")
    assert {(each.context, each.stream) for each in export.launches} == {(208, stream)}
    assert (whole.grid[0], export.launches[-1].grid[0]) == (12, 8)
    assert export.driver.fake_context() == current


def test_a_driver_that_tells_no_resources_gives_a_call_the_whole_gpu(export):
    export.setting("tells_resources").value = 0
    export.operations["host_values"](**host_values())
    assert export.launches[0].grid == [4, 1, 1]


@pytest.mark.parametrize(
    ("gpu", "cubin", "starts_early"), [(80, 80, False), (87, 87, False), (89, 86, False), (90, 90, True)]
)
def test_the_gpu_chooses_the_cubin_and_whether_a_kernel_starts_early(export, gpu, cubin, starts_early):
    export.setting("arch").value = gpu
    export.operations["awkward"](**awkward())
    assert {each.arch for each in export.launches} == {cubin}
    assert any(each.launch.early_start for each in export.launches)
    for each in export.launches:
        assert each.attribute == (harness.EARLY_START if starts_early and each.launch.early_start else 0)


def test_a_gpu_with_no_cubin_is_told_how_to_get_one(export):
    export.setting("arch").value = 120
    with pytest.raises(RefusedError, match="--arch sm_120") as refusal:
        export.operations["embedding_lookup"](**lookup())
    assert refusal.value.code == NOT_EXPORTED


def test_a_call_runs_in_the_context_of_its_stream_and_restores_the_current_one(export):
    for stream in 1001, 1001, None:
        export.operations["embedding_lookup"](stream=stream, **lookup())
    assert [(each.stream, each.context) for each in export.launches] == [
        (1001, 101),
        (1001, 101),
        (None, 100),
    ]
    assert (export.driver.fake_context(), export.setting("loads").value) == (100, 2)


def test_a_thread_with_no_context_runs_on_the_gpu_of_its_tensors(export):
    export.setting("pointer_device").value = 1
    thread = threading.Thread(target=export.operations["embedding_lookup"], kwargs=lookup())
    thread.start()
    thread.join()
    assert [each.context for each in export.launches] == [101]


def test_a_driver_error_comes_back_with_its_name(export):
    export.launch_result = 701
    with pytest.raises(
        RefusedError, match="cuLaunchKernelEx failed with CUDA_ERROR_LAUNCH_OUT_OF"
    ) as refusal:
        export.operations["embedding_lookup"](**lookup())
    assert refusal.value.code == DEVICE_ERROR


def test_an_old_driver_is_refused_with_the_remedy(export):
    shutil.copy(export.folder / "export.so", export.folder / "unstarted.so")
    working, export.library = export.library, ctypes.CDLL(str(export.folder / "unstarted.so"))
    export.setting("version").value = 12060
    try:
        with pytest.raises(RefusedError, match=r"CUDA 12\.6.*580 or later"):
            export.operations["embedding_lookup"](**lookup())
    finally:
        export.library, export.setting("version").value = working, 13000


def test_an_export_of_cuda_12_has_its_own_oldest_driver(tmp_path):
    spec = spec_of("embedding_lookup")
    chosen = Selection({"Id": [INT32], "Table": [FLOAT16]}, {"hidden": [16]}, without={"multimodal_indices"})
    export = harness.Export(tmp_path, {spec: select(spec, chosen)}, cuda=12)
    export.setting("version").value = 12040
    with pytest.raises(RefusedError, match=r"for CUDA 12\.4, and these kernels need CUDA 12\.6"):
        export.operations[spec.name](**lookup())
    export.setting("version").value = 12060
    export.set_context()
    export.operations[spec.name](**lookup())
    assert len(export.launches) == 1


INFERENCE = load_inference_dims()
Dims = harness.structure(**dict.fromkeys(INFERENCE.dims, ctypes.c_int64))


def c_values(arguments, values):
    kinds = {"bool": ctypes.c_bool, "int": ctypes.c_int64}
    return {each.name: kinds[each.dtype.kind](values[each.name]) for each in arguments}


def run_recipe(export, recipe, values):
    config, dims = harness.filled(c_values(INFERENCE.config, values)), Dims()
    export.call(
        recipe.name, ctypes.byref(config), *c_values(recipe.inputs, values).values(), ctypes.byref(dims)
    )
    return {name: getattr(dims, name) for name in INFERENCE.dims}


@pytest.mark.parametrize("recipe", INFERENCE.recipes, ids=lambda recipe: recipe.name)
def test_each_recipe_gives_pythons_dims(export, recipe):
    arguments = (*INFERENCE.config, *recipe.inputs)
    choices = [
        (False, True) if each.dtype.kind == "bool" else (1, 32 + at) for at, each in enumerate(arguments)
    ]
    for chosen in itertools.product(*choices):
        values = {each.name: value for each, value in zip(arguments, chosen, strict=True)}
        assert run_recipe(export, recipe, values) == step_dims(recipe, values)
    for each in arguments:
        if each.dtype.kind == "int":
            with pytest.raises(RefusedError, match=f"{each.name} must be at least 1, and is 0"):
                run_recipe(export, recipe, values | {each.name: 0})


def test_a_shape_dim_resolves_to_its_symbol_or_its_value(export):
    _, step = next(example_steps(INFERENCE))
    ShapeDim = harness.structure(symbol=ctypes.c_char_p, value=ctypes.c_int64)  # noqa: N806
    dims, length = ctypes.pointer(Dims(**step)), ctypes.c_int64()
    for symbol, expected in [(None, 77), *((name.encode(), value) for name, value in step.items())]:
        export.call("resolve_dim", ShapeDim(symbol, 77), dims, ctypes.byref(length))
        assert length.value == expected
    with pytest.raises(RefusedError, match="'heads' is not a member"):
        export.call("resolve_dim", ShapeDim(b"heads", 0), dims, ctypes.byref(length))


def test_the_header_is_c99_whatever_the_docs_and_names(export):
    command = [
        "gcc",
        "-std=gnu99",
        *harness.WARNINGS,
        "-fsyntax-only",
        "-include",
        "complex.h",
        "-xc",
        "kernspec.h",
    ]
    result = subprocess.run(command, cwd=export.folder, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    assert '*/ """ {{ x }}' in (export.folder / "kernspec.h").read_text()


def test_early_starts_can_be_turned_off(tmp_path, monkeypatch):
    monkeypatch.setenv("KERNSPEC_EARLY_START", "0")
    variants = select(spec_of("awkward"), Selection({"T": [FLOAT16]}, WINDOW))
    export = harness.Export(tmp_path, {spec_of("awkward"): variants})
    export.set_context()
    export.setting("arch").value = 90
    export.operations["awkward"](**awkward())
    assert any(each.launch.early_start for each in export.launches)
    assert not any(each.attribute for each in export.launches)
