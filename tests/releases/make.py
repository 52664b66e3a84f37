"""Record what users keep from a release. At the released commit, run `python -m tests.releases.make 2`.

| In the folder | Is |
|---|---|
| specs/, c/ | a user's own specs and C program. Write them first, or they come from the release before |
| copied/ | the built-ins, the examples and the specs of `kernspec new`, as a user may have copied them |
| calls.jsonl | a call of each spec and built-in, with its results |
| my_kernels/ | what `kernspec generate` wrote for specs/ |
| data/ | a tuning file for each call. Nothing was timed: the knobs only differ from the defaults |
| *.pt2, objects.pickle | saved `torch.export` programs, and each kind of object that pickles |
| c/kernspec.h | the header that `kernspec export` wrote for the built-ins and specs/ |
| surface.json | the public names, flags, knobs and PyTorch schemas |

A folder is never changed afterwards. When one of its tests fails, mend the code.
"""

import itertools
import json
import os
import pickle
import shutil
import sys
import tempfile
from dataclasses import asdict, replace
from pathlib import Path

import numpy as np
import torch

import kernspec
from kernspec import ops
from kernspec.cli import main
from kernspec.codegen.build import knobs
from kernspec.codegen.loader import SPECS, builtin_names, find_specs
from kernspec.codegen.model.spec import Role, Scenario
from kernspec.codegen.variants.combinations import combinations
from kernspec.conformance.cases.argument_roles import size_names
from kernspec.conformance.cases.case import Case
from kernspec.conformance.cases.draw import draw_case
from kernspec.conformance.cases.draw_elements import Style
from kernspec.runtime.store import tuning
from tests.releases import kept, surface
from tests.releases.programs import PROGRAMS, AllCalls, as_tensor, schemas_of

MOST_ELEMENTS = 400
MOST_VARIANTS = 4


def make(release):
    before = release.with_name(str(int(release.name) - 1))
    for name in "specs", "c":
        if not (release / name).exists():
            shutil.copytree(before / name, release / name)
    copy_specs(release / "copied")
    paths = find_specs([release / "specs", *sorted((release / "copied").iterdir())])
    calls = [record_call(release, name) for name in builtin_names()]
    calls += [record_call(release, str(path.relative_to(release))) for path in paths]
    lines = ({key: value for key, value in asdict(each).items() if key != "release"} for each in calls)
    (release / "calls.jsonl").write_text("".join(json.dumps(line) + "\n" for line in lines))
    generate(release)
    tune(release, calls)
    save_programs(release, calls)
    save_objects(release)
    export_header(release, [each for each in calls if not each.spec.startswith("copied")])
    describe(release, calls)


def command(*words):
    try:
        main(list(map(str, words)))
    except SystemExit as end:
        if end.code:
            raise


def copy_specs(folder):
    examples = SPECS.resolve().parent / "examples"
    files = {"built_in": find_specs(), "examples": [*find_specs([examples]), *examples.glob("*.j2")]}
    for name, paths in files.items():
        (folder / name).mkdir(parents=True)
        for path in paths:
            shutil.copyfile(path, folder / name / path.name)
    for template in "map", "reduce", "scan", "cuda":
        command("new", folder / "new" / f"my_{template}", "--template", template)


def record_call(release, name):
    """The first small call, with as many optional inputs as can be, in which each result tells something."""
    blank = kept.Call(release, name, {}, {}, {})
    op = blank.load()
    spec = op.spec
    chosen = max(combinations(spec), key=lambda each: len(each.given))
    scenario = Scenario("kept", chosen.dtypes, given=chosen.given)
    written = [each.name for each in spec.with_role(Role.OUTPUT)]
    written += [each.name for each in spec.arguments.values() if each.mutated]
    tuned = {knob: values[1] for knob, values in knobs(spec).items()}
    for seed in range(200):
        wishes = dict(zip(size_names(spec), itertools.cycle([2, 3, 4][seed % 3 :])))
        style = Style.EDGES if seed % 2 else Style.PLAIN  # which keeps each scalar's default
        drawn = draw_case(spec, Case("kept", scenario, (seed,), style, wishes)).arguments
        arguments = {
            name: kept.encoded(value) if spec.arguments[name].is_tensor else np.asarray(value).tolist()
            for name, value in drawn.items()
        }
        call = replace(blank, arguments=arguments, results=dict.fromkeys(written), knobs=tuned)
        if sum(each.size for each in call.tensors().values()) > MOST_ELEMENTS:
            continue
        expected = dict(zip(written, call.run(op.reference, call.tensors()), strict=True))
        if all(tells_something(value, drawn.get(name)) for name, value in expected.items()):
            results = map(kept.encoded, call.run(op, call.tensors()))
            return replace(call, results=dict(zip(written, results, strict=True)))
    raise RuntimeError(f"found no small call of {name}")


