"""The IR: scalar SSA values in nested regions.

There are five value types. Lowering scalarizes vectors and structs, extends integers narrower than
32 bits to i32, and extends half to f32. Control flow is structured:

- `if(condition)` has two regions, and its results are what the selected region yields.
- `loop(initial...)` has one region, which yields its parameters for the next iteration. It ends at a
  `break(condition, results...)`, which must be a direct child of that region.

A value is visible only later in its own region and in those nested there. `opcodes.py` lists the operations.
"""

from __future__ import annotations

import math
import struct
from dataclasses import dataclass, field
from enum import Enum
from operator import attrgetter
from types import UnionType
from typing import Any, Literal, NamedTuple, cast

from rsfront.diagnostics.diagnostic import Span
from rsfront.ir.opcodes import Opcode


class Ty(Enum):
    BOOL = "bool"
    I32 = "i32"
    I64 = "i64"
    F32 = "f32"
    F64 = "f64"

    def __init__(self, name: str) -> None:
        self.bits = 1 if name == "bool" else int(name[1:])
        self.is_float = name[0] == "f"
        self.min_value = -(1 << self.bits - 1) if self.bits > 1 else 0
        self.max_value = (1 << self.bits - 1) - 1 if self.bits > 1 else 1

    __hash__ = object.__hash__  # Enum's own is written in Python, and types key hot dictionaries


BOOL, I32, I64, F32, F64 = Ty


class Value:
    __slots__ = ("const", "depth", "op", "type")

    def __init__(self, type: Ty, op: Op | None = None, depth: int = 0) -> None:
        self.type = type
        self.op = op  # None for a constant, a slot or a region's parameter
        self.const: Any = None  # the value of a constant; integers are signed
        self.depth = depth  # how many regions enclose the definition

    def match_op(self, opcode: Opcode) -> tuple[Value, ...]:
        """Returns the operands if an `opcode` operation defines this value, else an empty tuple."""
        return self.op.args if self.op is not None and self.op.opcode is opcode else ()

    def is_query(self, opcode: Opcode, symbol: str) -> bool:
        return self.op is not None and self.op.opcode is opcode and self.op.attr == symbol


class Slot(Value):
    """The object number of a local in memory, like LLVM's `alloca`. It lives until its function returns."""

    __slots__ = ("name", "size")

    def __init__(self, name: str, size: int) -> None:
        super().__init__(I32)
        self.name = name
        self.size = size


_constants: dict[tuple[Ty, object], Value] = {}


def round_to_f32(number: float) -> float:
    try:
        return float(struct.unpack("<f", struct.pack("<f", number))[0])
    except OverflowError:
        return math.copysign(math.inf, number)


def constant(type: Ty, number: float) -> Value:
    """Returns the interned constant for `number`, wrapped or rounded to `type`."""
    if type.is_float:
        number = round_to_f32(number) if type is F32 else float(number)
        key: object = number.hex()
    else:
        key = number = (int(number) - type.min_value & (1 << type.bits) - 1) + type.min_value
    value = _constants.get((type, key))
    if value is None:
        value = Value(type)
        value.const = number
        value = _constants.setdefault((type, key), value)
    return value


FALSE, TRUE = constant(BOOL, 0), constant(BOOL, 1)


def i32(number: int) -> Value:
    return constant(I32, number)


def i64(number: int) -> Value:
    return constant(I64, number)


class Site(NamedTuple):
    """An operation's source location, with the chain of inlined call sites."""

    span: Span
    function: str
    caller: Site | None = None

    def add_caller(self, caller: Site | None) -> Site:
        return self._replace(caller=self.caller.add_caller(caller) if self.caller else caller)


class Ramp(NamedTuple):
    """A pattern over the CPU's lanes: lane `i` has the offset `step * ((i + phase) >> shift)`."""

    step: int
    shift: int = 0
    phase: int = 0

    def get_offsets(self, lane_count: int) -> list[int]:
        return [self.step * (lane + self.phase >> self.shift) for lane in range(lane_count)]


class Access(NamedTuple):
    """The attribute of a memory access: `count` contiguous values of `type`."""

    type: Ty
    size: int  # bytes per value; if narrower than `type`, loads zero-extend and stores truncate
    count: int = 1  # type: ignore[assignment]
    checked: bool = True  # False if it needs no bounds check
    align: int = 1  # known alignment of the address
    atomic: Opcode | None = None  # ADD, FADD, CAS, a bitwise opcode, or an integer minimum or maximum
    owner: int = 0  # the accessed static, if its address is never taken, so that no pointer aliases it
    sharing: Literal["", "private", "once"] = ""  # an update of thread-private memory, or one for all lanes
    is_table: bool = False  # a lookup in a 256-byte table, indexed by a byte
    ramp: Ramp | None = None  # the offset is the first lane's, and every lane is in bounds
    clamped: bool = False  # its stage of a fused kernel has bounds="clamp"

    @property
    def total_size(self) -> int:
        return self.size * self.count

    def get_offsets(self, start: int) -> range:
        return range(start, start + self.total_size, self.size)

    def is_within(self, offset: Value, object_size: int) -> bool:
        """Whether `offset` is a constant at which this access is in bounds."""
        return offset.const is not None and 0 <= offset.const <= object_size - self.total_size


class Fault(NamedTuple):
    """The attribute of a check, which selects the error message."""

    kind: (
        str  # x, y, z, index, bytes, lane, misaligned, misaligned_base, stack, recursion, length or function
    )
    unit: int = 1  # the recorded index and limit are divided by this to give elements


class GlobalSlice(NamedTuple):
    object_number: int  # of the static
    offset: int
    size: int


