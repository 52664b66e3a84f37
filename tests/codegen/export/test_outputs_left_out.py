"""In C, a call may leave out an output that no stage reads."""

import itertools

import numpy as np
import pytest

from kernspec.codegen.export.programs import optional_outputs, programs_for
from kernspec.codegen.loader import load_spec
from kernspec.codegen.model.dtypes import INT32
from kernspec.runtime.cuda import nvrtc
from kernspec.runtime.selection import Selection, select, with_fallbacks
from tests.codegen.export import harness

pytestmark = harness.needs_gxx

SHARES = load_spec(harness.SPECS / "row_shares.yaml")
NGRAM = load_spec("compute_ngram_row_ids")
PARAMS = {
    **{"ngram_size": 3, "heads_per_ngram": 1, "ngram_heads": 2, "eos_token_id": 0},
    **{"layer_multipliers": [7, 11, 13], "head_vocab_sizes": [101, 103], "head_offsets": [0, 101]},
}
STATICS = {f"params.{name}": [value] for name, value in PARAMS.items()} | {"context": [2]}
NGRAM_VARIANTS = select(NGRAM, Selection({"Id": [INT32], "History": [INT32]}, STATICS))
NO_WORKSPACE = np.zeros(0, np.uint8)


@pytest.fixture(scope="module", params=[harness.Export, harness.CpuExport], ids=["gpu", "cpu"])
def export(request, tmp_path_factory):
    variants = {SHARES: select(SHARES, Selection()), NGRAM: with_fallbacks(NGRAM, NGRAM_VARIANTS)}
    return request.param(tmp_path_factory.mktemp("export"), variants)


def ngram_inputs(operation, seq_len):
    return {
        "token_ids": np.arange(4 * seq_len, dtype=np.int32).reshape(2, -1)[:, :seq_len] % 7,
        "token_history": np.array([[3, 4], [5, 0]], np.int32),
        "params": operation.records["NGramRowIdParams"](**PARAMS),
    }


@pytest.mark.parametrize("seq_len", [0, 1, 300])
@pytest.mark.parametrize("step", [1, -1], ids=["dense", "strided"])
def test_the_rows_come_without_a_next_history_and_without_a_workspace(export, seq_len, step):
    operation = export.operations[NGRAM.name]
    inputs = ngram_inputs(operation, seq_len)
    row_ids = np.full((2, seq_len, 2), -1)[::step]
    operation(**inputs, row_ids=row_ids, workspace=NO_WORKSPACE)
    np.testing.assert_array_equal(row_ids, operation.python.reference(**inputs)[0])
    assert inputs["token_history"].tolist() == [[3, 4], [5, 0]]


def test_a_history_moves_on_in_place_with_no_rows(export):
    operation = export.operations[NGRAM.name]
    inputs = ngram_inputs(operation, 5)
    operation(**inputs, next_token_history=inputs["token_history"])
    np.testing.assert_array_equal(inputs["token_history"], inputs["token_ids"][:, -2:])


def test_a_call_with_no_result_is_refused(export):
    operation = export.operations[NGRAM.name]
    with pytest.raises(harness.RefusedError, match="no result; pass row_ids or next_token_history"):
        operation(**ngram_inputs(operation, 5))


def shares(operation):
    x = np.arange(3 * 200, dtype=np.int32).reshape(3, 200) % 11
    return x, dict(
        zip(["rest", "totals", "odd", "largest", "gaps"], operation.python.reference(x), strict=True)
    )


def test_any_of_the_unread_outputs_may_be_left_out_also_one_that_is_filled_and_added_to(export):
    operation = export.operations[SHARES.name]
    x, expected = shares(operation)
    for kept in itertools.product([False, True], repeat=4):
        names = ["largest", *itertools.compress(["rest", "totals", "odd", "gaps"], kept)]
        outputs = {name: np.full_like(expected[name], -1) for name in names}
        operation(x=x, **outputs)
        np.testing.assert_equal(outputs, {name: expected[name] for name in names})


def test_an_output_that_a_stage_reads_is_required(export):
    operation = export.operations[SHARES.name]
    x, expected = shares(operation)
    with pytest.raises(harness.RefusedError, match="largest is required") as refusal:
        operation(x=x, gaps=expected["gaps"])
    assert refusal.value.code == harness.BAD_ARGUMENT
    header = " ".join((export.folder / "kernspec.h").read_text().replace("//", "").split())
    assert "may be left out: gaps odd rest totals" in header


@pytest.mark.parametrize("name", ["embedding_lookup", "domino_rollout"])
def test_an_only_result_and_those_of_a_hand_written_kernel_are_required(name):
    assert not optional_outputs(load_spec(name))


def test_the_programs_that_skip_stores_compile_for_a_gpu():
    for spec, variant in (NGRAM, NGRAM_VARIANTS[0]), (SHARES, select(SHARES, Selection())[0]):
        _, skipping = programs_for(spec, variant)
        nvrtc.check_program(skipping.program, "sm_87")
