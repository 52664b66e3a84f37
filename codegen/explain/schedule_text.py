"""The schedule that each stage gets at given sizes, in words."""

from __future__ import annotations

import math
import textwrap
from collections.abc import Iterator, Sequence

from kernspec.codegen.build import kernels_by_stage
from kernspec.codegen.cuda.kernel import Job, Kernel
from kernspec.codegen.explain.cliffs import cliffs_of
from kernspec.codegen.explain.samples import Sample
from kernspec.codegen.explain.traffic import Traffic, traffic_of
from kernspec.codegen.ir.effects import nodes_of, stores_of
from kernspec.codegen.ir.lists import ListOf, TopK
from kernspec.codegen.ir.nodes import FALSE, Index, walk
from kernspec.codegen.ir.recurrences import Recurrence
from kernspec.codegen.ir.reductions import Reduce, Running, Scan
from kernspec.codegen.ir.tensors import Read, Tensor
from kernspec.codegen.model.spec import Spec
from kernspec.codegen.model.variant import Variant
from kernspec.codegen.text.describe import plain_text

_WIDTH = 110
_REASONS = {
    "map": "no point needs a long reduction that others could share, or the points alone fill the GPU",
    "rows": "a long reduction runs along contiguous memory",
    "columns": "a long reduction runs across memory, and its outputs lie side by side",
    "tiles": "reads and stores run along different axes",
    "running": "a reduction takes one term more at each step of an index",
    "scan": "the formula has a prefix_sum",
    "stepwise": "the formula carries variables through a loop, or has a list, a topk or an atomic update",
    "tensor cores": "a sum multiplies a row's 16-bit value by a column's",
    "chain": "one product of 16-bit values feeds another, and its results fit in shared memory",
    "gathered": "many points add to a target that fits in shared memory",
}


def schedule_text(spec: Spec, variant: Variant, sample: Sample) -> str:
    lines = []
    for title, kernels in kernels_by_stage(spec, variant):
        launched = [each for each in kernels if sample.launches(each.launch)]
        lines.append(f"{title}:" if launched else f"{title}: does not run")
        for kernel in launched:
            lines += _wrapped(_kernel_lines(kernel, sample))
        if jobs := list({each.job.name: each.job for each in launched if each.job}.values()):
            lines += _wrapped([_work(jobs, sample)])
        warnings = dict.fromkeys(cliffs_of(launched, sample))
        lines += _wrapped([f"warning: {each}" for each in warnings])
    return "\n".join(lines)


def _wrapped(lines: Sequence[str]) -> Iterator[str]:
    for line in lines:
        indent = " " * (len(line) - len(line.lstrip()) + 6)
        yield from textwrap.wrap(f"  {line}", _WIDTH, subsequent_indent=indent, break_long_words=False)


def _kernel_lines(kernel: Kernel, sample: Sample) -> list[str]:
    launch = kernel.launch
    if kernel.job is None:
        return [f"{launch.kernel}: hand-written"]
    blocks, threads = (sample.host(axes[0]) for axes in (launch.grid, launch.block))
    lines = [
        f"{launch.kernel}: the {kernel.schedule} schedule, in {blocks:,} x {threads} threads",
        f"  why: {_REASONS[kernel.schedule]}",
        *([f"  when: {plain_text(launch.when)}"] if launch.when else []),
        f"  how: {kernel.about}",
    ]
    return [*lines, *(f"  {_access(each)}" for each in traffic_of(kernel, sample) if each.used)]


def _access(traffic: Traffic) -> str:
    share = f"{traffic.used / traffic.moved:.0%} of each sector is used"
    if not traffic.is_known:
        verdict = "coalesced only if its last stride is 1"
    elif traffic.is_broadcast:
        verdict = "one sector at a time for the whole warp"
    elif traffic.is_coalesced:
        verdict = "coalesced"
    else:
        verdict = "scattered by the data" if traffic.is_scattered_by_data else f"not coalesced: {share}"
    name = traffic.tensor.label or traffic.tensor.name
    return f"{'stores' if traffic.is_store else 'reads'} {name}: {traffic.width} bytes wide, {verdict}"


def _work(jobs: Sequence[Job], sample: Sample) -> str:
    """A tensor counts once, whole or as far as its accesses could reach."""
    steps, reach = 0, dict[tuple[str, bool], tuple[Tensor, int]]()

    def touch(tensor: Tensor, is_store: bool, indices: frozenset[Index]) -> None:
        before = reach.get((tensor.name, is_store), (tensor, 0))[1]
        reach[tensor.name, is_store] = tensor, before + sample.points(indices)

    for job in jobs:
        steps += sample.points(job.formula.over)
        nodes = list(walk(nodes_of(job.formula.effects)))
        # A loop with a `break` counts as one step.
        stopped = {each.loops[0] for each in nodes if isinstance(each, Recurrence) and each.stops != FALSE}
        for node in nodes:
            if isinstance(node, Reduce | Running | Scan | ListOf | TopK | Recurrence):
                steps += sample.points(node.indices.union(node.loops) - stopped)
            elif isinstance(node, Read) and node.tensor.entries is None:
                touch(node.tensor, False, node.indices)
        for store in stores_of(job.formula.effects):
            touch(store.tensor, True, frozenset[Index]().union(*(axis.indices for axis in store.position)))
    moved = sum(
        min(count, math.prod(map(sample.length, tensor.shape))) * tensor.dtype.size
        for tensor, count in reach.values()
    )
    return f"work: {steps:,} points and terms for {moved:,} bytes, {steps / max(moved, 1):.2f} a byte"
