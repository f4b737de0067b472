"""Generate a script and its launches from a seed."""

from dataclasses import dataclass, replace
from random import Random
from typing import Any

import numpy as np

from tools.random_programs.expressions import LOOKUP_SIZE, HelperFunction, ScopedVariable
from tools.random_programs.statements import StatementGenerator
from tools.random_programs.tree import (
    FLOAT,
    INT,
    UCHAR,
    UINT,
    TextNode,
    ValueType,
    apply_lanewise,
    indent_code,
    make_block,
    make_node,
    make_statement,
)

_WIDTHS = (48, 49, 63, 64, 65, 67, 95, 127, 128, 129, 131, 193, 257, 300)
_NARROW_WIDTHS = (1, 2, 3, 7, 15, 16, 17, 31, 33, 47)

# A theme biases the whole program, because many optimizations apply only if the entire kernel qualifies.
_SIMPLE_FACTORS = dict.fromkeys(
    (
        "_generate_array",
        "_generate_record",
        "_generate_pointer",
        "_generate_goto",
        "_generate_switch",
        "_generate_call",
        "varying",
        "@ + $0",
    ),
    0.1,
)
_THEMES = {
    "pixels": _SIMPLE_FACTORS
    | {
        "in": 8,
        "cell": 8,
        "_generate_narrow_arithmetic": 5,
        "_generate_min_max": 2,
        "_generate_blend": 2,
        "_generate_saturation": 12,
        "_generate_loop": 0.2,
        "_generate_division": 0.4,
        "array": 0.2,
    },
    "bytes": _SIMPLE_FACTORS
    | {
        "in": 30,
        "cell": 30,
        "_generate_narrow_arithmetic": 60,
        "any_value": 0.1,
        "@": 4,
        "clamp": 3,
        "fixed": 3,
    },
    "colors": _SIMPLE_FACTORS
    | {
        "in": 8,
        "cell": 8,
        "_generate_saturation": 300,
        "_generate_float_operation": 3,
        "_generate_blend": 0.3,
    },
    "curves": _SIMPLE_FACTORS
    | {
        "in": 8,
        "cell": 8,
        "_generate_byte_function": 40,
        "_generate_lookup": 20,
        "_generate_loop": 0.2,
        "_generate_stencil": 0.2,
    },
    "stencils": _SIMPLE_FACTORS
    | {"_generate_stencil": 4, "_generate_read": 4, "array": 0.2, "coordinate": 3, "_generate_loop": 0.5},
}


@dataclass(frozen=True)
class RandomProgram:
    seed: int
    tree: TextNode
    style: str  # kernel, pointers, reduction or invokable
    input: ValueType
    output: ValueType
    variables: dict[str, ScopedVariable]  # the globals that the host sets
    relaxed: bool
    clamps: bool

    def render_source(self, in_c: bool = False) -> str:
        pragmas = "#pragma version(1)\n" + "#pragma rs_fp_relaxed\n" * self.relaxed
        return pragmas + indent_code(self.tree.render_text(in_c))


@dataclass
class RandomLaunch:
    variables: dict[str, Any]
    input: np.ndarray
    output: np.ndarray  # contents before the launch
    x: tuple[int, int]
    y: tuple[int, int]
    in_place: bool = False


