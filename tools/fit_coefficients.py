"""Derive the math library's constants and polynomials, and print them as macros.

    python tools/fit_coefficients.py float > rsfront/library/coefficients.rsh
    python tools/fit_coefficients.py double > rsfront/library/double_coefficients.rsh

Each float polynomial is a minimax fit, computed by Lawson's iteratively reweighted least squares.
Each double polynomial is a near-minimax least-squares fit at Chebyshev nodes in 400-bit arithmetic.
Coefficients are rounded one at a time, and the later ones are refitted to compensate.
"""

import argparse
import textwrap
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

import mpmath as mp
import numpy as np

Function = Callable[[mp.mpf], mp.mpf]

mp.mp.prec = 400
FLOAT_POINT_COUNT = 600
LAWSON_ITERATIONS = 300
DOUBLE_POINT_COUNT = 200


@dataclass(frozen=True)
class PolynomialFit:
    """A polynomial P to find, such that `exact(x)` approximates `lead(x) + x**power * P(x**stride)`."""

    name: str
    formula: str
    exact: Function
    interval: tuple[float, float]
    terms: int
    lead: Function = lambda x: 0
    power: int = 0
    stride: int = 1
    unit: Function | None = None  # The error is relative to this; by default, to `exact`.
    pin: float | None = None  # An argument at which the result must be correctly rounded.


def fit_odd(name: str, exact: Function, end: float, terms: int, pin: float | None = None) -> PolynomialFit:
    formula = f"{name.removesuffix('_ROUGH').removesuffix('_RELAXED').lower()}(x) = x + x^3 P(x^2)"
    return PolynomialFit(name, formula, exact, (0, end), terms, lambda x: x, 3, 2, pin=pin)


def fit_exponential(name: str, base: str, terms: int) -> PolynomialFit:
    rate = mp.mpf(1) if base == "e" else mp.log(int(base))
    end = float(0.5001 * mp.ln2 / rate)
    formula = f"{base}^x = 1 + x P(x)"
    return PolynomialFit(name, formula, lambda x: mp.exp(rate * x), (-end, end), terms, lambda x: 1, 1)


def fit_logarithm(name: str, base: int, terms: int) -> PolynomialFit:
    formula = f"log{base}(1 + x) = x P(x)"
    return PolynomialFit(name, formula, lambda x: mp.log(1 + x, base), MANTISSA_INTERVAL, terms, power=1)


def scale_erfc_for_float(u: mp.mpf) -> mp.mpf:
    v = 2 * u / (1 - u)
    return mp.erfc(v) * mp.exp(v * v) / (1 - u)


MANTISSA_INTERVAL = (0.5**0.5 - 1, 2**0.5 - 1)
HALF_LN2 = 0.3467  # Just over ln(2) / 2.
HALF_PI = float(np.float32(np.pi / 2))

FITS = [
    fit_exponential("EXP", "e", 5),
    fit_exponential("EXP2", "2", 5),
    fit_exponential("EXP2_ROUGH", "2", 3),
    fit_exponential("EXP10", "10", 6),
    PolynomialFit("EXPM1", "e^x - 1 = x + x^2 P(x)", mp.expm1, (-HALF_LN2, HALF_LN2), 5, lambda x: x, 2),
    PolynomialFit("COSH", "cosh(x) = 1 + x^2 P(x^2)", mp.cosh, (0, HALF_LN2), 3, lambda x: 1, 2, 2),
    fit_odd("SINH", mp.sinh, HALF_LN2, 2),
    fit_odd("TANH", mp.tanh, HALF_LN2 / 2, 2),
    PolynomialFit("LOG", "ln(1 + x) = x + x^2 P(x)", mp.log1p, MANTISSA_INTERVAL, 8, lambda x: x, 2),
    fit_logarithm("LOG2", 2, 9),
    fit_logarithm("LOG2_RELAXED", 2, 8),
    fit_logarithm("LOG2_ROUGH", 2, 5),
    fit_logarithm("LOG10", 10, 9),
    PolynomialFit(
        "LOG2_RATIO",
        "log2((1 + x) / (1 - x)) = 2x / ln(2) + x^3 P(x^2)",
        lambda x: 2 * mp.atanh(x) / mp.ln2,
        (0, 0.1716),
        3,
        lambda x: 2 * x / mp.ln2,
        3,
        2,
    ),
    # These intervals exceed pi/2 and pi/4 by the error of the argument reduction.
    fit_odd("SIN", mp.sin, 1.6, 4, pin=HALF_PI),
    fit_odd("TAN", mp.tan, 0.8, 6, pin=HALF_PI / 2),
    fit_odd("ASIN", mp.asin, 0.5, 5),
    fit_odd("ATAN", mp.atan, 1, 7, pin=1),
    fit_odd("ATAN_RELAXED", mp.atan, 1, 5, pin=1),
    fit_odd("ATAN_ROUGH", mp.atan, 1, 3, pin=1),
    PolynomialFit("ERF", "erf(x) = x P(x^2)", mp.erf, (0, 1), 6, power=1, stride=2),
    PolynomialFit(
        "ERF_TAIL",
        "log2(erfc(x)) = P(x), as erf needs it",
        lambda x: mp.log(mp.erfc(x), 2),
        (1, 4),
        6,
        unit=lambda x: mp.erf(x) / mp.erfc(x) / mp.ln2,
    ),
    PolynomialFit(
        "ERFC",
        "erfc(v) e^(v^2) / (1 - x) = 1 + x P(x), where x = v / (v + 2)",
        scale_erfc_for_float,
        (0, 0.84),
        8,
        lambda x: 1,
        1,
    ),
]


