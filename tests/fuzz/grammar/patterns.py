"""Draw a case whose formulas are plain, and whose ways through memory are not: what picks a schedule."""

import random
from collections import Counter
from dataclasses import dataclass, field

import numpy as np

from tests.fuzz.case import FAMILIES, Argument, Call, Case, Form, Spec, Stage
from tests.fuzz.layouts import LAYOUTS
from tests.fuzz.oracle.dtypes import NUMPY
from tests.fuzz.oracle.outcome import shape_of

DIMS = ("rows", "width", "depth")
_DTYPES = ("int8", "uint8", "int16", "int32", "int64", "float16", "bfloat16", "float32", "float64")
_STAGES = 2
_FEW_THREADS = {"threads": 64, "unroll": 1}


@dataclass
class _Writer:
    """The arguments of one spec, as its stages declare them."""

    random: random.Random
    arguments: dict = field(default_factory=dict)
    extents: dict = field(default_factory=dict)  # of the current stage's indices
    is_plain: bool = False  # every axis is one index, and every dtype of 32 or 64 bits

    def pick(self, *choices):
        return self.random.choice(choices)

    def chance(self, probability):
        return not self.is_plain and self.random.random() < probability

    def shuffled(self, indices):
        return self.random.sample(list(indices), len(indices))

    def declare(self, shape, role, dtype=None, fill=None):
        name = f"{'x' if role == 'input' else 'y'}{len(self.arguments)}"
        dtype = dtype or self.pick(*(("int32", "int64") if self.is_plain else _DTYPES))
        self.arguments[name] = Argument(name, dtype, tuple(shape), role, fill=fill)
        return name

    def axis(self, index, is_last):
        """(An expression of the index, an extent that it may or may not stay inside)."""
        n, step, shift = self.extents[index], self.pick(2, 2, 3, 4), self.pick(-3, -1, 1, 1, 2, 8)
        if not self.chance(0.45 if is_last else 0.12):
            return index, n
        return self.pick(
            (f"{index} + {shift}", self.pick(n, f"{n} + 8", f"{n} + 3")),
            (f"{step} * {index} + {self.pick(0, 1, step - 1, -1)}", f"{step} * {n}"),
            (f"{index} // {step}", self.pick(n, f"{n} // {step}")),
            (f"{index} ^ {self.pick(1, 2)}", n),
            (f"{index} + 1 if {index} % 2 == 0 else {index} - 1", n),
            (f"{n} - 1 - {index}", n),
            (f"{index} + offset", n),
            (index, f"{n} + {self.pick(1, 8)}"),
        )

    def read(self, indices):
        """Of a new tensor with these axes. Sometimes it adds the next element, or joins the last two axes."""
        axes = [self.axis(index, index == indices[-1]) for index in indices]
        if len(axes) > 1 and self.extents[indices[-1]].isdigit() and self.chance(0.5):
            (outer, count), inner = axes[-2], indices[-1]
            step = self.pick(self.extents[inner], 1, 2)
            axes[-2:] = [(f"{step} * ({outer}) + {inner}", f"{step} * ({count})")]
        name, position = self.declare([extent for _, extent in axes], "input"), [text for text, _ in axes]
        element = f"{name}[{', '.join(position) or '()'}]"
        if axes and self.chance(0.2):
            return f"({element} - {name}[{', '.join([*position[:-1], f'({position[-1]}) + 1'])}])"
        return element

    def value(self, indices):
        """A read in this order, and sometimes another of some of the indices."""
        other = [each for each in indices if self.chance(0.6)]
        other = self.shuffled(other) if self.chance(0.3) else other
        return self.read(indices) + (f" {self.pick('+', '*')} {self.read(other)}" if other else "")

    def stores(self, indices, value, is_own=True):
        """Lines that store `value`: plainly, in place, under a condition, or beside its neighbours."""
        shape, position = [self.extents[each] for each in indices], list(indices)
        if indices and self.chance(0.2):
            count = self.pick(2, 2, 3, 4)
            name = self.declare([*shape[:-1], f"{count} * {shape[-1]}"], "mutated")
            places = [[*position[:-1], f"{count} * {position[-1]} + {at}"] for at in range(count)]
            olds = [f"{name}[{', '.join(each)}]" for each in places]
            lines = [
                f"old{name}_{at} = {old if is_own and self.chance(0.5) else at}"
                for at, old in enumerate(olds)
            ]
            kept = self.shuffled(range(count))[self.chance(0.2) :]
            return [*lines, *(f"{olds[at]} = ({value}) + old{name}_{count - 1 - at}" for at in kept)]
        is_partial, is_in_place = bool(indices) and self.chance(0.2), is_own and self.chance(0.15)
        name = self.declare(shape, "mutated" if is_partial or is_in_place else "output")
        element = f"{name}[{', '.join(position) or '()'}]"
        line = f"{element} = ({value}){f' + {element}' if is_in_place else ''}"
        test = indices and self.pick(f"{indices[-1]} >= 3", f"{indices[-1]} < {shape[-1]} - offset")
        return [f"if {test}:", f"    {line}"] if is_partial else [line]

    def over(self, *extents):
        self.extents = dict(zip("abcd", extents, strict=False))
        return list(self.extents)

    def small(self):
        return self.pick("2", "3", "3", "4", "8")

    def kind(self, *more):
        return self.pick("sum", "sum", "max", "min", *more)

    def clause(self, index, extent):
        self.extents[index] = extent
        keep = f" if ({index} + offset) % 5 > 0" if self.chance(0.15) else ""
        return f"for {index} in range({extent}){keep}"


