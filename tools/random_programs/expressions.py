"""Random side-effect-free expressions whose results are fully defined, except for the sign of zero."""

from dataclasses import dataclass, field, replace
from random import Random
from typing import NamedTuple

import numpy as np

from tools.random_programs.tree import (
    INT,
    UCHAR,
    TextNode,
    ValueType,
    apply_lanewise,
    convert_value,
    make_node,
)

_SCALAR_WEIGHTS = {
    **{"uchar": 7, "int": 7, "float": 6, "uint": 3, "short": 2, "ushort": 2, "char": 1.5},
    **{"long": 1, "ulong": 0.7, "double": 0.7, "half": 0.4},
}
_EDGE_VALUES = (
    0,
    1,
    2,
    3,
    7,
    8,
    15,
    16,
    31,
    32,
    63,
    100,
    127,
    128,
    254,
    255,
    256,
    257,
    32767,
    32768,
    65535,
    65536,
)
_LARGE_EDGE_VALUES = (2**24 + 1, 2**31 - 1, 2**31, 2**32 - 1, 2**32, 2**63 - 1, 2**63)
_FLOAT_VALUES = (
    0.0,
    0.5,
    1.0,
    -1.0,
    2.0,
    0.25,
    0.299,
    1.5,
    3.0,
    -7.25,
    127.5,
    255.0,
    256.0,
    1 / 255,
    60000.0,
)
# Forms that may depend on the work item's coordinates.
_COORDINATE_FORMS = (
    "_generate_read",
    "_generate_call",
    "_generate_byte_function",
    "_generate_lookup",
    "coordinate",
    "uniform",
)
_NEAR_INT_MAX = "2147483600"
LOOKUP_SIZE = 756  # bytes in `lookup`


class ScopedVariable(NamedTuple):
    name: str  # any lvalue
    type: ValueType
    length: int = 0  # if it is an array
    writable: bool = True
    is_counter: bool = False  # a small int that can be added to a coordinate


class HelperFunction(NamedTuple):
    name: str
    result: ValueType
    parameters: tuple[ValueType, ...]  # after x and y