def scale_erfc_for_double(x: mp.mpf) -> mp.mpf:
    v = 4 * (1 + x) / (1 - x)
    return mp.erfc(v) * mp.exp(v * v) * (v + 4)


def compute_stirling_series(x: mp.mpf) -> mp.mpf:
    z = 1 / x
    return mp.loggamma(z) - ((z - 0.5) * mp.log(z) - z + mp.log(2 * mp.pi) / 2)


def fit_lgamma_zero(zero: int, terms: int) -> PolynomialFit:
    formula = f"lgamma({zero} + x) = x P(x)"
    return PolynomialFit(
        f"LGAMMA_NEAR_{zero}", formula, lambda x: mp.loggamma(zero + x), (-0.125, 0.125), terms, power=1
    )


# The number of terms for double, of each fit above whose formula and interval serve both types.
DOUBLE_TERMS = {
    "EXP": 11,
    "EXP2": 11,
    "EXP10": 11,
    "EXPM1": 11,
    "COSH": 5,
    "SINH": 5,
    "TANH": 6,
    "LOG": 20,
    "LOG2": 21,
    "LOG10": 21,
    "ASIN": 12,
    "ATAN": 20,
}
QUARTER_PI = 0.7855  # Just over pi / 4.

DOUBLE_FITS = [
    *(replace(fit, terms=DOUBLE_TERMS[fit.name]) for fit in FITS if fit.name in DOUBLE_TERMS),
    PolynomialFit(
        "LOG_RATIO",
        "ln((1 + x) / (1 - x)) = 2x + 2x^3 / 3 + x^5 P(x^2)",
        lambda x: 2 * mp.atanh(x),
        (0, 0.1716),
        8,
        lambda x: 2 * x + 2 * x**3 / 3,
        5,
        2,
    ),
    fit_odd("SIN", mp.sin, QUARTER_PI, 6),
    PolynomialFit("COS", "cos(x) = 1 + x^2 P(x^2)", mp.cos, (0, QUARTER_PI), 7, lambda x: 1, 2, 2),
    PolynomialFit("ERF", "erf(x) = x P(x^2)", mp.erf, (0, 0.75), 11, power=1, stride=2),
    PolynomialFit(
        "ERFC",
        "erfc(v) e^(v^2) (v + 4) = P(x), where x = (v - 4) / (v + 4)",
        scale_erfc_for_double,
        (-0.685, 0.747),
        21,
    ),
    PolynomialFit(
        "STIRLING",
        "lgamma(z) - (z - 1/2) ln(z) + z - ln(2 pi) / 2 = x P(x^2), where x = 1 / z",
        compute_stirling_series,
        (0, 0.125),
        7,
        power=1,
        stride=2,
        unit=lambda x: 1,
    ),
    fit_lgamma_zero(1, 14),
    fit_lgamma_zero(2, 11),
]