def _elementwise(writer):
    over = writer.over("rows", "width", *([writer.small()] if writer.chance(0.4) else []))
    return over, writer.stores(over, writer.value(over))


def _permutation(writer):
    over = writer.over("rows", "width", *writer.pick((), (writer.small(),)) * (not writer.is_plain))
    value = writer.value(writer.shuffled(over) if writer.chance(0.5) else over[::-1])
    return over, [
        f"v = {value}",
        *writer.stores(over, "v"),
        *(writer.stores(over[::-1], "v") if writer.chance(0.3) else ()),
    ]


def _window(writer):
    over = writer.over("rows", "width")
    first, second = writer.clause("k", writer.small()), writer.clause("j", writer.pick("2", "3"))
    step = writer.pick(1, 2)
    name = writer.declare(["rows", f"{step} * width"], "input")
    if writer.chance(0.5):
        value = f"sum({name}[a + j - 1, {step} * b + k - 1] {first} {second})"
    else:
        value = f"{writer.kind('argmax')}({name}[a + k - 1, {step} * b] * {writer.read(['b', 'k'])} {first})"
    return over, writer.stores(over, value)


def _reduction(writer, order, has_points=None):
    """Along `depth`, in a tensor with its axes in `order`."""
    has_points = writer.chance(0.5) if has_points is None else has_points
    across = writer.small() if writer.chance(0.15) else "width"
    outer = writer.over("rows", across)
    over = [*outer, "c"] if has_points else outer
    writer.extents["c"], clauses = "depth", writer.clause("k", "depth")
    indices = list(order)
    if is_nested := writer.chance(0.25):
        clauses += " " + writer.clause("j", writer.pick(writer.small(), "rows"))
        indices.insert(indices.index("k") + writer.pick(0, 1), "j")
    term = writer.value(indices)
    lines = [f"first = {'sum' if is_nested else writer.kind('argmax', 'argmin')}({term} {clauses})"]
    value = "first"
    if has_points or writer.chance(0.3):
        lines.append(f"second = sum(({term}) > first {clauses})")
        value = "first + second"
    if not has_points:
        return over, [*lines, *writer.stores(outer, value)]
    own = ["c" if each == "k" else each for each in order]
    lines += writer.stores(
        writer.shuffled(own) if writer.chance(0.2) else own, f"{writer.read(own)} - ({value})"
    )
    return over, [*lines, *(writer.stores(outer, "first", is_own=False) if writer.chance(0.3) else ())]


def _product(writer):
    over = writer.over("rows", "width")
    clause, shared = writer.clause("k", "depth"), writer.pick("a", "a // 2") if not writer.is_plain else "a"
    name = writer.declare(["rows", "depth", "width"] if shared != "a" else ["depth", "width"], "input")
    weight = f"{name}[{shared}, k, b]" if shared != "a" else f"{name}[k, b]"
    return over, writer.stores(over, f"sum({writer.read(['a', 'k'])} * {weight} {clause})")


