"""Make tensors of the numbers on a command line, in the dtypes that the rest of the call asks for."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from kernspec.codegen.errors import ArgumentError
from kernspec.codegen.model.dtypes import DType, find_dtype
from kernspec.codegen.model.spec import Spec
from kernspec.codegen.variants.combinations import allowed
from kernspec.runtime.numbers import scalars
from kernspec.runtime.numbers.numpy_casts import Array, cast, spec_dtype


def with_tensors(spec: Spec, values: Mapping[str, Any]) -> dict[str, Any]:
    """`values`, with an array for each tensor that is written out as numbers."""
    written = {
        name: np.array(values[name], object)
        for name, argument in spec.arguments.items()
        if name in values and not isinstance(values[name], np.ndarray)
    }
    dtypes = _dtypes(spec, values, written)
    tensors = [each for each in spec.arguments.values() if each.is_tensor and each.name in written]
    arrays = {each.name: _tensor(each.name, each.dtype_in(dtypes), written[each.name]) for each in tensors}
    return {**values, **arrays}


def _dtypes(spec: Spec, values: Mapping[str, Any], written: Mapping[str, Array]) -> Mapping[str, DType]:
    """Each wish narrows the choices in turn. One that would leave none is left for the call to refuse."""
    wishes: list[tuple[DType | str, list[DType]]] = []
    for name, value in values.items():
        if name in spec.types and (dtype := find_dtype(value)):
            wishes.append((name, [dtype]))
        elif isinstance(value, np.ndarray) and (dtype := spec_dtype(value.dtype)):
            wishes.append((spec.arguments[name].dtype, [dtype]))
    for name, numbers in written.items():
        choices = spec.dtypes_of(spec.arguments[name])
        wishes.append((spec.arguments[name].dtype, [each for each in choices if _holds(each, numbers)]))
    given = frozenset(name for name in values if name in spec.arguments and spec.arguments[name].optional)
    left = allowed(spec)
    for variable, dtypes in wishes:
        if isinstance(variable, str) and (fewer := left.having({variable: dtypes}, set())).count:
            left = fewer
    passing = left.having({}, given, spec.arguments.keys() - given)
    return next(iter(passing if passing.count else left)).dtypes


def _holds(dtype: DType, numbers: Array) -> bool:
    try:
        _tensor("", dtype, numbers)
    except ArgumentError:
        return False
    return True


def _tensor(name: str, dtype: DType, numbers: Array) -> Array:
    flat = numbers.ravel()
    if any(isinstance(each, list | tuple) for each in flat):
        raise ArgumentError(f"the rows of '{name}' must all have one length")
    checked = np.array([scalars.number(name, dtype, each) for each in flat], object)
    return cast(checked, dtype).reshape(numbers.shape)