class Fetch(NamedTuple):
    access: Access
    component: int  # which of the access's values


class Scratch(NamedTuple):
    key: tuple[str, int]
    size: int


class LoopKind(Enum):
    """The role of a loop that the CPU back end generates. A script's own loops have none."""

    ROW = "row"  # over the vectors of a row, before loop partitioning
    INTERIOR = "interior"  # the partition that has no masks or bounds checks
    BORDER = "border"  # the partition with the original body
    NARROW = "narrow"  # one register of lanes per iteration: a border, or the fill of a lookup table

    def __str__(self) -> str:
        return self.value


type Attribute = (
    Access | Fault | Function | GlobalSlice | Fetch | Scratch | Ramp | LoopKind | str | int | None
)


def _define_typed_attribute[T](attribute_type: type[T]) -> T:
    """A read-only view of `Op.attr`. The verifier checks each opcode's attribute type."""
    return cast(T, property(attrgetter("attr")))


class Op:
    """An operation. The attribute properties, such as `access`, are typed views of `attr`."""

    __slots__ = ("args", "attr", "opcode", "regions", "results", "site")

    access = _define_typed_attribute(Access)
    fault = _define_typed_attribute(Fault)
    global_slice = _define_typed_attribute(GlobalSlice)
    fetch = _define_typed_attribute(Fetch)
    scratch = _define_typed_attribute(Scratch)
    ramp = _define_typed_attribute(Ramp)
    symbol = _define_typed_attribute(str)
    bit_width = _define_typed_attribute(int)

    def __init__(
        self, opcode: Opcode, args: tuple[Value, ...], attr: Attribute = None, site: Site | None = None
    ):
        self.opcode = opcode
        self.args = args
        self.attr = attr
        self.site = site
        self.results: tuple[Value, ...] = ()
        self.regions: tuple[Region, ...] = ()

    @property
    def callee(self) -> Function:
        return cast(Function, self.attr)

    @property
    def loop_kind(self) -> LoopKind | None:
        return self.attr if isinstance(self.attr, LoopKind) else None

    @property
    def breaks(self) -> list[Op]:
        """The exits of a loop."""
        return self.regions[0].find_children(Opcode.BREAK)

    def walk(self) -> list[Op]:
        """This operation and those nested in it."""
        return Region(ops=[self]).walk()


@dataclass(eq=False)
class Region:
    params: list[Value] = field(default_factory=list)
    ops: list[Op] = field(default_factory=list)
    yields: list[Value] = field(default_factory=list)

    def walk(self) -> list[Op]:
        """Every operation here and in nested regions, in pre-order."""
        ops = []
        for op in self.ops:
            ops.append(op)
            if op.regions:
                for region in op.regions:
                    ops += region.walk()
        return ops

    def find_all(self, *opcodes: Opcode) -> list[Op]:
        return [op for op in self.walk() if op.opcode in opcodes]

    def find_children(self, opcode: Opcode) -> list[Op]:
        return [op for op in self.ops if op.opcode is opcode]

    def find_loops(self, *kinds: LoopKind) -> list[Op]:
        return [loop for loop in self.find_all(Opcode.LOOP) if loop.attr in kinds]

    def find_ops_in_loops(self) -> set[Op]:
        return {op for loop in self.find_all(Opcode.LOOP) for op in loop.regions[0].walk()}

    def find_used_values(self) -> set[Value]:
        """Returns every operand and yielded value, including those of nested regions."""
        ops = self.walk()
        yields = (region.yields for op in ops for region in op.regions)
        return {arg for op in ops for arg in op.args}.union(self.yields, *yields)

    def count_ops(self) -> int:
        return len(self.walk())


@dataclass(eq=False)
class Function:
    name: str
    result_types: tuple[Ty, ...] = ()
    body: Region = field(default_factory=Region, repr=False)

    def find_callees(self) -> list[Function]:
        return [op.callee for op in self.body.find_all(Opcode.CALL)]


# Other opcodes have no attribute.
ATTRIBUTE_TYPES: dict[Opcode, type | UnionType] = {
    **{opcode: Access for opcode in Opcode if opcode.is_object_access or opcode.is_raw_access},
    **dict.fromkeys((Opcode.FIELD, Opcode.LAUNCH, Opcode.THREAD, Opcode.COORDINATE), str),
    **dict.fromkeys((Opcode.INSTRUCTION, Opcode.HOST_CALL, Opcode.EXTERN_CALL), str),
    Opcode.GLOBAL: GlobalSlice,
    Opcode.FETCH: Fetch,
    Opcode.SCRATCH: Scratch,
    Opcode.RAMP: Ramp,
    Opcode.CHECK: Fault,
    Opcode.CALL: Function,
    Opcode.LOOP: LoopKind | None,
    Opcode.SHIFT_COUNT: int,
}


def find_reachable(root: Function) -> list[Function]:
    """Returns `root`, followed by its transitive callees."""
    visited = {root: None}
    pending = [root]
    while pending:
        for callee in pending.pop().find_callees():
            if callee not in visited:
                visited[callee] = None
                pending.append(callee)
    return list(visited)


@dataclass
class Static:
    """A variable with static storage, or a string literal."""

    name: str
    offset: int  # in the script's block of globals
    size: int
    is_constant: bool = False  # never written
    is_address_taken: bool = False  # if so, a pointer of unknown provenance may alias it
    holds_handle: bool = False  # it is a handle, or a pointer that only the host binds


@dataclass
class Statics:
    objects: dict[int, Static] = field(default_factory=dict)  # by object number
    image: bytearray = field(default_factory=bytearray)  # the initial contents of the globals block
    has_debug_info: bool = False  # if so, pure operations also record their source locations