def _thin_product(writer):
    """Of 16-bit values, or of ones that 16 bits hold: with the weights either way round, and several sums."""
    over, half = writer.over("rows", "width"), writer.pick("float16", "bfloat16")
    clauses, order = writer.clause("k", "depth"), writer.pick("bk", "bk", "kb")
    if writer.is_plain:
        rows, columns = (writer.declare([each, "depth"], "input", half) for each in DIMS[:2])
        total = f"sum({rows}[a, k] * {columns}[b, k] {clauses}) + sum({rows}[a, k] ** 2 {clauses})"
        level = f"{writer.declare(['width', 'depth'], 'input', 'int32')}[b, k // 8] >> 4 * (k % 8) & 15"
        total += f" - sum({rows}[a, k] * {half}(({level}) * {columns}[b, 0]) {clauses})"
        return over, writer.stores(over, total)
    inner = ["j"] * writer.chance(0.2)
    clauses += "".join(f" {writer.clause(each, writer.small())}" for each in inner)

    thin = writer.value(["a", "k", *inner])

    def total():
        column = writer.read([*order, *inner])
        level = f"(int32({column}) >> 4 * (k % 8) & 15) - {writer.pick(0, 8, 200)}"
        scaled = f"{half}(({writer.pick(level, f'{half}({column})')}) * {half}({writer.read(['b'])}))"
        column = writer.pick(f"(int64({column}) & 15)", scaled, *[f"{half}({column})"] * 3)
        return f"sum({' * '.join(writer.shuffled([f'{half}({thin})', column]))} {clauses})"

    sums = [total() for _ in range(writer.pick(1, 1, 2))]
    sums += [f"sum({half}({thin}) * {half}({thin}) {clauses})"] * writer.chance(0.4)
    return over, writer.stores(over, " - ".join(sums))


def _staged_product(writer):
    """Two sums with the same value of the row, which many rows and columns take through shared memory."""
    over, half = writer.over("rows", "width"), writer.pick("float16", "bfloat16")
    clause = writer.clause("k", "depth")
    row, first, second = (f"{half}({writer.read(each)})" for each in ("ak", "bk", "bk"))
    return over, writer.stores(over, f"sum({row} * {first} {clause}) - sum({second} * {row} {clause})")


def _chain(writer):
    """One product of 16-bit values inside another, and each row's reductions of it."""
    half, terms = writer.pick("float16", "bfloat16"), writer.pick("17", "24", "33")  # the oracle is slow
    over = writer.over("rows", writer.pick("1", "2", "3"), writer.pick("3", "8"))
    writer.extents |= {"e": writer.pick("16", "19"), "t": terms}
    q, k, v = (f"{half}({writer.read(each)})" for each in ("abe", "ate", writer.pick("atc", "atc", "act")))
    clause = writer.clause("t", terms)
    return over, [
        f"score = lambda t: sum({q} * {k} for e in range({writer.extents['e']}))",
        f"top = {writer.pick('max', 'min')}(score(t) {clause})",
        f"weight = lambda t: {half}((score(t) - top) % 7)",
        *writer.stores(over, f"sum(weight(t) * {v} {clause})", is_own=False),
        *writer.stores(over[:2], f"sum(weight(t) {clause})", is_own=False),
    ]


def _levels(writer):
    """A row's reduction beside one of each element, of a group of them, or of a column."""
    over = writer.over("rows", "width")
    row, clause = writer.declare(["rows", "width"], "input"), writer.clause("k", "width")
    rank = f"sum({row}[a, k] > {row}[a, {{}}] for k in range(width))"
    other = writer.pick(
        f"sum({row}[a, k] > {row}[a, b] {clause})",
        f"max({row}[a, b // 8 * 8 + k] for k in range(8))",
        f"min({row}[k, b] for k in range(rows))",
        f"{rank.format('b')} * max({rank.format('j')} + j for j in range(width))",
    )
    return over, writer.stores(over, f"{writer.kind()}({row}[a, k] {clause}) - {other}")


