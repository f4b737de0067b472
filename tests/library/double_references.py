"""The exact value of each `double` builtin, from mpmath, and its error limit.

The limits are OpenCL's for double, in ULP. Results at zeros, infinities and NaN, at poles and outside the
domain come from `references.py`, as do those of the functions that NumPy computes exactly.
"""

import functools
import math
from fractions import Fraction

import mpmath
import numpy as np
from library import references

mp = mpmath.mp.clone()
mp.prec = 128

CORRECTLY_ROUNDED = 0.5
UNKNOWN = (math.nan, 0.0, 0)


def clamp_argument(function, limit):
    """Beyond `limit` the function rounds to a constant, which mpmath may be slow to find."""
    return lambda v: function(max(-limit, min(limit, v)))


def compute_root(v, n):
    return mp.nan if v < 0 and n % 2 == 0 else mp.sign(v) * mp.exp(mp.log(abs(v)) / n)


def compute_power(x, y):
    if x < 0 and not mp.isint(y):
        return mp.nan
    sign = -1 if x < 0 and int(y) % 2 else 1
    return sign * mp.exp(max(-2000, min(2000, y * mp.log(abs(x)))))


def compute_quotient_bits(a, b):
    quotient = round(Fraction(float(a)) / Fraction(float(b)))
    return mp.sign(quotient) * (abs(quotient) % 8)


def compute_multiply_add(a, b, c):
    return mp.fadd(mp.fmul(a, b, exact=True), c, exact=True)


def compute_exponent(v):
    return mp.mpf(mp.frexp(v)[1] - 1)


# For each name: the function of finite, non-zero arguments, and the limit.
ELEMENTWISE = {
    "acos": (mp.acos, 4),
    "acosh": (mp.acosh, 4),
    "acospi": (lambda v: mp.acos(v) / mp.pi, 5),
    "asin": (mp.asin, 4),
    "asinh": (mp.asinh, 4),
    "asinpi": (lambda v: mp.asin(v) / mp.pi, 5),
    "atan": (mp.atan, 5),
    "atan2": (mp.atan2, 6),
    "atan2pi": (lambda y, x: mp.atan2(y, x) / mp.pi, 6),
    "atanh": (mp.atanh, 5),
    "atanpi": (lambda v: mp.atan(v) / mp.pi, 5),
    "cbrt": (lambda v: compute_root(v, 3), 2),
    "cos": (mp.cos, 4),
    "cosh": (clamp_argument(mp.cosh, 2000), 4),
    "cospi": (mp.cospi, 4),
    "degrees": (mp.degrees, 2),
    "divide": (mp.fdiv, CORRECTLY_ROUNDED),
    "erf": (clamp_argument(mp.erf, 40), 16),
    "erfc": (clamp_argument(mp.erfc, 40), 16),
    "exp": (clamp_argument(mp.exp, 2000), 3),
    "exp10": (clamp_argument(lambda v: 10**v, 2000), 3),
    "exp2": (clamp_argument(lambda v: 2**v, 2000), 3),
    "expm1": (clamp_argument(mp.expm1, 2000), 3),
    "fma": (compute_multiply_add, CORRECTLY_ROUNDED),
    "hypot": (mp.hypot, 4),
    "ilogb": (compute_exponent, 0),
    "ldexp": (lambda v, n: mp.ldexp(v, int(n)), CORRECTLY_ROUNDED),
    "lgamma": (lambda v: mp.loggamma(v).real, 16),
    "log": (mp.log, 3),
    "log10": (mp.log10, 3),
    "log1p": (mp.log1p, 2),
    "log2": (lambda v: mp.log(v, 2), 3),
    "logb": (compute_exponent, 0),
    "mad": (compute_multiply_add, 2),
    "mix": (lambda a, b, t: a + (b - a) * t, 3),
    "pow": (compute_power, 16),
    "pown": (compute_power, 16),
    "powr": (compute_power, 16),
    "radians": (mp.radians, 2),
    "recip": (lambda v: 1 / v, CORRECTLY_ROUNDED),
    "rootn": (compute_root, 16),
    "round": (lambda v: mp.sign(v) * mp.floor(abs(v) + 0.5), 0),
    "rsqrt": (lambda v: 1 / mp.sqrt(v), 2),
    "sin": (mp.sin, 4),
    "sincos": (mp.sin, 4),
    "sinh": (clamp_argument(mp.sinh, 2000), 4),
    "sinpi": (mp.sinpi, 4),
    "sqrt": (mp.sqrt, CORRECTLY_ROUNDED),
    "tan": (mp.tan, 5),
    "tanh": (clamp_argument(mp.tanh, 2000), 5),
    "tanpi": (lambda v: mp.sinpi(v) / mp.cospi(v), 6),
    "tgamma": (lambda v: mp.gamma(min(v, 400)), 16),
}
STORED = {"sincos": mp.cos, "remquo": compute_quotient_bits}


def compute_cross(a, b):
    return [a[j] * b[k] - a[k] * b[j] for j, k in ((1, 2), (2, 0), (0, 1))] + [mp.zero] * (len(a) - 3)


