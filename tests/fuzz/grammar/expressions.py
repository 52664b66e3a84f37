"""The rules for values. A new operator or function needs a line here.

An `int` is an integer in every branch, a `bool` any test, and a `number` anything at all. An `index` tends to
lie inside an axis, and `wide` is a constant that does not fit in int64.
"""

from dataclasses import replace

from tests.fuzz.grammar.author import includes, rule, templates
from tests.fuzz.oracle.dtypes import FLOATS, INTEGERS, NUMPY

KINDS = {"int": tuple(INTEGERS), "float": tuple(FLOATS)}


def sort_of(author, argument):
    """A dtype variable's choices are all of one sort."""
    return "float" if author.types.get(argument.dtype, [argument.dtype])[0] in FLOATS else "int"


def position(author, scope, shape):
    axes = []
    for extent in shape:
        along = [each.name for each in scope.indices if each.extent == extent]
        axes.append(along[-1] if along and author.chance(0.8) else author.draw("index", scope))
    return ", ".join(axes) or "()"


def read(author, scope, sort, among=None):
    """Mostly of a tensor that runs along the innermost index, as in a real formula."""
    tensors = [each for each in among or author.readable if sort_of(author, each) == sort]
    tensors = [each for each in tensors if not each.is_optional or each.name in scope.given]
    along = [each for each in tensors if scope.indices and scope.indices[-1].extent in each.shape[-1:]]
    if not tensors:
        return None
    tensor = author.pick(along if along and author.chance(0.65) else tensors)
    if not tensor.shape and author.chance(0.5):
        return tensor.name
    return f"{tensor.name}[{position(author, scope, tensor.shape)}]"


def _choice(texts, author):
    return author.pick(texts) if texts else None


def _declare_leaves(sort):
    def among(scope, is_read=False):
        return [each for each in scope.names if each.sort == sort and each.is_read == is_read]

    @rule(sort, "name", 12, leaf=True)
    def name(author, scope):
        return _choice([each.text for each in among(scope) if each.parameters is None], author)

    if sort in KINDS:
        rule(sort, "read", 14, leaf=True)(lambda author, scope: read(author, scope, sort))
        rule(sort, "read of the point's own element", 8, leaf=True)(
            lambda author, scope: _choice([each.text for each in among(scope, is_read=True)], author)
        )

        @rule(sort, "scalar", 3, leaf=True)
        def scalar(author, scope):
            scalars = [each for each in author.arguments.values() if each.shape is None]
            usable = [each for each in scalars if not each.is_optional or each.name in scope.given]
            return author.pick(each.name for each in usable if sort_of(author, each) == sort)

        @rule(sort, "defined value", 1.5, leaf=True)
        def defined(author, scope):
            return _choice([each for each in author.define if each.startswith(sort)], author)

        @rule(sort, "optional tensor", 1.5)
        def optional(author, scope):
            tensors = [each for each in author.readable if each.is_optional and sort_of(author, each) == sort]
            if not tensors:
                return None
            tensor = author.pick(tensors)
            use = read(author, replace(scope, given=scope.given | {tensor.name}), sort, [tensor])
            forms = ["{use} if given({x}) else {other}", "{other} if not given({x}) else {use}"]
            return author.fill(
                author.pick(forms), scope, use=use, x=tensor.name, other=f"({author.draw(sort, scope)})"
            )

    if sort != "wide":

        @rule(sort, "call of a helper", 14)
        def call(author, scope):
            helper = _choice([each for each in among(scope) if each.parameters is not None], author)
            return (
                helper
                and f"{helper.text}({', '.join(author.draw(each, scope) for each in helper.parameters)})"
            )


for _sort in "int", "float", "bool", "number", "wide":
    _declare_leaves(_sort)


# Indices


@rule("index", "an index in scope", 8, leaf=True)
def _index(author, scope):
    return _choice([each.name for each in scope.indices], author)


@rule("index", "neighbour", 4, leaf=True)
def _neighbour(author, scope):
    forms = [
        "{k} + {small}",
        "{k} - {small}",
        "{k} // 2",
        "{k} % 4",
        "2 * {k} + 1",
        "{dim} - 1 - {k}",
        "{k} ^ 1",
    ]
    name = _index(author, scope)
    return name and author.fill(author.pick(forms), scope, k=name)