def _running(writer, order):
    over = writer.over("rows", "depth")
    writer.extents["k"] = "depth"
    bounds = writer.pick(
        *("b + 1)", "b + 1)", "b)", "b, depth)", "b + 1, depth)", "b, -1, -1)", "depth - 1, b - 1, -1)"),
        *("2, b)", "depth) if k <= b", "depth) if k > b", "b + 1) if k % 3"),
    )
    kind, term = writer.kind("prod", "xor", "any", "all"), writer.value(list(order))
    if kind in ("prod", "xor"):
        term = f"int64({term}) | 1"
    elif kind in ("any", "all"):
        term = f"({term}) > 0"
    value, own = f"{kind}({term} for k in range({bounds})", ["b" if each == "k" else each for each in order]
    if writer.chance(0.15):
        return ["a"], writer.stores(["a"], f"sum({value} > 0 for b in range(depth))")
    return over, writer.stores(own, value)


def _atomics(writer):
    over = writer.over("rows", "width")
    shape = writer.pick(["5"], ["depth"], ["2", "3"])
    name = writer.declare(
        shape, "output", writer.pick("int16", "int32", "int64", "float32", "float64"), fill=0
    )
    position = ", ".join(f"int64({writer.read(over)}) % 7" for _ in shape)
    return over, [f"{name}[{position}] += {writer.pick('1', writer.read(over))}"]


def _selection(writer):
    k = "20" if writer.is_plain else writer.pick("1", "8", "17", "70")
    over, clause = writer.over("rows", k), writer.clause("k", "depth")
    return over, writer.stores(over, f"topk(({writer.value(['a', 'k'])} {clause}), {k})[b]")


def _recurrence(writer):
    """Through `depth`, with a list for each point that its steps update, reduce, scan and select from."""
    over, n = writer.over("rows", "width"), "64" if writer.is_plain else writer.pick("6", "24", "64", "600")
    writer.extents |= {"t": "depth", "i": n}
    first, each = writer.read(["a", "b", "i"]), f"for i in range({n})"
    other = writer.pick("s[i]", "s[i + 1]", "topk(s, 3)[i % 3]")
    lines = [
        f"s = [int64({first}) {each}]",
        "for t in range(depth):",
        f"    total = sum(s[i] * int64({writer.read(['t', 'a', 'i'])}) {each}) % 7",
        f"    s = [{other} - total {each}]",
        *(f"    {line}" for line in writer.stores(["t", "a", "b"], "total", is_own=False)),
    ]
    last = "sum(s[j] for j in range(i + 1))" if int(n) < 100 else "s[i]"
    return over, [
        *lines,
        f"for i in range({n}):",
        *(f"    {line}" for line in writer.stores(["a", "b", "i"], last, is_own=False)),
    ]


@dataclass(frozen=True)
class Pattern:
    write: object
    sizes: tuple  # (rows, width, depth) of some calls; the first is what a static form gets
    sm_count: int = 128
    layout: str = "dense"  # of every tensor in a plain case


