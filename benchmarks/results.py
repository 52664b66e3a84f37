"""What a run records, and how a row's target is judged. It needs no PyTorch."""

from __future__ import annotations

import dataclasses
import json
import shlex
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, TypeAlias

OURS = "kernspec"
FORMAT = 1
BEST = "best PyTorch"
PYTORCH = ("eager", "compiled", "tuned", "tuned with PDL")
LIBRARIES = FLASHINFER, FLA, INT4_MM = "FlashInfer", "fla-core", "int4pack_mm"
Section: TypeAlias = Literal["operations", "examples", "cliffs", "formulas", "selection", "decode", "host"]


@dataclass(frozen=True)
class Target:
    """At least `value` times a peer's speed, at least that share of it, or at most that share of its time."""

    kind: Literal["speedup", "share", "time"]
    value: float
    peer: str

    def ratio(self, ours: float, peers: float) -> float:
        return ours / peers if self.kind == "time" else peers / ours

    def is_met(self, ratio: float) -> bool:
        return ratio <= self.value if self.kind == "time" else ratio >= self.value

    def __str__(self) -> str:
        if self.kind == "share":
            return f"{self.value:.0%} of {self.peer}"
        return f"{self.value:g}x {'the time of ' if self.kind == 'time' else ''}{self.peer}"


@dataclass
class Result:
    name: str
    section: Section
    target: Target | None = None  # None for a row that has none, and for one where only `excess_bytes` counts
    microseconds: dict[str, float] = field(default_factory=dict)  # only of results that were right
    errors: dict[str, str] = field(default_factory=dict)
    moved_bytes: int | None = None
    excess_bytes: dict[str, tuple[int, int]] = field(default_factory=dict)  # what -> (measured, allowed)

    @property
    def times(self) -> dict[str, float]:
        """Those measured, and the fastest of PyTorch's."""
        peers = [self.microseconds[name] for name in PYTORCH if name in self.microseconds]
        return self.microseconds | ({BEST: min(peers)} if peers else {})

    @property
    def speedup(self) -> float | None:
        """Against the strongest peer."""
        peers = [self.times[name] for name in (BEST, *LIBRARIES) if name in self.times]
        return min(peers) / self.times[OURS] if peers and OURS in self.times else None

    def ratio(self, contender: str = OURS) -> float | None:
        if self.target is None or not {contender, self.target.peer} <= self.times.keys():
            return None
        return self.target.ratio(self.times[contender], self.times[self.target.peer])

    @property
    def verdict(self) -> Literal["met", "missed", "failed", "not judged"]:
        if OURS in self.errors:
            return "failed"
        if self.excess_bytes:
            return "met" if all(got <= allowed for got, allowed in self.excess_bytes.values()) else "missed"
        ratio = self.ratio()
        if self.target is None or ratio is None:
            return "not judged"
        return "met" if self.target.is_met(ratio) else "missed"


@dataclass
class Run:
    command: str
    machine: dict[str, str]
    results: list[Result] = field(default_factory=list)

    def save(self, path: Path) -> None:
        draft = path.with_name(f".{path.name}.partial")
        draft.write_text(json.dumps({"format": FORMAT, **dataclasses.asdict(self)}, indent=1) + "\n")
        draft.replace(path)

    @classmethod
    def read(cls, path: Path) -> Run:
        data = json.loads(path.read_bytes())
        if not isinstance(data, dict) or data.get("format") != FORMAT:
            raise ValueError(f"{path} is not a run of `python -m benchmarks` in format {FORMAT}")
        return cls(data["command"], data["machine"], [_result(each) for each in data["results"]])

    def updated(self, later: Run) -> Run:
        """With the rows of a later run, each beside its own peers. They replace those of their names."""
        if later.machine["device"] != self.machine["device"]:
            raise ValueError(f"the runs are of {self.machine['device']} and of {later.machine['device']}")
        results = {each.name: each for each in [*self.results, *later.results]}
        words = (word for run in (self, later) for word in shlex.split(run.command))
        command = shlex.join(dict.fromkeys(word for word in words if not word.startswith("--only")))
        return Run(command, self.machine | later.machine, list(results.values()))


def _result(data: dict[str, Any]) -> Result:
    excess = {what: tuple(pair) for what, pair in data["excess_bytes"].items()}
    return Result(**data | {"target": data["target"] and Target(**data["target"]), "excess_bytes": excess})


@dataclass(frozen=True)
class Settings:
    rehearsal: bool = False  # small sizes on the CPU, to try the code; the times mean nothing
    peers: bool = True
    knobs: dict[str, tuple[int, ...]] = field(default_factory=dict)
    turns: str = ""  # a file that is locked by the one process that may use the GPU