# (name, value, number of terms that it is split into)
CONSTANTS = [
    ("PI", mp.pi, 1),
    ("PI", mp.pi, 3),
    ("INVERSE_PI", 1 / mp.pi, 1),
    ("LN2", mp.ln2, 1),
    ("LN2", mp.ln2, 2),
    ("LOG2_E", 1 / mp.ln2, 1),
    ("LOG2_E", 1 / mp.ln2, 2),
    ("LOG2_10", mp.log(10, 2), 1),
    ("LOG10_2", mp.log(2, 10), 1),
    ("LOG10_2", mp.log(2, 10), 2),
    ("SQRT_HALF", mp.sqrt(0.5), 1),
]
DOUBLE_CONSTANTS = [
    *CONSTANTS,
    ("TWO_THIRDS", mp.mpf(2) / 3, 2),
    ("STIRLING_CONSTANT", mp.log(2 * mp.pi / mp.e) / 2, 2),
]
DOUBLES = [("PI", mp.pi), ("LN2", mp.ln2), ("LN_SQRT_2PI", mp.log(2 * mp.pi) / 2)]


def solve_minimax(basis: np.ndarray, target: np.ndarray) -> np.ndarray:
    weights = np.ones(len(target))
    for _ in range(LAWSON_ITERATIONS):
        root = np.sqrt(weights)
        solution = np.linalg.lstsq(basis * root[:, None], target * root)[0]
        weights *= np.abs(basis @ solution - target) + 1e-20
        weights /= weights.max()
    return solution


def fma(a: np.ndarray, b: np.ndarray, c: np.ndarray) -> np.ndarray:
    return (np.float64(a) * b + c).astype(np.float32)


def adjust_last_coefficient(fit: PolynomialFit, coefficients: list[np.float32]) -> np.float32:
    """Return an odd polynomial's last coefficient, adjusted so that the result at `fit.pin` is exact.

    If the function has a maximum there, as the sine does, no nearby argument may give a larger result.
    """
    pin = np.float32(fit.pin)
    expected = np.float32(fit.exact(mp.mpf(fit.pin)))
    is_maximum = abs(mp.diff(fit.exact, fit.pin)) < 1e-6
    radius = 8192 if is_maximum else 0
    x = pin + np.spacing(pin) * np.arange(-radius, radius + 1, dtype=np.float32)
    for ulp_offset in sorted(range(-20000, 20000), key=abs):
        value = last = coefficients[-1] + np.float32(ulp_offset) * np.spacing(coefficients[-1])
        for coefficient in reversed(coefficients[:-1]):
            value = fma(value, x * x, coefficient)
        value = fma(x * (x * x), value, x)
        if value[radius] == value.max() == expected:
            return last
    raise ValueError(f"no last coefficient of {fit.name} gives a correctly rounded result at pin={pin}")


def sample_fit(fit: PolynomialFit, point_count: int) -> tuple[np.ndarray, np.ndarray]:
    """The basis and the target at Chebyshev nodes and then at the pin, in units of the error."""
    low, high = fit.interval
    nodes = np.cos(np.pi * (np.arange(point_count) + 0.5) / point_count)
    points = [mp.mpf(x) for x in (low + high) / 2 + (high - low) / 2 * nodes]
    units = [(fit.unit or fit.exact)(x) for x in points]
    if fit.pin is not None:
        points.append(mp.mpf(fit.pin))
        units.append(fit.exact(points[-1]) / 1000)
    rows = list(zip(points, units, strict=True))
    powers = [fit.power + fit.stride * term for term in range(fit.terms)]
    basis = np.array([[x**power / unit for power in powers] for x, unit in rows])
    return basis, np.array([(fit.exact(x) - fit.lead(x)) / unit for x, unit in rows])


def solve_for_float(fit: PolynomialFit) -> tuple[list[np.float32], float]:
    """Return the coefficients, lowest degree first, and the maximum error."""
    basis, residual = (array.astype(float) for array in sample_fit(fit, FLOAT_POINT_COUNT))
    coefficients = []
    for term in range(fit.terms):
        coefficients.append(np.float32(solve_minimax(basis[:, term:], residual)[0]))
        residual -= basis[:, term] * float(coefficients[-1])
    if fit.pin is not None:
        fitted, coefficients[-1] = coefficients[-1], adjust_last_coefficient(fit, coefficients)
        residual -= basis[:, -1] * float(coefficients[-1] - fitted)
    return coefficients, float(np.abs(residual[:FLOAT_POINT_COUNT]).max())


