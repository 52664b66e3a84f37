"""Judge a kernel's results by the spec's reference, its `check` and its worked examples."""

from __future__ import annotations

import ast
import contextlib
import functools
from collections.abc import Mapping
from dataclasses import dataclass, replace
from types import SimpleNamespace
from typing import Any

import numpy as np

from kernspec.codegen.errors import KernspecError, SpecError
from kernspec.codegen.model.dtypes import DTYPES, DType
from kernspec.codegen.model.spec import Data, Spec, Tolerance
from kernspec.conformance.cases.argument_roles import usage_of
from kernspec.conformance.cases.draw import Inputs
from kernspec.conformance.cases.draw_elements import Array, bits_of, poison
from kernspec.conformance.cases.numpy_blocks import reference_results, run_script, scope_of
from kernspec.conformance.cases.work import work_of
from kernspec.conformance.check.corruptions import corruptions, probes
from kernspec.conformance.check.tolerance import (
    EXACT,
    default_tolerance,
    differing,
    is_float,
    last_digits,
    rounding_error,
    step_error,
)
from kernspec.conformance.rounding.allowance import Allowance
from kernspec.runtime.numbers.numpy_casts import cast

SHOWN = 4  # the wrong elements that a report lists
SHAKES = 4  # the seeds with which inputs are moved, to see how far that moves the reference
LARGE_WORK = 2**22  # steps; past them a formula's own rounding is worked out only for a result in doubt


class Mismatch(KernspecError):  # noqa: N818
    """A kernel left something other than the spec says."""


@dataclass(frozen=True)
class _Pair:
    """What the kernel gave, and what it should have given."""

    label: str
    got: Array
    want: Array
    result: str | None  # the output or mutated input that `got` is, or is a part of
    tolerance: Tolerance | None  # None for the default