def generate_program(seed: int) -> RandomProgram:
    random = Random(seed)
    clamps = random.random() < 0.15
    unguarded_rate = 0.6 if clamps else 0.3 * (random.random() < 0.06)
    gen = StatementGenerator(random, relaxed=random.random() < 0.2, unguarded_rate=unguarded_rate)
    gen.preferred_types = [gen.choose_one(UCHAR, ValueType("uchar", 4), INT, FLOAT), gen.choose_type()]
    theme = gen.choose_weighted({"": 5, "pixels": 1.5, "bytes": 2, "colors": 1, "curves": 1, "stencils": 2})
    gen.weight_factors = _THEMES.get(theme, {})
    if theme in ("pixels", "bytes", "curves"):
        gen.preferred_types, gen.preference_rate = [ValueType("uchar", gen.choose_one(1, 1, 2, 4, 4, 4))], 0.9
    style = gen.choose_weighted({"kernel": 6, "pointers": 2.5, "reduction": 1.3, "invokable": 0.8})
    input, output = gen.choose_type(), gen.choose_type(integer=style == "reduction")
    if style == "pointers" and gen.draw_bool(0.6):
        output = gen.choose_type(
            gen.choose_one(2, 3, 4, 4)
        )  # a vector, so that some lanes can stay unwritten
    if theme == "colors":
        output = ValueType("uchar", gen.choose_one(1, 4, 4, 4))
        input = output.with_scalar(gen.choose_one("float", "float", "int", "uchar"))
    variables, declarations = _generate_globals(gen)
    helpers = [_generate_helper(gen) for _ in range(gen.choose_one(0, 0, 0, 1, 1, 2) * (not theme))]
    gen.in_kernel = True
    entries = {
        "kernel": _generate_kernel,
        "pointers": _generate_old_kernel,
        "reduction": _generate_reduction,
        "invokable": _generate_invokable,
    }
    entry = entries[style](gen, input, output)
    return RandomProgram(
        seed, make_block(*declarations, *helpers, entry), style, input, output, variables, gen.relaxed, clamps
    )


def _generate_globals(gen: StatementGenerator) -> tuple[dict[str, ScopedVariable], list[TextNode]]:
    non_arrays = [ScopedVariable(name, INT, writable=False) for name in ("width", "height", "g0", "g1")]
    non_arrays.append(ScopedVariable("g2", gen.choose_type(), writable=False))
    gen.scope += non_arrays[2:]
    gen.allocations = {"image": gen.choose_type(), "other": gen.choose_type()}
    gen.pointers = {"cells": gen.choose_type()}
    table = ScopedVariable(
        "table",
        gen.choose_type(gen.choose_one(1, 1, 1, 1, 2, 4)),
        gen.choose_one(4, 9, 16, 32, 64, 128, 256, 256),
    )
    constant_table = ScopedVariable("fixed", gen.choose_type(1), gen.choose_one(3, 8, 16, 25, 32))
    gen.tables = [table, constant_table]
    arrays = [table]
    if gen.draw_bool(0.15):
        gen.bins = ScopedVariable("bins", gen.choose_one(INT, UINT), gen.choose_one(2, 7, 16, 256))
        gen.atomics = gen.choose_one(
            ("Inc",), ("Inc", "Add"), ("Inc", "Dec", "Add", "Sub"), ("Max",), ("Min",), ("Or",), ("Xor",)
        )
    handles = dict(gen.allocations)
    if gen.draw_bool(0.15):
        gen.canvas = handles["canvas"] = gen.choose_type()
        gen.canvas_index = gen.choose_one("x", "x", "x + 1", "x - g0", "width - 1 - x", "x * 2", "x ^ 1")
    gen.members = [
        ScopedVariable("m0", gen.choose_type()),
        ScopedVariable("m1", gen.choose_type(1), 3),
        ScopedVariable("m2", gen.choose_type(1, True)),
    ]

    def format_declaration(variable: ScopedVariable) -> str:
        return f"{variable.type} {variable.name}{f'[{variable.length}]' * bool(variable.length)};"

    lines = [make_statement(format_declaration(variable)) for variable in non_arrays + arrays]
    lines += [make_statement(f"rs_allocation {name};") for name in handles] + [
        make_statement(f"{gen.pointers['cells']} *cells;")
    ]
    lines.append(make_statement("uchar *lookup;"))
    if gen.bins:
        arrays.append(gen.bins)
        lines.append(make_statement(format_declaration(gen.bins)))
    numbers = ", ".join(gen.generate_literal(constant_table.type).text for _ in range(constant_table.length))
    lines += [
        make_statement(f"static const {constant_table.type} fixed[] = {{{numbers}}};"),
        make_statement(f"typedef struct {{ {' '.join(map(format_declaration, gen.members))} }} Record;"),
        make_statement(
            "static Record changed(Record r, uint at) { r.m1[at % 3] = 5; r.m2 += at; return r; }"
        ),
    ]
    bound = [
        ScopedVariable(name, type) for name, type in (handles | gen.pointers | {"lookup": UCHAR}).items()
    ]
    return {variable.name: variable for variable in non_arrays + arrays + bound}, lines


