"""A C program that was compiled against a release's header works with today's export."""

import ctypes
import json
import re
import shutil
import subprocess

import pytest

from kernspec.codegen.export import export_files
from kernspec.codegen.model.dtypes import DTYPES
from kernspec.runtime.selection import Selection, select, with_fallbacks
from tests.codegen.export import harness
from tests.releases.kept import call_of, calls_of

_DECLARATION = re.compile(r"typedef \w+ (\w+) \{.*?\} \1;|kernspec_status (\w+)\(.*?\);")


def declarations(header):
    text = " ".join(re.sub(r"//.*", "", header).split())
    text = re.sub(r"(?<!typedef )\b(struct|enum) (?=\w)", "", text)  # a type by its tag is the same type
    return {found[1] or found[2]: found[0] for found in _DECLARATION.finditer(text)}


def test_each_type_and_function_is_declared_as_it_was(release):
    specs = [each.load().spec for each in calls_of(release) if not each.spec.startswith("copied/")]
    old_header = (release / "c/kernspec.h").read_text()
    new_header = export_files("kernspec", {spec: [] for spec in specs})["kernspec.h"]
    old, new = declarations(old_header), declarations(new_header)
    assert {f"kernspec_{spec.name}_args" for spec in specs} <= old.keys()
    for name, text in old.items():
        if text.startswith("typedef enum"):  # it may grow at its end
            assert new[name].startswith(text.partition("}")[0]), name
        else:
            assert new[name] == text
    assert re.search(r"#define KERNSPEC_MAX_RANK \d+\n", old_header)[0] in new_header


def variants(spec, flags):
    selection = Selection(
        dtypes={name: [DTYPES[value]] for name, value in flags["set"].items() if name in spec.types},
        statics={name: [value] for name, value in flags["set"].items() if name not in spec.types},
        given=frozenset(flags.get("given", ())),
        without=frozenset(flags.get("without", ())),
    )
    return with_fallbacks(spec, select(spec, selection))


@pytest.mark.skipif(not shutil.which("g++"), reason="needs g++")
def test_the_old_program_links_with_a_new_export_and_gets_its_values(release, tmp_path):
    exported = json.loads((release / "c/exported.json").read_text())
    specs = {call_of(release, name).load().spec: flags for name, flags in exported.items()}
    export = harness.Export(tmp_path, {spec: variants(spec, flags) for spec, flags in specs.items()})
    # The source includes the header that lies beside it.
    files = [release / "c/program.c", tmp_path / "export.so", "-o", tmp_path / "program.so"]
    subprocess.run(["gcc", "-std=gnu99", "-shared", "-fPIC", "-Wl,--no-undefined", *files], check=True)
    export.error = None
    failures = ctypes.CDLL(str(tmp_path / "program.so")).count_failures()
    assert (failures, export.error) == (0, None)