templates("index", "literal", 1.5, "0", "1", "2", "3", "-1", "{dim} - 1", "{dim}", leaf=True)
templates("index", "arithmetic", 3, "{index} * {small} + {index}", "{index} - {index}", "{index} + shift")
templates(
    "index", "division", 3, "{index} // {small}", "{index} % {small}", "{index} % {dim}", "{index} // {dim}"
)
templates("index", "clamped", 1, "min({index}, {dim} - 1)", "max({index} - {small}, 0)")
templates("index", "from data", 4, "{int}", "{int} % {dim}", "{int} & 3")
templates(
    "index", "far outside", 0.5, "{index} + 2**32", "{index} * 2**31", "{index} + big", "{index} - 2**63"
)
templates("index", "power", 0.5, "2 ** ({index} - 2)", "(-1) ** -{index} + 1", "2 ** bits - 1")
templates("small", "literal", 1, *map(str, (1, 1, 2, 2, 3, 4, 4, 5, 7, 8, 16, 24, 32, -1, -3, -4)), leaf=True)


@rule("dim", "dim", leaf=True)
def _dim(author, scope):
    return author.pick(author.sizes[0])


# Integers

includes("int", "index", 7)
includes("int", "small", 3)
includes("int", "dim", 1.5)
includes("int", "bool", 1)
templates("int", "0", 0.5, "0", leaf=True)
templates(
    "int",
    "literal at an edge",
    1.5,
    *("63", "64", "127", "128", "255", "256", "32767", "65536", "16777217", "2**31", "2**31-1", "-2**31"),
    *("2**32", "2**32-1", "2**53+1", "2**62", "2**62+5", "2**63-1", "-2**63"),
    leaf=True,
)
for _symbol, _weight in {"+": 6, "-": 5, "*": 5, "//": 3, "%": 3, "&": 2, "|": 2, "^": 2}.items():
    templates(
        "int",
        _symbol,
        _weight,
        f"{{int}} {_symbol} {{int}}",
        f"{{int}} {_symbol} {{int}}",
        f"{{int}} {_symbol} {{small}}",
    )
for _symbol in "<<", ">>":
    templates(
        "int", _symbol, 2, *(f"{{int}} {_symbol} {each}" for each in ("{int}", "{index}", "{small}", "bits"))
    )
for _symbol in "-", "+", "~":
    templates("int", f"unary {_symbol}", 1, _symbol + "{int}")
for _name in "min", "max":
    templates("int", _name, 2, f"{_name}({{int}}, {{int}})", f"{_name}({{int}}, {{int}}, {{int}})")
templates("int", "abs", 1.5, "abs({int})")
templates("int", "ceil_div", 1.5, "ceil_div({int}, {int})", "ceil_div({int}, {small})")
templates("int", "rounding", 0.5, "round({int})", "floor({int})", "ceil({int})")
templates("int", "conditional", 6, "{int} if {bool} else {int}")
templates("int", "power of a literal", 1, *(f"{{int}} ** {each}" for each in (0, 1, 2, 3, 5, 13, 64)))
templates("int", "power of a scalar or a dim", 1, "{int} ** bits", "{small} ** {dim}", "{int} ** abs(shift)")
templates("int", "power of an index", 1, "{small} ** {index}", "{int} ** ({index} - 2)")
templates("int", "power that may be refused", 0.1, "2 ** shift", "{small} ** ({dim} - 2)")
templates("int", "searchsorted", 1.5, "searchsorted(edges, {number})", "searchsorted(table, {int})")
templates("int", "wrapped constant", 2, *(f"{{int}} {each} {{wide}}" for each in "+-*&|^"), "{wide} - {int}")
templates("int", "wide divisor", 0.5, "{int} // abs({wide})", "ceil_div({int}, abs({wide}))", "{int} % 2**64")
templates("int", "wide limit", 0.4, "min({int}, 2**64)", "max({int}, -10**20)")
templates("int", "shift of a wide constant", 0.4, "{wide} << {index}")
templates(
    "int", "folded constant", 1, "{wide} % 1000", "{wide} >> 60", "{wide} // 2**62", "max({wide}, 5) & 255"
)
templates(
    "int",
    "uint64 constant",
    1,
    *("{int} // {unsigned}", "{unsigned} % {int}", "min({int}, {unsigned})", "{unsigned} >> {index}"),
    *("{unsigned} if {bool} else {int}", "{int} & {unsigned}", "{int} - 2**63"),
)
templates("unsigned", "constant", 1, "2**63", "2**63 + 9", "2**64 - 1", "0x9E3779B97F4A7C15", leaf=True)
includes("wide", "unsigned", 3)
templates(
    "wide", "past 64 bits", 4, "2**64", "2**64 + 5", "10**20", "1 << 70", "-2**63 - 1", "-3**50", leaf=True
)
templates(
    "wide",
    "folded",
    2,
    *("{wide} + {small}", "{wide} * {small}", "-{wide}", "~{wide}", "abs({wide})", "{wide} ^ {wide}"),
    *("min({wide}, {wide})", "ceil_div({wide} * 8, 3)"),
)


