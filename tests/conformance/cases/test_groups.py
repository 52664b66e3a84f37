import functools
import itertools
from pathlib import Path

import numpy as np
import pytest

from kernspec.codegen.loader import load_inference_dims, load_spec
from kernspec.codegen.model.variant import Layout
from kernspec.codegen.variants.combinations import combinations
from kernspec.conformance.cases.conditions import holds
from kernspec.conformance.cases.draw_elements import bits_of
from kernspec.conformance.cases.groups import groups_of
from kernspec.conformance.cases.split import parts_of
from kernspec.conformance.cases.work import work_of
from kernspec.conformance.check.suite import Settings, trials_of
from kernspec.runtime.cpu import SM_COUNT
from kernspec.runtime.launch.loaded import program_for
from kernspec.runtime.operation import Operation

EXAMPLES = Path(__file__).parents[3] / "examples"


def all_trials(spec):
    return [trial for part in parts_of(spec) for trial in trials_of(spec, part, Settings("cpu"), [])]


@functools.cache
def planned(op):
    spec = load_spec(op)
    return spec, all_trials(spec)


def valid(trials):
    return [trial for trial in trials if trial.case.breaks is None]


def test_every_allowed_combination_has_cases():
    spec, trials = planned("embedding_lookup")
    tried = {(*each.case.scenario.dtypes.values(), each.case.scenario.given) for each in valid(trials)}
    assert tried == {(*each.dtypes.values(), each.given) for each in combinations(spec)}
    assert len(tried) == 78


@pytest.mark.parametrize("dim", ["batch", "seq_len", "vocab", "hidden"])
def test_each_dim_is_0_and_1_and_either_side_of_a_vector_a_warp_and_a_block(dim):
    _, trials = planned("embedding_lookup")
    assert {trial.inputs.values[dim] for trial in valid(trials)} >= {0, 1, 7, 9, 31, 33, 255, 257}


def test_every_tensor_takes_every_layout_in_few_variants():
    spec, trials = planned("embedding_lookup")
    variants = [trial.variant(Operation(spec)) for trial in valid(trials)]
    for name in "input_ids", "embedding_table", "output":
        assert {variant.layout_of(name) for variant in variants} == set(Layout)
    assert len({repr(variant) for variant in variants}) <= len(parts_of(spec))


def test_each_recipe_and_each_requirement_has_a_case():
    spec, trials = planned("embedding_lookup")
    names = " ".join(trial.case.name for trial in trials)
    assert all(recipe.name in names for recipe in load_inference_dims().recipes)
    assert {trial.case.breaks for trial in trials} == {None, *range(len(spec.requires))}


def test_all_fp8_codes_are_looked_up():
    codes = set()
    for trial in valid(planned("embedding_lookup")[1]):
        table, ids = (trial.inputs.arguments[name] for name in ("embedding_table", "input_ids"))
        if table.itemsize == 1:
            codes.update(np.unique(bits_of(table[ids[(ids >= 0) & (ids < len(table))]])))
    assert len(codes) == 256


@pytest.mark.parametrize("name", ["packed_rows", "rms_norm"])
def test_every_launch_of_a_program_has_a_case(name):
    spec, trials = planned(EXAMPLES / f"{name}.yaml")
    present, launched = set(), set()
    for trial in valid(trials):
        values = {**trial.inputs.values, "sm_count": trial.case.sm_count or SM_COUNT}
        for launch in program_for(spec, trial.variant(Operation(spec))).launches:
            present.add(launch.kernel)
            if launch.when is None or holds(launch.when, values):
                launched.add(launch.kernel)
    assert launched == present


def test_a_listed_case_is_varied_until_each_of_its_launches_has_run():
    spec, trials = planned("domino_correct_step")
    listed = [trial for trial in trials if trial.case.name.startswith("cases.real_size")]
    variant, *others = (trial.variant(Operation(spec)) for trial in listed)
    assert all(each == variant for each in others)
    program = program_for(spec, variant)
    calls = [{**trial.inputs.values, "sm_count": trial.case.sm_count or SM_COUNT} for trial in listed]
    assert len(program.launches) == 7
    too_costly = ("_16_rows", "_32_rows")  # at these sizes, so the drawn cases run them
    for launch in (each for each in program.launches if not any(map(each.kernel.count, too_costly))):
        assert any(holds(launch.when or launch.grid[0], each) and each["batch"] for each in calls)


def test_a_product_of_matrices_stays_small_enough_for_the_checked_run():
    _, trials = planned("domino_gru_update")
    drawn = [trial.inputs.arguments for trial in valid(trials) if not trial.case.name.startswith("cases.")]
    assert max(len(each["h_in"]) * each["gru_weight_hh"].size for each in drawn) <= 2**21


def test_a_permitted_aliasing_has_cases_in_one_memory(spec_of):
    spec = spec_of("""
        name: twice
        inputs: {x: "float32[n]"}
        outputs: {y: {type: "float32[n]", may_alias: x}}
        reference: y = 2 * x
        kernel: {template: map, over: {i: n}, body: "y[i] = 2 * x[i]"}
    """)
    trials = all_trials(spec)
    aliasings = {(bool(trial.case.aliased), trial.variant(Operation(spec)).aliased) for trial in trials}
    assert aliasings == {(False, frozenset()), (True, frozenset({("y", "x")}))}


@pytest.mark.parametrize(
    "requires", ["n >= 0", " or ".join(f"given(b{k})" for k in range(8))], ids=["free", "tied"]
)
def test_with_12_optional_inputs_every_two_choices_meet_in_a_few_variants(spec_of, requires):
    names = [f"b{k}" for k in range(12)]
    spec = spec_of(f"""
        name: many
        types: {{T: [float32, float16]}}
        inputs: {{x: "T[n]", {", ".join(f'{name}: "T[n] = None"' for name in names)}}}
        outputs: {{y: "T[n]"}}
        requires: [{requires}]
        reference: y = x
        kernel: {{template: map, over: {{i: n}}, body: "y[i] = x[i]"}}
    """)
    scenarios = [group.scenario for group in groups_of(spec)]
    assert len(scenarios) <= 20
    assert set(names) in [each.given for each in scenarios]
    for a, b in itertools.combinations(names, 2):
        assert len({(a in each.given, b in each.given) for each in scenarios}) == 4
        assert len({(a in each.given, each.dtypes["T"]) for each in scenarios}) == 4


def test_nested_sums_get_cases_of_bounded_work(spec_of):
    spec = spec_of("""
        name: nested
        inputs: {x: "float32[n]"}
        outputs: {y: "float32[n]"}
        reference: y = x
        kernel:
          template: map
          over: {i: n}
          body: y[i] = sum(sum(x[i] * x[j] * x[k] for k in range(n)) for j in range(n))
    """)
    trials = all_trials(spec)
    assert 32 < max(trial.inputs.values["n"] for trial in trials) < 100
    assert work_of(spec, {**trials[0].inputs.values, "n": 100}).long_steps == 100**3 + 100**2


def test_the_large_cases_of_a_launch_shrink_to_fit_a_requirement_that_links_two_dims():
    _, trials = planned("gemma4_ple_gather")
    large = [trial.inputs.values for trial in trials if trial.case.name in ("5.launch0d", "5.launch1d")]
    assert [each["batch"] * each["seq_len"] > 64 for each in large] == [True, True]