class Judge:
    """Runs the reference once, for any number of results."""

    def __init__(
        self,
        inputs: Inputs,
        expect: Mapping[str, Data] | None = None,
        aliased: Mapping[str, str] | None = None,
    ) -> None:
        self.inputs, self.spec = inputs, inputs.spec
        self.expected = reference_results(self.spec, inputs.arguments, inputs.values)
        self.expect = expect or {}
        self.allowance = Allowance(inputs, aliased or {})

    def judge(self, results: Mapping[str, Array]) -> None:
        """Raise Mismatch unless `results`, each output and mutated input by name, are right."""
        results = {name: np.reshape(results[name], want.shape) for name, want in self.expected.items()}
        with np.errstate(all="ignore"):
            for name, got in results.items():
                self._check_stored(name, got)
            pairs: list[_Pair] = []
            try:
                self._collect(self.inputs.arguments, self.expected, results, pairs)
            finally:  # a wrong value says more than the assertion that it trips later
                for position, pair in enumerate(pairs):
                    self._check_pair(pair, results, position)
            for name, data in self.expect.items():
                self._check_example(name, np.array(data, object), results)

    def check_sees(self, name: str) -> bool:
        """Whether `check` takes the reference's results, and rejects one that is corrupted in `name`."""
        with np.errstate(all="ignore"):
            wrong = ({**self.expected, name: each} for each in corruptions(self.expected[name]))
            return self._satisfies_check(self.expected) and not all(map(self._satisfies_check, wrong))

    def _satisfies_check(self, results: Mapping[str, Array]) -> bool:
        pairs: list[_Pair] = []
        try:
            self._run_check(self.inputs.arguments, self.expected, results, pairs)
        except Mismatch:
            return False
        return not any(differing(each.got, each.want, self._tolerance(each)).any() for each in pairs)

    @functools.cached_property
    def _compared(self) -> list[str]:
        """The results that get the usual comparison."""
        spec, values = self.spec, self.inputs.values
        call = spec, tuple((name, values[name]) for name in spec.types), spec.given_in(values)
        return [
            name
            for name in self.expected
            if name not in _checked_names(spec) or not (_check_sees(*call, name) or self.check_sees(name))
        ]

    def _check_example(self, name: str, want: Array, results: Mapping[str, Array]) -> None:
        label, got = f"{name}, against 'expect'", results.get(name)
        if got is None or want.size != got.size:
            found = "the call has no such result" if got is None else f"got {got.shape}"
            raise Mismatch(f"{label}: expected the shape {want.shape}, and {found}")
        pair = self._pair(label, got, want.reshape(got.shape), name)
        if pair.tolerance is None and not self._is_exact(pair):
            # A number that was typed has only so many digits.
            cut_off = np.minimum(last_digits(want).reshape(got.shape) / 2, step_error(self.inputs))
            is_wrong = differing(got, pair.want, self._tolerance(pair), cut_off)
            pair = replace(pair, want=np.where(is_wrong, pair.want, got))
        self._check_pair(pair, results, None)

    def _check_stored(self, name: str, got: Array) -> None:
        if got.itemsize > 1 and not self.spec.arguments[name].mutated:  # one byte cannot be told from poison
            mark = bits_of(poison((), got.dtype))
            missed = (bits_of(got) == mark) & (bits_of(self.expected[name]) != mark)
            if missed.any():
                first = _index(np.argwhere(missed)[0])
                raise Mismatch(
                    f"{name}: {missed.sum()} of {got.size} elements were never stored, first {first}"
                )

    def _pair(
        self, label: str, got: Array, want: Any, result: str | None, tolerance: Tolerance | None = None
    ) -> _Pair:
        want = np.broadcast_to(cast(np.asarray(want), DTYPES[got.dtype.name]), got.shape)
        return _Pair(label, got, want, result, tolerance or self.spec.tests.tolerance.get(result or ""))

    def _is_exact(self, pair: _Pair) -> bool:
        return not is_float(pair.got.dtype) or pair.result in usage_of(self.spec).copies

    def _tolerance(self, pair: _Pair) -> Tolerance:
        if pair.tolerance:
            return pair.tolerance
        return EXACT if self._is_exact(pair) else default_tolerance(self.inputs, pair.want, pair.result)

    def _collect(
        self,
        arguments: Mapping[str, Any],
        expected: Mapping[str, Array],
        results: Mapping[str, Array],
        pairs: list[_Pair],
    ) -> None:
        """Add to `pairs` all that is to be compared. The plain assertions of `check` raise Mismatch."""
        pairs += [self._pair(name, results[name], expected[name], name) for name in self._compared]
        self._run_check(arguments, expected, results, pairs)

    def _run_check(
        self,
        arguments: Mapping[str, Any],
        expected: Mapping[str, Array],
        results: Mapping[str, Array],
        pairs: list[_Pair],
    ) -> None:
        spec, earlier = self.spec, len(pairs)
        if spec.check is None:
            return

        def assert_close(got: Any, want: Any, rtol: float | None = None, atol: float | None = None) -> None:
            got = np.asarray(got)
            result = next((name for name in left if np.may_share_memory(got, left[name])), None)
            stated = None if rtol is None and atol is None else Tolerance(rtol or 0.0, atol or 0.0)
            label = f"{result or 'a value'}, in assert_close number {len(pairs) - earlier + 1} of the check"
            pairs.append(self._pair(label, got.copy(), want, result, stated))

        left = {name: array.copy() for name, array in results.items()}
        written = [name for name, argument in spec.arguments.items() if argument.is_written]
        scope = {
            "assert_close": assert_close,
            "before": SimpleNamespace(**{name: arguments.get(name) for name in written}),
            "expected": SimpleNamespace(**{name: expected.get(name) for name in written}),
            **scope_of(spec, {**arguments, **left}, self.inputs.values),
        }
        try:
            run_script(spec.check, scope, "the check")
        except SpecError as error:
            raise Mismatch(str(error)) from None

    def _check_pair(self, pair: _Pair, results: Mapping[str, Array], position: int | None) -> None:
        if _same_bits(pair.got, pair.want):
            return
        tolerance = self._tolerance(pair)
        how = "exact" if tolerance == EXACT else f"rtol {tolerance.rtol:.2g}, atol {tolerance.atol:.2g}"
        wrong = differing(pair.got, pair.want, tolerance) | self._lost_payloads(pair, tolerance)
        if pair.tolerance is None:
            if (faults := self._beyond_rounding(pair, results, wrong)) is not None:
                wrong = faults
                if tolerance != EXACT:
                    how = "by more than rounding"
            elif wrong.any() and tolerance != EXACT:
                slack = self._slack_of_steps(pair, results)
                wrong &= differing(pair.got, pair.want, tolerance, slack)
                if wrong.any() and position is not None:
                    wrong &= self._wrong_despite_conditioning(pair, tolerance, slack, results, position)
        if wrong.any():
            raise Mismatch(_describe(pair, how, wrong))

    def _lost_payloads(self, pair: _Pair, tolerance: Tolerance) -> Array:
        """A copy keeps even the payload of a NaN, unless it may have changed dtype on the way."""
        tensors = self.inputs.tensors.values()
        floats = [each for each in tensors if is_float(each.dtype)]
        is_copy = pair.result in usage_of(self.spec).copies and tolerance == EXACT
        if not is_copy or {each.dtype for each in floats} != {pair.got.dtype}:
            return np.zeros(pair.got.shape, bool)
        lost: Array = np.isnan(pair.want) & (bits_of(pair.got) != bits_of(pair.want))
        if lost.any():  # a reference that goes through float64 may be the one that lost it
            nans = np.concatenate([bits_of(each)[np.isnan(each)] for each in floats])
            lost &= np.isin(bits_of(pair.want), nans) & ~np.isin(bits_of(pair.got), nans)
        return lost

    def _whole_result(self, pair: _Pair, results: Mapping[str, Array]) -> str | None:
        """The result's name, if the pair compares all of it, as it lies, with the reference's."""
        name = pair.result or ""
        if name not in self.expected:
            return None
        is_whole = _same_bits(pair.got, results[name]) and _same_bits(pair.want, self.expected[name])
        return name if is_whole else None

    def _beyond_rounding(self, pair: _Pair, results: Mapping[str, Array], wrong: Array) -> Array | None:
        """The faults by the rule for formulas, if it applies. `wrong` is by the default tolerance."""
        if self.spec.is_hand_written or (name := self._whole_result(pair, results)) is None:
            return None
        if not wrong.any() and work_of(self.spec, self.inputs.values).total > LARGE_WORK:
            return None
        doubted = (pair.got != pair.want) & differing(pair.got, pair.want, EXACT)
        faults = self.allowance.faults(name, pair.got, pair.want, doubted) if doubted.any() else doubted
        # No rounding excuses the sign of a copied zero, or the payload of a copied NaN.
        return None if faults is None else faults | (wrong & ~doubted)

    def _slack_of_steps(self, pair: _Pair, results: Mapping[str, Array]) -> Array | float:
        """`1 + erf(x)` and its like lose digits against 1, however small all the results are."""
        if (name := self._whole_result(pair, results)) is None:
            return 0.0
        error = step_error(self.inputs)
        slack: Array = np.minimum(self.allowance.drift(name, pair.want, error), error)
        return slack + self.allowance.width(name)

    def _wrong_despite_conditioning(
        self,
        pair: _Pair,
        tolerance: Tolerance,
        least: Array | float,
        results: Mapping[str, Array],
        position: int,
    ) -> Array:
        """Where terms cancel, no order of a sum is the right one. Allow what rounding the inputs moves."""
        wrong = np.ones(pair.got.shape, bool)
        calm = self._shaken(0.0, 0, results, position)
        if calm is None or calm.shape != wrong.shape:
            return wrong
        error = rounding_error(self.inputs, pair.result)
        slack = np.zeros(wrong.shape)
        for seed in range(SHAKES):
            for sign in (1, -1):
                shaken = self._shaken(sign * error, seed, results, position)
                if shaken is not None and shaken.shape == wrong.shape:
                    moved = np.abs(shaken.astype(np.float64) - calm.astype(np.float64))
                    slack = np.maximum(slack, np.nan_to_num(moved, posinf=0.0))
                    wrong &= bits_of(shaken) != bits_of(pair.got)  # at the brink of an overflow
        slack += least
        # A reference that reads the bits of its inputs means something else on wide ones.
        unreliable = differing(calm, pair.want, tolerance, slack)
        still_wrong: Array = unreliable | (wrong & differing(pair.got, pair.want, tolerance, slack))
        return still_wrong

    def _shaken(self, error: float, seed: int, results: Mapping[str, Array], position: int) -> Array | None:
        """What a pair wants when each float input is widened, and moved by about `error` of itself."""
        rng = np.random.default_rng(seed)
        arguments = dict(self.inputs.arguments)
        for name, value in arguments.items():
            if self.spec.arguments[name].is_tensor and is_float(value.dtype):
                arguments[name] = np.asarray(
                    value.astype(np.float64) * (1 + error * rng.standard_normal(value.shape))
                )
        pairs: list[_Pair] = []
        with contextlib.suppress(KernspecError):  # the pairs before the failure still serve
            self._collect(
                arguments, reference_results(self.spec, arguments, self.inputs.values), results, pairs
            )
        return pairs[position].want if position < len(pairs) else None


