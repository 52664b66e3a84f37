"""The files that `kernspec generate` writes, as text by path."""

from __future__ import annotations

import json
import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from kernspec.codegen.generate.cuda_files import cuda_files
from kernspec.codegen.generate.dims_module import inference_module
from kernspec.codegen.generate.ops_module import bindings_module
from kernspec.codegen.generate.pages import index_page, operation_page
from kernspec.codegen.loader import SPECS, is_built_in, load_inference_dims
from kernspec.codegen.loader.json_schema import schema
from kernspec.codegen.model.spec import Spec
from kernspec.codegen.render import render
from kernspec.codegen.text import escape
from kernspec.codegen.variants.combinations import typical_variant


@dataclass(frozen=True)
class Folders:
    code: Path

    @property
    def are_builtin(self) -> bool:
        """Whether this is the package's own folder, which holds all the built-ins and nothing else."""
        return self.code.resolve() == (SPECS.parent / "generated").resolve()

    @property
    def pages(self) -> Path:
        return self.code.parent / "docs/operations" if self.are_builtin else self.code / "docs"

    @property
    def are_new(self) -> bool:
        return not any(self.code.glob("*"))

    def candidates(self) -> list[Path]:
        """The files in the places where there is one for each operation."""
        places = (self.code / "cuda", self.code / "tests", self.pages)
        return sorted(path for place in places for path in place.glob("*"))


def artifacts(specs: Sequence[Spec], folders: Folders) -> dict[Path, str]:
    code, pages = folders.code, folders.pages
    texts = {
        code / "ops.py": bindings_module({spec: _locator(spec, code) for spec in specs}, folders.are_builtin),
        code / "spec.schema.json": json.dumps({"$comment": escape.NOTICE, **schema()}, indent=2) + "\n",
        pages / "README.md": index_page(specs),
    }
    cuda = cuda_files({spec: typical_variant(spec) for spec in specs})
    texts |= {code / "cuda" / name: text for name, text in cuda.items()}
    if folders.are_new:  # the file is the user's from then on, and `--out .` makes no package of a project
        texts[code / "__init__.py"] = ""
    if folders.are_builtin:
        texts[code / "inference_dims.py"] = inference_module(load_inference_dims())
    for spec in specs:
        texts[pages / f"{spec.name}.md"] = operation_page(spec)
        texts[code / f"tests/test_{spec.name}.py"] = render(
            "python/test.py.j2", notice=escape.NOTICE, name=spec.name, locator=_locator(spec, code / "tests")
        )
    return texts


def _locator(spec: Spec, folder: Path) -> str:
    """Python text that finds the spec from a module in `folder`, also after both have moved together."""
    if is_built_in(spec):
        return json.dumps(spec.name)
    relative = json.dumps(os.path.relpath(spec.path.resolve(), folder.resolve()), ensure_ascii=False)
    return f"_Path(__file__).resolve().parent / {relative}"
