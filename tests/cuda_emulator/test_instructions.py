"""Single PTX instructions on edge values, against Python's integers, exact fractions and NumPy."""

import itertools
import math
import operator
from fractions import Fraction

import numpy as np
import pytest
from cuda_emulator.harness import load_cuda_source, run_kernel

INTEGERS = ["s16", "u16", "s32", "u32", "s64", "u64"]
FLOATS = ["f16", "f32", "f64"]
CONSTRAINTS = {1: "h", 2: "h", 4: "r", 8: "l"}
REGISTERS = {1: "unsigned short", 2: "unsigned short", 4: "unsigned", 8: "unsigned long long"}
INTEGER_ROUNDINGS = {"rni": np.rint, "rzi": np.trunc, "rmi": np.floor, "rpi": np.ceil}


def get_dtype(name):
    return np.dtype({"s": "i", "u": "u", "f": "f"}[name[0]] + str(int(name[1:]) // 8))


def wrap_integers(values, name):
    return np.array([int(value) % 2**64 for value in values], np.uint64).astype(get_dtype(name))


def make_samples(name):
    rng = np.random.default_rng(7)
    if name[0] != "f":
        top = 2 ** (int(name[1:]) - 1)
        edges = [0, 1, 2, 7, 31, 32, 33, 64, 200, -1, -2, -129, top, top - 1]
        return wrap_integers([*edges, *rng.integers(0, 2**63, 4)], name)
    limits = np.finfo(get_dtype(name))
    sizes = [0, 0.1, 0.5, 1, 1.5, 2.5, 1 / 3, 300.7, 2**31, 2**63, 2**64, np.inf]
    sizes += [limits.max, limits.smallest_normal, limits.smallest_subnormal]
    with np.errstate(over="ignore"):
        return np.array([np.nan, *sizes, *(-size for size in sizes)]).astype(get_dtype(name))


def check_instruction(gpu, text, result, inputs, compute_expected):
    """Run `text`, where %0 is the result and %1... are the inputs, on every combination of samples.

    An input is a type's name, or a name and its values. A model that gives None accepts any result.
    """
    pairs = [(item, make_samples(item)) if isinstance(item, str) else item for item in inputs]
    rows = list(itertools.product(*(np.array(values, get_dtype(name)) for name, values in pairs)))
    columns = [np.array(column) for column in zip(*rows)]
    actual = np.zeros(len(rows), get_dtype(result))
    if "%" not in text:
        text += " " + ", ".join(f"%{i}" for i in range(len(inputs) + 1)) + ";"
    sizes = [array.itemsize for array in (actual, *columns)]
    memory = [REGISTERS[size] if size > 1 else "unsigned char" for size in sizes]
    operands = [f'"{CONSTRAINTS[size]}"(({REGISTERS[size]})p{i}[i])' for i, size in enumerate(sizes)]
    source = f"""extern "C" __global__ void k({"".join(f"{c} *p{i}, " for i, c in enumerate(memory))}int n) {{
        int i = blockIdx.x * blockDim.x + threadIdx.x;
        if (i >= n) return;
        {REGISTERS[sizes[0]]} r;
        asm("{text}" : "={CONSTRAINTS[sizes[0]]}"(r) : {", ".join(operands[1:])});
        p0[i] = r;
    }}"""
    kernel = load_cuda_source(gpu, source).get_function("k")
    run_kernel(kernel, actual, *columns, np.int32(len(rows)), grid=(len(rows) // 100 + 1,), block=(100,))

    with np.errstate(all="ignore"):
        expected = [compute_expected(*(x if x.dtype.kind == "f" else int(x) for x in row)) for row in rows]
        checked_indices = [i for i, value in enumerate(expected) if value is not None]
        expected = [expected[i] for i in checked_indices]
        expected = np.array(expected, actual.dtype) if result[0] == "f" else wrap_integers(expected, result)
    actual = actual[checked_indices]
    bits = f"u{actual.itemsize}"
    mismatches = np.flatnonzero(
        (actual.view(bits) != expected.view(bits)) & ~(np.isnan(actual) & np.isnan(expected))
    )
    assert checked_indices
    assert not [(rows[checked_indices[i]], actual[i], expected[i]) for i in mismatches[:5]], text


def clamp_to_type(value, name):
    limits = np.iinfo(get_dtype(name))
    return min(max(value, limits.min), limits.max)


def extract_field(value, position, length, signed):
    bits = value >> position & (1 << length) - 1
    return bits - (bits >> length - 1 << length) if signed and length else bits


def round_directed(exact, name, mode):
    """The neighbour of an exact non-zero number that a directed rounding picks."""
    kind = get_dtype(name).type
    largest = Fraction(float(np.finfo(kind).max))
    up = mode == "rp" or (mode == "rz" and exact < 0)
    near = kind(float(min(max(exact, -largest), largest)))
    if (Fraction(float(near)) < exact) if up else (Fraction(float(near)) > exact):
        return np.nextafter(near, kind(np.inf if up else -np.inf))
    return near


@pytest.mark.parametrize("type_name", INTEGERS)
def test_integer_arithmetic(cuda, type_name):
    bits = int(type_name[1:])

    def divide_truncating(a, b):
        return None if b == 0 or (b == -1 and a == -(2 ** (bits - 1))) else math.trunc(Fraction(a, b))

    binary = {
        "add": operator.add,
        "sub": operator.sub,
        "mul.lo": operator.mul,
        "mul.hi": lambda a, b: a * b >> bits,
        "min": min,
        "max": max,
        "div": divide_truncating,
        "rem": lambda a, b: a % b if a >= 0 and b > 0 else None,
    }
    for name, compute_expected in binary.items():
        check_instruction(cuda, f"{name}.{type_name}", type_name, [type_name, type_name], compute_expected)
    check_instruction(
        cuda,
        f"mad.hi.{type_name}",
        type_name,
        [type_name, type_name, type_name],
        lambda a, b, c: (a * b >> bits) + c,
    )
    check_instruction(
        cuda, f"sad.{type_name}", type_name, [type_name, type_name, type_name], lambda a, b, c: abs(a - b) + c
    )
    check_instruction(cuda, f"shr.{type_name}", type_name, [type_name, "u32"], lambda a, n: a >> min(n, 64))
    check_instruction(cuda, f"shl.b{bits}", type_name, [type_name, "u32"], lambda a, n: a << min(n, 64))
    if bits < 64:
        wide = f"{type_name[0]}{2 * bits}"
        check_instruction(
            cuda, f"mad.wide.{type_name}", wide, [type_name, type_name, wide], lambda a, b, c: a * b + c
        )


@pytest.mark.parametrize("type_name", INTEGERS[2:])
def test_bit_fields(cuda, type_name):
    bits, signed = int(type_name[1:]), type_name[0] == "s"
    positions = ("u32", [0, 1, 5, 16, 31, 32])

    def insert_field(a, b, position, length):
        mask = (1 << length) - 1 << position
        return b & ~mask | a << position & mask

    check_instruction(
        cuda,
        f"bfe.{type_name}",
        type_name,
        [type_name, positions, positions],
        lambda a, p, n: extract_field(a, p, n, signed),
    )
    check_instruction(cuda, f"bfind.{type_name}", "u32", [type_name], lambda a: max(a, ~a).bit_length() - 1)
    if not signed:
        check_instruction(
            cuda, f"bfi.b{bits}", type_name, [type_name, type_name, positions, positions], insert_field
        )
        check_instruction(
            cuda, f"brev.b{bits}", type_name, [type_name], lambda a: int(f"{a:0{bits}b}"[::-1], 2)
        )
        check_instruction(cuda, f"popc.b{bits}", "u32", [type_name], int.bit_count)
        check_instruction(cuda, f"clz.b{bits}", "u32", [type_name], lambda a: bits - a.bit_length())
        check_instruction(
            cuda,
            f"bfind.shiftamt.{type_name}",
            "u32",
            [type_name],
            lambda a: bits - a.bit_length() if a else -1,
        )


def permute_bytes(a, b, selectors):
    source = (b << 32 | a).to_bytes(8, "little")
    picks = [selectors >> 4 * i & 15 for i in range(4)]
    return int.from_bytes(bytes(255 * (source[s - 8] >> 7) if s > 7 else source[s] for s in picks), "little")


def compute_dot_product(a, b, width, first, a_signed):
    pairs = range(32 // width)
    return sum(
        extract_field(a, width * i, width, a_signed) * extract_field(b, 8 * (first + i), 8, False)
        for i in pairs
    )


WORDS = ["u32"] * 3
INSTRUCTIONS_32_BIT = [
    ("add.sat.s32", ["s32"] * 2, lambda a, b: clamp_to_type(a + b, "s32")),
    ("sub.sat.s32", ["s32"] * 2, lambda a, b: clamp_to_type(a - b, "s32")),
    ("abs.s32", ["s32"], abs),
    ("mul24.lo.s32", ["s32"] * 2, lambda a, b: extract_field(a, 0, 24, True) * extract_field(b, 0, 24, True)),
    ("mul24.hi.u32", WORDS[:2], lambda a, b: a % 2**24 * (b % 2**24) >> 16),
    ("dp4a.s32.u32", WORDS, lambda a, b, c: c + compute_dot_product(a, b, 8, 0, True)),
    ("dp2a.hi.u32.u32", WORDS, lambda a, b, c: c + compute_dot_product(a, b, 16, 2, False)),
    (
        "vabsdiff4.u32.u32.u32.add",
        WORDS,
        lambda a, b, c: c + sum(abs(x - y) for x, y in zip(a.to_bytes(4), b.to_bytes(4))),
    ),
    ("lop3.b32 %0, %1, %2, %3, 0xca;", WORDS, lambda a, b, c: a & b | ~a & c),
    ("shf.l.wrap.b32", WORDS, lambda a, b, n: (b << 32 | a) << n % 32 >> 32),
    ("shf.r.clamp.b32", WORDS, lambda a, b, n: (b << 32 | a) >> min(n, 32)),
    ("prmt.b32", WORDS, permute_bytes),
    ("prmt.b32.f4e", WORDS, lambda a, b, c: (b << 32 | a) >> 8 * (c % 4)),
    ("slct.u32.s32", ["u32", "u32", "s32"], lambda a, b, c: a if c >= 0 else b),
    ("set.lt.u32.s32", ["s32"] * 2, lambda a, b: -(a < b)),
    (
        "cvt.pack.sat.u8.s32.b32",
        ["s32"] * 3,
        lambda a, b, c: c << 16 | clamp_to_type(a, "u8") << 8 | clamp_to_type(b, "u8"),
    ),
    (
        "{.reg .pred c, p, q; setp.ne.u32 c, %3, 0; setp.lo.and.u32 p|q, %1, %2, !c;"
        " selp.u32 %0, 1, 0, p; @q add.u32 %0, %0, 2;}",
        WORDS,
        lambda a, b, c: 0 if c else 1 if a < b else 2,
    ),
]


@pytest.mark.parametrize(
    ("text", "inputs", "compute_expected"), INSTRUCTIONS_32_BIT, ids=[c[0][:20] for c in INSTRUCTIONS_32_BIT]
)
def test_32_bit_instructions(cuda, text, inputs, compute_expected):
    check_instruction(cuda, text, "u32", inputs, compute_expected)


@pytest.mark.parametrize(("name", "compute_expected"), [("add", operator.add), ("sub", operator.sub)])
def test_carry_chains(cuda, name, compute_expected):
    text = (
        "{.reg .b32 a, b, c, d; mov.b64 {a, b}, %1; mov.b64 {c, d}, %2;"
        f" {name}.cc.u32 a, a, c; {name}c.u32 b, b, d; mov.b64 %0, {{a, b}};}}"
    )
    check_instruction(cuda, text, "u64", ["u64", "u64"], compute_expected)


def make_min_max_model(choose):
    def compute_expected(*values):
        numbers = [x for x in values if x == x]
        return choose(numbers, key=lambda x: (x, not np.signbit(x)), default=np.nan)

    return compute_expected


@pytest.mark.parametrize("type_name", FLOATS)
def test_float_arithmetic(cuda, type_name):
    for name, compute_expected in {"add": operator.add, "sub": operator.sub, "mul": operator.mul}.items():
        check_instruction(cuda, f"{name}.rn.{type_name}", type_name, [type_name, type_name], compute_expected)
    if type_name != "f16" or cuda.arch != "sm_75":
        check_instruction(
            cuda, f"min.{type_name}", type_name, [type_name, type_name], make_min_max_model(min)
        )
        check_instruction(
            cuda, f"max.{type_name}", type_name, [type_name, type_name], make_min_max_model(max)
        )
    if type_name != "f16":
        check_instruction(cuda, f"div.rn.{type_name}", type_name, [type_name, type_name], operator.truediv)
        check_instruction(cuda, f"sqrt.rn.{type_name}", type_name, [type_name], np.sqrt)
        check_instruction(
            cuda, f"copysign.{type_name}", type_name, [type_name, type_name], lambda a, b: np.copysign(b, a)
        )
    relations = {"lt": operator.lt, "ne": lambda a, b: a < b or a > b, "geu": lambda a, b: not a < b}
    for name, compute_expected in relations.items():
        text = f"{{.reg .pred p; setp.{name}.{type_name} p, %1, %2; selp.u32 %0, 1, 0, p;}}"
        check_instruction(cuda, text, "u32", [type_name, type_name], compute_expected)


def test_flushing_and_saturation(cuda):
    def flush_subnormal(x):
        return x * np.float32(0) if abs(x) < 2.0**-126 else x

    check_instruction(
        cuda,
        "add.ftz.f32",
        "f32",
        ["f32"] * 2,
        lambda a, b: flush_subnormal(flush_subnormal(a) + flush_subnormal(b)),
    )
    check_instruction(cuda, "mul.sat.f32", "f32", ["f32"] * 2, lambda a, b: min(a * b, 1) if a * b > 0 else 0)


def test_packed_half_addition(cuda):
    def compute_expected(a, b):
        total = np.array([a], "u4").view("f2") + np.array([b], "u4").view("f2")
        return None if np.isnan(total).any() else total.view("u4")[0]

    check_instruction(cuda, "add.rn.f16x2", "u32", WORDS[:2], compute_expected)


def test_conversion_to_bfloat16(cuda):
    if cuda.arch == "sm_75":
        pytest.skip("bfloat16 came with sm_80")

    def to_bfloat16_bits(x):
        bits = int(x.view(np.uint32))
        return 0x7FFF if np.isnan(x) else round(Fraction(bits, 2**16))

    check_instruction(cuda, "cvt.rn.bf16.f32", "u16", ["f32"], to_bfloat16_bits)


@pytest.mark.parametrize("mode", ["rz", "rm", "rp"])
def test_directed_rounding(cuda, mode):
    def make_exact_model(function, name):
        def compute_expected(*values):
            if not all(map(math.isfinite, values)):
                return None
            exact = function(*(Fraction(x if isinstance(x, int) else float(x)) for x in values))
            return round_directed(exact, name, mode) if exact else None

        return compute_expected

    for type_name in FLOATS[1:]:
        check_instruction(
            cuda,
            f"add.{mode}.{type_name}",
            type_name,
            [type_name, type_name],
            make_exact_model(operator.add, type_name),
        )
        check_instruction(
            cuda,
            f"fma.{mode}.{type_name}",
            type_name,
            [type_name, type_name, (type_name, [0.1, -1])],
            make_exact_model(lambda a, b, c: a * b + c, type_name),
        )
    for to, source in [("f32", "f64"), ("f16", "f32"), ("f32", "s32"), ("f32", "u64"), ("f64", "s64")]:
        check_instruction(cuda, f"cvt.{mode}.{to}.{source}", to, [source], make_exact_model(operator.pos, to))


@pytest.mark.parametrize("source", FLOATS)
def test_conversions_from_floats(cuda, source):
    def to_integer(x, to, round_to_integer):
        if np.isnan(x):
            return 1 << int(to[1:]) - 1 if "64" in source + to else 0
        return clamp_to_type(int(round_to_integer(x)) if np.isfinite(x) else float(x), to)

    for to, (mode, round_to_integer) in zip(
        ["s32", "u32", "s64", "u64", "u8", "s16"], itertools.cycle(INTEGER_ROUNDINGS.items())
    ):
        check_instruction(
            cuda,
            f"cvt.{mode}.{to}.{source}",
            to,
            [source],
            lambda x, target=to, w=round_to_integer: to_integer(x, target, w),
        )
    for mode, round_to_integer in INTEGER_ROUNDINGS.items():
        check_instruction(cuda, f"cvt.{mode}.{source}.{source}", source, [source], round_to_integer)
    for to in set(FLOATS) - {source}:
        check_instruction(cuda, f"cvt{'.rn' * (to < source)}.{to}.{source}", to, [source], get_dtype(to).type)


@pytest.mark.parametrize("source", ["s8", "u16", "s32", "u32", "s64", "u64"])
def test_conversions_from_integers(cuda, source):
    for to in ["u8", "s16", "u32", "s64"]:
        check_instruction(cuda, f"cvt.{to}.{source}", to, [source], int)
        if not np.can_cast(get_dtype(source), get_dtype(to)):
            check_instruction(
                cuda, f"cvt.sat.{to}.{source}", to, [source], lambda x, to=to: clamp_to_type(x, to)
            )
    for to in FLOATS:
        check_instruction(
            cuda,
            f"cvt.rn.{to}.{source}",
            to,
            [source],
            lambda x, to=to: get_dtype(source).type(x).astype(get_dtype(to)),
        )
