"""What the inference dims file says, as frozen data, and the Python module that is generated from it."""

from __future__ import annotations

import ast
import itertools
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from kernspec.codegen.dtypes import BOOL
from kernspec.codegen.host import NAMESPACE, evaluate, to_python
from kernspec.codegen.model import Argument
from kernspec.codegen.syntax import Expr, free_names

_EXAMPLE_SIZES = (2, 33, 3)  # all different, and one is past a 32-bit word of mask
_EXAMPLE_SETTING = 40


@dataclass(frozen=True)
class Recipe:
    name: str
    inputs: tuple[Argument, ...]  # scalars: a bool, or an int64 that must be at least 1
    dims: Mapping[str, Expr]  # every dim, in order, over the config, the inputs and the dims before it
    doc: str = ""


@dataclass(frozen=True)
class InferenceSpec:
    dims: Mapping[str, str]  # each field of InferenceDims, and its doc
    config: tuple[Argument, ...]  # the fields of LLMEngineConfig, under the rule of a recipe's inputs
    recipes: tuple[Recipe, ...]


def step_dims(recipe: Recipe, values: Mapping[str, int]) -> dict[str, int]:
    """The dims that a recipe gives. `values` holds the config and the recipe's inputs."""
    known = dict(values)
    for name, value in recipe.dims.items():
        known[name] = int(evaluate(value, known))
    return {name: known[name] for name in recipe.dims}


def example_steps(spec: InferenceSpec) -> Iterator[tuple[str, dict[str, int]]]:
    """Small dims for tests, with their recipe's name: each distinct result of its flags."""
    for recipe in spec.recipes:
        flags = [each.name for each in (*spec.config, *recipe.inputs) if each.dtype == BOOL]
        sizes = {each.name: _EXAMPLE_SETTING for each in spec.config}
        sizes |= zip((each.name for each in recipe.inputs), itertools.cycle(_EXAMPLE_SIZES))
        settings = itertools.product((False, True), repeat=len(flags))
        steps = (step_dims(recipe, sizes | dict(zip(flags, each, strict=True))) for each in settings)
        for distinct in dict.fromkeys(tuple(step.items()) for step in steps):
            yield recipe.name, dict(distinct)


def python_module(spec: InferenceSpec) -> str:
    """The source of the module that defines InferenceDims, ShapeDim and LLMEngineConfig."""
    # Here, so that code that only reads the model does not import jinja.
    from kernspec.codegen import prose
    from kernspec.codegen.render import render

    settings = {each.name: f"self.{each.name}" for each in spec.config}
    bodies, used = {}, set[str]()
    for recipe in spec.recipes:
        names = settings | {name: name for name in (*spec.dims, *(each.name for each in recipe.inputs))}
        trees = {name: ast.parse(to_python(value, names), mode="eval") for name, value in recipe.dims.items()}
        bodies[recipe.name] = {name: ast.unparse(_PlainTests().visit(tree)) for name, tree in trees.items()}
        used = used.union(*map(free_names, trees.values()))
    helpers = sorted(used & NAMESPACE.keys())
    return render("python/inference_dims.py.j2", spec=spec, bodies=bodies, helpers=helpers, prose=prose)


class _PlainTests(ast.NodeTransformer):
    """The lowering turns `a and b` into True or False, which reads badly and which a test does not need."""

    def visit_IfExp(self, node: ast.IfExp) -> ast.AST:
        match node.test:
            case ast.IfExp(test, ast.Constant(True), ast.Constant(False)):
                node.test = test
        return self.generic_visit(node)