def tells_something(result, before):
    values = result.astype(float)
    return np.isfinite(values).all() and values.any() and not np.array_equal(result, before)


def generate(release):
    out = release / "my_kernels"
    command("generate", release / "specs", "--out", out)
    for name in "cuda", "docs":  # these are only read
        shutil.rmtree(out / name)
    (out / "spec.schema.json").unlink()
    for path in find_specs([release / "specs"]):
        spec = kernspec.load(path).spec
        if len(combinations(spec)) > MOST_VARIANTS:  # pytest collects the others
            (out / f"tests/test_{spec.name}.py").unlink()


def tune(release, calls):
    os.environ["KERNSPEC_DATA_DIR"] = str(release / "data")
    for call in calls:
        op = call.load()
        tuning.store(op.spec, call.variant(op), kept.GPU, call.knobs, {})


def save_programs(release, calls):
    for file, holds in PROGRAMS.items():
        chosen = list(filter(holds, calls))
        program = torch.export.export(AllCalls(chosen), ([each.tensors(as_tensor) for each in chosen],))
        program.example_inputs = None  # calls.jsonl has them
        for node in program.graph.nodes:
            node.meta.pop("stack_trace", None)  # it names this machine's files
        torch.export.save(program, release / file)


def save_objects(release):
    """At release 1, the classes of `op.records` and the tuples of several outputs did not pickle."""
    config = ops.LLMEngineConfig(max_kv_cache_capacity=4096, mrope=True)
    with kept.same_paths_anywhere(release):
        sys.path.insert(0, str(release))
        from my_kernels import ops as my_ops

        try:
            kernspec.load("absent.yaml")
        except kernspec.SpecError as error:
            spec_error = error
        objects = {
            "built_in": kernspec.load(kept.ANY_MACHINE / "kernspec/specs/embedding_lookup.yaml"),
            "own": kernspec.load(kept.ANY_MACHINE / "project/specs/pool_rows.yaml"),
            "config": config,
            "dims": config.decode_dims(8),
            "shape_dim": ops.ShapeDim("kv_len"),
            "layout": ops.DominoStepLayout(0, 1, 2, 3, 4, 5),
            "scratch": ops.DominoCorrectScratch([[0.5]], [7]),
            "params": ops.NGramRowIdParams(2, 1, 1, 9, [3, 5], [7], [0]),
            "own_record": my_ops.Gains([2, 3]),
            "spec_error": spec_error,
            "errors": [kernspec.ArgumentError("a"), kernspec.CompileError("c"), kernspec.DeviceError("d")],
        }
        (release / "objects.pickle").write_bytes(pickle.dumps(objects))


def export_header(release, calls):
    words = []
    for call in calls:
        op = call.load()
        spec, variant = op.spec, call.variant(op)
        values = {name: dtype.name for name, dtype in variant.dtypes.items()}
        values |= {name: json.dumps(value) for name, value in variant.statics.items()}
        words += [spec.path, *(f"--set={spec.name}:{name}={value}" for name, value in values.items())]
        words += [f"--given={spec.name}:{name}" for name in variant.given]
    with tempfile.TemporaryDirectory() as out:
        command("export", *words, "--arch=sm_90", "--out", out)
        shutil.copyfile(Path(out, "kernspec.h"), release / "c/kernspec.h")


def describe(release, calls):
    operations = {each.spec: each.load() for each in calls}
    sections = {
        "python": surface.python_names(),
        "errors": surface.error_bases(),
        "commands": surface.commands(),
        "knobs": {name: knobs(operations[name].spec) for name in builtin_names()},
        "schemas": {name: schemas_of(op) for name, op in operations.items()},
        "versions": {"torch": torch.__version__},
    }
    # One line for each entry.
    texts = (
        f'"{title}": {{\n'
        + ",\n".join(f"  {json.dumps(k)}: {json.dumps(v)}" for k, v in entries.items())
        + "\n}"
        for title, entries in sections.items()
    )
    (release / "surface.json").write_text("{\n" + ",\n".join(texts) + "\n}\n")


if __name__ == "__main__":
    make(Path(__file__).resolve().with_name(sys.argv[1]))