PATTERNS = {
    "elementwise": Pattern(_elementwise, ((3, 77, 1), (5, 48, 1), (9, 5, 1), (2, 131, 1))),
    "permutation": Pattern(_permutation, ((48, 80, 1), (67, 35, 1), (3, 208, 1), (112, 5, 1), (3, 21, 1))),
    "window": Pattern(_window, ((9, 48, 1), (6, 67, 1), (2, 8, 1))),
    "row reduction": Pattern(
        lambda writer: _reduction(writer, "abk", writer.is_plain or None),
        ((1, 3, 197), (2, 2, 256), (1, 2, 4132), (1, 1, 4131), (2, 3, 5), (1, 2, 64), (1, 2, 128)),
        sm_count=2,
    ),
    "row reduction of views": Pattern(
        lambda writer: _reduction(writer, "abk", True),
        ((1, 1, 4131), (2, 3, 37), (1, 2, 9)),
        layout="stepped",
    ),
    "column reduction": Pattern(
        lambda writer: _reduction(writer, "akb"),
        ((1, 16, 140), (2, 35, 19), (1, 3, 530), (2, 520, 2)),
        sm_count=1,
    ),
    "column statistics": Pattern(
        lambda writer: _reduction(writer, "akb", True), ((1, 8, 300), (2, 24, 9), (1, 5, 270))
    ),
    "product": Pattern(_product, ((6, 16, 70), (3, 24, 9), (1, 13, 33), (4, 8, 290))),
    "thin product": Pattern(
        _thin_product,
        ((5, 16, 96), (11, 9, 32), (18, 8, 64), (33, 8, 32), (3, 13, 35), (2, 8, 40)),
        sm_count=1,
    ),
    "staged product": Pattern(_staged_product, ((33, 81, 32), (2, 8, 32), (0, 81, 32)), sm_count=1),
    "chain": Pattern(_chain, ((2, 1, 1), (1, 1, 1), (0, 1, 1))),
    "levels": Pattern(_levels, ((3, 40, 1), (18, 21, 1), (2, 64, 1))),
    "running along rows": Pattern(
        lambda writer: _running(writer, "ak"), ((2, 1, 75), (3, 1, 48), (5, 1, 9), (1, 1, 200), (1, 1, 392))
    ),
    "running down columns": Pattern(
        lambda writer: _running(writer, "ka"), ((16, 1, 41), (5, 1, 19), (8, 1, 70), (35, 1, 12))
    ),
    "selection": Pattern(_selection, ((3, 1, 200), (1, 1, 32800), (5, 1, 9), (2, 1, 1500))),
    "recurrence": Pattern(_recurrence, ((2, 3, 5), (1, 1, 11), (3, 2, 1))),
    "atomics": Pattern(_atomics, ((9, 130, 6), (2, 8, 3), (3, 700, 40)), sm_count=1),
}


def draw(seed, number, name, is_plain=False):
    """(The case, what it drew). A plain case has one stage, and few threads, which reach every schedule."""
    source, pattern = random.Random(f"{seed} {number} {name}"), PATTERNS[name]
    writer, stages = _Writer(source, {"offset": Argument("offset", "int32")}, is_plain=is_plain), []
    for _ in range(1 if is_plain else _STAGES):
        over, lines = pattern.write(writer)
        over = writer.shuffled(over) if writer.chance(0.3) else over
        stages.append(Stage({index: writer.extents[index] for index in over}, "\n".join(lines)))
    sized = {f"{dim}_size": Argument(f"{dim}_size", "int8", (dim,)) for dim in DIMS}  # each dim is solved
    spec = Spec(sized | writer.arguments, tuple(stages))
    # The oracle is slow, so a case that has several stages makes only some of the calls.
    chosen = pattern.sizes if is_plain else [pattern.sizes[0], *source.sample(pattern.sizes[1:], 2)]
    calls = tuple(_call(source, spec, sizes) for sizes in chosen)
    plain_layouts = {name: pattern.layout for name, each in spec.arguments.items() if each.shape}
    every = tuple(range(len(calls)))
    plans = [(every, ()), ((source.choice(every),), DIMS), ((0,), tuple(source.sample(DIMS, 2)))]
    forms = tuple(
        Form(
            families=tuple(source.choice(FAMILIES) for _ in stages),
            schedules=tuple(_FEW_THREADS if is_plain or source.random() < 0.5 else {} for _ in stages),
            calls=numbers,
            static=static,
            layouts=_layouts(writer, spec) if writer.chance(0.3) else plain_layouts,
            sm_count=pattern.sm_count if is_plain else source.choice([pattern.sm_count, 1, 128]),
        )
        for numbers, static in plans[: 1 if is_plain else None]
    )
    return Case(spec, calls, forms), Counter({("pattern", name): len(stages)})


def _call(source, spec, sizes):
    rng = np.random.default_rng(source.getrandbits(64))
    call = Call(dict(zip(DIMS, sizes, strict=True)), {"offset": source.randint(-2, 9)})
    for name, argument in spec.arguments.items():
        if argument.is_input and argument.shape is not None:
            # Small whole numbers add up exactly in any order.
            low = 0 if argument.dtype == "uint8" else -9
            call.inputs[name] = rng.integers(low, 10, shape_of(argument, call)).astype(NUMPY[argument.dtype])
    return call


def _layouts(writer, spec):
    views = [each for each in LAYOUTS if each not in ("dense", "broadcast")]
    names = (name for name, each in spec.arguments.items() if each.shape and writer.chance(0.5))
    return {name: writer.pick(*views, "pitched", "pitched") for name in names}