@functools.lru_cache(maxsize=64)
def _checked_names(spec: Spec) -> frozenset[str]:
    nodes = ast.walk(ast.parse(spec.check.text)) if spec.check else ()
    return frozenset(node.id for node in nodes if isinstance(node, ast.Name))


@functools.lru_cache(maxsize=256)
def _check_sees(spec: Spec, dtypes: tuple[tuple[str, DType], ...], given: frozenset[str], name: str) -> bool:
    with contextlib.suppress(SpecError):  # a setup or a reference that fails is for the cases to report
        return any(Judge(inputs).check_sees(name) for inputs in probes(spec, dict(dtypes), given))
    return False


def _same_bits(a: Array, b: Array) -> bool:
    return np.array_equal(bits_of(a), bits_of(b))


def _index(index: Array) -> str:
    return f"[{', '.join(map(str, index))}]"


def _describe(pair: _Pair, how: str, wrong: Array) -> str:
    lines = [f"{pair.label}: {wrong.sum()} of {wrong.size} elements differ ({how})"]
    for index in np.argwhere(wrong)[:SHOWN]:
        want, got = (each[(*index, ...)] for each in (pair.want, pair.got))
        shown = [str(want), str(got)]
        if shown[0] == shown[1]:
            shown = [f"{each} (bits {int(bits_of(each)):#x})" for each in (want, got)]
        lines.append(f"  {_index(index)}: expected {shown[0]}, got {shown[1]}")
    return "\n".join(lines)
