"""`kernspec bench`: time each spec's workloads beside a copy of as many bytes."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

import typer

from kernspec.cli.console import UsageError, note, print_json, print_table, progress
from kernspec.cli.files import write_bytes
from kernspec.cli.flags import workload_flags as flags
from kernspec.cli.flags.common import Device, Json, Ops, load_specs
from kernspec.codegen.errors import DeviceError, KernspecError
from kernspec.conformance.bench.chart import Bar, check_chart_path, draw_bars
from kernspec.conformance.bench.measure import DEFAULT_TIMEOUT, Measurement, measure_workloads
from kernspec.runtime.cuda import driver


def bench(
    ops: Ops = None,
    names: flags.Names = None,
    device: Annotated[
        Device, typer.Option(help="Where to run. A time on the CPU says nothing about a GPU.")
    ] = Device.CUDA,
    timeout: flags.Timeout = DEFAULT_TIMEOUT,
    plot: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Also draw a bar chart, in a .png, .svg or .pdf file."),
    ] = None,
    as_json: Json = False,
) -> None:
    """Time each spec's workloads beside a copy kernel that moves as many bytes. Every result is checked."""
    workloads = flags.chosen_workloads(load_specs(ops), names)
    if plot:
        try:
            check_chart_path(plot)
        except KernspecError as error:
            raise UsageError(str(error)) from None
    if device is Device.CUDA and (problem := driver.problem()):
        raise DeviceError(
            f"bench times kernels on a GPU, but {problem}.\nTo time the CPU run, pass --device cpu"
        )
    turns = [name for each in workloads.values() for name in each]
    stream = measure_workloads(workloads, device.value, timeout)
    measurements = [each for _, each in zip(progress(turns, "Timing"), stream, strict=True)]
    if as_json:
        print_json([_record(each) for each in measurements])
    else:
        print_table([_row(each) for each in measurements])
    timed = [each for each in measurements if each.error is None]
    if timed and not as_json:
        note(f"Timed on {timed[0].device}.")
    for each in measurements:
        if each.error is not None:
            note(f"{each.operation}, workload {each.workload}: {each.error}")
    if plot and timed:
        _draw(plot, timed)
    if len(timed) < len(measurements):
        raise typer.Exit(1)


def _record(each: Measurement) -> dict[str, object]:
    return dataclasses.asdict(each) | {
        "bytes_per_second": each.bytes_per_second,
        "share_of_copy": each.share_of_copy,
    }


def _row(each: Measurement) -> dict[str, object]:
    def rounded(value: float | None, scale: float = 1, digits: int = 2) -> float | None:
        return None if value is None else round(value * scale, digits)

    return {
        "operation": each.operation,
        "workload": each.workload,
        "microseconds": rounded(each.microseconds),
        "GB/s": rounded(each.bytes_per_second, 1e-9, 1),
        "%_of_copy": rounded(each.share_of_copy, 100, 1),
        "knobs": "tuned" if each.knobs else "default",
        "result": "correct" if each.error is None else "FAILED",
    }


def _draw(path: Path, timed: Sequence[Measurement]) -> None:
    bars = []
    for each in timed:
        percent = 100 * (each.share_of_copy or 0)
        bars.append(
            Bar(f"{each.operation}, {each.workload}", percent, f"{percent:.0f}%, {each.microseconds:,.1f} µs")
        )
    chart = draw_bars(
        path, str(timed[0].device), "% of the speed of a copy that moves as many bytes", bars, level=100
    )
    write_bytes({path: chart})