@rule("int", "power of an element", 1.5)
def _power_of_an_element(author, scope):
    return author.fill(
        author.pick(["{int} ** {x}", "{small} ** {x}", "(-1) ** -{x}"]), scope, x=read(author, scope, "int")
    )


# Floats

templates(
    "float",
    "literal",
    4,
    *("0.5", "0.1", "1.5", "-0.3", "2.0", "1.0", "0.0", "-0.25", "1e-3", "3.14159265358979"),
    leaf=True,
)
templates(
    "float",
    "literal at an edge",
    0.7,
    *("-0.0", "1e30", "1e-40", "16777217.0", "65520.0", "1e300", "1e-60"),
    leaf=True,
)
templates("float", "inf", 0.3, "inf", "-inf", leaf=True)
templates("float", "nan", 0.15, "nan", leaf=True)
templates(
    "float",
    "quotient of constants",
    0.4,
    "1 / 3",
    "{small} / 7",
    "5 / {wide}",
    "10 ** -3",
    "{wide} / 3",
    leaf=True,
)
for _symbol, _weight in {"+": 6, "-": 5, "*": 6, "//": 1, "%": 1}.items():
    templates(
        "float",
        _symbol,
        _weight,
        *(
            f"{a} {_symbol} {b}"
            for a, b in [("{float}", "{float}"), ("{float}", "{number}"), ("{number}", "{float}")]
        ),
    )
templates("float", "/", 4, "{number} / {number}", "{float} / {small}")
templates("float", "unary -", 1.5, "-{float}")
templates("float", "unary +", 0.3, "+{float}")
templates(
    "float",
    "**",
    1.2,
    "{float} ** {small}",
    "abs({number}) ** {float}",
    "2.0 ** {int}",
    "{float} ** 2",
    "{float} ** 0.5",
)
templates("float", "negative power of a literal", 0.7, "{int} ** -1", "{int} ** -2", "{index} ** -3")
templates(
    "float",
    "beside a wide constant",
    1,
    "{number} / {wide}",
    "{float} * {wide}",
    "{wide} - {float}",
    "sqrt({wide})",
)
templates("float", "conditional", 5, "{float} if {bool} else {float}")
templates("float", "ceil_div", 0.3, "ceil_div({float}, {number})")
for _name in "min", "max":
    templates(
        "float", _name, 1.5, f"{_name}({{float}}, {{number}})", f"{_name}({{number}}, {{float}}, {{float}})"
    )
for _name in "abs", "round", "floor", "ceil":
    templates("float", _name, 0.8, f"{_name}({{float}})")
for _name in "sqrt", "rsqrt", "log", "log2", "log1p":
    templates("float", _name, 0.4, f"{_name}({{number}})", f"{_name}(abs({{number}}))")
for _name in "exp", "exp2", "expm1", "sin", "cos", "tanh", "erf", "sigmoid", "silu", "softplus":
    templates("float", _name, 0.4, f"{_name}({{number}})")


# Casts

for _sort, _dtypes in KINDS.items():
    for _name in _dtypes:
        templates(_sort, f"cast to {_name}", 0.8, *[f"{_name}({{number}})"] * 7, f"{_name}({{wide}})")
templates("float", "cast to a dtype variable", 0.8, "Real({number})")
templates("int", "cast to a dtype variable", 0.8, "Whole({number})")


def _declare_bitcast(sort):
    @rule(sort, "bitcast", 1.2)
    def bitcast(author, scope):
        dtype = author.pick(each for each in KINDS[sort] if each != "bool")
        alike = [each for each in NUMPY if NUMPY[each].itemsize == NUMPY[dtype].itemsize]
        tensors = [each for each in author.readable if each.dtype in alike and not each.is_optional]
        if tensors and author.chance(0.6):
            tensor = author.pick(tensors)
            return f"bitcast({read(author, scope, sort_of(author, tensor), [tensor])}, {dtype})"
        return author.fill(f"bitcast({author.pick([*alike, 'int64'])}({{number}}), {dtype})", scope)


_declare_bitcast("int")
_declare_bitcast("float")


