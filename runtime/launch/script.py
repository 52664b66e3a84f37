"""The Python text of a generated function, as it is written: its lines, and the values that it names."""

from __future__ import annotations

import ast
import contextlib
import re
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from kernspec.codegen.host.evaluate import NAMESPACE, evaluate, to_python
from kernspec.codegen.model.spec import Spec
from kernspec.codegen.model.syntax import Expr
from kernspec.runtime.numbers import scalars

MISSED = object()  # what a generated function gives for a call that it was not made for

_ONE_DIGIT = 2**30 - 1  # Python compares integers up to here several times faster
_NUMBER = re.compile(r"-?\d+")


class Script:
    """A spec's names have no leading or double underscore, so the generated ones have one of the two."""

    def __init__(self, spec: Spec) -> None:
        self.lines: list[str] = []
        self.namespace: dict[str, Any] = {**NAMESPACE, "_MISSED": MISSED}
        self.names: dict[str, str] = {}  # the text of each of the spec's names
        self.known: dict[str, Any] = {}  # those that are the same in every call, with their values
        self._indent = ""
        self._fractions: set[str] = set()
        for name, value in spec.defines.items():
            if self._may_be_fraction(value):
                self._fractions.add(name)

    def add(self, line: str) -> None:
        self.lines.append(self._indent + line)

    @contextlib.contextmanager
    def under(self, condition: str) -> Iterator[None]:
        """Lines that run only when `condition` holds."""
        if condition == "True":
            yield
            return
        self.add(f"if {condition}:")
        self._indent += "    "
        yield
        self._indent = self._indent.removesuffix("    ")

    def miss_if(self, *conditions: str | None) -> None:
        if wrong := [each for each in conditions if each and each != "False"]:
            self.add(f"if {' or '.join(wrong)}: return _MISSED")

    def let(self, name: str, text: str) -> str:
        """Text that is cheap to repeat, and cannot raise."""
        if text.isidentifier() or is_number(text):
            return text
        self.add(f"{name} = {text}")
        return name

    def constant(self, value: Any, hint: str = "") -> str:
        """The name of an object, which lives as long as the function."""
        stem = re.sub(r"\W", "_", hint or getattr(value, "__name__", "value"))
        name = f"_{stem}"
        while self.namespace.setdefault(name, value) is not value:
            name += "_"
        return name

    def call(self, function: Callable[..., Any], *arguments: str) -> str:
        return f"{self.constant(function)}({', '.join(arguments)})"

    def fix(self, name: str, value: Any) -> None:
        self.known[name] = value
        self.names[name] = self._literal(value, local(name, "fixed"))

    def value(self, expr: Expr) -> str:
        used = expr.names & self.names.keys()
        if used <= self.known.keys():
            with contextlib.suppress(ArithmeticError, TypeError, ValueError):  # then each call misses
                return self._literal(evaluate(expr, {name: self.known[name] for name in used}))
        return to_python(expr, self.names)

    def integer(self, expr: Expr) -> str:
        text = self.value(expr)
        if not is_number(text) and self._may_be_fraction(expr):
            return self.call(scalars.whole, self.constant(expr, "expr"), text)
        return text

    def _literal(self, value: Any, hint: str = "") -> str:
        return repr(value) if value is None or isinstance(value, int) else self.constant(value, hint)

    def _may_be_fraction(self, expr: Expr) -> bool:
        """An integer expression can be a float only by way of a negative exponent."""
        has_power = "**" in expr.text and any(isinstance(node, ast.Pow) for node in ast.walk(expr.tree))
        return has_power or not self._fractions.isdisjoint(expr.names)


def is_number(text: str) -> bool:
    return bool(_NUMBER.fullmatch(text))


def local(name: str, part: str = "") -> str:
    """The variable for an argument, which may be a record's field, or for a fact about it."""
    return name.replace(".", "__") + (f"__{part}" if part else "")


def product(factors: Iterable[str]) -> str:
    fixed, others = 1, []
    for each in factors:
        if is_number(each):
            fixed *= int(each)
        else:
            others.append(each if each.isidentifier() else f"({each})")
    return " * ".join([*others, str(fixed)] if fixed != 1 or not others else others) if fixed else "0"


def outside(text: str, low: int | None, high: int | None = None) -> str | None:
    """The condition that a value lies outside these bounds, unless it is a number within them."""
    if is_number(text) and (low is None or low <= int(text)) and (high is None or int(text) <= high):
        return None
    tests = [] if low is None else [f"{text} < {low}"]
    if high is not None:
        tests.append(f"{text} > {_ONE_DIGIT} and " * (high > _ONE_DIGIT) + f"{text} > {high}")
    return f"({' or '.join(tests)})"


def as_tuple(items: Iterable[str]) -> str:
    return f"({''.join(f'{each}, ' for each in items).rstrip()})"
