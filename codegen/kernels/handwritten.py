"""Render a hand-written kernel in jinja's sandbox, with the spec's names declared around it."""

from __future__ import annotations

import re
import traceback
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import jinja2
import jinja2.ext
import jinja2.sandbox
from jinja2.lexer import Token, TokenStream

from kernspec.codegen.dtypes import DTYPES, FLOAT64, INT32, INT64, DType
from kernspec.codegen.errors import Location, SpecError
from kernspec.codegen.formula.bindings import Bindings
from kernspec.codegen.formula.graph import Node
from kernspec.codegen.formula.memory import Tensor
from kernspec.codegen.kernels import cpp
from kernspec.codegen.kernels.origins import Origins
from kernspec.codegen.kernels.stage import Kernel, declaration, entries_of
from kernspec.codegen.model import TemplateStage
from kernspec.codegen.partial import Gap
from kernspec.codegen.program import Launch, Param, Pointer, Value
from kernspec.codegen.render import OPTIONS, TEMPLATES, render
from kernspec.codegen.syntax import Expr

MAX_CHARACTERS = 4_000_000
_MAX_POWER = 256


def build(stage: TemplateStage, name: str, bindings: Bindings, when: Expr | None, origins: Origins) -> Kernel:
    knobs = {knob: bindings.variant.knobs.get(knob, values[0]) for knob, values in bindings.spec.tune.items()}
    scope = _Scope(bindings, knobs)
    signature = _Signature(f"{name}_kernel", [declaration(*each) for each in scope.params.items()])
    body = _rendered(stage, {**scope.context, "signature": signature}, origins)
    if not signature.is_used:
        raise SpecError.at(
            Location(str(stage.template)), "a kernel opens with {{ signature }}, and this has none"
        )

    launch = Launch(
        signature.name,
        tuple(scope.params),
        grid=stage.grid,
        block=stage.block,
        when=when,
        shared_bytes=stage.shared_bytes,
        cooperative=stage.cooperative,
        early_start=not stage.cooperative
        and bool(re.search(r"^[^/\n]*ks::wait_for_previous_kernel\(", body, re.M)),
    )
    text = render(
        "families/handwritten.cu.j2", name=name, body=body, types=scope.types, constants=scope.constants
    )
    return Kernel(text, launch)


class _Scope:
    """The spec's names, as C++ declarations and as jinja variables."""

    def __init__(self, bindings: Bindings, knobs: Mapping[str, int]) -> None:
        spec, variant = bindings.spec, bindings.variant
        self.params: dict[Param, str] = {}
        self.types = {name: dtype.c_name for name, dtype in variant.dtypes.items()}
        self.constants = [("int32_t", knob, str(value)) for knob, value in knobs.items()]
        aligned = set()
        self.context: dict[str, Any] = {name: dtype.c_name for name, dtype in DTYPES.items()}
        self.context |= {"given": lambda value: value is not None, "aligned": aligned.__contains__}
        self.context |= {**self.types, **knobs}
        for name in (*spec.arguments, *spec.dims, *spec.defines):
            c_name, known = name.replace(".", "_"), bindings.facts[name]
            if name not in bindings.present:
                self.context[c_name] = None
                continue
            self.context[c_name] = c_name if isinstance(known, Gap) else known
            meaning = bindings.meaning(name)
            if isinstance(meaning, Node):
                self._value(name, c_name, meaning.dtype, known, is_argument=name in spec.arguments)
            elif isinstance(meaning, Tensor):
                self._tensor(c_name, meaning)
                aligned |= {c_name} if meaning.layout.is_aligned else set()

    def _value(self, name: str, c_name: str, dtype: DType, known: Any, is_argument: bool) -> None:
        if isinstance(known, Gap):
            self.params[Value(Expr(name), dtype)] = c_name
            return
        if dtype is INT64 and not is_argument and abs(known) < 2**31:
            dtype = INT32
        dtype = FLOAT64 if dtype.is_float and dtype.size < 4 else dtype
        self.constants.append((dtype.c_name, c_name, cpp.literal(known, dtype).text))

    def _tensor(self, c_name: str, tensor: Tensor) -> None:
        if tensor.entries is not None:
            size = max(len(tensor.entries), 1)
            self.constants.append(
                (f"__device__ {tensor.dtype.c_name}", f"{c_name}[{size}]", f"{{{entries_of(tensor)}}}")
            )
        else:  # with no stride among the parameters, a launcher refuses a tensor that is not contiguous
            self.params[Pointer(tensor.name, tensor.dtype, tensor.is_written)] = c_name


