"""An export builds, and a program can fill in its structs, whatever a spec has named their members."""

import os
import re
import shlex
import subprocess

import numpy as np
import pytest

from kernspec.codegen.export import export_files
from kernspec.codegen.loader import load_spec
from kernspec.codegen.variants.combinations import example_variants
from tests import names
from tests.codegen.export import harness

COMPILER = shlex.split(os.environ.get("CXX") or "g++")
LANGUAGES = [["-x", "c", "-std=c99", "-D_GNU_SOURCE"], ["-x", "c++", "-std=c++17"]]


def write(folder, inputs, value="0", more=""):
    path = folder / "named.yaml"
    path.write_text(
        f"name: named\n{more}\ninputs: {{{inputs}}}\noutputs: {{the_y: 'float32[1]'}}\nreference: the_y = 0\n"
        f"kernel: {{template: map, over: {{the_i: 1}}, body: 'the_y[the_i] = {value}'}}"
    )
    return load_spec(path)


def export(folder, spec):
    harness.write_files(folder, export_files("kernspec", {spec: []}))


def build(folder, language, text, *arguments):
    (folder / "program").write_text(text)
    command = [*COMPILER, *language, *harness.WARNINGS, "program", *arguments]
    result = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr[:3000]


@pytest.fixture(scope="module")
def every_name(tmp_path_factory):
    folder = tmp_path_factory.mktemp("names")
    chosen = {
        "std",
        "defined",
        "kernspec_named_args",
        *names.system_macros(),
        *names.identifiers_in("export"),
    }
    assert {"ENOENT", "st_mtime", "kernspec_tensor"} <= chosen
    export(folder, write(folder, ", ".join(f"{name}: int32" for name in sorted(chosen))))
    return folder


def test_the_source_compiles_with_every_macro_and_each_of_its_own_names_as_a_member(every_name):
    build(every_name, LANGUAGES[1], '#include "kernspec.cpp"\n', "-fsyntax-only")


@pytest.mark.parametrize("language", LANGUAGES)
def test_the_header_compiles_after_the_systems_and_each_member_has_a_spelling(every_name, language):
    header = (every_name / "kernspec.h").read_text()
    aliases = re.findall(r"int32_t (\w+); \};", header)
    assert {"ENOENT_", "st_mtime_"} <= set(aliases)
    uses = "".join(f"#ifdef {each.rstrip('_')}\n  args->{each} = 1;\n#endif\n" for each in aliases)
    function = f"int fill(kernspec_named_args* args) {{\n{uses}  return ENOENT + args->std;\n}}\n"
    build(every_name, language, f'{names.INCLUDES}#include "kernspec.h"\n{function}', "-fsyntax-only")


@pytest.mark.parametrize("language", LANGUAGES)
def test_a_member_keeps_its_name_and_its_place_beside_a_macro(tmp_path, language):
    inputs = "I: int32, I_: int32, EDOM: int32, MAX: 'int32[n]', ECHO: int32, "
    inputs += "N: 'int32[2]', N_: int32, K: Pair = None"
    export(tmp_path, write(tmp_path, inputs, more="static: N\nrecords: {Pair: {fields: {EPERM: int32}}}"))
    program = """
        #include <errno.h>
        #include <sys/param.h>
        #define N 4
        #define K 5
        #include "kernspec.h"
        #define AT(member) offsetof(kernspec_named_args, member)
        int main(void) {
          int places[] = {AT(I__), AT(I_), AT(EDOM_), AT(MAX), AT(ECHO), AT(N__), AT(N_), AT(K_), AT(the_y)};
          for (int at = 1; at < 9; ++at) if (places[at - 1] >= places[at]) return 1;
          return offsetof(kernspec_Pair, EPERM_) + (AT(MAX) != AT(MAX_)) + (MAX(N, K) != 5);
        }
    """
    build(tmp_path, language, f"{program.strip()}\n", "-o", "main")
    assert subprocess.run([tmp_path / "main"]).returncode == 0


def test_each_kind_of_name_reaches_the_kernel_through_the_c_function(tmp_path):
    spec = write(
        tmp_path,
        "kernspec_tensor: 'SEEK_SET[2 * ENOENT]', std: float32, kernspec_EPERM: EPERM, "
        "EDOM: int32, EDOM_: int32",
        "kernspec_tensor[1] * std + kernspec_EPERM.EAGAIN + CUDART_VERSION + EDOM - EDOM_",
        "types: {SEEK_SET: [float32], kernspec_dtype: [int32], L_tmpnam: [int8]}\n"
        "records: {EPERM: {fields: {EAGAIN: kernspec_dtype}}}\ndefine: {CUDART_VERSION: 100 * ENOENT}",
    )
    named = harness.Export(tmp_path, {spec: example_variants(spec)}).operations["named"]
    tensors = {"kernspec_tensor": np.arange(4, dtype=np.float32), "the_y": np.zeros(1, np.float32)}
    record = named.records["EPERM"](EAGAIN=30)
    assert named(**tensors, std=0.5, kernspec_EPERM=record, EDOM=7, EDOM_=3).tolist() == [234.5]