@dataclass
class ExpressionGenerator:
    """Generates expressions over the variables in `scope`. The order of calls to `random` fixes a program."""

    random: Random
    relaxed: bool  # floats may be reassociated, so only exact sums are generated
    unguarded_rate: float  # probability that an index is not forced into range
    scope: list[ScopedVariable] = field(default_factory=list)
    helpers: list[HelperFunction] = field(default_factory=list)
    allocations: dict[str, ValueType] = field(default_factory=dict)
    pointers: dict[str, ValueType] = field(default_factory=dict)  # each points to width * height elements
    tables: list[ScopedVariable] = field(default_factory=list)
    preferred_types: list[ValueType] = field(default_factory=list)
    preference_rate: float = 0.6  # probability of choosing from `preferred_types`
    weight_factors: dict[str, float] = field(
        default_factory=dict
    )  # by method name, form name or variable name

    def choose_one(self, *options):
        return self.random.choice(options)

    def choose_weighted(self, weights):
        factors = (self.weight_factors.get(getattr(option, "__name__", option), 1) for option in weights)
        return self.random.choices(list(weights), [a * b for a, b in zip(weights.values(), factors)])[0]

    def draw_bool(self, probability: float) -> bool:
        return self.random.random() < probability

    def choose_type(self, lanes: int = 0, integer: bool = False) -> ValueType:
        while True:
            if self.preferred_types and self.draw_bool(self.preference_rate):
                type = self.choose_one(*self.preferred_types)
            else:
                type = ValueType(
                    self.choose_weighted(_SCALAR_WEIGHTS),
                    self.choose_weighted({1: 6, 2: 0.7, 3: 0.8, 4: 2.5}),
                )
            if not (integer and type.is_float):
                return ValueType(type.scalar, lanes or type.lanes)

    def generate_literal(self, type: ValueType) -> TextNode:
        if type.lanes > 1 and self.draw_bool(0.5):
            return self._build_vector(type, [self.generate_literal(type.lane) for _ in range(type.lanes)])
        if type.lanes > 1:
            return convert_value(self.generate_literal(type.lane), type)
        if type.is_float:
            return make_node(type, f"({type}){self.choose_one(*_FLOAT_VALUES)!r}f")
        number = self.choose_one(
            *self.choose_weighted({_EDGE_VALUES: 5, _LARGE_EDGE_VALUES: 1, range(12): 4})
        ) * self.choose_one(1, 1, 1, -1)
        limits = np.iinfo(type.dtype)
        number = (number - limits.min) % (1 << limits.bits) + limits.min
        if type == INT and number != limits.min:
            return make_node(type, f"({number})" if number < 0 else str(number))
        return make_node(type, f"({type}){number % (1 << limits.bits)}u")

    def generate_value(self, type: ValueType, depth: int) -> TextNode:
        if depth <= 0:
            return self.generate_literal(type) if self.draw_bool(0.2) else self._generate_variable(type)
        forms = {
            self._generate_read: 3,
            self._generate_conversion: 2,
            self._generate_select: 1.2,
            self._generate_min_max: 1.5,
        }
        forms |= {
            self._generate_call: 2 * bool(self.helpers),
            self._generate_byte_function: 0.1,
            self._generate_lookup: 0.2,
        }
        forms[self._generate_swizzle] = 1.5 if type.lanes > 1 else 0.5
        if type.is_float:
            forms |= {
                self._generate_float_operation: 0 if self.relaxed else 5,
                self._generate_blend: 1.5 * (type.scalar == "float"),
            }
        else:
            forms |= {
                self._generate_arithmetic: 4,
                self._generate_division: 1.2,
                self._generate_shift: 1.2,
                self._generate_narrow_arithmetic: 2,
            }
            forms |= {
                self._generate_unary: 0.8,
                self._generate_comparison: 0.5,
                self._generate_saturation: 0.4,
            }
        return self.choose_weighted(forms)(type, depth - self.choose_one(1, 1, 2))

    def generate_condition(self, depth: int) -> TextNode:
        form = self.choose_weighted({"data": 5, "coordinate": 3, "uniform": 1, "logic": 2 * (depth > 0)})
        compare = self.choose_one("<", "<=", ">", ">=", "<", ">", "==", "!=")
        if form == "logic":
            text = self.choose_one("($0 && $1)", "($0 || $1)", "(!$0 && $1)", "($0 != $1)")
            return make_node(
                INT,
                text.replace("$0", "!!($0)"),
                self.generate_condition(depth - 1),
                self.generate_condition(depth - 1),
            )
        if form == "uniform":
            return make_node(
                INT, f"({self.choose_one('g0', 'g1', 'y')} {compare} {self.random.randrange(4)})"
            )
        if form == "coordinate":
            limit = self.choose_one("0", "1", "17", "g0", "y", "width - 1", "width / 2", "width - g1", "40u")
            return make_node(INT, f"($0 {compare} {limit})", self.generate_coordinate("x"))
        type = self.choose_type(1)
        if not type.is_float and self.draw_bool(0.3):
            return make_node(
                INT, f"(($0 & {self.choose_one(1, 2, 3, 5)}) == 0)", self.generate_value(type, depth)
            )
        return make_node(
            INT, f"($0 {compare} $1)", self.generate_value(type, depth), self.generate_value(type, depth - 1)
        )

    # Addresses

    def generate_coordinate(self, axis: str) -> TextNode:
        """Generate an index that is usually affine in `axis`, to exercise the address optimizations."""
        size = "width" if axis == "x" else "height"
        counters = [variable.name for variable in self.scope if variable.is_counter]
        step = (
            self.choose_one(*counters[-2:])
            if counters and self.draw_bool(0.7)
            else self.choose_one(1, 1, 2, 3, 17, "g0")
        )
        forms = {
            **{"@": 4, f"@ + {step}": 6, f"@ - {step}": 4, f"{step}": 1, f"{size} - 1 - @": 1, "x + y": 0.4},
            **{
                f"@ * {self.choose_one(2, 2, 3, 4)} + {step}": 1.2,
                f"@ / {self.choose_one(2, 2, 3, 4, '(g1 + 1)')}": 1,
            },
            **{f"((int)@ - {step}) / 2": 0.4, "@ >> 1": 0.5, "@ ^ 1": 0.3, f"(@ & ~1) + {step}": 0.5},
            **{f"@ % {self.choose_one(2, 5, 16, 64)}": 0.5, "(uchar)(@ + 200)": 0.3, "(char)(@ + 100)": 0.2},
            **{"@ * g0": 0.3, f"@ + {_NEAR_INT_MAX}": 0.2, "(long)@ - g1": 0.3, "@ * 0.75f": 0.3},
            **{"y" if axis == "x" else "x": 0.4, f"@ < {step} ? @ : @ - {step}": 0.4, "@ + $0": 0.7},
        }
        inner = axis
        if self.draw_bool(0.25):  # as in delinearizing an index: (x / 4) % n
            parts = ["@ / 2", "@ / 4", "@ / 3", "@ >> 2", "@ % 4", "@ % 24", "@ * 2", "@ + 5", "@ / (g1 + 1)"]
            inner = f"({self.choose_one(*parts, '@ % (g1 + 1)', 'x + y * width').replace('@', axis)})"
            forms |= {f"@ % {size}": 4, "@ % (g1 + 1)": 2, f"@ / {size}": 2, "@ / 2": 2, "@ & 3": 1}
        text = self.choose_weighted(forms).replace("@", inner)
        return make_node(
            INT,
            f"(int)({text})",
            *[self.generate_value(self.choose_one(UCHAR, ValueType("char")), 0)] * ("$0" in text),
        )

    def _guard_index(self, index: TextNode, size: str) -> TextNode:
        if self.draw_bool(self.unguarded_rate):
            return index
        last = f"{size} - 1"
        form = self.choose_weighted(
            {"clamp": 4, "min": 2, "select": 2, "wrap": 1.5, "unsigned": 0.7, "mirror": 1}
        )
        text, c = {
            "clamp": (f"clamp($0, 0, {last})", f"CLAMP($0, 0, {last})"),
            "min": (f"max(min($0, {last}), 0)", f"MAX(MIN($0, {last}), 0)"),
            "select": (f"($0 < 0 ? 0 : $0 >= {size} ? {last} : $0)", ""),
            "wrap": (
                self.choose_one(f"(($0 % {size} + {size}) % {size})", f"(int)((uint)($0 + {size}) % {size})"),
                "",
            ),
            "unsigned": (f"(int)min((uint)$0, (uint)({last}))", f"(int)MIN((uint)$0, (uint)({last}))"),
            "mirror": (f"(int)min(abs($0), (uint)({last}))", f"(int)MIN((uint)ABS($0), (uint)({last}))"),
        }[form]
        return make_node(INT, text, index, c=c)

    def generate_element(self, array: ScopedVariable, depth: int) -> TextNode:
        """Generate an element lvalue whose index is forced into range."""
        counters = [variable.name for variable in self.scope if variable.is_counter]
        if counters and self.draw_bool(0.4):
            index = make_node(INT, self.choose_one(*counters))
        else:
            index = self.generate_value(self.choose_one(UCHAR, INT), depth)
        last = array.length - 1
        forms = [
            (f"(uint)($0) % {array.length}", ""),
            (f"clamp((int)($0), 0, {last})", f"CLAMP((int)($0), 0, {last})"),
        ]
        if array.length & last == 0:
            forms += [(f"($0) & {last}", ""), (f"(uchar)($0) >> {8 - last.bit_length()}", "")] * 2
        text, c = self.choose_one(*forms)
        return make_node(array.type, f"{array.name}[{text}]", index, c=c and f"{array.name}[{c}]")

    def _generate_read(self, type: ValueType, depth: int) -> TextNode:
        arrays = [variable for variable in self.scope if variable.length] * 2 + self.tables
        form = self.choose_weighted({"allocation": 4, "pointer": 1.5, "array": 3})
        if form == "array":
            array = self.choose_one(*arrays)
            if array in self.tables and self.draw_bool(self.unguarded_rate / 2):
                c = f"{array.name}[check_index($0, {array.length})]"
                return convert_value(
                    make_node(array.type, f"{array.name}[$0]", self.generate_coordinate("x"), c=c), type
                )
            if type.lanes > 1 == array.type.lanes:
                lanes = [
                    convert_value(self.generate_element(array, depth - 1), type.lane)
                    for _ in range(type.lanes)
                ]
                return self._build_vector(type, lanes)
            return convert_value(self.generate_element(array, depth), type)
        return convert_value(self.generate_neighbor(form == "pointer"), type)

    def generate_neighbor(self, by_pointer: bool = False) -> TextNode:
        name, type = self.choose_one(*(self.pointers if by_pointer else self.allocations).items())
        width, height = "width", "height"
        if by_pointer:
            text, c = f"{name}[$1 * width + $0]", f"{name}[check_index($1 * width + $0, width * height)]"
        else:
            text, c = f"rsGetElementAt_{type}({name}, $0, $1)", f"GET({type}, {name}, $0, $1)"
            if self.draw_bool(0.15):
                text = f"(*(const {type} *)rsGetElementAt({name}, $0, $1))"
            if name != "image" or self.draw_bool(0.4):
                width, height = (f"(int)rsAllocationGetDim{axis}({name})" for axis in "XY")
        x, y = self.generate_coordinate("x"), self.generate_coordinate("y")
        if self.draw_bool(0.15):  # two adjacent reads, as in bilinear sampling
            x = self._guard_index(
                make_node(INT, f"(int)($0 % 4096 * {self.choose_one(0.7, 1.3)}f)", x),
                f"({width} - ({width} > 1))",
            )
            text, c = (
                f"({type})({template} - {template.replace('$0', '($0 + 1)')})" for template in (text, c)
            )
            return make_node(type, text, x, self._guard_index(y, height), c=c)
        if self.draw_bool(0.2):
            inside = (
                self.choose_one(f"$0 >= 0 && $0 < {width}", f"(uint)$0 < {width}")
                + f" && (uint)$1 < {height}"
            )
            text, c = (f"({type})({inside} ? {template} : $2)" for template in (text, c))
            return make_node(type, text, x, y, self.generate_literal(type), c=c)
        return make_node(type, text, self._guard_index(x, width), self._guard_index(y, height), c=c)

    # The alternatives of `generate_value`

    def _generate_variable(self, type: ValueType) -> TextNode:
        non_arrays = [variable for variable in self.scope if not variable.length]
        weights = {
            variable: (1 + index)
            * (4 if variable.type == type else 1)
            * self.weight_factors.get(variable.name.strip("(*)"), 1)
            for index, variable in enumerate(non_arrays)
        }
        variable = self.choose_weighted(weights)
        value = make_node(variable.type, variable.name)
        if variable.type.lanes not in (1, type.lanes):
            value = self._select_lanes(value, type.lanes)
        return convert_value(value, type)

    def _select_lanes(self, vector: TextNode, count: int) -> TextNode:
        names = "".join(self.random.choices("xyzw"[: vector.type.lanes], k=count))
        if vector.type.lanes == 4 and count == 2 and self.draw_bool(0.4):
            names = self.choose_one("lo", "hi", "even", "odd")
        return make_node(ValueType(vector.type.scalar, count), f"($0).{names}", vector)

    def _build_vector(self, type: ValueType, lanes: list[TextNode]) -> TextNode:
        return make_node(
            type, f"(({type}){{{', '.join(f'${index}' for index in range(type.lanes))}}})", *lanes
        )

    def _generate_swizzle(self, type: ValueType, depth: int) -> TextNode:
        if type.lanes > 1 and self.draw_bool(0.4):
            return self._build_vector(
                type, [self.generate_value(type.lane, depth - 1) for _ in range(type.lanes)]
            )
        return self._select_lanes(
            self.generate_value(ValueType(type.scalar, self.choose_one(2, 3, 4, 4)), depth), type.lanes
        )

    def _generate_byte(self, lanes: int) -> TextNode:
        return self.choose_one(
            self._generate_variable, self._generate_variable, self._generate_converted_neighbor
        )(ValueType("uchar", lanes))

    def _generate_converted_neighbor(self, type: ValueType) -> TextNode:
        return convert_value(self.generate_neighbor(), type)

    def _generate_byte_function(self, type: ValueType, depth: int) -> TextNode:
        """Generate an expensive function of one byte and the globals: a candidate for a lookup table."""
        byte = self._generate_byte(type.lanes)
        outer = self.scope, self.weight_factors
        self.scope = [*self.scope[:3], ScopedVariable("byte", byte.type)]
        self.weight_factors = dict.fromkeys(_COORDINATE_FORMS, 0) | {"byte": 9, "_generate_swizzle": 0}
        result = convert_value(
            self.generate_value(type.with_scalar(self.choose_one("int", "float")), 4), type
        )
        self.scope, self.weight_factors = outer
        return make_node(type, f"({{ {byte.type} byte = $0; $1; }})", byte, result)

    def _generate_lookup(self, type: ValueType, depth: int) -> TextNode:
        """Index a bound pointer with a byte, without a guard."""
        if type.lanes > 1:
            return self._build_vector(
                type, [self._generate_lookup(type.lane, depth) for _ in range(type.lanes)]
            )
        index = self.choose_one("$0", "$0", "256 + $0", "$0 + g1", "g1 * 100 + $0")
        return convert_value(
            make_node(
                UCHAR,
                f"lookup[{index}]",
                self._generate_byte(1),
                c=f"lookup[check_index({index}, {LOOKUP_SIZE})]",
            ),
            type,
        )

    def _generate_conversion(self, type: ValueType, depth: int) -> TextNode:
        return convert_value(self.generate_value(self.choose_type(type.lanes), depth), type)

    def _generate_select(self, type: ValueType, depth: int) -> TextNode:
        arms = self.generate_value(type, depth), self.generate_value(type, depth - 1)
        return make_node(type, f"({type})($0 ? $1 : $2)", self.generate_condition(depth - 1), *arms)

    def _generate_call(self, type: ValueType, depth: int) -> TextNode:
        helper = self.choose_one(*self.helpers)
        x = self.generate_coordinate("x")
        x = replace(x, text=x.text.replace(_NEAR_INT_MAX, "1000"))  # or the helper's loops might not end
        arguments = [
            x,
            *(self.generate_value(parameter_type, depth - 1) for parameter_type in helper.parameters),
        ]
        rest = "".join(f", ${index}" for index in range(1, len(arguments)))
        return convert_value(make_node(helper.result, f"{helper.name}($0, y{rest})", *arguments), type)

    def _generate_min_max(self, type: ValueType, depth: int) -> TextNode:
        if type.scalar == "double":
            return self._generate_select(type, depth)
        if self.draw_bool(0.4):
            low, high = sorted(self.random.sample((0, 0, 1, 16, 100, 127), 2))
            return self.clamp_value(self.generate_value(type, depth), low, high)
        name = self.choose_one("min", "max")
        return apply_lanewise(
            type,
            f"{name}($0, $1)",
            name.upper(),
            self.generate_value(type, depth),
            self.generate_value(type, depth),
        )

    def clamp_value(self, value: TextNode, low: int, high: int) -> TextNode:
        type = value.type
        bounds = (convert_value(make_node(INT, f"({bound})"), type) for bound in (low, high))
        return apply_lanewise(type, "clamp($0, $1, $2)", "CLAMP", value, *bounds)

    def _generate_operand(self, type: ValueType, depth: int) -> TextNode:
        """Sometimes choose another scalar type, to exercise C's integer promotions."""
        is_mixed = type.lanes == 1 and self.draw_bool(0.3)
        return self.generate_value(self.choose_type(1, integer=True) if is_mixed else type, depth)

    def _generate_arithmetic(self, type: ValueType, depth: int) -> TextNode:
        operands = self._generate_operand(type, depth), self._generate_operand(type, depth - 1)
        return make_node(type, f"({type})($0 {self.choose_one(*'+++--**&|^')} $1)", *operands)

    def _generate_division(self, type: ValueType, depth: int) -> TextNode:
        divisor = (
            self.generate_literal(type) if self.draw_bool(0.6) else self._generate_operand(type, depth - 1)
        )
        operator, macro = self.choose_one(("/", "DIVIDE"), ("%", "REMAINDER"))
        return apply_lanewise(
            type, f"({type})($0 {operator} $1)", macro, self._generate_operand(type, depth), divisor
        )

    def _generate_shift(self, type: ValueType, depth: int) -> TextNode:
        operator, bits = self.choose_one("<<", ">>", ">>"), 8 * type.dtype.itemsize
        if self.draw_bool(0.6):
            return make_node(
                type,
                f"({type})($0 {operator} {self.random.randrange(bits)})",
                self.generate_value(type, depth),
            )
        operands = self._generate_operand(type, depth), self._generate_operand(type, depth - 1)
        if type.lanes > 1:
            return make_node(type, f"($0 {operator} ($1 & ({type}){bits - 1}))", *operands)
        return make_node(
            type, f"({type})($0 {operator} $1)", *operands, c=f"({type})SHIFT($0, {operator}, $1)"
        )

    def _generate_unary(self, type: ValueType, depth: int) -> TextNode:
        form = self.choose_one("-", "~", "abs", "clz")
        if form in "-~" or type.dtype.itemsize == 8:
            return make_node(type, f"({type})({self.choose_one(*'-~')}$0)", self.generate_value(type, depth))
        if form == "clz":
            return apply_lanewise(type, "clz($0)", "CLZ", self.generate_value(type, depth))
        signed = type.with_scalar(type.scalar.removeprefix("u"))
        return convert_value(
            apply_lanewise(
                type.with_scalar("u" + signed.scalar), "abs($0)", "ABS", self.generate_value(signed, depth)
            ),
            type,
        )

    def _generate_comparison(self, type: ValueType, depth: int) -> TextNode:
        if type.lanes == 1:
            return convert_value(self.generate_condition(depth), type)
        compared = type.with_scalar(self.choose_one("int", "uint", "float"))
        operands = self.generate_value(compared, depth), self.generate_value(compared, depth - 1)
        return convert_value(
            make_node(
                type.with_scalar("int"), f"($0 {self.choose_one('<', '>=', '==', '!=')} $1)", *operands
            ),
            type,
        )

    def _generate_narrow_arithmetic(self, type: ValueType, depth: int) -> TextNode:
        """Generate pixel arithmetic whose range is close to the limits of 8 or 16 bits."""
        wide = type.with_scalar(self.choose_one("int", "int", "int", "uint", "short", "ushort"))
        return convert_value(self._generate_widened(wide, min(depth, 1) + 1), type)

    def _generate_widened(self, wide: ValueType, depth: int) -> TextNode:
        if depth <= 0 or (depth == 1 and self.draw_bool(0.4)):
            form = self.choose_weighted({"byte": 1, "any_value": 1})
            narrow = wide.with_scalar(self.choose_weighted({"uchar": 6, "char": 1, "ushort": 1, "short": 1}))
            return convert_value(
                self._generate_byte(wide.lanes) if form == "byte" else self.generate_value(narrow, 1), wide
            )
        operands = (
            self._generate_widened(wide, depth - 1),
            self._generate_widened(wide, depth - self.choose_one(1, 2)),
        )
        a, b = (
            self.choose_one(2, 3, 77, 127, 128, 129, 150, 255, 256, 257),
            self.choose_one(1, 2, 29, 127, 128, 129),
        )
        text = self.choose_one(
            *("$0 + $1", "$0 + $1", "$0 - $1", "($0 + $1 + 1) >> 1", "($0 + $1) / 2", f"$0 + {b}", "$0 ^ $1"),
            *("$0 * $1 / 255", "($0 * $1) >> 8", f"($0 * {a} + $1 * {b} + 128) >> 8", "$0 * 5 - $1 * 4"),
            *(
                f"($0 * {a} - $1 * {b}) >> 7",
                f"($0 + $1 * {b}) / {a}",
                "($0 - $1) * ($0 - $1)",
                "($0 << 8) | $1",
            ),
            *["($0 * 7282) >> 16"] * (wide.dtype.itemsize == 4),
            *[f"$0 > $1 + {b} ? $0 : $1", "$0 < $1 ? $1 - $0 : $0 - $1"] * (wide.lanes == 1),
        )
        result = make_node(wide, f"({wide})({text})", *operands)
        form = self.choose_weighted({"whole": 5, "clamped": 3, "min_max": 1.5, "wrapped": 1})
        if form == "clamped":
            signed = [(-128, 127), (-32768, 32767)] * (wide.scalar[0] != "u")
            return self.clamp_value(result, *self.choose_one((0, 255), (0, 255), (0, 256), (1, 254), *signed))
        if form == "min_max":
            name = self.choose_one("min", "max")
            return apply_lanewise(wide, f"{name}($0, $1)", name.upper(), result, operands[1])
        wrapped = wide.with_scalar(self.choose_one("uchar", "char", "short", "ushort"))
        return convert_value(convert_value(result, wrapped), wide) if form == "wrapped" else result

    def _generate_saturation(self, type: ValueType, depth: int) -> TextNode:
        value = self.generate_value(type.with_scalar(self.choose_one("float", "float", "int")), depth)
        return convert_value(self.clamp_value(value, 0, 255) if self.draw_bool(0.8) else value, type)

    def _generate_float_operation(self, type: ValueType, depth: int) -> TextNode:
        if type.scalar == "float" and self.draw_bool(0.25):
            name = self.choose_one("floor", "ceil", "trunc", "rint", "round", "fabs", "sqrt")
            return apply_lanewise(type, f"{name}($0)", f"__builtin_{name}f", self.generate_value(type, depth))
        # min and max leave the sign of zero unspecified. Adding zero to the divisor normalizes it.
        text = self.choose_one(
            "$0 + $1", "$0 + $1", "$0 - $1", "$0 * $1", "$0 * $1", f"$0 / ($1 + ({type})0)", "-$0 + $1"
        )
        return make_node(
            type, f"({type})({text})", self.generate_value(type, depth), self.generate_value(type, depth - 1)
        )

    def _generate_blend(self, type: ValueType, depth: int) -> TextNode:
        """Generate a weighted sum that is exact under any reassociation."""
        operands = (
            convert_value(self.generate_value(type.with_scalar("uchar"), depth - index), type)
            for index in range(2)
        )
        a, b = (self.choose_one(0.25, 0.5, 0.75, 1.0, 1.5, -0.125, 2.0) for _ in range(2))
        result = make_node(type, f"($0 * {a}f + $1 * {b}f + {self.choose_one(0.0, 0.5)}f)", *operands)
        return self.clamp_value(result, 0, 255) if self.draw_bool(0.5) else result
