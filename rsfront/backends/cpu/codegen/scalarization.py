"""Scalarizes memory accesses: one scalar access per active lane, in lane order, unrolled or in a loop."""

from collections.abc import Iterator, Sequence

from rsfront.backends.cpu.codegen.instructions import InstructionEmitter
from rsfront.backends.cpu.codegen.operands import OperandEmitter
from rsfront.backends.cpu.codegen.x86 import shuffles
from rsfront.backends.cpu.llvm_builder import TYPES, LLVMBuilder, LLVMModule, mangle_type, vector_type
from rsfront.ir.nodes import I64, Access, Op
from rsfront.ir.opcodes import Opcode

_ATOMICS = {Opcode.SMIN: "min", Opcode.SMAX: "max"}


def get_memory_type(access: Access) -> str:
    return TYPES[access.type] if access.size >= 4 else f"i{8 * access.size}"


def extend_loaded(emitter: InstructionEmitter, access: Access, value: str) -> str:
    if access.size >= 4:
        return value
    return emitter.llvm.emit_value(
        f"zext {emitter.get_vector_type(get_memory_type(access))} {value} to {emitter.get_type(access.type)}"
    )


def truncate_stored(emitter: InstructionEmitter, access: Access, value: str) -> str:
    if access.size >= 4:
        return value
    return emitter.llvm.emit_value(
        f"trunc {emitter.get_type(access.type)} {value} to {emitter.get_vector_type(get_memory_type(access))}"
    )


def emit_scalar_access(
    llvm: LLVMBuilder, opcode: Opcode, access: Access, base: str, values: Sequence[str]
) -> list[str]:
    tag = llvm.module.get_alias_tag(access.owner)
    scalar, type = InstructionEmitter(llvm, 1), get_memory_type(access)
    if access.atomic is Opcode.CAS:
        pair = llvm.emit_value(f"cmpxchg ptr {base}, {type} {values[0]}, {type} {values[1]} seq_cst seq_cst")
        return [llvm.emit_value(f"extractvalue {{{type}, i1}} {pair}, 0")]
    if access.atomic and access.sharing == "private":
        old = llvm.emit_load(type, base)
        llvm.emit_store(type, scalar.emit_op(access.atomic, access.type, old, values[0]), base)
        return [old]
    if access.atomic:
        operation = _ATOMICS.get(access.atomic, access.atomic)
        return [llvm.emit_value(f"atomicrmw {operation} ptr {base}, {type} {values[0]} seq_cst")]
    addresses = [llvm.emit_gep(base, component * access.size) for component in range(access.count)]
    if opcode is Opcode.READ:
        return [
            extend_loaded(scalar, access, llvm.emit_load(type, address, ", align 1" + tag))
            for address in addresses
        ]
    for value, address in zip(values, addresses, strict=True):
        llvm.emit_store(type, truncate_stored(scalar, access, value), address, ", align 1" + tag)
    return []


def _emit_lane_addresses(operands: OperandEmitter, op: Op, offsets: str) -> Iterator[str]:
    llvm, base, offset_type = operands.llvm, operands.get_pointer(op.args[0]), op.args[2].type
    # Spill the offsets, because a load is cheaper than extracting a lane from a register.
    spill_slot = llvm.get_alloca(operands.simd.get_type(offset_type), operands.simd.get_type(offset_type))
    llvm.emit_store(operands.simd.get_type(offset_type), offsets, spill_slot)
    for lane in range(operands.lanes):
        offset = llvm.emit_load(
            f"volatile {TYPES[offset_type]}", llvm.emit_gep(spill_slot, lane * offset_type.bits // 8)
        )
        yield llvm.emit_gep(
            base, offset if offset_type is I64 else llvm.emit_value(f"zext i32 {offset} to i64")
        )


def emit_lane_loads(operands: OperandEmitter, op: Op) -> list[str]:
    """Loads two or four words per lane. One load per lane and a transposition cost less than the gathers."""
    llvm, element = operands.llvm, get_memory_type(op.access)
    tag = ", align 1" + llvm.module.get_alias_tag(op.access.owner)
    addresses = _emit_lane_addresses(operands, op, operands.get_vector(op.args[2]))
    if op.access.count == 2:
        return shuffles.unzip_pairs(
            llvm, element, operands.lanes, [llvm.emit_load("double", address, tag) for address in addresses]
        )
    elements = [llvm.emit_load(vector_type(4, element), address, tag) for address in addresses]
    rows = [shuffles.concat_vectors(llvm, element, 4, elements[row::4])[0] for row in range(4)]
    return shuffles.transpose_blocks(llvm, element, operands.lanes, rows)


def emit_unrolled(operands: OperandEmitter, op: Op, offsets: str) -> list[str]:
    """Requires all lanes to be active."""
    llvm, access, type = operands.llvm, op.access, operands.simd.get_type(op.access.type)
    vectors, results = [operands.get_vector(value) for value in op.args[3:]], ["poison"] * len(op.results)
    for lane, address in enumerate(_emit_lane_addresses(operands, op, offsets)):
        values = [llvm.emit_value(f"extractelement {type} {vector}, i32 {lane}") for vector in vectors]
        loaded = emit_scalar_access(llvm, op.opcode, access, address, values)
        results = [
            llvm.emit_value(f"insertelement {type} {vector}, {TYPES[access.type]} {value}, i32 {lane}")
            for vector, value in zip(results, loaded)
        ]
    return results


def define_lane_loop(module: LLVMModule, op: Op, lanes: int) -> str:
    """Defines a function of (base, offsets, one vector per component, mask bits), and returns its name."""
    access, offset_type = op.access._replace(owner=0), TYPES[op.args[2].type]
    kind = f"{op.opcode}{access.sharing}.{access.atomic or access.count}"
    name = f"{kind}.{mangle_type(get_memory_type(access))}.{offset_type}.x{lanes}"
    if name in module.definitions:
        return name
    llvm, type, mask_type = LLVMBuilder(module), TYPES[access.type], f"i{lanes}"
    remaining, loop_label = llvm.emit_alloca(mask_type), llvm.create_label()
    llvm.emit_store(mask_type, "%mask", remaining)
    llvm.emit_jump(loop_label)
    llvm.start_block(loop_label)
    bits = llvm.emit_load(mask_type, remaining)
    with llvm.emit_if(llvm.emit_value(f"icmp ne {mask_type} {bits}, 0"), loop_label):
        lane = llvm.call_intrinsic(f"cttz.{mask_type}", mask_type, (mask_type, bits), ("i1", "true"))
        llvm.emit_store(
            mask_type,
            llvm.emit_value(f"and {mask_type} {bits}, {llvm.emit_value(f'add {mask_type} {bits}, -1')}"),
            remaining,
        )
        offset = llvm.emit_load(
            offset_type, llvm.emit_value(f"getelementptr {offset_type}, ptr %offsets, {mask_type} {lane}")
        )
        rows = [
            llvm.emit_value(f"getelementptr [{lanes} x {type}], ptr %values, i32 {row}, {mask_type} {lane}")
            for row in range(max(len(op.results), len(op.args) - 3))
        ]
        values = [llvm.emit_load(type, row) for row in rows[: len(op.args) - 3]]
        address = llvm.emit_gep("%base", offset, offset_type)
        for row, result in zip(rows, emit_scalar_access(llvm, op.opcode, access, address, values)):
            llvm.emit_store(type, result, row)
    llvm.emit_void("ret void")
    llvm.define_function(
        name, f"internal void @{name}(ptr %base, ptr %offsets, ptr %values, {mask_type} %mask) noinline"
    )
    return name
