"""What import-linter does not check of the tree."""

import ast
import collections
from pathlib import Path

ROOT = Path(__file__).parents[1]
LAYERS = ("cli", "codegen", "conformance", "runtime")


def test_no_two_classes_share_a_name():
    homes = collections.defaultdict(list)
    for path in (path for layer in LAYERS for path in (ROOT / layer).rglob("*.py")):
        for node in ast.parse(path.read_bytes()).body:
            if isinstance(node, ast.ClassDef):
                homes[node.name].append(path)
    assert homes and {name: paths for name, paths in homes.items() if len(paths) > 1} == {}


def test_each_folder_of_tests_is_named_after_one_of_the_source():
    tested = {path.parent for layer in LAYERS for path in (ROOT / "tests" / layer).rglob("test_*.py")}
    assert tested
    assert [each for each in tested if not (ROOT / each.relative_to(ROOT / "tests")).is_dir()] == []
