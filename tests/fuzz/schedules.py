"""Tell which schedule a launched kernel is. A new schedule needs a name here."""

import re

_SHAPES = {
    "map": ("flat", "rows"),
    "rows": (
        *("one thread", "part of a warp", "a warp", "several warps"),
        *("bundled", "first round", "later round", "finish"),
    ),
    "scan": ("stores", "first totals", "later totals", "several tiles"),
}
# What a kernel's name, description or text has, for what is not told apart by its width.
_MARKS = {
    "map: stacked rows": r"which have reads in common",
    "rows: group sized by the call": r"A row has row_threads",
    "rows: group sized when compiled": r"A row has \d",
    "rows: kept in registers": r"keep it in registers",
    "rows: streamed": r"_streamed_kernel",
    "columns: whole": r"_columns(_bundled)?_kernel",
    "columns: bundled": r"_columns_bundled",
    "columns: round": r"_columns\w*_round",
    "columns: merge": r"_columns\w*_merge",
    "columns: finish": r"_columns\w*_finish",
    "tiles: whole vectors": r"_tiles_kernel",
    "tiles: odd": r"_tiles_odd",
    "tiles: a small axis": r"_tiles_few",
    "running: along rows": r"scans a row",
    "running: down columns": r"scans a strip",
    "running: totals of rows": r"share a scan[\s\S]*leave_partial",
    "running: totals of columns": r"share a scan[\s\S]*leave_state",
    "gathered: any": r"_gathered_kernel",
    "stepwise: one thread": r"A thread takes .* through its steps",
    "stepwise: part of a warp": r"A group of (2|4|8|16) threads takes",
    "stepwise: groups in lockstep": r"ks::Lockstep<",
    "stepwise: a warp": r"A group of 32 threads takes",
    "stepwise: a block": r"A group of (64|\d{3,4}) threads takes",
    "stepwise: loads ahead": r"_stepwise[\s\S]*_start \+= \d",
    "stepwise: a list in shared memory": r"the whole list is in shared memory",
    "stepwise: a scanned list": r"::accrue<",
    "stepwise: a shortlist": r"ks::Shortlist<",
    "stepwise: selection by a block": r"ks::Selection<",
    "stepwise: selection in pieces": r"_pieces_stepwise",
    "stepwise: an atomic update": r"ks::fetch_",
    "tensor cores: 8 rows": r"_mma_8_rows",
    "tensor cores: 16 rows": r"_mma_16_rows",
    "tensor cores: 32 rows": r"_mma_32_rows",
    "tensor cores: staged rows": r"ks::StagedRows<",
    "tensor cores: operands scaled in pairs": r"ks::multiplied\(",
    "tensor cores: bit fields": r"ks::fields_as<",
    "tensor cores: narrow": r"_mma_narrow",
    "tensor cores: a row's own sum": r"ks::RowProducts<",
    "tensor cores: a chain": r"_chain_kernel",
    "any: hoisted": r"_part\d",
    "any: ragged": r"_ragged",
    "any: covered reads": r"ks::joined",
    "any: shifted reads": r"ks::skipping",
    "any: joined stores": r"_run\[[^\]]*\] = |new_\w+\[\w+ \* \d",
    "fill: any": r"_fill\d",
}
SCHEDULES = (
    *(
        f"{name}: {shape}, {width}"
        for name in _SHAPES
        for shape in _SHAPES[name]
        for width in ("narrow", "wide")
    ),
    *_MARKS,
)


def schedules_of(launches):
    """The names of what each launch of one call was."""
    for position, launch in enumerate(launches):
        text = f"{launch.name} {launch.about} {launch.text}"
        marks = [name for name, mark in _MARKS.items() if re.search(mark, text)]
        yield from marks
        if any(
            each.startswith(("columns", "tiles", "running", "gathered", "stepwise", "tensor", "fill"))
            for each in marks
        ):
            continue
        # The totals of a scan are as wide as the stores that follow them.
        described = next(each.about for each in launches[position:] if "_totals_" not in each.name)
        width = "wide" if re.search(r"packs? of \d", described) else "narrow"
        yield from (f"{each}, {width}" for each in _shapes(launch.name, launch.about, launch.numbers))


def _shapes(name, about, numbers):
    if step := re.search(r"_(round|totals)_(\d+)_kernel", name):
        schedule = "rows" if step[1] == "round" else "scan"
        return [f"{schedule}: {'first' if step[2] == '1' else 'later'} {step[1]}"]
    if step := re.search(r"_(bundled|finish)_kernel", name):
        return [f"rows: {step[1]}"]
    if tile := re.search(r"tiles of (\d+) points", about):
        pack = re.search(r"packs of (\d+)", about)
        share = numbers.get("block_share", 0) * int(pack[1] if pack else 1)
        return ["scan: stores", *(["scan: several tiles"] if share > int(tile[1]) else [])]
    if row := re.match(r"A row has (\w+) threads", about):
        threads = int(row[1]) if row[1].isdigit() else numbers.get("row_threads")
        if threads is None:
            return []
        size = "one thread" if threads == 1 else "part of a warp" if threads < 32 else "a warp"
        return [f"rows: {'several warps' if threads > 32 else size}"]
    if about.startswith("A thread takes"):
        return ["map: rows" if "in a row" in about else "map: flat"]
    raise LookupError(f"{name} is of no known schedule: {about}")
