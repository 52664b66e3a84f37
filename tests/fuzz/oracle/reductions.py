"""What each reduction means, and a sum in any order. A new reduction needs a row in REDUCTIONS."""

import functools
import math
import operator
from dataclasses import replace
from fractions import Fraction

from tests.fuzz.oracle import operators
from tests.fuzz.oracle.dtypes import FLOATS, INTEGERS, rounded, wrapped
from tests.fuzz.oracle.values import (
    FREE,
    INT64,
    ONLY,
    TYPES,
    boolean,
    ends_in,
    float_type,
    spanning,
    truth,
    undetermined,
    widest,
    with_sign,
)

_SCALE = 1074  # times 2 ** this, every float is an integer


def _scaled(number):
    numerator, denominator = number.as_integer_ratio()
    return numerator << (_SCALE + 1 - denominator.bit_length())


class FloatSum:
    """Bounds on a sum whose additions round to `dtype`, in whatever order they are made."""

    def __init__(self, dtype):
        self.dtype = dtype
        self.low = self.high = 0  # of the unrounded sum; scaled, like the next three
        self.positive = self.negative = 0  # no partial sum is outside these
        self.digits = 0  # each bit that some term has
        self.count = 0
        self.specials = set()
        self.has_slack = self.may_be_finite = False
        self.is_negative_zero = True

    def add(self, ends, is_rounded_product=False):
        low, high = ends[0], ends[-1]
        self.has_slack |= is_rounded_product or len(ends) > 1
        self.is_negative_zero &= high == 0 and math.copysign(1, high) < 0
        if not math.isfinite(low):
            self.specials.add(repr(low))
            self.may_be_finite |= is_rounded_product
        elif low or high or is_rounded_product:
            low, high = _scaled(low), _scaled(high)
            self.low, self.high, self.count = self.low + low, self.high + high, self.count + 1
            self.positive, self.negative = self.positive + max(high, 0), self.negative - min(low, 0)
            self.digits |= abs(low)

    def ends(self):
        """None where the order decides whether it overflows, or where the bounds would say nothing."""
        digits, lowest_exponent, largest = FLOATS[self.dtype]
        if "nan" in self.specials:
            return [math.nan]
        if self.may_be_finite:
            return None
        if len(self.specials) > 1:
            return [math.nan]
        spare = 2**digits - self.count - 1
        is_exact = max(self.positive, self.negative) <= (self.digits & -self.digits) << digits
        if not self.has_slack and (is_exact or self.count <= 2):
            error = 0
        elif spare > self.count:
            error = (self.positive + self.negative) * (self.count + 1) // spare
            error += self.count << (_SCALE + lowest_exponent) if self.has_slack else 0
        else:
            return None
        rises, falls = (each + error > _scaled(largest) for each in (self.positive, self.negative))
        if "inf" in self.specials or (rises and self.low - error > 2 * _scaled(largest)):
            return None if falls or "-inf" in self.specials else [math.inf]
        if "-inf" in self.specials or (falls and self.high + error < -2 * _scaled(largest)):
            return None if rises else [-math.inf]
        if rises or falls:
            return None
        ends = [rounded(each / 2**_SCALE, self.dtype) for each in (self.low - error, self.high + error)]
        return [-0.0] if self.is_negative_zero else ends


class Sum:
    """`sum` or `prefix_sum` so far, for terms that can have the given types."""

    def __init__(self, types):
        self.types, self.type = types, min(types, key=TYPES.index)
        self.integer, self.float, self.is_known, self.sources = 0, FloatSum(float_type(types)), True, 0
        self.waiting = []  # the terms that the float sum needs only once there is a float among them
        self.float.add([0.0])

    def add(self, term):
        self.is_known &= term.is_known
        self.sources |= term.sources
        if not self.is_known:
            return
        if term.type != self.type:
            self.type = widest((self.type, term.type))
        self.waiting.append(term)
        if self.type not in FLOATS:
            self.integer += term.low
            return
        for each in self.waiting:
            self.float.add(ends_in(each, self.float.dtype), each.is_rounded_product)
        self.waiting.clear()

    def value(self, sources):
        sources |= self.sources
        if self.is_known and self.type not in FLOATS:
            return spanning([wrapped(self.integer, self.type)], self.type, self.types, sources)
        ends = self.is_known and self.float.ends()
        if not ends:
            return undetermined(self.types, sources | FREE)
        return spanning(ends, self.float.dtype, self.types, sources | FREE)


def _sum(terms, types, sources):
    total = Sum(types)
    for _, term in terms:
        total.add(term)
    return total.value(sources)


