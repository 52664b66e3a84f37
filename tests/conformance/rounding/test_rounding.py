import numpy as np
import pytest

from kernspec.codegen.ir.nodes import Node
from kernspec.codegen.loader import load_spec
from kernspec.codegen.model.spec import Scenario
from kernspec.conformance.cases.draw import draw_inputs
from kernspec.conformance.check.compare import Judge, Mismatch
from kernspec.conformance.rounding import float_spans, formulas, reduced_spans

SUM = """
name: total
inputs: {x: "float32[n]"}
outputs: {y: "float32[]"}
reference: y = np.tanh(x.astype(np.float64)).sum()
kernel: {template: map, over: {i: 1}, body: "y[()] = sum(tanh(x[k]) for k in range(n))"}
"""


def judge_of(spec, x):
    return Judge(draw_inputs(spec, Scenario("s", values={"x": tuple(x)})))


@pytest.mark.parametrize("order", [slice(None), slice(None, None, -1)], ids=["large_first", "large_last"])
def test_a_sum_may_be_added_in_any_order(spec_of, order):
    x = np.float32([20, *[5e-8] * 4000])  # after the first term, each of the others is lost
    judge = judge_of(spec_of(SUM), x.tolist())
    judge.judge({"y": np.cumsum(np.tanh(x)[order])[-1]})
    with pytest.raises(Mismatch):
        judge.judge({"y": np.float32(1.001)})


def test_a_sum_of_equal_terms_rounds_too(spec_of):
    x = np.full(8, -0.8322103, np.float32)
    plain_sum = spec_of(SUM.replace("np.tanh", "").replace("tanh", ""))
    judge_of(plain_sum, x.tolist()).judge({"y": np.cumsum(x)[-1]})


def with_nodes(change):
    def plant(patch):
        worked_out = formulas._Run._worked_out
        patch.setattr(
            formulas._Run, "_worked_out", lambda run, node, *rest: worked_out(run, change(node), *rest)
        )

    return plant


NEW_CONSTRUCTS = {
    "function": lambda patch: patch.delitem(float_spans.FUNCTIONS, "tanh"),
    "reduction": lambda patch: patch.setattr(reduced_spans, "KINDS", ("max",)),
    "family": lambda patch: patch.setattr(formulas, "_FAMILIES", ("scan",)),
    "node": with_nodes(lambda node: Node(node.dtype, node.args)),
}


@pytest.mark.parametrize("construct", NEW_CONSTRUCTS)
def test_an_unknown_construct_gets_the_rule_for_hand_written_kernels(spec_of, monkeypatch, construct):
    NEW_CONSTRUCTS[construct](monkeypatch)
    judge = judge_of(spec_of(SUM), [0.5, 0.25])
    judge.judge({"y": judge.expected["y"] * np.float32(1 + 2**-20)})
    with pytest.raises(Mismatch, match="rtol"):
        judge.judge({"y": judge.expected["y"] * np.float32(1.0001)})


def test_a_known_formula_is_allowed_less(spec_of):
    judge = judge_of(spec_of(SUM), [0.5, 0.25])
    with pytest.raises(Mismatch, match="by more than rounding"):
        judge.judge({"y": judge.expected["y"] * np.float32(1 + 2**-20)})


@pytest.mark.parametrize("name", ["domino_gru_update", "domino_correct_step", "embedding_lookup"])
def test_the_rounding_of_a_built_in_is_worked_out_from_its_formulas(name):
    assert formulas.result_spans(draw_inputs(load_spec(name), Scenario("s")), {})
