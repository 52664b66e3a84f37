"""Show a run: as lines while it goes, as the tables of docs/performance.md, and as a chart."""

from __future__ import annotations

import math
import statistics
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

from benchmarks.results import LIBRARIES, OURS, PYTORCH, Result, Run
from kernspec.cli.files import write_bytes, write_texts

BEGIN, END = "<!-- results: begin -->", "<!-- results: end -->"


def _figure(value: float | None) -> str:
    """Three significant digits."""
    if value is None:
        return ""
    return f"{value:,.{0 if value >= 99.95 else 1 if value >= 9.995 else 2}f}"


def _duration(microseconds: float) -> str:
    return f"{_figure(microseconds / 1000)} ms" if microseconds >= 1000 else f"{_figure(microseconds)} µs"


def _times(ratio: float, rounded: Callable[[float], int] = math.floor) -> str:
    return f"{rounded(ratio * 100) / 100:.2f}x"


def reached(result: Result, contender: str = OURS) -> str:
    """The ratio that the target speaks of, rounded against us, so that a miss never looks like a hit."""
    ratio, target = result.ratio(contender), result.target
    if ratio is None or target is None:
        return ""
    if target.kind == "share":
        return f"{math.floor(ratio * 1000) / 10:.1f}%"
    return _times(ratio, math.ceil if target.kind == "time" else math.floor)


def _measured(result: Result, names: Iterable[str]) -> str:
    times = [f"{name} {_duration(result.microseconds[name])}" for name in names]
    return ", ".join(times + [f"{what} {got:,} B" for what, (got, _) in result.excess_bytes.items()])


def lines(result: Result) -> list[str]:
    """The row, then each swept setting from the fastest on, then what went wrong."""
    swept = sorted((name for name in result.microseconds if "=" in name), key=result.microseconds.__getitem__)
    times = _measured(result, (name for name in result.microseconds if name not in swept))
    judged = f"{reached(result):>7} {'' if result.verdict == 'not judged' else result.verdict:6}"
    return [
        f"{result.name:34} {judged} {f'[{result.target}]' if result.target else '':18} {times}",
        *(
            f"    {_duration(result.microseconds[name]):>10} {reached(result, name):>7}  {name}"
            for name in swept
        ),
        *(f"    {name} FAILED: {error}" for name, error in result.errors.items()),
    ]


def _table(headings: Sequence[str], numeric: range, rows: Iterable[Sequence[str]]) -> str:
    rule = ["---:" if index in numeric else "---" for index in range(len(headings))]
    return "\n".join(f"| {' | '.join(cells)} |" for cells in [headings, rule, *rows])


def _judgement(result: Result) -> list[str]:
    if result.target is None and not result.excess_bytes and result.verdict != "failed":
        return ["", "", ""]
    verdict = result.verdict if result.verdict == "met" else f"**{result.verdict}**"
    return [reached(result), str(result.target or "outputs only, and no growth"), verdict]


def _summary(results: Sequence[Result]) -> str:
    """Of the rows with the usual target, so that one far ahead by design does not lift the mean."""
    speedups = {
        each.name: each.speedup for each in results if each.speedup and each.target == results[0].target
    }
    if not speedups:
        return ""
    worst, mean = min(speedups, key=speedups.__getitem__), statistics.geometric_mean(speedups.values())
    return (
        f"Over the {len(speedups)} rows with a target of {results[0].target}, the geometric mean is "
        f"**{_times(mean)}**, and the worst is {_times(speedups[worst])} ({worst})."
    )


def _device_table(results: Sequence[Result]) -> str:
    libraries = [name for name in LIBRARIES if any(name in each.times | each.errors for each in results)]

    def cells(result: Result) -> list[str]:
        names = (OURS, *PYTORCH, *libraries, "copy")
        times = [
            "failed" if name in result.errors else _figure(result.microseconds.get(name)) for name in names
        ]
        against = _times(result.speedup) if result.speedup else ""
        return [result.name, *times, against, *_judgement(result)]

    peers = [*(name[0].upper() + name[1:] for name in PYTORCH), *libraries, "Copy"]
    headings = ["Workload", OURS, *peers, "Against the best", "Reached", "Target", ""]
    return _table(headings, range(1, len(peers) + 4), map(cells, results))


def _host_table(results: Sequence[Result]) -> str:
    def cells(result: Result) -> list[str]:
        ours = _duration(result.microseconds[OURS]) if OURS in result.microseconds else _measured(result, ())
        peers = [f"{name} {_duration(time)}" for name, time in result.microseconds.items() if name != OURS]
        return [result.name, ours, ", ".join(peers), *_judgement(result)]

    return _table(["On the host", OURS, "Peers", "Reached", "Target", ""], range(3, 4), map(cells, results))


def markdown(run: Run) -> str:
    met = sum(result.verdict == "met" for result in run.results)
    machine = "; ".join(f"{name} {value}" for name, value in run.machine.items() if name != "device")
    parts = [
        f"Measured by `{run.command}` on **{run.machine['device']}** ({machine}). "
        f"It met {met} of {sum(bool(each.target or each.excess_bytes) for each in run.results)} targets."
    ]
    for section, title, table in (
        ("operations", "Built-in operations, in microseconds", _device_table),
        ("examples", "The specs in examples/, in microseconds", _device_table),
        ("cliffs", "Formulas off the contiguous path, in microseconds", _device_table),
        ("formulas", "More formulas of those kinds, in microseconds", _device_table),
        ("selection", "Selection, sampling, recurrences and 4-bit floats, in microseconds", _device_table),
        ("decode", "A decode step and its parts, in microseconds", _device_table),
        ("host", "Host", _host_table),
    ):
        if results := [result for result in run.results if result.section == section]:
            parts += [f"### {title}", table(results)]
            parts += filter(None, [_summary(results)] if section in ("cliffs", "formulas") else [])
    return "\n\n".join(parts)


def write_tables(run: Run, page: Path) -> None:
    """Replace what stands between the page's two markers."""
    before, _, rest = page.read_text(encoding="utf-8").partition(BEGIN)
    _, found, after = rest.partition(END)
    if not found:
        raise ValueError(f"{page} needs the lines {BEGIN} and {END}")
    write_texts({page: f"{before}{BEGIN}\n{markdown(run)}\n{END}{after}"})


def plot(run: Run, path: Path) -> None:
    from kernspec.conformance.bench.chart import Bar, draw_bars

    bars = [
        Bar(result.name, speedup, _times(speedup), is_flagged=result.verdict == "missed")
        for result in run.results
        if (speedup := result.speedup)
    ]
    if not bars:
        raise ValueError("the chart needs a row with both our time and a peer's")
    title = f"Speed against the strongest peer on {run.machine['device']}"
    chart = draw_bars(
        path,
        title,
        "times as fast as the strongest peer",
        bars,
        level=1,
        legend=("target met, or none", "target missed"),
    )
    write_bytes({path: chart})
