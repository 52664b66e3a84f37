"""Spell the parts of a spec for people: in the terminal, in docstrings, in headers and on pages."""

from __future__ import annotations

import ast
import inspect
import re
import textwrap
from collections.abc import Mapping, Sequence
from typing import Any

from kernspec.codegen.model.spec import (
    Argument,
    Data,
    FormulaStage,
    Parameter,
    Record,
    Role,
    Spec,
    Stage,
    TypeVariable,
)
from kernspec.codegen.model.syntax import Expr
from kernspec.codegen.model.variant import Variant
from kernspec.codegen.text import escape

REQUIRED = inspect.Parameter.empty


def declaration(argument: Argument) -> str:
    """The argument's type as a spec writes it: `T[*rows, hidden]`, or `float32 = 1e-06`."""
    text = str(argument.dtype)
    if argument.shape is not None:
        text += f"[{'*' if argument.starred else ''}{', '.join(axis.text for axis in argument.shape)}]"
    return f"{text} = {argument.default}" if argument.optional or argument.default is not None else text


def usage(argument: Argument) -> str:
    """What a call does with the argument, beyond reading it."""
    notes = {
        "written in place": argument.mutated,
        "output": argument.role is Role.OUTPUT,
        "scratch": argument.role is Role.SCRATCH,
        "compiled in": argument.static,
        f"may be the same memory as {' or '.join(argument.may_alias)}": argument.may_alias,
    }
    return ", ".join(note for note, applies in notes.items() if applies)


def about(argument: Argument) -> str:
    """The argument's declaration, usage and doc, on one line."""
    facts = ", ".join(filter(None, [declaration(argument), usage(argument)]))
    return f"{facts}. {' '.join(argument.doc.split())}" if argument.doc else facts


def choices(variable: TypeVariable) -> str:
    return variable.rule.text if variable.rule else ", ".join(dtype.name for dtype in variable.choices)


def keyword_types(spec: Spec) -> list[TypeVariable]:
    """The type variables that no input tensor sets, and that a call therefore takes by keyword."""
    used = {argument.dtype for argument in spec.with_role(Role.INPUT) if argument.is_tensor}
    return [variable for name, variable in spec.types.items() if not variable.rule and name not in used]


def default_of(parameter: Parameter) -> Any:
    """What a parameter is when a call leaves it out, or REQUIRED when no call may."""
    if parameter.role is not Role.INPUT or all(argument.optional for argument in parameter.arguments):
        return None
    default = parameter.arguments[0].default
    return REQUIRED if parameter.record or default is None else default


def takes_number(tensor: Argument) -> bool:
    """Whether a Python number may stand for the tensor, which it can for an input of rank 0."""
    return not tensor.is_written and len(tensor.shape or ()) == tensor.starred


def signature(spec: Spec) -> str:
    """The call with its inputs alone: `rms_norm(x, weight, eps=1e-06) -> y`."""
    words: list[str] = []
    for parameter in spec.parameters:
        if parameter.role is Role.INPUT:
            default = default_of(parameter)
            if parameter.keyword_only and "*" not in words:
                words.append("*")
            words.append(parameter.name if default is REQUIRED else f"{parameter.name}={default}")
    outputs = [argument.name for argument in spec.with_role(Role.OUTPUT)]
    result = f"({', '.join(outputs)})" if len(outputs) > 1 else "".join(outputs) or "None"
    return f"{spec.name}({', '.join(words)}) -> {result}"


def requirements(spec: Spec) -> list[str]:
    return [each.message or each.condition.text for each in spec.requires]


def docstring(spec: Spec) -> str:
    lists = {
        "Arguments": [f"{name}: {about(each)}" for name, each in spec.arguments.items()],
        "Types": [f"{name}: {choices(each)}" for name, each in spec.types.items()],
        "Requires": requirements(spec),
    }
    return with_lists(spec.doc or spec.name, lists)


def record_docstring(record: Record) -> str:
    return with_lists(
        record.doc or record.name, {"Fields": [f"{each.name}: {about(each)}" for each in record.fields]}
    )


def with_lists(doc: str, lists: Mapping[str, Sequence[str]]) -> str:
    """`doc`, and after it each list that has entries, under its title."""
    paragraphs = [doc.strip()]
    for title, entries in lists.items():
        lines = ["    " + "\n        ".join(escape.wrap(" ".join(entry.split()), 80)) for entry in entries]
        paragraphs += ["\n".join([f"{title}:", *lines])] if lines else []
    return "\n\n".join(paragraphs)


def stage(each: Stage) -> str:
    """A stage as its formula, or as the file of its kernel."""
    when = f", when {each.when}" if each.when else ""
    if isinstance(each, FormulaStage):
        over = ", ".join(f"{index} in {extent}" for index, extent in each.over.items())
        body = textwrap.indent(each.body.text.rstrip(), "  ")
        return f"{each.family or ''} over {over or 'one point'}{when}:\n{body}".lstrip()
    grid, block = (", ".join(map(str, axes)) for axes in (each.grid, each.block))
    return f"{each.template}, with grid ({grid}) and block ({block}){when}"


def variant_words(spec: Spec, variant: Variant) -> str:
    """A variant in the words of the flags that choose it: `T=float16 hidden=4096 +scales`."""
    words = [f"{name}={dtype}" for name, dtype in variant.dtypes.items() if not spec.types[name].rule]
    words += [f"{name}={_value(value)}" for name, value in variant.statics.items()]
    words += [f"+{name}" for name in spec.arguments if name in variant.given]
    words += [f"{name}:{layout.value}" for name, layout in variant.layouts.items()]
    words += [f"{output}@{source}" for output, source in sorted(variant.aliased)]
    words += [f"{name}={value}" for name, value in variant.knobs.items()]
    return " ".join(words)


def _value(value: Data) -> str:
    return f"[{','.join(map(_value, value))}]" if isinstance(value, tuple) else str(value)


def plain_text(*expressions: Expr | None) -> str:
    """With only the brackets that they need, and the generator's functions by their usual names."""
    return re.sub(r"\b_", "", ", ".join(ast.unparse(each.tree) for each in expressions if each))
