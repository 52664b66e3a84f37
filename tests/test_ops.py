"""`kernspec.ops`, as a program and as a type checker see it."""

import ast
import dataclasses
import inspect
import subprocess
import sys
from pathlib import Path

import pytest

import kernspec
from kernspec import ops
from kernspec.codegen.loader import builtin_names

ROOT = Path(__file__).parents[1]


@pytest.mark.parametrize("name", builtin_names())
def test_each_built_in_is_an_operation_whose_declared_signature_is_its_real_one(name):
    operation = getattr(ops, name)
    assert isinstance(operation, kernspec.Operation)
    assert operation is getattr(ops, name)
    assert name in dir(ops)
    tree = ast.parse((ROOT / "generated/ops.py").read_text())
    (typed,) = (node for node in ast.walk(tree) if getattr(node, "name", "") == f"_{name}_operation")
    assert ast.get_docstring(typed.body[0]).split() == operation.__doc__.split()
    for method in typed.body:
        namespace = {}
        exec(f"from __future__ import annotations\n{ast.unparse(method)}", namespace)
        _, *declared = inspect.signature(namespace[method.name]).parameters.values()
        real = inspect.signature(operation).parameters.values()
        assert [(p.name, p.kind, p.default) for p in declared] == [(p.name, p.kind, p.default) for p in real]


def test_each_record_is_the_frozen_dataclass_that_its_operation_makes():
    def described(record):
        fields = [(each.name, each.default) for each in dataclasses.fields(record)]
        return record.__dataclass_params__.frozen, fields, record.__doc__.split()

    records = [pair for name in builtin_names() for pair in getattr(ops, name).records.items()]
    assert records
    for name, record in records:
        assert described(getattr(ops, name)) == described(record)
        assert described(record)[0]


def test_the_inference_dims_are_there_and_a_misspelt_name_is_not():
    assert isinstance(ops.LLMEngineConfig(64).decode_dims(2), ops.InferenceDims)
    with pytest.raises(AttributeError, match=r"kernspec\.ops.*embeding_lookup"):
        _ = ops.embeding_lookup


def test_an_operation_is_loaded_only_when_it_is_used():
    script = "from kernspec import ops; from kernspec.generated import ops as o\n"
    script += "ops.embedding_lookup; print(*vars(o))"
    result = subprocess.run(
        [sys.executable, "-c", script], cwd=ROOT, capture_output=True, text=True, check=True
    )
    assert set(builtin_names()).intersection(result.stdout.split()) == {"embedding_lookup"}
