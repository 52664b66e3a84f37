"""A hand-written kernel takes the strides that it asks for, in every launcher, and refuses other gaps."""

import numpy as np
import pytest
import yaml

from kernspec import ArgumentError, DeviceError, Operation, SpecError
from kernspec.codegen.build import build_program
from kernspec.codegen.families.handwritten import refused_for_gaps, with_any_strides
from kernspec.codegen.loader import load_spec
from kernspec.codegen.model.variant import Layout, Variant
from kernspec.runtime.selection import Selection, select, with_fallbacks
from tests.codegen.export import harness
from tests.formulas import DEVICES
from tests.views import AROUND, WITH_GAPS, call_on_views

KERNEL = """\
{% macro at(tensor) %}
{% set row, column, part = tensor | strides %}
{{ tensor }}[blockIdx.x * {{ row }} + blockIdx.y * {{ column }} + threadIdx.x * {{ part }}]
{%- endmacro %}
{{ signature }} {
  {{ at(y) }} = {{ at(x) }} + bias[threadIdx.x];
}
"""
STAGE = {"template": "mine.cu.j2", "grid": ["rows", "n + 1"], "block": "width"}
X = np.arange(24, dtype="f4").reshape(2, 4, 3)
BIAS = np.array([100, 200, 300], "f4")


@pytest.fixture
def write(tmp_path):
    def spec(template=KERNEL, inputs=(), **keys):
        (tmp_path / "mine.cu.j2").write_text(template)
        document = {
            "name": "mine",
            "inputs": {"x": "float32[*rows, n + 1, width]", "bias": "float32[width]", **dict(inputs)},
            "outputs": {"y": "float32[*rows, n + 1, width]"},
            "reference": "y = x + bias",
            "kernel": STAGE,
            **keys,
        }
        (tmp_path / "mine.yaml").write_text(yaml.safe_dump(document, sort_keys=False))
        return load_spec(tmp_path / "mine.yaml")

    return spec


def assert_adds(call, view, **more):
    y = view(np.zeros_like(X))
    call({"x": view(X), "bias": BIAS, "y": y, **more})
    np.testing.assert_array_equal(y, X + BIAS)
    np.testing.assert_array_equal(y.base, view(X + BIAS).base)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("view", [np.copy, *WITH_GAPS.values()], ids=["dense", *WITH_GAPS])
def test_views_are_read_and_written_where_they_lie(write, device, view):
    assert_adds(lambda arguments: call_on_views(device, write(), arguments), view)


@pytest.mark.parametrize("static", [["width"], ["width", "n"]])
def test_static_sizes_give_the_same_results(write, static):
    assert_adds(lambda arguments: call_on_views("cpu", write(static=static), arguments), np.copy)


def test_a_broadcast_input_and_leading_axes_that_merge_are_taken(write):
    op = Operation(write())
    np.testing.assert_array_equal(
        op(np.broadcast_to(X[0, 0], X.shape), BIAS), np.zeros_like(X) + X[0, 0] + BIAS
    )
    x = np.arange(2 * 3 * 5 * 3, dtype="f4").reshape(2, 3, 5, 3)[:, :, 1:]
    np.testing.assert_array_equal(op(x, BIAS), x + BIAS)


def test_a_tensor_whose_strides_it_does_not_ask_for_is_refused_by_name(write):
    y = WITH_GAPS["stepped"](np.full_like(X, AROUND))
    with pytest.raises(ArgumentError, match="'bias' is strided"):
        Operation(write())(WITH_GAPS["stepped"](X), WITH_GAPS["stepped"](BIAS), y=y)
    assert (y.base == AROUND).all()


def test_the_checked_run_reports_a_kernel_that_asks_for_strides_and_ignores_one(write):
    spec = write(KERNEL.replace("{{ part }}", "1"))
    with pytest.raises(DeviceError, match="out of bounds"):
        call_on_views("cpu", spec, {"x": WITH_GAPS["stepped"](X), "bias": BIAS})


@pytest.mark.parametrize(
    ("statics", "layout", "strides"),
    [
        ({"n": 3, "width": 3}, Layout.DENSE, "12LL, 3LL, 1LL"),
        ({"n": 3}, Layout.UNALIGNED, "(width * 4LL), width, 1LL"),
        ({"width": 3}, Layout.DENSE, "(ks_x_length_1 * 3LL), 3LL, 1LL"),
        ({}, Layout.PITCHED, "ks_x_stride_0, ks_x_stride_1, 1LL"),
    ],
)
def test_what_the_layout_settles_is_a_constant_or_a_product_of_sizes(write, statics, layout, strides):
    spec = write(
        "{{ signature }} { const int64_t all[] = { {{ x | strides | join(', ') }} }; }", static=[*statics]
    )
    assert f"{{ {strides} }}" in build_program(spec, Variant(statics=statics, layouts={"x": layout})).source


