"""The device rows of the table: each one's workload, its target and how its result is judged."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from benchmarks import checks, example_peers, formula_peers, inputs, peers
from benchmarks.checks import BFLOAT16, FLOAT16, Check, Results
from benchmarks.decode import attention, products, step
from benchmarks.inputs import Draw, Inputs
from benchmarks.libraries import Library
from benchmarks.results import BEST, INT4_MM, PYTORCH, Result, Section, Target
from benchmarks.selection import checks as selection_checks
from benchmarks.selection import inputs as selection_inputs
from benchmarks.selection import libraries
from benchmarks.selection import peers as selection_peers
from kernspec.codegen.loader import load_spec

EXAMPLES = Path(__file__).parent.parent / "examples"
FORMULAS = Path(__file__).parent / "formulas"


def _every_tensor(arguments: Inputs, results: Results) -> int:
    return sum(getattr(value, "nbytes", 0) for value in [*arguments.values(), *results])


def _gathered(arguments: Inputs, results: Results) -> int:
    return 2 * results[0].nbytes


def _dequantised(arguments: Inputs, results: Results) -> int:
    row_bytes = arguments["embedding_table"][0].nbytes + arguments["scales"][0].nbytes
    return arguments["input_ids"].numel() * row_bytes + results[0].nbytes


def _features(arguments: Inputs, results: Results) -> int:
    return arguments["deepstack_features"].nbytes + results[0].nbytes


def _keys_and_values(arguments: Inputs, results: Results) -> int:
    return 4 * arguments["keys"].nbytes


def _bags(arguments: Inputs, results: Results) -> int:
    return len(arguments["ids"]) * arguments["table"][0].nbytes + results[0].nbytes


@dataclass(frozen=True)
class Row:
    name: str
    peer: Callable[..., Any]  # named like the operation
    make: Callable[[Draw], list[Inputs]]
    target: Target | None
    check: Check = checks.exact
    moved_bytes: Callable[[Inputs, Results], int] | None = None  # None where a copy is no useful measure
    mutates: tuple[str, ...] = ()
    section: Section = "operations"
    modes: tuple[str, ...] = PYTORCH  # in which the peer is timed
    library: Library | None = None
    carries: bool = False  # whether a call starts from what the last one left in `mutates`
    draws: bool = False  # whether each contender has random numbers of its own
    ours: Callable[..., Any] | None = None  # where that is not one operation

    @property
    def spec(self) -> str | Path:
        name = self.peer.__name__
        folder = FORMULAS if self.section in ("cliffs", "formulas") else EXAMPLES
        return name if self.section == "operations" else next(folder.rglob(f"{name}.yaml"))

    def blank(self) -> Result:
        return Result(self.name, self.section, self.target)


def best(times: float) -> Target:
    return Target("speedup", times, BEST)


def copy(percent: int) -> Target:
    return Target("share", percent / 100, "copy")


def _rows(
    name: str,
    peer: Callable[..., Any],
    make: Callable[[Draw, int], list[Inputs]],
    targets: dict[int, Target | None],
    **rest: Any,
) -> list[Row]:
    """One row for each size in `targets`."""

    def row(size: int) -> Row:
        title = name.format(size).replace(" 1 tokens", " 1 token")
        return Row(title, peer, lambda draw: make(draw, size), targets[size], **rest)

    return list(map(row, targets))


_OPERATIONS = [
    *_rows(
        "multimodal indices, {} tokens",
        peers.generate_multimodal_indices,
        inputs.multimodal_indices,
        {4096: best(2), 2**20: None},
        moved_bytes=_every_tensor,
    ),
    *_rows(
        "lookup f16, {} tokens",
        peers.embedding_lookup,
        inputs.lookup,
        {1: best(1), 8192: None},
        moved_bytes=_gathered,
    ),
    *_rows(
        "lookup FP8, {} tokens",
        peers.embedding_lookup,
        partial(inputs.lookup, fp8=True),
        {1: None, 8192: copy(92)},
        moved_bytes=_dequantised,
    ),
    *_rows(
        "lookup with images, {} tokens",
        peers.embedding_lookup,
        inputs.lookup_with_images,
        {8192: None},
        moved_bytes=_gathered,
    ),
    *_rows(
        "deepstack, {} tokens",
        peers.assemble_deepstack_embedding,
        inputs.deepstack,
        {8192: None},
        moved_bytes=_features,
    ),
    *_rows(
        "PLE gather, {} tokens",
        peers.gemma4_ple_gather,
        inputs.ple_gather,
        {1: best(1), 4096: copy(92)},
        moved_bytes=_gathered,
        mutates=("output_buffer",),
    ),
    *_rows(
        "n-gram, {} tokens",
        peers.compute_ngram_row_ids,
        inputs.ngram,
        {1: best(2.2), 8192: best(2.5), 262_144: None},
        moved_bytes=_every_tensor,
    ),
    *_rows(
        "k-pool, {} rows",
        peers.kpool_expand_topk,
        inputs.kpool,
        {8: best(1.5), 8192: None},
        moved_bytes=_every_tensor,
    ),
    *_rows(
        "GRU update, batch {}",
        peers.domino_gru_update,
        inputs.gru_update,
        {1: best(1.8), 8: best(1.2)},
        check=checks.within(FLOAT16),
    ),
    *_rows(
        "correct step, batch {}",
        peers.domino_correct_step,
        inputs.correct_step,
        {1: best(2), 8: best(1.8)},
        check=checks.correct_step,
        mutates=("draft_token_ids", "scores_out"),
    ),
    *_rows(
        "remap pool slots, batch {}",
        peers.domino_remap_pool_slots,
        inputs.remap,
        {1: None},
        mutates=("tree_token_ids", "verify_token_ids"),
    ),
    *_rows(
        "rollout, batch {}",
        peers.domino_rollout,
        inputs.rollout,
        {1: best(4), 8: best(2.5)},
        check=checks.rollout,
    ),
]


def _example(
    size: str, peer: Callable[..., Any], make: Callable[..., list[Inputs]], *sizes: int, **rest: Any
) -> Row:
    defaults = {"target": best(1), "check": checks.within(BFLOAT16), "moved_bytes": _every_tensor}
    return Row(
        f"{peer.__name__}, {size}",
        peer,
        lambda draw: make(draw, *sizes),
        section="examples",
        **defaults | rest,
    )


_EXAMPLES = [
    _example("8192 x 4096", example_peers.rms_norm, inputs.rms_norm, 8192, target=copy(90)),
    _example("8192 x 4096", example_peers.silu_and_mul, inputs.activations, 8192, 2, target=copy(90)),
    _example("8192 x 4096", example_peers.add_rms_norm, inputs.add_rms_norm, 8192),
    _example("100000 x 64", example_peers.softmax, inputs.softmax, 100_000, 64),
    _example("4096 x 4096", example_peers.softmax, inputs.softmax, 4096, 4096),
    _example("8 x 150000", example_peers.softmax, inputs.softmax, 8, 150_000),
    _example("8192 x 32 x 128", example_peers.rotary_embedding, inputs.rotary_embedding, 8192),
    _example("8192 x 4096", example_peers.quantize_fp8, inputs.activations, 8192, check=checks.quantized),
    _example(
        "8192 x 8 x 128",
        example_peers.paged_kv_write,
        inputs.paged_kv_write,
        8192,
        check=checks.exact,
        moved_bytes=_keys_and_values,
        mutates=("key_cache", "value_cache"),
    ),
    _example(
        "8192 bags of 16-48", example_peers.embedding_bag, inputs.embedding_bag, 8192, moved_bytes=_bags
    ),
    _example("8 x 151936", example_peers.greedy_sample, inputs.greedy_sample, 8, check=checks.exact),
]

# Those that set the targets. The other specs of benchmarks/formulas sample the same kinds.
_CLIFFS = (
    *("column_max", "transpose", "running_sum", "any_softmax", "long_rms_norm"),
    *("causal_conv", "int4_product", "rank_routing", "histogram"),
)


def _formulas(name: str) -> Iterator[Row]:
    spec = load_spec(FORMULAS / f"{name}.yaml")
    for workload in spec.workloads.values():
        yield Row(
            f"{name}, {' x '.join(map(str, workload.values.values()))}",
            getattr(formula_peers, name),
            partial(inputs.of_workload, spec, workload),
            best(10 if name == "histogram" else 0.9),
            checks.by_dtype,
            _every_tensor,
            section="cliffs" if name in _CLIFFS else "formulas",
            # In PyTorch 2.11 coordinate descent faults the GPU on this scan.
            modes=("eager", "compiled") if name == "cumulative_decay" else PYTORCH,
        )


_OTHERS = sorted({path.stem for path in FORMULAS.glob("*.yaml")} - {*_CLIFFS})
_FORMULAS = [row for name in (*_CLIFFS, *_OTHERS) for row in _formulas(name)]


def _selection(
    size: str, name: str, sizes: tuple[int, ...], target: Target | None, check: Check, **rest: Any
) -> Row:
    make = rest.pop("make", None) or getattr(selection_inputs, name)
    return Row(
        f"{name}, {size.format(*sizes)}",
        getattr(selection_peers, name),
        lambda draw: make(draw, *sizes),
        target,
        check,
        section="selection",
        **rest,
    )


def _against(library: Library, times: float) -> dict[str, Any]:
    """Compiled PyTorch is left out: it calls the kernels of eager mode for these, or unrolls a recurrence."""
    return {"target": Target("speedup", times, library.name), "library": library, "modes": ("eager",)}


_SAMPLER: dict[str, Any] = {"check": selection_checks.in_nucleus, "draws": True}
_QUANTISER: dict[str, Any] = {"make": inputs.activations, "moved_bytes": _every_tensor}
_SELECTION = [
    *(
        _selection("{} x 151936", name, (rows,), **_against(library, times), **_SAMPLER)
        for name, library, times in [
            ("top_k_top_p", libraries.TOP_K_TOP_P, 4),
            ("top_p", libraries.NUCLEUS, 1.2),
        ]
        for rows in (1, 8, 64)
    ),
    *(
        _selection(
            "{} of {} x {}",
            "pool_topk",
            sizes,
            check=selection_checks.selected,
            **_against(libraries.SORTED_TOP_K, times),
        )
        for sizes, times in {(50, 8, 151_936): 2, (512, 64, 32_768): 1.5, (512, 2048, 8192): 1.5}.items()
    ),
    _selection("8 of {} x 128", "moe_routing", (4096,), best(7), selection_checks.selected),
    *(
        _selection(
            "{} x {}",
            "gated_delta",
            sizes,
            check=checks.by_dtype,
            mutates=("state",),
            carries=True,
            **_against(libraries.GATED_DELTA, times),
        )
        for sizes, times in {(32, 1): 1, (32, 4): 1.2, (4, 16): 1.2, (1, 256): 1.2}.items()
    ),
    _selection("{} x 4096", "mxfp4_quantize", (8192,), copy(80), selection_checks.same_bits, **_QUANTISER),
    _selection("{} x 4096", "nvfp4_quantize", (8192,), copy(80), selection_checks.nvfp4, **_QUANTISER),
    # In PyTorch 2.11 this one's result is wrong with programmatic dependent launch.
    _selection("{} x 8 of 128", "moe_align", (4096,), None, selection_checks.grouped, modes=PYTORCH[:-1]),
    _selection("{} x {} drafts", "rejection_sampling", (8, 4), None, selection_checks.verified, draws=True),
    _selection("{} x {} nodes", "tree_mask", (32, 64), None, selection_checks.same_bits),
]
_PRODUCT: dict[str, Any] = {"check": checks.by_dtype, "moved_bytes": _every_tensor, "section": "decode"}
_DECODE = [
    *_rows(
        "linear, {} x 4096 x 14336",
        products.linear,
        products.plain_inputs,
        {1: best(1), 8: best(0.95), 32: best(0.85), 64: None, 128: best(0.5)},
        **_PRODUCT,
    ),
    *_rows(
        "int4_linear, {} x 4096 x 14336",
        products.int4_linear,
        products.int4_inputs,
        {rows: Target("speedup", times, INT4_MM) for rows, times in {1: 1.2, 8: 1.8, 16: 2.5}.items()},
        library=products.PACKED_PRODUCT,
        modes=("eager",),
        **_PRODUCT,
    ),
    *(
        Row(
            f"attention, {batch} x {tokens}",
            attention.attention,
            partial(attention.inputs, batch=batch, tokens=tokens),
            **_against(attention.PAGED_DECODE, 1),
            **_PRODUCT,
        )
        for batch, tokens in ((1, 8192), (16, 2048), (64, 4096))
    ),
    *_rows(
        "decode step, batch {}",
        step.decode_step,
        step.inputs,
        {1: best(1.4), 8: best(1.2), 32: best(1)},
        check=step.check,
        section="decode",
        ours=step.ours,
    ),
]
ROWS = {row.name: row for row in [*_OPERATIONS, *_EXAMPLES, *_FORMULAS, *_SELECTION, *_DECODE]}
