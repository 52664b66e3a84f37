"""Turn a call into one of the operator. torch.compile traces through this."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any

import torch

# What torch.compile reads here is imported by name: a module that it reaches by two ways costs a slow guard.
from torch import SymFloat, SymInt, Tensor, is_grad_enabled, ops

from kernspec.codegen.errors import ArgumentError
from kernspec.codegen.model.spec import Role
from kernspec.runtime.arrays.torch_tensors import NO_GRADIENT
from kernspec.runtime.pytorch import custom_op, dynamo, inductor, overloads, schema
from kernspec.runtime.pytorch.registry import operation_of
from kernspec.runtime.pytorch.schema import Field


def is_traced(parameters: Mapping[str, Any]) -> bool:
    """Whether a call must go through PyTorch's dispatcher, as when its tensors have no memory."""
    values = list(parameters.values())
    values += [each for record in values if dataclasses.is_dataclass(record) for each in _members(record)]
    tensors = [value for value in values if isinstance(value, torch.Tensor)]
    return any(
        tensor.is_meta
        or type(tensor).__torch_dispatch__ is not torch.Tensor.__torch_dispatch__
        or torch.jit.is_tracing()
        for tensor in tensors
    )


def trace(token: str, parameters: Mapping[str, Any]) -> list[Any]:
    """Call the operator, and give every output."""
    present = tuple(name for name, value in parameters.items() if value is not None)
    operation, passed, bare_fields, apart = _plan(token, present)
    if parameters["stream"] is not None:
        raise ArgumentError(f"{operation}: traced code runs on the current stream, and takes no 'stream'")
    fields = [Field(*field) for field in bare_fields]
    arguments = [encode(operation, field, parameters) for field in fields]
    for written, read in apart:  # the operator cannot tell this from a clone that Inductor has dropped
        if arguments[written] is not None and arguments[written] is arguments[read]:
            names = f"'{fields[written].name}' is written, and shares memory with '{fields[read].name}'"
            raise ArgumentError(f"{operation}: {names}; they must lie apart")
    boxed = []
    for at, field in enumerate(fields):
        if _must_be_boxed(field, arguments[at]):
            arguments[at] = _boxed(arguments[at])
            boxed.append(field.label)
    operator, name, outputs, returned = _overload_for(token, (*passed, *boxed))
    for at, field in enumerate(fields):
        if (
            field.form == "tensor"
            and type(arguments[at]).__name__ == "DTensor"
            and not _shards(operator, name)
        ):
            raise ArgumentError(
                f"{operation}: '{field.name}' is a DTensor, and a spec does not say how it may be sharded. "
                "Pass its .to_local() or .full_tensor(), or wrap the call in local_map"
            )
    results = getattr(getattr(ops.kernspec, operator), name)(*arguments)
    results = results if len(returned) > 1 else [results]
    return [results[returned.index(each)] if each in returned else parameters[each] for each in outputs]


def encode(name: str, field: Field, parameters: Mapping[str, Any]) -> Any:
    """An argument as the operator takes it."""
    value = parameters[field.parameter]
    if field.attribute and value is not None:
        value = getattr(value, field.attribute)
    if value is None:
        return None
    if field.form == "tensor":
        if not isinstance(value, Tensor):
            raise ArgumentError(f"{name}: '{field.parameter}' must be a torch tensor in traced code")
        if value.requires_grad and is_grad_enabled():
            raise ArgumentError(f"{name}: '{field.parameter}' {NO_GRADIENT}")
        return value
    if field.form == "dtype":
        return value.__name__ if isinstance(value, type) else str(value)
    items, shape = [value.tolist() if field.rank and hasattr(value, "tolist") else value], []
    for _ in range(field.rank):
        shape.append(len(items[0]) if items else 0)
        if any(len(row) != shape[-1] for row in items):
            raise ArgumentError(f"{name}: the rows of '{field.parameter}' must have one length")
        items = [item for row in items for item in row]
    if field.form == "bits":  # an operator's integers are signed
        if any(item < 0 or item >= 2**64 for item in items):
            raise ArgumentError(f"{name}: a value of '{field.parameter}' does not fit in uint64")
        items = [item - 2**64 if item >= 2**63 else item for item in items]
    elif field.form == "values":
        items = [_fixed(item) for item in items]
    return shape if field.form == "shape" else items if field.rank else items[0]


def _must_be_boxed(field: Field, value: Any) -> bool:
    """Whether it is a float that changes between runs of a graph. As a `float` argument it would go stale."""
    if field.form != "real" or not isinstance(value, (int, float, SymInt, SymFloat)):
        return False
    from torch.fx.experimental.symbolic_shapes import has_static_value

    is_float = field.schema.startswith("float") or isinstance(value, (float, SymFloat))
    return is_float and not has_static_value(value)


def _boxed(value: Any) -> Any:
    """A product is the one way from a symbolic float to a tensor for which no graph is compiled again."""
    return torch.ones((), dtype=torch.float64, device="cpu") * value


def _fixed(value: Any) -> Any:
    """Compile for the float at hand, with a guard that torch.compile's caches cannot lose."""
    if not isinstance(value, (float, SymFloat)):
        return value
    from torch.fx.experimental.symbolic_shapes import guard_scalar

    return guard_scalar(value)


@dynamo.constant
def _plan(token: str, present: tuple[str, ...]) -> tuple[Any, ...]:
    """The operation's name, the passed outputs, the fields, and the pairs of fields that may not overlap."""
    spec = operation_of(token).spec
    passed = tuple(each.name for each in spec.with_role(Role.OUTPUT) if each.name in present)
    fields = schema.fields(spec, passed)
    apart = tuple(
        (written, read) for written, read, may_alias in schema.written_and_read(spec, fields) if not may_alias
    )
    return spec.name, passed, tuple(map(tuple, fields)), apart


@dynamo.constant
def _overload_for(token: str, labels: tuple[str, ...]) -> tuple[Any, ...]:
    operation = operation_of(token)
    operator, overload = custom_op.exact_name(operation.spec), overloads.taking(operation.spec, set(labels))
    custom_op.define(operator, operation, overload)
    inductor.skip_dispatcher(getattr(getattr(ops.kernspec, operator), overload.name))
    return operator, overload.name, overload.outputs, overload.returned


@dynamo.constant
def _shards(operator: str, name: str) -> bool:
    """Whether the user has given the overload a rule, as `register_sharding` does."""
    from torch.distributed.tensor import DTensor

    overload = getattr(getattr(ops.kernspec, operator), name)
    tables = vars(DTensor._op_dispatcher.sharding_propagator).values()
    return any(isinstance(table, dict) and overload in table for table in tables)


def _members(record: Any) -> Sequence[Any]:
    return [getattr(record, each.name, None) for each in dataclasses.fields(record)]
