"""The expected result of each elementwise and vector builtin, in float64, and its error limit.

The values come from NumPy and Python's `math`. The limits are Android's, in ULP, at full and at
relaxed precision.
"""

import functools
import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

INT_MIN, INT_MAX = -(2**31), 2**31 - 1


class Reference(NamedTuple):
    value: Callable
    full: float = 0
    relaxed: float = 0
    stored: Callable | None = None  # What is written through the pointer argument.
    unit: Callable | None = None  # For a sum that may cancel, the magnitude whose ULP is the unit of error.
    valid: Callable | None = None  # The arguments for which the result is specified.
    signed_zero: bool = True


def compute_sinpi(v):
    turn = np.fmod(v, 2)
    nearest = np.rint(turn)
    return np.where(turn == nearest, 0 * v, np.sin(np.pi * (turn - nearest)) * (1 - 2 * (nearest % 2)))


def compute_cospi(v):
    return compute_sinpi(0.5 - np.fmod(abs(v), 2)) + 0.0


def is_pole(v):
    return (v <= 0) & (v == np.rint(v))


def compute_lgamma(v):
    is_infinite = is_pole(v) | (v > 2.5e305)  # where `math` would raise OverflowError
    return np.where(is_infinite, np.inf, np.vectorize(math.lgamma)(np.where(is_infinite, 1, v)))


def compute_tgamma(v):
    is_tiny = abs(v) < 1e-300
    value = np.vectorize(math.gamma)(np.where(is_pole(v) | is_tiny, 1, np.minimum(v, 171)))
    return np.where(is_tiny | (v == np.inf), np.copysign(np.inf, v), np.where(is_pole(v), np.nan, value))


def compute_gamma_sign(v):
    return np.where(np.signbit(compute_tgamma(v)) & ~np.isnan(compute_tgamma(v)), -1.0, 1.0)


def compute_remainder(a, b):
    defined = np.isfinite(a) & (b != 0)
    return np.vectorize(math.remainder)(np.where(defined, a, np.nan), np.where(defined, b, 1))


def compute_quotient_bits(a, b):
    """The signed low three bits of the nearest quotient; masked where there is none."""
    reduced = np.fmod(a, 8 * b)
    count = np.fmod(np.rint((reduced - compute_remainder(a, b)) / b), 8)
    return np.ma.masked_invalid(count)


def compute_rootn(v, n):
    magnitude = abs(v) ** (1 / n)
    return np.select([n == 0, n % 2 == 1, v < 0], [np.inf, np.copysign(magnitude, v), np.nan], magnitude)


def fuse_multiply_add(a, b, c):
    """The exact product of finite factors is finite, even where `a * b` overflows."""
    return np.where(np.isfinite(a) & np.isfinite(b) & np.isinf(c), c, a * b + c)


def compute_logb(v):
    return np.floor(np.log2(abs(v)))


def compute_norm(v):
    return np.sqrt(compute_dot(v, v))


def compute_dot(a, b):
    return (a * b).sum(axis=1, keepdims=True)


def sum_cross_terms(a, b, sign):
    terms = a[:, [1, 2, 0]] * b[:, [2, 0, 1]] + sign * a[:, [2, 0, 1]] * b[:, [1, 2, 0]]
    return np.pad(terms, [(0, 0), (0, a.shape[1] - 3)])


def is_in_safe_range(*arguments):
    """Whether no square or product of the arguments can overflow or underflow."""
    magnitudes = abs(np.hstack(arguments))
    return ((magnitudes == 0) | ((magnitudes > 1e-11) & (magnitudes < 1e15))).all(axis=1, keepdims=True)


def is_finite(v):
    return np.isfinite(v).all(axis=1, keepdims=True)


def clamp_values(v, low, high):
    return np.fmin(np.fmax(v, low), high)


