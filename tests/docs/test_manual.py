import importlib.util
import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.docs import page as runner

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", ROOT / "examples/README.md", *sorted(ROOT.glob("docs/**/*.md"))]


def name_of(page):
    return str(page.relative_to(ROOT))


def runs():
    for page in PAGES:
        marks = {block.mark for block in runner.blocks(page) if block.runs}
        if marks - {"needs-gpu"}:
            yield pytest.param(page, False, id=name_of(page))
        if "needs-gpu" in marks:
            yield pytest.param(page, True, id=f"{name_of(page)}-gpu", marks=pytest.mark.gpu)


def skip_without_optional_tools(page, gpu):
    code = "".join(b.code for b in runner.blocks(page) if b.runs and (gpu or b.mark != "needs-gpu"))
    for library in re.findall(r"^import (torch|cupy|jax)\b", code, re.MULTILINE):
        if not importlib.util.find_spec(library):
            pytest.skip(f"needs {library}")
    if "g++ " in code and not shutil.which("g++"):
        pytest.skip("needs g++")


@pytest.fixture(scope="module")
def environment(tmp_path_factory):
    """`python` and `kernspec` are this interpreter and this checkout, installed or not."""
    folder = tmp_path_factory.mktemp("bin")
    for name, arguments in {"python": "", "kernspec": "-m kernspec"}.items():
        (folder / name).write_text(f'#!/bin/sh\nexec {shlex.quote(sys.executable)} {arguments} "$@"\n')
        (folder / name).chmod(0o755)
    ahead = {"PATH": folder, "PYTHONPATH": ROOT}
    return os.environ | {key: f"{path}:{os.environ.get(key, '')}".rstrip(":") for key, path in ahead.items()}


@pytest.mark.parametrize(("page", "gpu"), list(runs()))
def test_a_pages_code_runs_in_an_empty_folder(page, gpu, environment, tmp_path):
    skip_without_optional_tools(page, gpu)
    command = [sys.executable, runner.__file__, page, *(["--gpu"] if gpu else [])]
    done = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


def prose(page):
    return re.sub(r"^```.*?^```", "", page.read_text(encoding="utf-8"), flags=re.MULTILINE | re.DOTALL)


def anchors(page):
    headings = re.findall(r"^#+ (.+)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def links(page):
    for target in re.findall(r"\]\((?!https://)([^)]+)\)", re.sub(r"`[^`\n]*`", "", prose(page))):
        path, _, anchor = target.partition("#")
        yield (page.parent / path).resolve() if path else page, anchor


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_each_link_leads_to_a_file_and_a_heading(page):
    broken = [(path, at) for path, at in links(page) if not path.exists() or (at and at not in anchors(path))]
    assert broken == []


@pytest.mark.parametrize(
    ("index", "patterns"),
    [("README.md", ["docs/*.md"]), ("examples/README.md", ["examples/*.yaml", "examples/*.py"])],
)
def test_an_index_lists_all_of_its_folder(index, patterns):
    files = {path.resolve() for pattern in patterns for path in ROOT.glob(pattern)}
    assert files - {path for path, _ in links(ROOT / index)} == set()
