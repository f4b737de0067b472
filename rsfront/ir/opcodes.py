"""The IR's opcodes and their traits. `operations.py` defines the arithmetic ones by evaluation.

A pure operation is defined for every operand, so it may be moved, merged, or run in an inactive lane.
The others run in program order. Comments give the operands; `nodes.ATTRIBUTE_TYPES` gives the attributes.
"""

from __future__ import annotations

from enum import Enum

# Trait bits.
_ARITHMETIC, _QUERY, _COMMUTATIVE, _FLOAT, _UNSIGNED, _STRICT = (1 << bit for bit in range(6))
_EQUALITY, _ORDERING, _MIN, _MAX, _QUOTIENT, _REMAINDER = (1 << bit for bit in range(6, 12))
_SHIFT, _BITWISE, _EXTENSION, _MONOTONE, _OBJECT_ACCESS, _RAW_ACCESS = (1 << bit for bit in range(12, 18))
_FLOAT_ARITHMETIC = _ARITHMETIC | _FLOAT


class Opcode(Enum):
    ADD = _ARITHMETIC | _COMMUTATIVE
    SUB = _ARITHMETIC
    MUL = _ARITHMETIC | _COMMUTATIVE
    SDIV = _ARITHMETIC | _QUOTIENT
    UDIV = _ARITHMETIC | _QUOTIENT | _UNSIGNED
    SREM = _ARITHMETIC | _REMAINDER
    UREM = _ARITHMETIC | _REMAINDER | _UNSIGNED
    AND = _ARITHMETIC | _BITWISE | _COMMUTATIVE
    OR = _ARITHMETIC | _BITWISE | _COMMUTATIVE
    XOR = _ARITHMETIC | _BITWISE | _COMMUTATIVE
    SHL = _ARITHMETIC | _SHIFT
    ASHR = _ARITHMETIC | _SHIFT
    LSHR = _ARITHMETIC | _SHIFT | _UNSIGNED
    CLZ = _ARITHMETIC
    SMIN = _ARITHMETIC | _MIN | _COMMUTATIVE
    SMAX = _ARITHMETIC | _MAX | _COMMUTATIVE
    UMIN = _ARITHMETIC | _MIN | _COMMUTATIVE | _UNSIGNED
    UMAX = _ARITHMETIC | _MAX | _COMMUTATIVE | _UNSIGNED
    EQ = _ARITHMETIC | _EQUALITY | _COMMUTATIVE
    NE = _ARITHMETIC | _EQUALITY | _COMMUTATIVE
    SLT = _ARITHMETIC | _ORDERING | _STRICT
    SLE = _ARITHMETIC | _ORDERING
    ULT = _ARITHMETIC | _ORDERING | _STRICT | _UNSIGNED
    ULE = _ARITHMETIC | _ORDERING | _UNSIGNED
    SELECT = _ARITHMETIC
    EXPECT = _ARITHMETIC  # (value, likely value)

    FADD = _FLOAT_ARITHMETIC | _MONOTONE | _COMMUTATIVE
    FSUB = _FLOAT_ARITHMETIC | _MONOTONE
    FMUL = _FLOAT_ARITHMETIC | _MONOTONE | _COMMUTATIVE
    FDIV = _FLOAT_ARITHMETIC
    FMA = _FLOAT_ARITHMETIC | _MONOTONE
    FNEG = _FLOAT_ARITHMETIC | _MONOTONE
    FABS = _FLOAT_ARITHMETIC
    FSQRT = _FLOAT_ARITHMETIC
    FFLOOR = _FLOAT_ARITHMETIC | _MONOTONE
    FCEIL = _FLOAT_ARITHMETIC | _MONOTONE
    FTRUNC = _FLOAT_ARITHMETIC | _MONOTONE
    FRINT = _FLOAT_ARITHMETIC | _MONOTONE
    FCOPYSIGN = _FLOAT_ARITHMETIC
    FMIN = _FLOAT_ARITHMETIC | _MIN | _COMMUTATIVE
    FMAX = _FLOAT_ARITHMETIC | _MAX | _COMMUTATIVE
    FEQ = _FLOAT_ARITHMETIC | _EQUALITY | _COMMUTATIVE
    FNE = _FLOAT_ARITHMETIC | _EQUALITY | _COMMUTATIVE
    FLT = _FLOAT_ARITHMETIC | _ORDERING | _STRICT
    FLE = _FLOAT_ARITHMETIC | _ORDERING

    SEXT = _ARITHMETIC | _EXTENSION
    ZEXT = _ARITHMETIC | _EXTENSION | _UNSIGNED
    TRUNC = _ARITHMETIC
    BITCAST = _ARITHMETIC
    SITOFP = _ARITHMETIC | _MONOTONE
    UITOFP = _ARITHMETIC
    FPTOSI = _FLOAT_ARITHMETIC
    FPTOUI = _FLOAT_ARITHMETIC
    FPTOSI_FITTING = _FLOAT_ARITHMETIC
    FPEXT = _FLOAT_ARITHMETIC | _MONOTONE
    FPTRUNC = _FLOAT_ARITHMETIC | _MONOTONE
    TO_HALF = _FLOAT_ARITHMETIC
    FROM_HALF = _ARITHMETIC
    PACK = _ARITHMETIC  # (object, offset): a pointer as one 64-bit word
    OBJECT_OF = _ARITHMETIC  # (word)
    OFFSET_OF = _ARITHMETIC  # (word)

    FIELD = _QUERY  # (object): a column of the object table
    GLOBAL = _QUERY  # bytes of a launch-invariant global
    GLOBALS = _QUERY  # the address of the globals
    LAUNCH = _QUERY  # a field of abi.LAUNCH
    THREAD = _QUERY  # an index that the back end defines, such as "lane"
    RAMP = _QUERY  # each lane's distance from the first
    FETCH = _QUERY  # (base, size, offset): one value of a speculatable read
    SCRATCH = _QUERY  # the address of tile-private memory
    ADDRESS = _QUERY  # (slot)
    COORDINATE = _QUERY  # (value): the same value, tagged as the work item's x, y or z
    INSTRUCTION = _QUERY  # (operands...): a target-specific instruction

    LOAD = _OBJECT_ACCESS  # (object, offset)
    STORE = _OBJECT_ACCESS  # (object, offset, values...)
    ATOMIC = _OBJECT_ACCESS  # (object, offset, operands...): a read-modify-write; returns the old value
    READ = _RAW_ACCESS  # memory lowering replaces those three with these, which cannot fault
    WRITE = _RAW_ACCESS  # (base address, size, offset, values...)
    UPDATE = _RAW_ACCESS
    CAS = 0  # valid only as `Access.atomic`
    CLEAR = 0  # (slot): zeroes a local
    RESERVE = 0  # (size): allocates a zeroed object on the thread's stack

    IF = 0
    LOOP = 0
    BREAK = 0
    CALL = 0
    CHECK = 0  # (condition, index, limit, object): ends the launch with a fault unless `condition`
    HOST_CALL = 0  # (words...): a host callback; host code only
    WORK_ITEM = 0  # (linear index): the work item that later faults are attributed to
    SHUFFLE = 0  # CUDA: (word, distance): the word of a later thread of the warp
    BARRIER = 0  # CUDA: synchronizes the block
    EXTERN_CALL = 0  # CUDA: (words...): calls a C++ function that accesses no object

    # Annotations emit no code. They keep their operands live for a later pass.
    ROW_BOUNDS = 0  # CPU: (counter, end) of the enclosing LoopKind.ROW loop
    TRIP_COUNT = 0  # CPU: (iterations) of the enclosing loop
    SPAN_START = 0  # CUDA: (x) of a coarsened thread's first work item
    OBSERVE = 0  # (value) whose range the optimization report shows
    DIVISOR = 0  # (lanes...) for the value-range lint
    SHIFT_COUNT = 0  # (lanes...) for the value-range lint

    def __new__(cls, traits: int) -> Opcode:
        member = object.__new__(cls)
        member._value_ = len(cls.__members__)  # members with equal traits must not become aliases
        return member

    def __init__(self, traits: int) -> None:
        # Instance attributes, because passes test them for every operation.
        self.mnemonic = self._name_.lower()
        self.is_arithmetic = bool(traits & _ARITHMETIC)  # a function of its operands alone
        self.is_query = bool(traits & _QUERY)  # invariant for a launch, or for a thread of it
        self.is_pure = self.is_arithmetic or self.is_query
        self.is_commutative = bool(traits & _COMMUTATIVE)
        self.is_float = bool(traits & _FLOAT)  # of the operands
        self.is_monotone = bool(traits & _MONOTONE)  # a float result, monotone in each finite operand
        self.is_unsigned = bool(traits & _UNSIGNED)
        self.is_comparison = bool(traits & (_EQUALITY | _ORDERING))
        self.is_equality = bool(traits & _EQUALITY)
        self.is_strict = bool(traits & _STRICT)
        self.is_min, self.is_max = bool(traits & _MIN), bool(traits & _MAX)
        self.is_integer_comparison = self.is_comparison and not self.is_float
        self.is_integer_ordering = self.is_integer_comparison and not self.is_equality
        self.is_integer_min_max = (self.is_min or self.is_max) and not self.is_float
        self.is_division = bool(traits & (_QUOTIENT | _REMAINDER))  # of integers
        self.is_remainder = bool(traits & _REMAINDER)
        self.is_shift = bool(traits & _SHIFT)
        self.is_bitwise = bool(traits & _BITWISE)
        self.is_extension = bool(traits & _EXTENSION)
        self.is_object_access = bool(traits & _OBJECT_ACCESS)
        self.is_raw_access = bool(traits & _RAW_ACCESS)

    __hash__ = object.__hash__  # Enum's own is written in Python

    def __str__(self) -> str:
        return self.mnemonic

    @property
    def less_than(self) -> Opcode:
        """The integer `<` of this opcode's signedness."""
        return Opcode.ULT if self.is_unsigned else Opcode.SLT

    @property
    def less_equal(self) -> Opcode:
        return Opcode.ULE if self.is_unsigned else Opcode.SLE

    @property
    def inverse(self) -> Opcode:
        """The integer comparison that, with the operands swapped, negates this one."""
        if self.is_equality:
            return Opcode.NE if self is Opcode.EQ else Opcode.EQ
        return self.less_equal if self.is_strict else self.less_than

    @property
    def unsigned(self) -> Opcode:
        """The unsigned counterpart, which agrees with this opcode on non-negative operands."""
        return _UNSIGNED_COUNTERPARTS.get(self, self)


_UNSIGNED_COUNTERPARTS = {Opcode.ASHR: Opcode.LSHR} | {
    Opcode[f"S{stem}"]: Opcode[f"U{stem}"] for stem in ("DIV", "REM", "MIN", "MAX", "LT", "LE")
}