@functools.cache
def get_float_references(dtype):
    """By name, for arguments that are exactly of this type."""
    below_one = float(np.nextafter(dtype(1), dtype(0)))
    unsigned = {"signed_zero": False}
    unprefixed = {
        "acos": Reference(np.arccos, 4, 128),
        "acosh": Reference(np.arccosh, 4, 128),
        "acospi": Reference(lambda v: np.arccos(v) / np.pi, 5, 128),
        "asin": Reference(np.arcsin, 4, 128),
        "asinh": Reference(np.arcsinh, 4, 128),
        "asinpi": Reference(lambda v: np.arcsin(v) / np.pi, 5, 128),
        "atan": Reference(np.arctan, 5, 128),
        "atan2": Reference(np.arctan2, 6, 128),
        "atan2pi": Reference(lambda y, x: np.arctan2(y, x) / np.pi, 6, 128),
        "atanh": Reference(np.arctanh, 5, 128),
        "atanpi": Reference(lambda v: np.arctan(v) / np.pi, 5, 128),
        "cbrt": Reference(np.cbrt, 2, 128),
        "ceil": Reference(np.ceil),
        "clamp": Reference(clamp_values, **unsigned),
        "copysign": Reference(np.copysign, valid=lambda _, sign: ~np.isnan(sign)),
        "cos": Reference(np.cos, 4, 128),
        "cosh": Reference(np.cosh, 4, 128),
        "cospi": Reference(compute_cospi, 4, 128),
        "degrees": Reference(np.degrees, 3, 3),
        "erf": Reference(np.vectorize(math.erf), 16, 128),
        "erfc": Reference(np.vectorize(math.erfc), 16, 128),
        "exp": Reference(np.exp, 3, 16),
        "exp10": Reference(lambda v: 10**v, 3, 32),
        "exp2": Reference(np.exp2, 3, 16),
        "expm1": Reference(np.expm1, 3, 16),
        "fabs": Reference(np.abs),
        "fdim": Reference(lambda a, b: np.where(a <= b, 0, a - b), 1, 1),
        "floor": Reference(np.floor),
        "fma": Reference(fuse_multiply_add, 1, 1),
        "fmax": Reference(np.fmax, **unsigned),
        "fmin": Reference(np.fmin, **unsigned),
        "fmod": Reference(np.fmod),
        "fract": Reference(lambda v: np.minimum(v - np.floor(v), below_one), 1, 1, stored=np.floor),
        "frexp": Reference(lambda v: np.frexp(v)[0], stored=lambda v: np.frexp(v)[1] * np.isfinite(v)),
        "hypot": Reference(np.hypot, 4, 4),
        "ilogb": Reference(
            lambda v: np.nan_to_num(compute_logb(v), nan=INT_MAX, posinf=INT_MAX, neginf=INT_MIN)
        ),
        "ldexp": Reference(lambda v, n: v * 2 ** np.clip(n, -500, 500), 1, 1),
        "lgamma": Reference(compute_lgamma, 16, 128, stored=compute_gamma_sign),
        "log": Reference(np.log, 3, 16),
        "log10": Reference(np.log10, 3, 16),
        "log1p": Reference(np.log1p, 2, 16),
        "log2": Reference(np.log2, 3, 128),
        "logb": Reference(compute_logb),
        "max": Reference(np.fmax, **unsigned),
        "min": Reference(np.fmin, **unsigned),
        "modf": Reference(lambda v: np.modf(v)[0], stored=np.trunc),
        "nan": Reference(lambda v: v * np.nan),
        "nan_half": Reference(lambda: np.nan),
        "nextafter": Reference(lambda a, b: np.where(a == b, b, np.nextafter(dtype(a), dtype(b)))),
        "pow": Reference(np.power, 16, 128),
        "pown": Reference(np.power, 16, 128),
        "powr": Reference(np.power, 16, 128),
        "radians": Reference(np.radians, 3, 3),
        "remainder": Reference(compute_remainder),
        "remquo": Reference(compute_remainder, stored=compute_quotient_bits),
        "rint": Reference(np.rint),
        "rootn": Reference(compute_rootn, 16, 16),
        "round": Reference(lambda v: np.trunc(v + np.copysign(0.5, v))),
        "rsqrt": Reference(lambda v: 1 / np.sqrt(v), 2, 2),
        "sign": Reference(lambda v: np.where(v == 0, v, np.sign(v))),
        "sin": Reference(np.sin, 4, 128),
        "sincos": Reference(np.sin, 4, 128, stored=np.cos),
        "sinh": Reference(np.sinh, 4, 128),
        "sinpi": Reference(compute_sinpi, 4, 128),
        "sqrt": Reference(np.sqrt, 3, 3),
        "step": Reference(lambda edge, v: np.where(v < edge, 0.0, 1.0)),
        "tan": Reference(np.tan, 5, 128),
        "tanh": Reference(np.tanh, 5, 128),
        "tanpi": Reference(lambda v: compute_sinpi(v) / compute_cospi(v), 4, 128),
        "tgamma": Reference(compute_tgamma, 16, 128),
        "trunc": Reference(np.trunc),
    }
    # Android allows these one ULP for each operation of their formulas, which adds up to more than this.
    sums = {"valid": is_in_safe_range, "signed_zero": False}
    unprefixed |= {
        "mad": Reference(lambda a, b, c: a * b + c, 2, 2, unit=lambda a, b, c: abs(a * b) + abs(c), **sums),
        "mix": Reference(
            lambda a, b, t: a + (b - a) * t, 3, 3, unit=lambda a, b, t: abs(a) + abs((b - a) * t), **sums
        ),
        "dot": Reference(compute_dot, 4, 4, unit=lambda a, b: compute_dot(abs(a), abs(b)), **sums),
        "cross": Reference(
            lambda a, b: sum_cross_terms(a, b, -1),
            2,
            2,
            unit=lambda a, b: sum_cross_terms(abs(a), abs(b), 1),
            **sums,
        ),
        "length": Reference(compute_norm, 2, 2),
        "distance": Reference(lambda a, b: compute_norm(a - b), 3, 3),
        "normalize": Reference(
            lambda v: np.where(compute_norm(v) == 0, v, v / compute_norm(v)), 4, 4, valid=is_finite
        ),
    }
    # These two exist only with a prefix.
    unprefixed |= {"recip": Reference(np.reciprocal, 1, 1), "divide": Reference(np.divide, 1, 1)}

    domains = {
        "exp": lambda v: abs(v) <= 86,
        "exp2": lambda v: abs(v) <= 125,
        "exp10": lambda v: abs(v) <= 37,
        "powr": lambda x, y: (
            ~np.signbit(x) & (x <= 256) & (abs(y) <= 15) & ((x == 0) | is_in_safe_range(x**y))
        ),
        **dict.fromkeys(["hypot", "length", "distance", "normalize"], is_in_safe_range),
    }
    table = unprefixed | {"rsFrac": unprefixed["fract"]}
    for name, reference in unprefixed.items():
        approximate = reference._replace(valid=domains.get(name))
        if dtype is np.float32:
            approximate = approximate._replace(full=8192, relaxed=8192)
        table |= {prefix + name: approximate for prefix in ("native_", "half_", "fast_")}
    return table


def get_integer_references(dtype):
    """By name. They take and return arrays of this type, or of its unsigned form."""
    bits = 8 * np.dtype(dtype).itemsize
    return {
        "abs": np.vectorize(lambda v: abs(int(v))),
        "clz": np.vectorize(lambda v: bits - (int(v) % 2**bits).bit_length()),
        "min": np.minimum,
        "max": np.maximum,
        "clamp": clamp_values,
        "rsClamp": clamp_values,
    }
