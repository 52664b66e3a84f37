"""PyTorch's own ways: gradients, compile, export and opcheck."""

import importlib
import io
import sys
from types import SimpleNamespace

import numpy as np
import pytest

from kernspec import ArgumentError, ops
from kernspec.codegen.loader import builtin_names
from kernspec.codegen.model.spec import Scenario
from kernspec.conformance.cases.draw import draw_inputs
from tests.runtime import places

torch = pytest.importorskip("torch")
torch_schema = importlib.import_module("kernspec.runtime.pytorch.schema")  # it imports torch
tracing = importlib.import_module("kernspec.runtime.pytorch.tracing")


def compiled(function, device, **options):
    """Inductor takes most of a minute to build its C++ for the CPU, and adds nothing there to this test."""
    backend = "inductor" if device == "cuda" else "aot_eager"
    return torch.compile(function, backend=backend, fullgraph=True, **options)


def counts(*shape, device):
    return torch.randint(100, shape, dtype=torch.int32, device=device)


def test_a_tensor_that_requires_a_gradient_is_refused_unless_gradients_are_off(load, device):
    op, weight = load("axpy"), torch.nn.Parameter(torch.ones(2, 8, device=device))
    for mode in torch.no_grad, torch.inference_mode:
        with mode():
            assert [op(weight, weight).sum() for _ in range(4)] == [48] * 4  # the later ones take a path
    with pytest.raises(ArgumentError, match=r"'x' requires a gradient.* torch\.no_grad\(\)"):
        op(weight, weight)
    with pytest.raises(Exception, match="'x' requires a gradient"):
        compiled(lambda x: op(x, x), device)(weight)


def test_tensors_whose_memory_does_not_hold_their_values_are_refused(load):
    op, values = load("axpy"), torch.ones(8, dtype=torch.complex64) * 1j
    op(values.imag, values.imag)
    with pytest.raises(ArgumentError, match="'x' is a lazily negated view"):
        op(values.conj().imag, values.imag)
    with pytest.raises(ArgumentError, match="'x' is a sparse or nested tensor"):
        op(torch.ones(8).to_sparse(), torch.ones(8))


def test_meta_tensors_give_shapes_and_run_nothing(load):
    y = load("silu_and_mul")(torch.empty(3, 5, 8, dtype=torch.float16, device="meta"))
    assert (y.shape, y.dtype, y.is_meta) == ((3, 5, 4), torch.float16, True)


def test_one_graph_serves_every_size_from_the_first_call(load, device):
    axpy, gate = load("axpy"), load("silu_and_mul")

    def block(x):
        return gate(axpy(x, x + 1, alpha=0.5)) * 2

    fast = compiled(block, device, dynamic=True)
    for rows in 3, 5, 12:
        x = torch.randn(2, rows, 16, device=device).half()
        with torch.compiler.set_stance("default" if rows == 3 else "fail_on_recompile"):
            result = fast(x)
        assert torch.equal(result, block(x))


def test_compiled_code_writes_passed_outputs_and_mutated_inputs(load, device):
    axpy, append = load("axpy"), load("kv_cache_append")

    def step(keys, start, cache):
        assert axpy(keys, keys + 1, out=keys) is keys
        append(keys, start, cache)
        return cache.float().sum()

    keys, cache = torch.ones(1, 2, 1, 8, device=device).half(), torch.zeros(1, 1, 4, 8, device=device).half()
    assert compiled(step, device)(keys, torch.ones(1, dtype=torch.int32, device=device), cache) == 64
    assert (keys[0, :, 0, 0].tolist(), cache[0, 0, :, 0].tolist()) == ([4, 4], [0, 4, 4, 0])


@pytest.mark.parametrize("dynamic", [False, True])
def test_records_with_uint64_and_some_outputs_passed_compile(load, device, dynamic):
    op = load("window")
    window = op.records["Window"](1, 3, [2**64 - 2, 5])

    def step(x, calls, halves):
        result = op(x, calls, window, halves=halves)
        return result.picked, op(x, calls, window, x[:, 0], Out=torch.float16).halves

    x, calls, halves = (
        counts(2, 6, device=device),
        torch.zeros(2, dtype=torch.int32, device=device),
        torch.zeros(2, 3, device=device),
    )
    results = compiled(step, device, dynamic=dynamic)(x, calls, halves)
    assert calls.tolist() == [2, 2]
    assert torch.equal(halves, x[:, 1:4] / 2)
    torch.testing.assert_close(results, step(x, calls, halves), rtol=0, atol=0)