def _type_of(terms, types):
    """The widest type among the terms that were taken."""
    type_ = widest({term.type for _, term in terms}) if terms else min(types, key=TYPES.index)
    return float_type(types) if type_ in FLOATS else type_


def _prod(terms, types, sources):
    type_ = _type_of(terms, types)
    if type_ not in FLOATS:
        return spanning([wrapped(math.prod(term.low for _, term in terms), type_)], type_, types, sources)
    (digits, lowest_exponent, largest), factors = FLOATS[type_], [ends_in(term, type_) for _, term in terms]
    if any(ends[0] != ends[0] for ends in factors):
        return spanning([math.nan], type_, types, sources)
    sizes = [abs(end) for ends in factors for end in ends if end]
    # The order decides what becomes of a partial product that leaves the normal numbers.
    above, below = (sum(pick(math.log2(each), 0) for each in sizes) for pick in (max, min))
    if (
        above > math.log2(largest) - 1
        or below < lowest_exponent + digits
        or any(len(each) > 1 for each in factors)
    ):
        return undetermined(types, sources | FREE)
    product = math.prod(Fraction(ends[0]) for ends in factors)
    if not product:
        return spanning(
            [math.prod(math.copysign(1, ends[0]) for ends in factors) * 0.0], type_, types, sources
        )
    slack = Fraction(2 * len(factors), 2**digits) if len(factors) > 1 else 0
    ends = sorted(rounded(float(product * (1 + each)), type_) for each in (-slack, slack))
    return spanning(ends, type_, types, sources | FREE)


def _xor(terms, types, sources):
    type_ = _type_of(terms, types)
    result = functools.reduce(operator.xor, (term.low for _, term in terms), 0)
    return spanning([wrapped(result, type_)], type_, types, sources)


def _logic(decisive):
    def reduction(terms, types, sources):
        answer = truth(operators.logic(decisive, [term for _, term in terms]))
        return boolean(answer, sources)

    return reduction


def _contenders(terms, type_, sign):
    """The (k, ends) that may have the largest value times `sign`."""
    entries = sorted((k, ends_in(term, type_)) for k, term in terms)
    numbers = [(k, ends) for k, ends in entries if ends[0] == ends[0]]
    if not numbers:
        return entries[:1]
    surely, first = max((min(sign * end for end in ends), -k) for k, ends in numbers)
    return [(k, ends) for k, ends in numbers if (max(sign * end for end in ends), -k) >= (surely, first)]


def _extreme(sign):
    pick = max if sign > 0 else min

    def reduction(terms, types, sources):
        if not terms:
            type_ = widest(types)
            limits = (-math.inf, math.inf) if type_ in FLOATS else INTEGERS[type_]
            return spanning([limits[sign < 0]], type_, types, sources)
        type_ = _type_of(terms, types)
        numbers = [ends for _, term in terms if (ends := ends_in(term, type_))[0] == ends[0]] or [[math.nan]]
        ends = [pick((each[end] for each in numbers), key=with_sign) for end in (0, -1)]
        return spanning(ends, type_, types, sources)

    return reduction


def _position(sign):
    def reduction(terms, types, sources):
        winners = [k for k, _ in _contenders(terms, _type_of(terms, types), sign)]
        return spanning(winners or [-1], INT64, ONLY[INT64], sources)

    return reduction


# Each takes the (k, known value) of its terms, the types that a term can have, and their sources.
REDUCTIONS = {
    "sum": _sum,
    "prod": _prod,
    "xor": _xor,
    "any": _logic(True),
    "all": _logic(False),
    "max": _extreme(1),
    "min": _extreme(-1),
    "argmax": _position(1),
    "argmin": _position(-1),
}
KEEP_THE_TYPE = ("sum", "prod", "xor", "max", "min")


def reduce(kind, terms, types, sources, is_known):
    """`is_known` tells whether it is settled which terms there are."""
    if not (is_known and all(term.is_known for _, term in terms)):
        is_free = kind in ("sum", "prod") and widest(types) in FLOATS
        return undetermined(types if kind in KEEP_THE_TYPE else ONLY[INT64], sources | FREE * is_free)
    if not terms and kind in ("sum", "prod") and len(types) > 1:
        return undetermined(types, sources)  # its type is that of a term which was never worked out
    result = REDUCTIONS[kind](terms, types, sources)
    if kind in KEEP_THE_TYPE and any(term.whole for _, term in terms):
        wholes = [(k, term.whole or term) for k, term in terms]
        sources = functools.reduce(operator.or_, (term.sources for _, term in wholes), sources)
        return replace(result, whole=reduce(kind, wholes, types, sources, True))
    return result