def _generate_body(
    gen: StatementGenerator, result: ValueType, budget: int, *parameters: ScopedVariable
) -> TextNode:
    gen.result, gen.budget = result, budget
    with gen.open_scope(*parameters):
        start = make_statement(f"{result} r = $0;", gen.generate_value(result, 2 if budget else 3))
        with gen.open_scope(ScopedVariable("r", result)):
            return make_statement(
                "$0\n$1\nreturn r;", start, make_block(*gen.generate_statements(budget) if budget else ())
            )


def _declare_coordinates(type: ValueType) -> list[ScopedVariable]:
    return [ScopedVariable(axis, type, writable=False) for axis in "yx"]


def _generate_helper(gen: StatementGenerator) -> TextNode:
    helper = HelperFunction(gen.create_name("f"), gen.choose_type(), (gen.choose_type(),))
    previous_helpers, gen.helpers = gen.helpers, []  # calls within calls would multiply the work
    body = _generate_body(
        gen,
        helper.result,
        gen.choose_one(1, 1, 2),
        *_declare_coordinates(INT),
        ScopedVariable("v", helper.parameters[0]),
    )
    gen.helpers = [*previous_helpers, helper]
    return make_statement(
        f"static {helper.result} {helper.name}(int x, int y, {helper.parameters[0]} v) {{\n$0\n}}", body
    )


def _generate_kernel(
    gen: StatementGenerator, input: ValueType, output: ValueType, head: str = "{} RS_KERNEL run"
) -> TextNode:
    index = gen.choose_one(INT, UINT)
    body = _generate_body(
        gen,
        output,
        gen.choose_one(0, 0, 1, 1, 2, 3) if gen.weight_factors else gen.choose_one(1, 2, 3, 4, 5),
        *_declare_coordinates(index),
        ScopedVariable("in", input, writable=False),
    )
    return make_statement(f"{head.format(output)}({input} in, {index} x, {index} y) {{\n$0\n}}", body)


def _generate_old_kernel(gen: StatementGenerator, input: ValueType, output: ValueType) -> TextNode:
    """Generate an old-style kernel, which may write some or none of its output's lanes."""
    gen.result, gen.budget = None, gen.choose_one(1, 2, 3, 4)
    # Reading the input late matters in place, and reading it first lets the stores be merged.
    cell = ScopedVariable(gen.choose_one("(*in)", "cell", "cell"), input, writable=False)
    with gen.open_scope(*_declare_coordinates(UINT), cell, ScopedVariable("(*out)", output)):
        body = make_block(*gen.generate_statements(gen.budget))
    head = f"void run(const {input} *in, {output} *out, uint x, uint y)"
    return make_statement(f"{head} {{\n{input} cell = *in;\n$0\n}}", body)


def _generate_invokable(gen: StatementGenerator, input: ValueType, output: ValueType) -> TextNode:
    """Generate an invokable that loops over the arrays itself."""
    return make_statement(
        f"$0\n{input} *source;\n{output} *target;\nvoid run(int x0, int x1, int y0, int y1) {{\n"
        "for (int y = y0; y < y1; y++)\nfor (int x = x0; x < x1; x++)\n"
        "target[y * width + x] = cell(source[y * width + x], x, y);\n}",
        _generate_kernel(gen, input, output, "static {} cell"),
    )


