"""The CUDA of one variant, under a comment that says what it is and how it is launched."""

from __future__ import annotations

from kernspec.codegen import describe, prose
from kernspec.codegen.kernels import build_program
from kernspec.codegen.model import Spec
from kernspec.codegen.program import Launch
from kernspec.codegen.variant import Variant


def cuda_file(spec: Spec, variant: Variant) -> str:
    program = build_program(spec, variant)
    paragraphs = [
        prose.NOTICE,
        describe.signature(spec),
        spec.doc,
        f"Variant: {describe.variant_words(spec, variant) or 'the only one'}. "
        "Calls compile their own variant from the spec, and do not read this file.",
        *map(_launch, program.launches),
    ]
    comment = prose.c_comment("\n\n".join(each.strip() for each in paragraphs if each))
    return f"{comment}\n\n{program.source.strip()}\n"


def _launch(launch: Launch) -> str:
    facts = {
        "when": launch.when,
        "grid": ", ".join(map(str, launch.grid)),
        "block": ", ".join(map(str, launch.block)),
        "shared bytes": launch.shared_bytes,
    }
    title = f"Launch {launch.kernel}{', cooperative' if launch.cooperative else ''}"
    return "\n  ".join([title, *(f"{name}: {value}" for name, value in facts.items() if value)])
