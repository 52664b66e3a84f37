"""Each mistake is reported once, at the place that `§` marks, with a way to mend it."""

import re

import pytest

from kernspec.codegen.errors import SpecError
from kernspec.codegen.loader import load_spec

INPUTS = "inputs:\n  x: T[rows, width]\n  "
OPTIONAL = f"{INPUTS}scales: float32[groups] = None\n  limit: int32 = None\n"
STAGE = "kernel:\n  template: map\n  body: y[0, 0] = 1\n  "
BODY = "kernel:\n  template: map\n  over: {r: rows}\n  body: |\n    a = 1\n\n    "
RECORD = "records:\n  Pair:\n    fields:\n      a: int32\n"

MISTAKES = [
    # YAML
    (f"{INPUTS}§x: int32", "duplicate key 'x', first at line 2"),
    ("inputs:\n§\tx: T[rows, width]", "indent with spaces"),
    (f"{STAGE}over: {{c: §max(rows, width)}}", "put quotes around the whole expression"),
    ("outputs:\n  y: {type: T§[rows, width]}", "put quotes around a value that has brackets"),
    ("reference:\n  a = 1\n  §y = x", "unless the key is followed by '|'"),
    (BODY.replace("|", ">").replace("\n\n", "\n") + "§y[r, 0] = a", "unless the key is followed by '|'"),
    ("doc:§\xa0text", "no-break space"),
    ("§```yaml", "Markdown code fence"),
    ("doc: Note§: this", "in quotes"),
    ("doc: a§\x00", "control character"),
    ('doc: "§a \\beta"', "write '\\' twice"),
    ("doc: §[a]", "expected text"),
    ("format: §2\nnovelty: 1", "upgrade kernspec"),
    ("format: §0", "at least 1"),
    ("doc: §!!set {}", "has no meaning in a spec"),
    ("tests: {§<<: 1}", "merges mappings"),
    # keys
    ("§requirs: [rows > 0]", "did you mean 'requires'?"),
    ("§zzz: 1", "its keys are format, name"),
    (f"{STAGE}§ovr: {{r: rows}}", "did you mean 'over'?"),
    ("kernel:\n  §template: map\n  over: {r: rows}", "needs the key 'body'"),
    ("kernel:\n  template: §redcue\n  over: {r: rows}\n  body: a = 1", "did you mean 'reduce'?"),
    ("kernel:\n  template: §gone.cu.j2\n  grid: 1\n  block: 1", "nor a file beside the spec"),
    ("kernel:\n  template: §MAP.\n  over: {r: rows}\n  body: a = 1", "did you mean 'map'?"),
    (f"{STAGE}over: {{r: rows}}\n  schedule: {{§thread: 64}}", "did you mean 'threads'?"),
    (f"{STAGE}over: {{r: rows}}\n  schedule: {{threads: §100}}", "one of 64, 128"),
    ("kernel: §[]", "no stage"),
    ("inputs: §[x]", "expected a mapping"),
    (f'{INPUTS}a: {{type: "T[rows]", §fill: 0}}', "unknown key 'fill'"),
    # declarations
    ("types:\n  T: [float16, §flaot32]", "did you mean 'float32'?"),
    ("types:\n  T: §float16, float32", "write the choices as a list"),
    ("types:\n  T: float16 if §U == int8 else float32\n  U: [int8]", "unknown name 'U'"),
    (f"{INPUTS}a: §float", "did you mean 'float32'?"),
    (f"{INPUTS}a: §T(rows)", "expected a type such as"),
    (f"{INPUTS}a: int8 = §128", "from -128 to 127"),
    (f"{INPUTS}a: int32 = §1.5", "does not fit int32"),
    (f"{INPUTS}a: T[rows] = §0", "None, the only default"),
    (f"{INPUTS}a: T[rows, §*rest]", "only the first axis"),
    (f"{INPUTS}a: T[§-1, width]", "needs a name"),
    (f"{INPUTS}a: T[§rows / 2]", "'//' and ceil_div"),
    (f"{INPUTS}a: T[§rows * 2 ** -1]", "is a float"),
    ("name: §README", "the index of the generated pages"),
    (f"{INPUTS}a: T[§x]", "is a tensor"),
    (f"{INPUTS}y: int32\noutputs:\n  §y: T[rows, width]", "already declared at line 3"),
    ("outputs:\n  y: §float32", "must be a tensor"),
    ("outputs:\n  y: T[rows, width] = §None", "only an input takes a default"),
    ('outputs:\n  y: {type: "T[rows]", may_alias: §x}', "of its own rank"),
    ("§outputs:\nreference: pass", "has no result"),
    ("static: [§widht]", "did you mean 'width'?"),
    ("static: [§y]", "not an input"),
    ("mutates: [§factor]", "a scalar cannot be written"),
    ("mutates: [x]\nstatic: [§x]", "cannot be static"),
    (f"{RECORD}{INPUTS}p: §Piar", "did you mean 'Pair'?"),
    (f"{RECORD}{INPUTS}p: Pair\n  §p_a: int32", "spelled in CUDA like 'p.a'"),
    (f"{RECORD}{INPUTS}p: Pair = None\nrequires: given(§p)", "such as 'p.a'"),
    (f"{RECORD}scratch:\n  §p: Pair", "scratch holds only tensors"),
    (f"{STAGE}over: {{§rows: rows}}", "already a name of the spec"),
    (f"{INPUTS}a: T[§{'1, ' * 17}]", "limit of 16 axes"),
    (f"{INPUTS}a: T[§*2 * rows]", "takes a bare name"),
    (f"{INPUTS}n: int32\n  a: T[*§n]", "'*' takes a dim"),
    (f"name: §{'a' * 129}", "limit of 128 characters"),
    ("define: {a: rows}\nstatic: §a", "make static the names that it uses"),
    ('outputs:\n  y: {type: "T[rows, width]", fill: 0, may_alias: §x}', "would erase 'x'"),
    ("records:\n  Pair: {fields: §{}}", "at least one field"),
    (f"{RECORD}      b: §Pair", "cannot hold another"),
    (f"{RECORD}      §b: int32 = None", "a field cannot be optional"),
    (f"{RECORD}      b: int32 = 1\n      §c: int32", "must come before those with one"),
    (f"{RECORD}outputs:\n  y: §Pair", "an output cannot be a record"),
    (f"{RECORD}{INPUTS}p: §Pair[2]", "takes no shape"),
    ("tune: {threads: §[]}", "at least one value"),
    # dims that nothing determines, and absent arguments
    ("outputs:\n  y: T[rows, §widht]", "nothing determines the dim 'widht'; did you mean 'width'?"),
    (f"{INPUTS}a: T[§n * n]", "nothing determines 'n'"),
    (f"{OPTIONAL}outputs:\n  y: T[rows, §groups]", "in a call without scales"),
    (f"{OPTIONAL}requires: §limit > 0", "given(limit)"),
    (f"{OPTIONAL}requires: [§groups > 0, given(scales)]", "in a call without scales"),
    (f"{OPTIONAL}define: {{twice: 2 * limit}}\nrequires: §twice > 0", "in a call without limit"),
    (f"{OPTIONAL}{STAGE}when: given(limit)\n  over: {{g: §groups}}", "in a call without scales"),
    ("requires: §T == int8", "no call can meet"),
    # expressions
    ("requires:\n  - rows > 0 and §widht > 0", "did you mean 'width'?"),
    ('requires:\n  - "rows > 0 and §widht > 0"', "did you mean 'width'?"),
    ("requires:\n  - rows > 0 and\n    §widht > 0", "did you mean 'width'?"),
    ("requires:\n  - >-\n    rows > 0 and\n    rows < 9 and §widht > 0", "did you mean 'width'?"),
    ("requires: §ceildiv(rows, 2) > 0", "did you mean 'ceil_div'?"),
    ("requires: §ceil_div(rows) > 0", "takes 2 argument(s)"),
    ("requires: §x[0, 0] > 0", "the host never reads a tensor's values"),
    ("requires: T == §16", "expected a dtype"),
    ("requires: §sm_count > 0", "only a stage knows it"),
    ("requires: §T < float32", "dtypes have no order"),
    ("requires: §aliased(y, x)", "only a stage's `when` or `body`"),
    ("requires: rows > 0 &§& width > 0", "write 'and' for '&&'"),
    ("requires: §given(rows)", "the name of one input"),
    ("requires: §__import__(rows)", "not a function that runs on the host"),
    ("requires: §x.shape > 0", "unknown name 'x.shape'"),
    ("requires: §x.__class__.__name__", "fields of a record"),
    ("define: {a: §b, b: 1}", "move it above 'a'"),
    ("define: {a: 2**32, big: §a * a}", "'big' comes to 18446744073709551616, which does not fit"),
    # code blocks
    (f"{BODY}§import os", "an import is not allowed"),
    (f"{BODY}y[r, 0] = §(1", "never closed"),
    ("reference: |\n  a = 1\n  y = §(x", "never closed"),
    ("reference: |\n  y = x * §facter", "did you mean 'factor'?"),
    ("reference: |\n  §out = x", "never assigns the output 'y'"),
    ("check: |\n  §assert_clsoe(y, expected.y)", "did you mean 'assert_close'?"),
    # tests and workloads
    ("tests:\n  ranges: {§widht: [0, 1]}", "did you mean 'width'?"),
    ("tests:\n  ranges: {x: §[2 ** 7, -1.5]}", "write [-1.5, 2 ** 7]"),
    ("tests:\n  ranges: {x: §[0]}", "[low, high]"),
    ("tests:\n  tolerance: {§x: exact}", "not an output or a mutated input"),
    ("tests:\n  tolerance: {y: {atol: §-1}}", "not negative"),
    ("workloads:\n  w: {T: §int8}", "its choices are float16, float32"),
    ("workloads:\n  w: {rows: §-1}", "at least 0"),
    ("workloads:\n  w: {§row: 1}", "did you mean 'rows'?"),
    ("workloads:\n  w: {given: [§x]}", "not an optional input"),
    ("workloads:\n  w: {x: §[1, 2]}", "has 2 axes"),
    ("workloads:\n  w: {x: [[1, 2], §[3]]}", "the first has (2,)"),
]


