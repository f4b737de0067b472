"""Runs many overloads of the builtins in one kernel, and measures their errors against the references.

Row y of the launch calls overload y. Arguments and results are passed as double4, or as long4 if all
are integers, which is lossless.
"""

import re
from typing import NamedTuple

import numpy as np
from library import arguments, references

import rsfront
from rsfront.language import builtins

DTYPES = {
    "half": np.float16,
    "float": np.float32,
    "double": np.float64,
    "char": np.int8,
    "uchar": np.uint8,
    "short": np.int16,
    "ushort": np.uint16,
    "int": np.int32,
    "uint": np.uint32,
    "long": np.int64,
    "ulong": np.uint64,
}
BATCH_SIZE = 64
SWIZZLES = {1: "x", 2: "xy", 3: "xyz", 4: "xyzw"}


class ValueType(NamedTuple):
    lane: str
    width: int

    @classmethod
    def parse(cls, spelling):
        lane, width = re.match(r"([a-z]+)(\d?)", spelling).groups()
        return cls(lane, int(width or 1))


class OverloadCall(NamedTuple):
    """One output of an overload: its result, or what it writes through its pointer."""

    overload: builtins.BuiltinOverload
    stored: bool

    def __str__(self):
        return f"{self.overload}{', through the pointer' if self.stored else ''}"

    @property
    def name(self):
        return self.overload.name

    @property
    def inputs(self):
        return [ValueType.parse(parameter) for parameter in self.overload.parameters if "*" not in parameter]

    @property
    def output(self):
        return ValueType.parse(self.overload.parameters[-1] if self.stored else self.overload.result)

    @property
    def precision(self):
        """The floating-point type that it computes in, if any."""
        lanes = {value_type.lane for value_type in [*self.inputs, self.output]}
        return next(iter(lanes & {"half", "float", "double"}), None)

    @property
    def is_distinct(self):
        """Whether it is more than a scalar overload applied to each lane."""
        return self.output.width == 1 or self.overload.group == "vector_math"

    @property
    def reference(self):
        return references.get_float_references(DTYPES[self.precision])[self.name]


def list_android_calls():
    """Lists the calls of Android's overloads."""
    return list_calls(
        overload for group in ("math", "vector_math") for overload in builtins.list_all_overloads(group)
    )


def list_double_calls():
    return list_calls(builtins.list_double_math_overloads())


def list_calls(overloads):
    unique = {
        (overload.name, overload.parameters): overload for overload in overloads if overload.name != "rsRand"
    }
    calls = [OverloadCall(overload, False) for overload in unique.values()]
    return calls + [
        OverloadCall(overload, True) for overload in unique.values() if "*" in "".join(overload.parameters)
    ]


def split_into_batches(calls):
    """Sorts by name, so that each batch parses few library files."""
    calls = sorted(calls, key=lambda call: call.name.removeprefix("native_"))
    return [calls[start : start + BATCH_SIZE] for start in range(0, len(calls), BATCH_SIZE)]


def format_case(call, carrier):
    values = [
        f"{name}_{parameter.lane}.{SWIZZLES[parameter.width]}" for name, parameter in zip("abc", call.inputs)
    ]
    pointers = [parameter.rstrip("* ") for parameter in call.overload.parameters if "*" in parameter]
    declaration = "".join(f"{parameter} stored; " for parameter in pointers)
    value = f"{call.name}({', '.join(values + ['&stored'] * len(pointers))})"
    if call.stored:
        value = f"({value}, stored)"
    width = call.output.width
    if width > 1:
        value = f"convert_{carrier}{width}({value})"
    return f"{{ {declaration}out.{SWIZZLES[width]} = {value}; break; }}"


def generate_source(calls, carrier, relaxed):
    used = sorted({(name, parameter.lane) for call in calls for name, parameter in zip("abc", call.inputs)})
    return "\n".join(
        [
            "#pragma version(1)",
            f"#pragma rs_fp_{'relaxed' if relaxed else 'full'}",
            f"{carrier}4 RS_KERNEL apply({carrier}4 a, {carrier}4 b, {carrier}4 c, uint32_t y) {{",
            *(f"    {lane}4 {name}_{lane} = convert_{lane}4({name});" for name, lane in used),
            f"    {carrier}4 out = 0;",
            "    switch (y) {",
            *(f"    case {row}: {format_case(call, carrier)}" for row, call in enumerate(calls)),
            "    }",
            "    return out;",
            "}",
        ]
    )


class Batch:
    """Calls that are all of integers, or all of floats, compiled together."""

    def __init__(self, calls, path, device, relaxed=False):
        self.calls = calls
        carrier, self.dtype = ("double", np.float64) if calls[0].precision else ("long", np.int64)
        path.write_text(generate_source(calls, carrier, relaxed))
        self.script = rsfront.load(path, device=device)

    def run(self, count, seed=0):
        """For each call, its arguments and its output, as arrays of shape (count, width)."""
        operands = np.zeros((3, len(self.calls), count, 4), self.dtype)
        for row, call in enumerate(self.calls):
            dtypes = tuple(DTYPES[parameter.lane] for parameter in call.inputs)
            for index, column in enumerate(arguments.draw_arguments(seed, dtypes, count, "pow" in call.name)):
                operands[index, row] = column
        results = self.script.apply(*operands)
        for row, call in enumerate(self.calls):
            inputs = [
                operands[index, row, :, : parameter.width] for index, parameter in enumerate(call.inputs)
            ]
            yield call, inputs, results[row, :, : call.output.width]


def get_error_limit(call, relaxed):
    if call.output.lane == "int":
        return 0
    return call.reference.relaxed if relaxed else call.reference.full


@np.errstate(all="ignore")
def measure_errors(call, inputs, actual):
    """In ULP, for each lane. A wrong NaN, infinity or sign of zero is an infinite error."""
    reference = call.reference
    masked = (reference.stored if call.stored else reference.value)(*inputs)
    exact = np.broadcast_to(np.ma.getdata(masked), actual.shape).astype(float)
    if call.output.lane == "int":
        error = abs(actual - exact)
    else:
        dtype = DTYPES[call.precision]
        info, nearest = np.finfo(dtype), exact.astype(dtype)
        magnitude = abs(reference.unit(*inputs) if reference.unit else exact).clip(info.tiny, info.max)
        ulp = np.ldexp(float(info.eps), np.frexp(magnitude)[1] - 1)
        # An overflow counts as the first power of two that is out of range.
        overflow_value = 2.0**info.maxexp
        error = (
            abs(actual.clip(-overflow_value, overflow_value) - exact.clip(-overflow_value, overflow_value))
            / ulp
        )
        error[np.isinf(exact) & (actual != exact)] = np.inf
        error[np.isinf(nearest) & (actual == nearest)] = 0
        error[np.isnan(actual) | np.isnan(exact)] = np.inf
        error[np.isnan(actual) & np.isnan(exact)] = 0
        if reference.signed_zero:
            error[(exact == 0) & ((actual != 0) | (np.signbit(actual) != np.signbit(exact)))] = np.inf
    is_specified = ~np.ma.getmaskarray(masked) & (reference.valid(*inputs) if reference.valid else True)
    return np.where(is_specified, error, 0)
