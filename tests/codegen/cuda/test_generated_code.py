"""What the format promises of the CUDA that a formula becomes."""

import re

import pytest

from kernspec.codegen.build import build_program
from kernspec.codegen.loader import load_spec
from kernspec.codegen.model.variant import Layout, Variant
from tests.formulas import write_spec

ROWS = {"r": "rows", "c": "width"}


@pytest.fixture
def code(tmp_path):
    """The statements of the first kernel of a formula from x to y, with no comments."""

    def build(body, dtype="float32", inputs=(), width=None, template="map", requires=(), **variant):
        tensor, statics = f"{dtype}[rows, width]", {"width": width} if width else {}
        inputs = {"x": tensor, **dict(inputs)}
        path = write_spec(
            tmp_path,
            body,
            inputs,
            {"y": tensor},
            ROWS,
            template,
            static=list(statics),
            requires=list(requires),
        )
        source = build_program(load_spec(path), Variant(statics=statics, **variant)).source
        return re.sub(r"//.*", "", source.split('extern "C"')[1])

    return build


@pytest.mark.parametrize(("dtype", "elements"), [("int8", 16), ("bfloat16", 8), ("float32", 4), ("int64", 2)])
@pytest.mark.parametrize("layouts", [{}, {"x": Layout.PITCHED, "y": Layout.PITCHED}])
def test_aligned_rows_are_read_and_stored_16_bytes_at_a_time(code, dtype, elements, layouts):
    text = code("y[r, c] = x[r, c] + 1", dtype, layouts=layouts)
    assert f"ks::load_pack<{elements}>(x + " in text
    assert "ks::store_pack(y + " in text
    assert not re.search(r"ks::(load\(|store<)", text)


@pytest.mark.parametrize("layout", [Layout.UNALIGNED, Layout.STRIDED])
def test_only_the_tensor_that_is_not_aligned_goes_element_by_element(code, layout):
    text = code("y[r, c] = x[r, c]", width=64, layouts={"x": layout})
    assert "ks::load(x + " in text
    assert "ks::store_pack(y + " in text


def test_an_integer_has_32_bits_exactly_where_it_provably_fits(code):
    body = "near = c + 1\nsquare = c * c\nline = r // 2\ny[r, c] = near * square * line"
    narrow, wide = code(body, "int64", width=1000), code(body, "int64", wide=True)
    for name in "near", "square", "line":
        assert f"const int32_t {name} = " in narrow
        assert f"const int64_t {name} = " in wide
    assert "const int64_t square = " in code(body, "int64", width=100_000)


def test_what_a_row_has_in_common_is_read_and_worked_out_before_its_loops(code):
    body = "gain = exp(gains[r])\ny[r, c] = x[r, c] * gain"
    text = code(body, inputs={"gains": "float32[rows]"}, width=512, knobs={"unroll": 4})
    assert text.count("ks::load(gains + ") == text.count("ks::exp(") == 1
    assert re.search(r"^  const float \w+ = ks::load\(gains \+ ", text, re.MULTILINE)
    assert re.search(r"^  const float gain = ks::exp\(", text, re.MULTILINE)


def test_a_row_that_is_reduced_and_then_scaled_is_read_once(code):
    text = code("y[r, c] = x[r, c] / sum(x[r, k] for k in range(width))", width=1024, template="reduce")
    assert len(re.findall(r"ks::load\w*(<\d+>)?\(x\b", text)) == 1


@pytest.mark.parametrize("width", [None, 24, 64])
def test_no_thread_divides_by_a_size_that_the_compiler_or_the_host_knows(code, width):
    text = code("y[r, c] = (r + c) // width + c % rows", "int32", width=width)
    divisors = re.findall(r"ks::(?:quotient|remainder|floor_div|floor_mod)<\w+>\(.*?, (\w+)\)", text)
    assert all(divisor.isdigit() for divisor in divisors)
    assert "ks::remainder_by(" in text
    assert not re.search(r" [/%] ", text)


def test_a_read_that_is_provably_inside_has_no_bounds_check(code):
    assert ">= 0" not in code("y[r, c] = x[r, (width - 1 - c) * 7 // 9]", width=64)
    assert ">= 0" in code("y[r, c] = x[r, (width - 2 - c) * 7 // 9]", width=64)


@pytest.mark.parametrize(
    ("requires", "checks"),
    [
        ([], {"at >= 0", "at < rows"}),
        (["0 <= at < rows"], set()),
        (["at > 3", "rows - 2 >= at"], set()),
        (["at == rows - 1"], {"at >= 0"}),
        (["-1 <= at <= rows"], {"at >= 0", "at < rows"}),
        (["at >= 0 or rows > at"], {"at >= 0", "at < rows"}),
        (["width != 64 or at >= 0", "width == 64 or at < rows"], {"at < rows"}),
    ],
)
def test_a_kernel_checks_only_the_bounds_that_requires_leaves_open(code, requires, checks):
    text = code("y[r, c] = x[at, c]", inputs={"at": "int32"}, width=64, requires=requires)
    assert set(re.findall(r"at >= 0|at < rows", text)) == checks


@pytest.mark.parametrize(("width", "has_spare_threads"), [(1024, False), (520, True)])
def test_only_a_grid_with_spare_threads_turns_them_away(code, width, has_spare_threads):
    assert ("return;" in code("y[r, c] = x[r, c]", width=width)) == has_spare_threads


def test_a_store_that_a_whole_row_shares_is_in_no_loop(code):
    text = code("y[r, c] = x[r, c]\ny[r, 0] = 1", width=64, knobs={"unroll": 2})
    assert re.search(r"^  ks::store<float>\(y \+ .* == 0\);", text, re.MULTILINE)


def test_a_stage_reads_what_an_earlier_one_stored_as_it_reads_an_input(tmp_path):
    (path := tmp_path / "two.yaml").write_text("""
        name: two
        inputs: {x: "float32[rows, 512]"}
        outputs: {y: "float32[rows]"}
        scratch: {squares: "float32[rows, 512]"}
        reference: y = (x * x).sum(1)
        kernel:
          - {template: map, over: {r: rows, c: 512}, body: "squares[r, c] = x[r, c] * x[r, c]"}
          - {template: reduce, over: {r: rows}, body: "y[r] = sum(squares[r, k] for k in range(512))"}
    """)
    second = build_program(load_spec(path), Variant()).source.split('extern "C"')[2]
    assert "const float* squares" in second
    assert "__syncthreads" not in second


def test_the_names_of_the_spec_and_of_the_formula_are_kept(code):
    inputs = {"stream_": "float32", "Gain": "float32[width]"}
    text = code("shifted = x[r, c] + stream_\ny[r, c] = shifted * Gain[c]", inputs=inputs, width=64)
    for declaration in (
        "const float* x,",
        "const float* Gain,",
        "float* y,",
        "float stream_,",
        "float shifted =",
    ):
        assert declaration in text