# Bits

templates("int", "popcount", 0.6, "popcount({int})")
templates("int", "random_bits", 0.6, "random_bits({int}, {int})", "random_bits(mask, {index})")
templates("float", "uniform", 0.5, "uniform({int}, {int})", "uniform(bits, {index})")
templates("float", "cast to 4 bits", 0.6, "float4_e2m1fn({number})", "bitcast(uint8({int}), float4_e2m1fn)")
templates("int", "code of 4 bits", 0.4, "bitcast(float4_e2m1fn({number}), uint8)")


# Tests

for _symbol in "<", "<=", ">", ">=", "==", "!=":
    _pairs = [
        ("{index}", "{index}"),
        ("{index}", "{small}"),
        ("{int}", "{int}"),
        ("{int}", "{small}"),
        ("{float}", "{number}"),
    ]
    templates(
        "bool",
        _symbol,
        3 if "<" in _symbol or ">" in _symbol else 2,
        *(f"{a} {_symbol} {b}" for a, b in _pairs),
        leaf=True,
    )
templates("bool", "scalar", 1.5, "flag", "shift > 0", "{dim} > 4", leaf=True)
templates("bool", "literal", 0.3, "True", "False", leaf=True)
templates("bool", "parity", 1.5, "{index} % 2 == 0", "{int} & 1 != 0", leaf=True)
templates("bool", "chain", 1.5, "0 <= {index} < {dim}", "{number} < {number} <= {number}")
templates("bool", "in", 1, "{int} in (0, 2, {int})", "{number} in [1, {number}]")
templates("bool", "not in", 1, "{int} not in (1, {index})", "{float} not in [0, 0.5]")
templates("bool", "and", 3, "{bool} and {bool}", "{test} and {test} and {test}")
templates("bool", "or", 3, "{bool} or {bool}", "{test} or {test} or {test}")
templates("bool", "not", 2, "not {test}")
templates("bool", "isinf", 0.5, "isinf({float})", "isinf({number})")
templates("bool", "isnan", 1, "isnan({float})", "isnan({number})")
templates("bool", "conditional", 0.7, "{bool} if {bool} else {bool}")
templates(
    "bool",
    "with a wide constant",
    1,
    "{int} < {wide}",
    "{wide} <= {int}",
    "{int} != {wide}",
    "5 < {wide}",
    "{float} < {wide}",
    "{wide} and {bool}",
)
templates(
    "bool", "dtype", 1, "Real == float32", "Real != float64", "Whole in (int8, int64, uint16)", leaf=True
)
templates(
    "bool", "given", 1, "given(gain)", "given(gain) and gain > 0", "not given(gain) or gain < 1", leaf=True
)
includes("test", "bool", 5)
includes("test", "number", 1)


@rule("bool", "aliased", 4, leaf=True)
def _aliased(author, scope):
    outputs = [each.argument for each in scope.targets if each.argument.may_alias]
    return _choice([f"aliased({each.name}, {each.may_alias})" for each in outputs], author)


# Values of any type

includes("number", "int", 14)
includes("number", "float", 14)
includes("number", "bool", 1)
templates(
    "number",
    "conditional of two types",
    5,
    "{int} if {test} else {float}",
    "{float} if {test} else {int}",
    "{number} if {test} else {number}",
)
templates("number", "optional scalar", 0.5, "gain if given(gain) else {number}")
templates(
    "number", "arithmetic", 4, *(f"{{number}} {each} {{number}}" for each in ("+", "-", "*", "//", "%"))
)
templates(
    "number",
    "function",
    1.5,
    "-{number}",
    "abs({number})",
    "floor({number})",
    "min({number}, {number})",
    "max({number}, {number})",
)
templates(
    "number",
    "power of a scalar of either sign",
    1.2,
    "{small} ** shift",
    "{int} * 2 ** -bits",
    "{int} ** shift",
)
templates("number", "power of a dim of either sign", 0.6, "{small} ** (3 - {dim})", "2 ** -{dim}")
templates("number", "power of an index of either sign", 1, "2 ** -{index}", "{int} ** (1 - {index})")
templates(
    "number", "power of anything", 0.8, "{int} ** {int}", "{number} ** {int}", "{small} ** table[{index}]"
)


@rule("number", "power of a defined value", 0.6)
def _power_of_a_defined_value(author, scope):
    name = _choice([each for each in author.define if each.startswith("int")], author)
    return name and author.fill(f"{{small}} ** ({name} % 5 - 3)", scope)
