"""Read CUDA text as nested tokens: enough to find an operator's operands, and no more."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

_TOKEN = re.compile(
    r"""(?P<skip>\s+|//[^\n]*|/\*.*?\*/)
    |(?P<directive>\#(?:\\\n|[^\n])*)
    |"(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'
    |\.?\d(?:[eEpP][+-]|[\w.'])*|\w+
    |<<=|>>=|\.\.\.|->|::|\+\+|--|&&|\|\||<<|>>|[-+*/%&|^<>=!]=|.""",
    re.VERBOSE | re.DOTALL,
)
_CLOSERS = {"(": ")", "[": "]", "{": "}"}
# What follows a name and looks like `<int, 4 * n>`. A comparison is taken to have no such end.
_ANGLES = re.compile(r"<(?![ <=])(?:[\w\s:,*+\-/.]|&(?!&)|\([^()\n]*\)|<[\w\s:,*+\-/.]*>)*(?<![ -])>(?!=)")

_LEVELS = ("* / %", "+ -", "<< >>", "< <= > >=", "== !=", "&", "^", "|", "&&", "||")
LOOSENESS = {operator: level for level, operators in enumerate(_LEVELS) for operator in operators.split()}
_ENDS = frozenset("; , ? : = += -= *= /= %= &= |= ^= <<= >>= return else do case #".split())  # noqa: SIM905
_HEADS = frozenset({"if", "for", "while", "switch", "constexpr"})


@dataclass(frozen=True)
class Token:
    """A word or a sign; or a bracket, and then all up to its end is `inner`."""

    text: str
    start: int
    end: int
    inner: list[Token] = field(default_factory=list)

    @property
    def is_name(self) -> bool:
        return self.text.isidentifier()


def parse(source: str, start: int = 0) -> list[Token]:
    """The tokens from `start` on. Template arguments are one token, `<>`, and a directive is `#`."""
    stack: list[tuple[int, str, list[Token]]] = [(start, "", [])]
    conditions: list[bool] = []  # for each open #if, whether only a GPU compiles the present branch
    position = start
    while match := _TOKEN.match(source, position):
        text, tokens, position = match[0], stack[-1][2], match.end()
        if match["directive"]:
            _follow_directive(text, conditions)
            tokens.append(Token("#", *match.span()))
        elif match["skip"] or any(conditions):
            continue
        elif (
            text == "<" and tokens and tokens[-1].is_name and (angles := _ANGLES.match(source, match.start()))
        ):
            position = angles.end()
            tokens.append(Token("<>", *angles.span()))
        elif text in _CLOSERS:
            stack.append((match.start(), text, []))
        elif text == _CLOSERS.get(stack[-1][1]):
            opened, bracket, inner = stack.pop()
            stack[-1][2].append(Token(bracket, opened, position, inner))
        else:
            tokens.append(Token(text, *match.span()))
    return stack[0][2]


def _follow_directive(text: str, conditions: list[bool]) -> None:
    word, *rest = text[1:].split(maxsplit=1) or [""]
    condition = "".join(rest)
    if word.startswith("if"):
        conditions.append("__CUDA_ARCH__" in condition and word != "ifndef" and "!" not in condition)
    elif conditions and word in ("else", "elif"):
        conditions[-1] = "__CUDA_ARCH__" in condition
    elif conditions and word == "endif":
        conditions.pop()


def levels(tokens: list[Token]) -> Iterator[list[Token]]:
    """`tokens`, and the inside of each bracket among them, to any depth."""
    yield tokens
    for token in tokens:
        if token.inner:
            yield from levels(token.inner)


def ends_expression(tokens: Sequence[Token], at: int) -> bool:
    token = tokens[at]
    before = tokens[at - 1].text if at else ""
    is_block = token.text == "{" and (
        before in ("(", "else") or any(each.text in (";", "{") for each in token.inner)
    )
    return token.text in _ENDS or is_block or (token.text == "(" and before in _HEADS)


def is_binary(tokens: Sequence[Token], at: int) -> bool:
    if tokens[at].text not in LOOSENESS or at == 0 or at + 1 == len(tokens):
        return False
    before = tokens[at - 1].text
    return (
        before not in LOOSENESS
        and before not in ("!", "~", "operator")
        and not ends_expression(tokens, at - 1)
    )


def operands(tokens: Sequence[Token], at: int) -> tuple[int, int]:
    """The first token of the left operand of the operator `at`, and the last of its right one."""
    level = LOOSENESS.get(tokens[at].text, len(_LEVELS))

    def belongs(index: int, loosest: int) -> bool:
        if not 0 <= index < len(tokens) or ends_expression(tokens, index):
            return False
        return not is_binary(tokens, index) or LOOSENESS[tokens[index].text] <= loosest

    first = last = at
    while belongs(first - 1, level):
        first -= 1
    while belongs(last + 1, level - 1):
        last += 1
    return first, last
