"""The ABI between generated code and the runtime.

All memory that a script can access is in numbered objects. A pointer is an object number and a byte
offset, stored as 24 and 40 bits of one word; a handle is a pointer to the start of its object. Each
device has a table from object numbers to addresses and sizes, so data moves without relocation, and
no forged pointer can address memory outside the script's objects.
"""

import struct

OFFSET_BITS = 40

# Object numbers. The script's statics follow these, and then the objects that the runtime binds.
NULL = 0
OUTPUT = 1
FIRST_INPUT = 2
USER_DATA = 10  # also an invokable's packed arguments
LOG = 11
STACK = 12
FIRST_STATIC = 13
TABLE_LENGTH = 1 << 15
# Locals whose address escapes are not in the table. Their number is this bit and their offset in the
# thread's stack, in units of STACK_ALIGN.
ON_STACK = 1 << 23
STACK_ALIGN = 16

MAX_KERNEL_CALL_DEPTH = 256
MAX_HOST_CALL_DEPTH = 2048
# Capacity for variable-length arrays and recursion, in addition to the locals of fixed size.
KERNEL_STACK_BYTES = 64 << 10
HOST_STACK_BYTES = 32 << 20
NARROW_LIMIT = 1 << 31  # while every object is smaller, offsets are computed in 32 bits

# The state of each work item, shared by every function that it calls.
THREAD_WORDS = (
    "cell",  # its linear index in the launch
    "random",  # the count of random numbers that it has generated
    "depth",  # of recursive calls
    "stack_base",
    "stack_top",
)


class StructLayout:
    """A C struct without padding. Each keyword maps a field name to its `struct` format."""

    def __init__(self, **fields: str) -> None:
        self.formats = fields
        self.packer = struct.Struct("<" + "".join(fields.values()))
        self.size = self.packer.size
        sizes = [struct.calcsize(format) for format in fields.values()]
        self.offsets = {name: sum(sizes[:i]) for i, name in enumerate(fields)}


# A row of the object table. Only allocations have a pitch, so a forged handle cannot address a cell.
OBJECT = StructLayout(
    base="Q",
    size="q",  # bytes, including every level, face and plane
    pitch="q",  # bytes in a row
    cell="i",  # bytes in a cell
    x="i",  # each 0 for an absent axis
    y="i",
    z="i",
    element="i",  # the object that describes a cell
    levels="i",
    faces="i",
    texture="i",  # how rsSample reads a cell; 0 if it cannot
    u_offset="i",  # YUV: the offsets of the chroma planes, then their row and sample strides
    v_offset="i",
    chroma_pitch="i",
    chroma_step="i",
)

LAUNCH = StructLayout(
    x_start="i",
    x_end="i",
    y_start="i",
    y_end="i",
    z_start="i",
    z_end="i",
    dim_x="i",
    dim_y="i",
    dim_z="i",
    tiles="i",  # CPU: the tile count
    seed="Q",
)

# The failed check of the lowest work item. The call sites that were not inlined follow, innermost first.
MAX_FAULT_CALLS = 8
FAULT = StructLayout(cell="q", index="q", limit="q", site="i", object="i", depth="q")
FAULT_SIZE = FAULT.size + 4 * MAX_FAULT_CALLS

# The runtime functions that host code can call. The last two only copy bytes, and run no other code.
READ_THROUGH, WRITE_THROUGH = "read_through", "write_through"
HOST_CALLBACKS = (
    "flush",
    "send",
    "launch",
    "launch_script",
    "copy_range",
    "create_element",
    "create_type",
    "create_allocation",
    "clock",
    "local_time",
    READ_THROUGH,
    WRITE_THROUGH,
)
CALLBACK_SUCCESS = 0x600D  # any other status means that the runtime has a pending exception

STRIDES = StructLayout(origin="q", x="q", y="q", z="q", lane="q")  # bytes; origin: from the lowest address

# The argument of CPU code: this, a LAUNCH, a STRIDES slot per argument, then the object table.
HOST = StructLayout(globals="Q", faults="Q", service="Q", poll="Q", failed_tile="I", phase="I", raised="24s")
# `phase` is 0, IN_HANDLER while a signal handler runs, or STOPPED once a handler has raised an exception.
IN_HANDLER, STOPPED = 1, 2
STRIDES_START = HOST.size + LAUNCH.size
TABLE_START = STRIDES_START + (USER_DATA - OUTPUT) * STRIDES.size
# A CUDA kernel's parameter: a LAUNCH, these two, the table rows that it uses, the STRIDES of each strided
# argument, then the globals that it reads. `serial` counts the launches since the last fault check.
FAULT_RECORD = StructLayout(fault="Q", serial="Q")
DEVICE = StructLayout(globals="Q", table="Q", table_length="q")
# GPU threads select one fault by atomic minimum: each 16-bit slice of it is stored below the work item's
# index. The serial number of the first failed launch follows the slices.
FAULT_SLICES = (FAULT_SIZE - 8) // 2

# The log is this header and as many tokens as fit. The header also counts the lines that were dropped.
LOG_HEADER = StructLayout(tokens="I", lines="I", lost_messages="I", spare="I")
LOG_TOKEN = StructLayout(cell="q", value="q", tag="q")
MAX_LOG_TOKENS = 1 << 18
# A line is its arguments and then one of the last three tags. Text is "bytes" tokens terminated by
# "text", or a pointer to one of the script's string literals.
LOG_TAGS = (
    *("signed", "unsigned", "float", "double", "pointer", "literal", "bytes", "text"),
    *("debug", "printf", "message"),
)