def solve_for_double(fit: PolynomialFit) -> tuple[list[np.float64], float]:
    """As `solve_for_float`. Back-substitution refits the later coefficients after each rounding."""
    basis, target = sample_fit(fit, DOUBLE_POINT_COUNT)
    orthogonal, triangular = mp.qr(mp.matrix(basis[:, ::-1].tolist()), mode="skinny")
    residual = orthogonal.T * mp.matrix(target.tolist())
    coefficients = []
    for column in reversed(range(fit.terms)):
        coefficients.append(float(residual[column] / triangular[column, column]))
        residual -= triangular[:, column] * coefficients[-1]
    errors = basis @ np.array(coefficients, object) - target
    return list(np.float64(coefficients)), float(max(map(abs, errors[:DOUBLE_POINT_COUNT])))


def format_literal(value: np.floating) -> str:
    return f"{value!s}{'f' if isinstance(value, np.float32) else ''}"


def format_constants(constants: Sequence[tuple[str, mp.mpf, int]], dtype: type[np.floating]) -> Iterator[str]:
    yield "// NAME is the nearest value. NAME_1 + NAME_2 + ... is closer, and each part is positive."
    for name, value, parts in constants:
        residual = +value
        for index in range(1, parts + 1):
            part = dtype(residual)
            if index < parts and float(part) > residual:
                part = np.nextafter(part, dtype(0))
            residual -= float(part)
            yield f"#define {name}{f'_{index}' if parts > 1 else ''} {format_literal(part)}"
    for name, value in DOUBLES:
        yield f"#define {name}_DOUBLE {float(value)}"


def format_fraction(value: mp.mpf, word_count: int) -> list[str]:
    """The leading 64-bit words of the binary fraction `value`."""
    return [f"{int(mp.ldexp(value, 64 * (index + 1))) % 2**64:#018x}ul" for index in range(word_count)]


def format_macro(definition: str) -> str:
    return " \\\n".join(textwrap.wrap(f"#define {definition}", 98, subsequent_indent="    "))


def format_polynomials(
    fits: Sequence[PolynomialFit], solve: Callable[[PolynomialFit], tuple[Sequence[np.floating], float]]
) -> Iterator[str]:
    yield "\n// Horner's rule, lowest coefficient first. `x` must be a plain variable."
    yield "#define POLY2(x, c, last) __fma(last, x, c)"
    for terms in range(3, max(fit.terms for fit in fits) + 1):
        yield f"#define POLY{terms}(x, c, ...) __fma(POLY{terms - 1}(x, __VA_ARGS__), x, c)"
    for fit in fits:
        coefficients, error = solve(fit)
        low, high = fit.interval
        yield f"\n// {fit.formula}, on [{low:.4g}, {high:.4g}]; error {error:.1e}."
        literals = ", ".join(map(format_literal, coefficients))
        yield format_macro(f"{fit.name}_POLY(x) POLY{fit.terms}(x, {literals})")


def format_float_header() -> Iterator[str]:
    yield from format_constants(CONSTANTS, np.float32)
    yield "\n// 2^-8 / pi as a binary fraction, 64 bits at a time."
    for index, word in enumerate(format_fraction(2**-8 / mp.pi, 4)):
        yield f"#define INVERSE_PI_BITS_{index} {word}"
    yield from format_polynomials(FITS, solve_for_float)


def format_double_header() -> Iterator[str]:
    yield from format_constants(DOUBLE_CONSTANTS, np.float64)
    yield "\n// 2^-64 / (2 pi) as a binary fraction: F(index, bits) for each 64 bits."
    with mp.workprec(1400):
        words = format_fraction(2**-65 / mp.pi, 20)
    calls = " ".join(f"F({index},{word})" for index, word in enumerate(words))
    yield format_macro(f"FOR_EACH_INVERSE_TURN_WORD(F) {calls}")
    yield from format_polynomials(DOUBLE_FITS, solve_for_double)


if __name__ == "__main__":
    formatters = {"float": format_float_header, "double": format_double_header}
    parser = argparse.ArgumentParser(description="Print a header of the math library's coefficients.")
    parser.add_argument("type", choices=formatters)
    format_header = formatters[parser.parse_args().type]
    print("// Written by tools/fit_coefficients.py; do not edit.\n", *format_header(), sep="\n")
