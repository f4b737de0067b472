"""Runs a small C function for many arguments, in a kernel and in host code, against a Python formula.

Adjacent work items get different arguments, which prevents constant folding and makes the lanes diverge.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pytest

ARGUMENTS = np.arange(-9, 58, dtype=np.int32)
TEMPLATE = """
#define DIGITS(a, b, c, d) ((long)(a) + 1000 * ((long)(b) + 1000 * ((long)(c) + 1000 * (long)(d))))
#define LANES(a) DIGITS((a).x, (a).y, (a).z, (a).w)
{above}
static long f(int v) {{ {body} }}
long RS_KERNEL in_kernel(int v) {{ return f(v); }}
void on_host(rs_allocation to, int first) {{
    for (int i = 0; i < rsAllocationGetDimX(to); i++) rsSetElementAt_long(to, f(first + i), i);
}}
"""


class LanguageCase(NamedTuple):
    body: str  # of `long f(int v)`
    expected: Callable[[int], int]
    declarations: str = ""

    def assert_results(self, script, device):
        instance = script(TEMPLATE.format(above=self.declarations, body=self.body))
        expected = [wrap_signed(int(self.expected(v)), 64) for v in ARGUMENTS.tolist()]
        np.testing.assert_array_equal(instance.in_kernel(ARGUMENTS), expected)
        if device == "cpu":
            instance.on_host(actual := np.zeros(len(ARGUMENTS), np.int64), ARGUMENTS[0])
            np.testing.assert_array_equal(actual, expected)


def parametrize_cases(cases):
    return pytest.mark.parametrize("case", cases.values(), ids=cases)


def wrap_signed(number, bits):
    """Wraps `number` to a signed integer of `bits` bits."""
    return (number + 2 ** (bits - 1)) % 2**bits - 2 ** (bits - 1)


def divide_truncating(a, b):
    """C's division, which rounds toward zero."""
    return abs(a) // abs(b) * (1 if (a < 0) == (b < 0) else -1)


def pack_digits(*values):
    """The Python equivalent of the DIGITS macro."""
    return sum(int(part) * 1000**position for position, part in enumerate(values))
