"""Pick the device helpers that a kernel's text needs, so that the rest cost no compile time."""

from __future__ import annotations

import functools
import re

from kernspec.codegen.render import TEMPLATES

# Each may use those before it.
_FOR_GROUPS = ("groups", "scan", "columns", "running", "stepwise", "selection", "tensor_cores")
_HEADERS = (
    *(
        "types",
        "floats",
        "small_floats",
        "memory",
        "pairs",
        "casts",
        "integers",
        "math",
        "random",
        "chunks",
        "quotients",
        "halves",
    ),
    *("staging", "search", "atomics", "fetches", "accumulators", "lists", *_FOR_GROUPS),
)
_DEFINITION = re.compile(
    r"^(?:KS_FN [^(]*?(\w+)\(|struct (?:alignas\(.*\) )?(\w+) [{:]|KS_BOTH_WIDTHS\((\w+)\))", re.MULTILINE
)
_COMMENT = re.compile(r"//.*")


def prelude_for(text: str, threads_alone: bool = False) -> str:
    needed = _words(text)
    chosen = []
    for name in reversed(_HEADERS):
        if threads_alone and name in _FOR_GROUPS:  # a spec's own name may be one that they define
            continue
        source, defined, used = _header(name)
        if name == "types" or defined & needed:
            chosen.append(source)
            needed |= used
    return "\n".join(reversed(chosen))


@functools.cache
def _header(name: str) -> tuple[str, frozenset[str], frozenset[str]]:
    source = (TEMPLATES / "device" / f"{name}.cuh").read_text(encoding="utf-8")
    return source, frozenset(map("".join, _DEFINITION.findall(source))), _words(source)


def _words(text: str) -> frozenset[str]:
    return frozenset(re.findall(r"\w+", _COMMENT.sub("", text)))