# These take whole vectors, and return a list. OpenCL's limits grow with the width, and are above these.
GEOMETRIC = {
    "cross": (compute_cross, 2),
    "distance": (lambda a, b: [mp.norm([x - y for x, y in zip(a, b)])], 3),
    "dot": (lambda a, b: [mp.fdot(a, b)], 4),
    "length": (lambda v: [mp.norm(v)], 2),
    "normalize": (lambda v: [x / mp.norm(v) for x in v], 4),
}


def strip_prefix(name):
    """On doubles, `native_`, `half_` and `fast_` builtins are the plain ones."""
    return name.split("_")[-1]


def get_limit(name):
    return (ELEMENTWISE | GEOMETRIC).get(strip_prefix(name), (None, 0))[1]


def get_special_reference(name):
    """From `references.py`, without the domain restrictions of the prefixed builtins."""
    table = references.get_float_references(np.float64)
    return table.get(strip_prefix(name)) or table[name]


def split_exact_value(value):
    """A finite, real, non-zero `value` as (high + low) 2^exponent. Any other gives UNKNOWN."""
    if not isinstance(value, mp.mpf) or not value or not mp.isfinite(value):
        return UNKNOWN
    mantissa, exponent = mp.frexp(value)
    if exponent > 1024:  # an overflow counts as the first power of two that is out of range
        return float(mp.sign(value)), 0.0, 1024
    return float(mantissa), float(mantissa - float(mantissa)), max(exponent, -1200)


@functools.lru_cache(maxsize=2**16)
def evaluate_scalars(function, *arguments):
    if not all(math.isfinite(argument) and argument for argument in arguments):
        return UNKNOWN
    try:
        return split_exact_value(function(*map(mp.mpf, arguments)))
    except (ValueError, ZeroDivisionError):  # a pole
        return UNKNOWN


@functools.lru_cache(maxsize=2**14)
def evaluate_vectors(function, *vectors):
    return [split_exact_value(value) for value in function(*([*map(mp.mpf, vector)] for vector in vectors))]


def evaluate_exactly(call, inputs, shape):
    """The three arrays of `split_exact_value`. The first is NaN where the special reference applies."""
    name, exact = strip_prefix(call.name), np.full((*shape, 3), UNKNOWN)
    if name in GEOMETRIC:
        vectors = np.hstack(inputs)
        for row in np.flatnonzero(np.isfinite(vectors).all(axis=1) & vectors.any(axis=1)):
            exact[row] = evaluate_vectors(
                GEOMETRIC[name][0], *(tuple(array[row].tolist()) for array in inputs)
            )
    elif function := STORED.get(name) if call.stored else ELEMENTWISE.get(name, [None])[0]:
        lanes = zip(*(array.ravel().tolist() for array in np.broadcast_arrays(*inputs)))
        exact = np.reshape([evaluate_scalars(function, *lane) for lane in lanes], exact.shape)
    return exact[..., 0], exact[..., 1], exact[..., 2].astype(int)


@np.errstate(all="ignore")
def measure_errors(call, inputs, actual):
    """In ULP, for each lane. A wrong NaN, infinity or sign of zero is an infinite error."""
    reference, name = get_special_reference(call.name), strip_prefix(call.name)
    special = (reference.stored if call.stored else reference.value)(*inputs)
    expected = np.broadcast_to(np.ma.getdata(special), actual.shape).astype(float)
    units = np.broadcast_to(reference.unit(*inputs) if reference.unit else 0.0, actual.shape)
    if name == "lgamma" and not call.stored:
        units = np.where(inputs[0] < 0, 1.0, 0.0)  # its terms cancel at the negative zeros
    errors = abs(actual - expected) / np.spacing(np.fmax(abs(expected), units))
    errors[np.isnan(errors)] = np.inf
    errors[(actual == expected) | (np.isnan(actual) & np.isnan(expected))] = 0
    if reference.signed_zero and call.output.lane == "double":
        errors[(expected == 0) & ((actual != 0) | (np.signbit(actual) != np.signbit(expected)))] = np.inf
    errors[np.broadcast_to(np.ma.getmaskarray(special), actual.shape)] = 0

    high, low, exponent = evaluate_exactly(call, inputs, actual.shape)
    scaled = np.where(
        np.isinf(actual), np.ldexp(np.sign(actual), 1024 - exponent), np.ldexp(actual, -exponent)
    )
    unit_exponent = np.maximum(exponent, np.where(units > 0, np.frexp(units)[1], -1021)).clip(-1021)
    measured = np.ldexp(abs(scaled - high - low), 53 + exponent - unit_exponent)
    measured[np.isnan(actual)] = np.inf
    if reference.signed_zero:
        measured[(actual == 0) & (units == 0) & (np.signbit(actual) != np.signbit(high))] = np.inf
    errors = np.where(np.isnan(high), errors, measured)
    return np.where(reference.valid(*inputs) if reference.valid else True, errors, 0)