@pytest.mark.parametrize(("text", "words"), MISTAKES, ids=[words for _, words in MISTAKES])
def test_a_mistake_is_reported_at_its_place(refused, text, words):
    refused(text, words)


RESERVED = "register int class threadIdx float16 int32_t NULL stream np ks KS_FN sm_count _x a__b größe a-b"


@pytest.mark.parametrize("name", RESERVED.split())
def test_a_name_that_cannot_work_is_refused_by_name(refused, name):
    refused(f"name: §{name}", f"'{name}'")
    refused(f"{INPUTS}§{name}: int32", f"'{name}'")
    refused(f"{STAGE}over: {{§{name}: rows}}", f"'{name}'")
    refused(f"records:\n  Pair:\n    fields:\n      §{name}: int32", f"'{name}'")


@pytest.mark.parametrize("key", ["name", "reference", "kernel"])
def test_a_spec_without_a_required_key_is_refused(write, key):
    path = write()
    path.write_text(re.sub(rf"^{key}:.*\n(  .*\n)*", "", path.read_text(), flags=re.MULTILINE))
    with pytest.raises(SpecError, match=f"needs the key '{key}'"):
        load_spec(path)


def test_a_dim_obeys_the_rule_for_names(refused):
    refused(f"{INPUTS}a: T[§register]", "C++ keyword")


def test_one_error_lists_every_mistake_in_order(write):
    path = write("""
        statics: [widht]
        requires: [rowz > 0]
        tests:
          tolerance: {z: exact}
    """)
    with pytest.raises(SpecError) as caught:
        load_spec(path)
    places = [(each.where.line, each.where.column) for each in caught.value.problems]
    assert places == [(1, 1), (1, 11), (2, 12), (4, 15)]


@pytest.mark.parametrize(
    ("text", "words"), [("", "empty"), ("- a", "a list"), ("a: 1\n---\nb: 2", "second document")]
)
def test_a_file_that_is_no_spec_says_what_it_is(tmp_path, text, words):
    (tmp_path / "a.yaml").write_text(text)
    with pytest.raises(SpecError, match=words):
        load_spec(tmp_path / "a.yaml")
