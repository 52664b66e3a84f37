import json
import re
from pathlib import Path

import pytest
import yaml

from kernspec.codegen.loader import SPECS, find_specs
from kernspec.codegen.loader.json_schema import schema

ROOT = Path(__file__).parents[3]


@pytest.fixture(scope="module")
def validator():
    jsonschema = pytest.importorskip("jsonschema")
    jsonschema.Draft7Validator.check_schema(schema())
    return jsonschema.Draft7Validator(schema())


def test_every_definition_is_used_and_every_reference_is_defined():
    assert set(re.findall(r"#/definitions/(\w+)", json.dumps(schema()))) == set(schema()["definitions"])


@pytest.mark.parametrize(
    "path", find_specs([SPECS, ROOT / "examples", ROOT / "examples/llm"]), ids=lambda path: path.stem
)
def test_shipped_specs_are_valid(validator, path):
    validator.validate(yaml.safe_load(path.read_bytes()))


@pytest.mark.parametrize(
    "text",
    [
        "statics: [width]",
        "format: 2",
        "name: a-b",
        "inputs: {x: {doc: no type}}",
        "kernel: {template: map, grid: 1, block: 1}",
        "kernel: {template: a.j2, grid: [1, 1, 1, 1], block: 1}",
        "tests: {ranges: {x: [0]}}",
        "tests: {tolerance: {y: close}}",
    ],
)
def test_a_mistake_makes_a_valid_spec_invalid(validator, write, text):
    assert validator.is_valid(yaml.safe_load(write().read_text()))
    assert not validator.is_valid(yaml.safe_load(write(text).read_text()))
