"""Print a call's steps as C++, over the classes of templates/export/support."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from kernspec.codegen.export.programs import optional_outputs
from kernspec.codegen.export.structs import as_members, is_by_pointer, member_paths
from kernspec.codegen.host import call_steps as steps
from kernspec.codegen.host.solve_dims import Define, Solve
from kernspec.codegen.host.to_cpp import braced, dtype_constant, literal, to_cpp
from kernspec.codegen.model.dtypes import DType
from kernspec.codegen.model.spec import Argument, Requirement, Role, Spec
from kernspec.codegen.model.syntax import Expr
from kernspec.codegen.model.variant import Variant
from kernspec.codegen.program import Launch, Param, Pointer, Program, Refusal, Stride
from kernspec.codegen.text.escape import c_string

_DEVICE = {"sm_count": "_call.queue.sm_count()", "resident_blocks": "_call.queue.resident_blocks(_launch)"}
_NUMBER = "[[maybe_unused]] const ks::Number"


class Launcher:
    """One function serves every set of optional arguments: at run time it skips what an absent one needs."""

    def __init__(self, spec: Spec, given_sets: Iterable[frozenset[str]]) -> None:
        self.spec = spec
        self._given_sets = list(given_sets)
        names = [*spec.types, *spec.arguments, *spec.dims, *spec.defines, *spec.tune]
        # No macro ends in an underscore, and nor does anything that the launcher spells without `ks::`.
        self.names = {name: f"{name.replace('.', '_')}_" for name in names}
        members = (member for each in spec.parameters for member in as_members(each))
        self._members = dict(zip(spec.arguments, members, strict=True))
        self._paths = member_paths(spec)
        self._optional_outputs = optional_outputs(spec)

    def checks(self) -> Iterator[str]:
        for step in steps.check_steps(self.spec, self._given_sets):
            yield from self._check(step)
        if self._optional_outputs:
            results = [name for name, each in self.spec.arguments.items() if each.is_result]
            passed = " || ".join(f"ks::given({self.names[name]})" for name in results)
            words = f"the call has no result; pass {' or '.join(results)}"
            yield f"ks::require({passed}, {c_string(words)});"

    def condition(self, variant: Variant, may_lack: frozenset[str]) -> str:
        """When `variant` is right for the call, and no earlier one was."""
        assumed = filter(None, map(self._assumption, steps.assumptions(self.spec, variant)))
        needed = [f"ks::given({self.names[name]})" for name in sorted(self._optional_outputs - may_lack)]
        return " && ".join(
            [*self._matches(variant), *needed, f"_call.takes({' && '.join(assumed) or 'true'})"]
        )

    def launches(self, variant: Variant, program: Program, symbol: str) -> Iterator[str]:
        """`symbol` is the program's name in the export."""
        for name, choices in self.spec.tune.items():
            yield f"{_NUMBER} {self.names[name]} = {variant.knobs.get(name, choices[0])};"
        for step in steps.launch_steps(self.spec, variant, program):
            match step:
                case Refusal(when, problem):
                    words = (
                        f"for these arguments, at line {problem.where.line} of the spec: {problem.message}"
                    )
                    yield f"ks::require({f'!{self._text(when)}' if when else 'false'}, {c_string(words)});"
                case steps.Reserve(name, dtype, shape):
                    place = f"{dtype_constant(dtype)}, {self._texts(shape)}"
                    first = self.names[name] if name in self.spec.arguments else c_string(name)
                    yield f"const uint64_t {_reserved(name)} = _call.reserve({first}, {place});"
                case Launch():
                    yield from self._launch(step, symbol)

    def _check(self, step: steps.CheckStep) -> Iterator[str]:
        names = self.names
        match step:
            case steps.ReadTensor(tensor):
                name, rank = tensor.name, len(tensor.shape or ())
                traits = _traits(tensor, name in self._optional_outputs)
                passed = f"{c_string(name)}, {self._member(name)}, {rank}, {traits}"
                yield f"ks::Tensor {names[name]}({passed});"
            case steps.SettleType():
                yield from self._type(step)
            case steps.CheckDtype(tensor):
                yield f"ks::check_dtype({names[tensor.name]}, {self._dtype(tensor.dtype)});"
            case steps.ReadNumbers(argument):
                name, dtype = argument.name, self._dtype(argument.dtype)
                if argument.shape is None:
                    value = f"ks::scalar({c_string(name)}, {self._scalar(argument)}, {dtype})"
                    yield f"{_NUMBER} {names[name]} = {value};"
                else:
                    passed = (
                        f"{c_string(name)}, {self._member(name)}, {dtype}, {str(argument.optional).lower()}"
                    )
                    yield f"const ks::Array {names[name]} = ks::host_array({passed});"
            case steps.BindAxis(argument, axis, dim):
                yield f"ks::bind_axis({self._axis(argument, axis)}, {names[dim]});"
            case Solve(dim, name, axis, coefficient, offset):
                line = f"{self._text(coefficient)}, {self._text(offset)}"
                yield f"ks::solve({self._axis(self.spec.arguments[name], axis)}, {names[dim]}, {line});"
            case Define(name, value):
                widest = dtype_constant(self.spec.defines[name].widest)
                yield f"{names[name]} = ks::fitted({c_string(name)}, {self._text(value)}, {widest});"
            case steps.CheckAxis(argument, axis, length, or_longer):
                function = "cut_axis" if or_longer else "check_axis"
                yield f"ks::{function}({self._axis(argument, axis)}, {self._text(length)});"
            case Requirement(condition, message):
                yield f"ks::require({self._text(condition)}, {c_string(message or f'requires {condition}')});"
            case steps.CheckLeadingAxes(first, second):
                yield f"ks::check_leading_axes({names[first.name]}, {names[second.name]});"
            case steps.CheckMemory(tensor):
                yield f"_call.check_memory({names[tensor.name]});"
            case steps.CheckApart(written, other):
                or_same = ", ks::OR_THE_SAME" * step.may_be_same
                yield f"_call.check_apart({names[written.name]}, {names[other.name]}{or_same});"

    def _type(self, step: steps.SettleType) -> Iterator[str]:
        variable, name = step.variable, self.names[step.variable.name]
        if variable.rule:
            yield f"{_NUMBER} {name} = {self._text(variable.rule)};"
            return
        choices = braced(map(dtype_constant, variable.choices))
        sources = {variable.name: self._member(variable.name)} if variable.name in self._paths else {}
        sources |= {each.name: f"{self.names[each.name]}.dtype" for each in step.tensors}
        yield f"ks::Bound {name};"
        for source, dtype in sources.items():
            yield f"ks::bind_dtype({c_string(source)}, {dtype}, {name}, {choices});"
        yield f"ks::default_dtype({name}, {choices}, {braced(map(self._scalar, step.scalars))});"

    def _assumption(self, step: steps.Assumption) -> str | None:
        names = self.names
        match step:
            case steps.AssumeLayout(tensor, layout):
                return f"{names[tensor.name]}.suits(ks::{layout.name})"
            case steps.AssumeAliased(output, source, is_aliased):
                return f"{'' if is_aliased else '!'}ks::aliased({names[output.name]}, {names[source.name]})"
            case steps.AssumeWidth(dims, is_wide):
                return None if is_wide else f"ks::narrow({braced(names[dim] for dim in dims)})"

    def _launch(self, launch: Launch, symbol: str) -> Iterator[str]:
        shared = self._text(launch.shared_bytes) if launch.shared_bytes else "0"
        traits = "COOPERATIVE" if launch.cooperative else "EARLY_START" if launch.early_start else "PLAIN"
        members = braced(
            [symbol, c_string(launch.kernel), self._texts(launch.block), shared, f"ks::{traits}"]
        )
        yield f"if (!_call.is_query{f' && {self._text(launch.when)}' if launch.when else ''}) {{"
        yield f"  const ks::Launch _launch{members};"
        yield f"  _call.plan(_launch, {self._texts(launch.grid)},"
        yield f"             {braced(map(self._parameter, launch.params))});"
        yield "}"

    def _matches(self, variant: Variant) -> Iterator[str]:
        """The conditions on dtypes, optional arguments and static values."""
        spec, names = self.spec, self.names
        yield from (f"{names[name]} == {dtype_constant(each)}" for name, each in variant.dtypes.items())
        for name, argument in spec.arguments.items():
            if argument.optional:
                yield f"{'' if name in variant.given else '!'}ks::given({names[name]})"
        for name, value in variant.statics.items():
            if name not in spec.arguments:
                yield f"{names[name]} == {literal(value)}"
            else:
                compiled = (
                    f"{len(value)}, {{{literal(value)}}}" if isinstance(value, tuple) else literal(value)
                )
                yield f"ks::same({names[name]}, {compiled}, {self._dtype(spec.arguments[name].dtype)})"

    def _parameter(self, param: Param) -> str:
        if isinstance(param, Pointer):
            argument = self.spec.arguments.get(param.name)
            is_passed = argument and argument.role is not Role.SCRATCH
            return f"{self.names[param.name]}.address" if is_passed else _reserved(param.name)
        if isinstance(param, Stride):
            return f"uint64_t({self.names[param.tensor]}.strides[{param.axis}])"
        return f"ks::pack({self._text(param.value)}, {dtype_constant(param.dtype)})"

    def _text(self, expr: Expr) -> str:
        return to_cpp(expr, _DEVICE | self.names)

    def _texts(self, exprs: Iterable[Expr]) -> str:
        return braced(map(self._text, exprs))

    def _dtype(self, dtype: DType | str) -> str:
        return self.names[dtype] if isinstance(dtype, str) else dtype_constant(dtype)

    def _axis(self, argument: Argument, axis: int) -> str:
        assert argument.shape is not None
        return f"{self.names[argument.name]}, {axis}, {c_string(argument.shape[axis].text)}"

    def _member(self, name: str) -> str:
        """Where the caller put an argument. The fields of a record that is left out are all zero."""
        parameter, *field = self._paths[name]
        is_optional = bool(field) and self.spec.arguments[name].optional
        return ".".join([f"ks::or_zeros(_args.{parameter})" if is_optional else f"_args.{parameter}", *field])

    def _scalar(self, argument: Argument) -> str:
        member, text = self._members[argument.name], self._member(argument.name)
        if is_by_pointer(member):
            text = f"ks::pointed_at({text}, {'{}' if member.default is None else literal(member.default)})"
        record, *field = self._paths[argument.name]
        if field and argument.optional:
            return f"_args.{record} ? ks::Number({text}) : ks::Number()"
        return text


def _traits(tensor: Argument, is_optional_output: bool) -> str:
    flags = {
        "ks::OPTIONAL": tensor.optional or is_optional_output or tensor.role is Role.SCRATCH,
        "ks::STARRED": tensor.starred,
        "ks::WRITTEN": tensor.is_written,
    }
    return " | ".join(flag for flag, applies in flags.items() if applies) or "ks::REQUIRED"


def _reserved(name: str) -> str:
    """The variable that holds the address of a scratch tensor or a buffer."""
    return f"_at_{name.replace('.', '_')}"