def test_the_specs_own_names_neither_hide_the_strides_nor_clash_with_them(write):
    inputs = dict.fromkeys(["strides", "contiguous", "ks_x_stride_0"], "int32")
    own = "{{ strides }} + {{ contiguous }} + ks_x_stride_0 + {{ (bias is contiguous) | int }} - 7"
    spec = write(KERNEL.replace("+ bias", f"+ {own} + bias"), inputs)
    scalars = {"strides": 1, "contiguous": 2, "ks_x_stride_0": 3}
    assert_adds(lambda arguments: call_on_views("cpu", spec, arguments), WITH_GAPS["stepped"], **scalars)


def test_a_records_field_and_passed_scratch_have_strides(write):
    template = """{{ signature }} {
      {% set (step,), (kept_step,) = more_bias | strides, kept | strides %}
      kept[threadIdx.x * {{ kept_step }}] = more_bias[threadIdx.x * {{ step }}];
    }"""
    keys = {
        "records": {"More": {"fields": {"bias": "float32[width]"}}},
        "scratch": {"kept": "float32[width]"},
    }
    op = Operation(write(template, {"more": "More"}, **keys))
    kept = WITH_GAPS["stepped"](np.zeros_like(BIAS))
    op(X, BIAS, op.records["More"](BIAS[::-1]), kept=kept)
    assert kept.base.tolist() == [AROUND, 300, AROUND, 200, AROUND, 100]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("{{ width | strides }}", "`strides` takes a tensor that is not static, and got 'width'"),
        ("{{ 3 is contiguous }}", "`contiguous` takes a tensor that is not static, and got '3'"),
        ("{{ absent | strides }}", "this call leaves out"),
        ("{{ nothing | strides }}", "'nothing' is undefined"),
        ("{% set row, column = x | strides %}", "too many values to unpack"),
        ("{% if (x | strides)[2] == 1 %}{% endif %}", "use a stride in the CUDA"),
    ],
)
def test_a_mistake_is_refused_at_its_line(write, line, message):
    with pytest.raises(SpecError, match=f"mine.cu.j2:2:1: .*{message}"):
        build_program(write("{{ signature }} {\n" + line + "\n}", {"absent": "int32[n] = None"}), Variant())


def test_every_hand_written_stage_that_runs_must_ask(write, tmp_path):
    (tmp_path / "other.cu.j2").write_text("{% set _ = y | strides %}{{ signature }} {}")
    other = {"template": "other.cu.j2", "grid": 1, "block": 1, "when": "given(flag)"}
    spec = write(inputs={"flag": "bool = None"}, kernel=[STAGE, other])
    layouts = dict.fromkeys(["x", "y"], Layout.STRIDED)
    assert refused_for_gaps(spec, Variant(layouts=layouts)) == []
    assert refused_for_gaps(spec, Variant(layouts=layouts, given=frozenset(["flag"]))) == ["x"]


def test_the_most_general_variant_is_one_that_the_template_takes(write):
    spec = write("{{ signature }} {}{% set _ = y | strides, x | strides if bias is not contiguous %}")
    layouts = with_any_strides(spec, Variant()).layouts
    assert layouts == {"x": Layout.UNALIGNED, "bias": Layout.UNALIGNED, "y": Layout.STRIDED}


def test_a_layout_can_be_chosen_only_for_a_tensor_whose_strides_it_takes(write):
    (variant,) = select(write(), Selection(layouts={"x": [Layout.PITCHED]}))
    assert variant.layouts == {"x": Layout.PITCHED}
    with pytest.raises(ArgumentError, match="no strides for 'bias'"):
        select(write(), Selection(layouts={"bias": [Layout.STRIDED]}))


@harness.needs_gxx
def test_an_export_passes_the_strides(write, tmp_path):
    spec = write()
    chosen = select(spec, Selection(layouts={name: [Layout.DENSE, Layout.PITCHED] for name in "xy"}))
    export = harness.Export(tmp_path, {spec: with_fallbacks(spec, chosen)})
    for view in np.copy, *WITH_GAPS.values():
        assert_adds(lambda arguments: export.operations["mine"](**arguments), view)
    taken = [each.variant.layout_of("y").value for each in export.launches]
    assert taken == ["dense", "pitched", "strided", "strided", "strided"]
    with pytest.raises(harness.RefusedError, match="bias must be contiguous"):
        export.operations["mine"](x=X, bias=BIAS[::-1], y=np.zeros_like(X))