def test_compiled_code_still_checks_requires_at_each_call(load, device):
    op = load("window")
    window = op.records["Window"](1, 3, [1])
    step = compiled(lambda x, calls: op(x, calls, window).picked, device, dynamic=True)
    step(counts(2, 6, device=device), counts(2, device=device))
    with pytest.raises(ArgumentError, match="the window must lie inside x"):
        step(counts(2, 3, device=device), counts(2, device=device))


@pytest.mark.parametrize("strict", [False, True])
def test_an_exported_program_holds_the_operator_and_takes_other_sizes(load, device, strict):
    class Embed(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.table = torch.nn.Parameter(torch.randn(100, 8, device=device).half(), requires_grad=False)
            self.lookup = load("embedding_lookup")

        def forward(self, ids):
            return self.lookup(ids, self.table)

    model, file = Embed(), io.BytesIO()
    sizes = {"ids": {0: torch.export.Dim("batch"), 1: torch.export.Dim("seq_len")}}
    program = torch.export.export(model, (counts(2, 3, device=device),), dynamic_shapes=sizes, strict=strict)
    assert model.lookup.torch_operator.default in [node.target for node in program.graph.nodes]
    torch.export.save(program, file)
    ids = counts(4, 7, device=device)
    assert torch.equal(torch.export.load(file).module()(ids), model.table[ids])


def test_an_operator_passes_opcheck_with_outputs_allocated_passed_or_mutated(load, device):
    x, calls = torch.randn(3, 8, device=device), counts(2, device=device)
    window = counts(2, 6, device=device), calls, 1, 3, [-2, 5], None, None
    for operator, arguments in [
        (load("axpy").torch_operator.default, (x, x + 1, 2.0)),
        (load("axpy").torch_operator.into_out, (x, x + 1, 2.0, x * 0)),
        (load("window").torch_operator.default, window),
    ]:
        assert set(torch.library.opcheck(operator, arguments).values()) == {"SUCCESS"}


@pytest.mark.parametrize("name", builtin_names())
def test_every_built_in_compiles_to_its_eager_result_and_passes_opcheck(load, device, name):
    op = load(name)
    drawn = draw_inputs(op.spec, Scenario("any")).arguments

    def arguments():
        place = places.Torch(device)
        flat = dict.fromkeys(name for name in op.spec.arguments if "." not in name)
        for name, value in drawn.items():
            flat[name] = place.put(value) if op.spec.arguments[name].is_tensor else np.array(value).tolist()
        keywords = {}
        for name, value in flat.items():
            record, _, field = name.partition(".")
            if field:
                setattr(keywords.setdefault(record, SimpleNamespace()), field, value)
            else:
                keywords[name] = value
        return keywords

    def step(keywords):
        return op(**keywords), [each for each in keywords.values() if isinstance(each, torch.Tensor)]

    results = compiled(step, device, dynamic=True)(arguments())
    torch.testing.assert_close(results, step(arguments()), rtol=0, atol=0, equal_nan=True)
    keywords = arguments()
    encoded = [tracing.encode(name, field, keywords) for field in torch_schema.fields(op.spec, ())]
    torch.library.opcheck(op.torch_operator.default, encoded, test_utils=("test_schema", "test_faketensor"))


def test_two_specs_with_one_name_are_two_operators(write_spec):
    def add(number):
        return write_spec(f"""
name: add
inputs: {{x: "int32[n]"}}
outputs: {{y: "int32[n]"}}
reference: y = x + {number}
kernel: {{template: map, over: {{i: n}}, body: "y[i] = x[i] + {number}"}}
""")

    one, two = add(1), add(2)
    assert compiled(lambda x: (one(x), two(x)), "cpu")(torch.zeros(1, dtype=torch.int32)) == (1, 2)
    assert add(1).torch_operator is one.torch_operator


def test_tracing_does_not_go_through_the_modules_that_other_threads_import(monkeypatch):
    from torch._dynamo.variables.builder import VariableBuilder

    wrapped, wrap = [], VariableBuilder._wrap
    monkeypatch.setattr(
        VariableBuilder, "_wrap", lambda self, value: (wrapped.append(value), wrap(self, value))[1]
    )
    lookup = torch.compile(lambda *each: ops.embedding_lookup(*each), fullgraph=True, backend="eager")
    table = torch.randn(3, 8, dtype=torch.float16)
    assert torch.equal(lookup(torch.tensor([[2]]), table)[0, 0], table[2])
    assert wrapped
    assert not any(each is sys.modules for each in wrapped)