class _Signature:
    """`{{ signature }}`, or `{{ signature(threads=256, blocks=2) }}` to add launch bounds."""

    def __init__(self, name: str, params: list[str]) -> None:
        self.name, self.params, self.is_used = name, params, False

    def __call__(self, threads: object = None, blocks: object = None) -> str:
        self.is_used = True
        bounds = [each for each in (threads, blocks) if each is not None]
        return render("families/signature.cu.j2", name=self.name, params=self.params, bounds=bounds).rstrip()

    def __str__(self) -> str:
        return self()


class _Sandbox(jinja2.sandbox.SandboxedEnvironment):
    intercepted_binops = frozenset({"**", "*"})

    def call_binop(self, context: jinja2.runtime.Context, operator: str, left: Any, right: Any) -> Any:
        if operator == "**" and isinstance(left, int) and right * left.bit_length() > _MAX_POWER:
            raise OverflowError(f"this power is past the limit of {_MAX_POWER} bits")
        for items, times in (left, right), (right, left):
            if (
                operator == "*"
                and isinstance(items, str | list | tuple)
                and len(items) * times > MAX_CHARACTERS
            ):
                raise OverflowError(f"this repetition is past the limit of {MAX_CHARACTERS} items")
        return super().call_binop(context, operator, left, right)


def _rendered(stage: TemplateStage, context: Mapping[str, Any], origins: Origins) -> str:
    files: set[str] = set()

    class MarkLines(jinja2.ext.Extension):
        def preprocess(self, source: str, name: str | None, filename: str | None = None) -> str:
            files.add(str(filename))
            return source

        def filter_stream(self, stream: TokenStream) -> Iterator[Token]:
            for token in stream:
                yield _marked(token, str(stream.filename), origins) if token.type == "data" else token

    folders = [stage.template.parent, TEMPLATES / "kernels"]
    environment = _Sandbox(loader=_Loader(folders), extensions=[MarkLines], **OPTIONS)
    environment.globals.update(context)  # so that imported macros see them too
    parts, size = [], 0
    try:
        for part in environment.get_template(stage.template.name).generate():
            parts.append(part)
            if (size := size + len(part)) > MAX_CHARACTERS:
                raise OverflowError(f"the kernel is past the limit of {MAX_CHARACTERS} characters")
    except jinja2.TemplateSyntaxError as error:
        raise SpecError.at(
            Location(error.filename or str(stage.template), error.lineno), str(error.message)
        ) from None
    except Exception as error:  # a template's expressions can raise anything
        frames = [frame for frame in traceback.extract_tb(error.__traceback__) if frame.filename in files]
        where = (
            Location(frames[-1].filename, frames[-1].lineno or 1) if frames else Location(str(stage.template))
        )
        is_missing = isinstance(error, jinja2.TemplateNotFound)
        raise SpecError.at(where, f"there is no template {error}" if is_missing else str(error)) from None
    return "".join(parts)


class _Loader(jinja2.FileSystemLoader):
    """It reads what editors on any system write."""

    def get_source(self, environment: jinja2.Environment, template: str) -> tuple[str, str, Any]:
        for folder in self.searchpath:
            path = Path(folder, *jinja2.loaders.split_template_path(template))
            if path.is_file():
                data = path.read_bytes()
                text = data.decode("utf-16" if data[:2] in (b"\xff\xfe", b"\xfe\xff") else "utf-8-sig")
                return text.replace("\0", ""), str(path), None
        raise jinja2.TemplateNotFound(template)


def _marked(token: Token, file: str, origins: Origins) -> Token:
    lines = []
    for number, line in enumerate(token.value.split("\n"), token.lineno):
        text = line.lstrip()
        lines.append(
            line[: len(line) - len(text)] + origins.mark(Location(file, number)) + text if text else line
        )
    return Token(token.lineno, token.type, "\n".join(lines))