def _generate_reduction(gen: StatementGenerator, input: ValueType, output: ValueType) -> TextNode:
    cell = _generate_kernel(gen, input, output, "static {} cell")
    operands = make_node(output, "*total"), make_node(output, "v")
    if operator := gen.choose_one("+", "+", "^", "|", ""):
        merged = make_node(output, f"$0 {operator} $1", *operands)
    else:
        name = gen.choose_one("min", "max")
        merged = apply_lanewise(output, f"{name}($0, $1)", name.upper(), *operands)
    text = (
        "$0\n#pragma rs reduce(run) accumulator(gather) combiner(combine)\n"
        f"static void merge({output} *total, {output} v) {{ *total = @; }}\n"
        f"static void gather({output} *total, {input} in, int x, int y) {{ merge(total, cell(in, x, y)); }}\n"
        f"static void combine({output} *total, const {output} *more) {{ merge(total, *more); }}"
    )
    return make_statement(
        text.replace("@", merged.render_text()), cell, c=text.replace("@", merged.render_text(in_c=True))
    )


def _generate_array(
    random: np.random.Generator, type: ValueType, shape: tuple[int, ...], finite: bool
) -> np.ndarray:
    """Generate random values that include the extremes of `type`."""
    shape += (type.lanes,) * (type.lanes > 1)
    if type.is_float:
        values = random.uniform(*((0, 1), (-300, 300))[random.integers(2)], shape).astype(type.dtype)
        edges = [0, 0.5, 1, 2.5, 255, 255.5, 256, -1, 65504]
        edges += [np.nan, np.inf, -np.inf, -0.0, np.finfo(type.dtype).max] * (not finite)
    else:
        limits = np.iinfo(type.dtype)
        low, high = (limits.min, limits.max) if random.random() < 0.6 else (0, 100)
        values = random.integers(low, high, shape, type.dtype, endpoint=True)
        edges = [0, 1, limits.min, limits.max]
    return np.where(random.random(shape) < 0.08, random.choice(np.array(edges, type.dtype), shape), values)


def generate_launches(program: RandomProgram, small: bool) -> list[RandomLaunch]:
    """Repeat one launch to hit the launch cache; then change the globals; then change the size."""
    random = np.random.default_rng(program.seed)
    widths = _NARROW_WIDTHS if random.random() < 0.15 else _WIDTHS

    def create_array(type: ValueType, *shape: int) -> np.ndarray:
        return _generate_array(random, type, shape, program.relaxed)

    def choose_globals() -> dict[str, Any]:
        return {"g0": int(random.integers(-1, 5)), "g1": int(random.integers(0, 6))} | {
            name: create_array(variable.type, *[variable.length] * bool(variable.length))
            for name, variable in program.variables.items()
            if variable.length or name == "g2"
        }

    def create_launch(height: int) -> RandomLaunch:
        width = int(random.choice(widths))
        shapes = {"image": (height, width), "canvas": (height, width), "cells": (height * width,)}
        shapes["other"] = int(random.integers(1, 6)), int(random.choice(_WIDTHS + _NARROW_WIDTHS))
        shapes["lookup"] = (LOOKUP_SIZE,)
        variables = choose_globals() | {"width": width, "height": height}
        variables |= {
            n: create_array(v.type, *shapes[n]) for n, v in program.variables.items() if n in shapes
        }
        x, y = (0, width), (0, height)
        if widths is _WIDTHS and random.random() < 0.25:
            x, y = (int(random.integers(20)), width - int(random.integers(20))), (1, height)
        return RandomLaunch(
            variables,
            create_array(program.input, height, width),
            create_array(program.output, height, width),
            x,
            y,
        )

    first, second = create_launch(int(random.integers(2, 6))), create_launch(int(random.integers(2, 6)))
    changed = replace(first, variables=first.variables | choose_globals())
    if program.input == program.output and program.style != "reduction" and random.random() < 0.5:
        second.in_place = True
    if small:
        return [first, changed, second]
    multithreaded = [create_launch(150)] * (random.random() < 0.2)  # enough for several threads
    return [first, first, first, changed, changed, first, second, *multithreaded]
