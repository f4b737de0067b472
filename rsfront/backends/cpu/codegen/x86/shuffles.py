"""Shuffle sequences that map directly to x86 instructions, which LLVM does not find by itself."""

from rsfront.backends.cpu.llvm_builder import LLVMBuilder, vector_type

_BLOCK_BYTES = 16


def get_intrinsic_name(name: str, register_bytes: int) -> str:
    """The LLVM intrinsic for the instruction `name` on registers of `register_bytes`."""
    return {16: f"x86.ssse3.{name}.128", 32: f"x86.avx2.{name}", 64: f"x86.avx512.{name}.512"}[register_bytes]


def split_vector(llvm: LLVMBuilder, element: str, lanes: int, vector: str, length: int) -> list[str]:
    starts = range(0, lanes, length)
    return [
        llvm.emit_shuffle(vector_type(lanes, element), vector, "poison", list(range(i, i + length)))
        for i in starts
    ]


def concat_vectors(llvm: LLVMBuilder, element: str, length: int, vectors: list[str]) -> tuple[str, int]:
    """Returns the concatenation and its length. The number of vectors is padded to a power of two."""
    while len(vectors) > 1:
        pairs = zip(vectors[::2], [*vectors[1::2], "poison"])
        vectors = [
            llvm.emit_shuffle(vector_type(length, element), a, b, list(range(2 * length))) for a, b in pairs
        ]
        length *= 2
    return vectors[0], length


def fence_bytes(llvm: LLVMBuilder, length: int, vector: str) -> str:
    type, words = vector_type(length, "i8"), vector_type(length // 4, "i32")
    fenced = llvm.emit_fence(length // 4, "i32", llvm.emit_value(f"bitcast {type} {vector} to {words}"))
    return llvm.emit_value(f"bitcast {words} {fenced} to {type}")


def emit_table_lookup(llvm: LLVMBuilder, table: str, indices: str, lanes: int, register_bytes: int) -> str:
    """Looks up a 256-byte table: `pshufb` indexes each 16-byte block, and the high bits select the block."""
    length = min(lanes, register_bytes)
    type, block_type = vector_type(length, "i8"), vector_type(_BLOCK_BYTES, "i8")

    def select_block(start: int, low: str, bits: list[str]) -> str:
        if bits:
            a, b = (select_block(i, low, bits[:-1]) for i in (start, start + (_BLOCK_BYTES << len(bits) - 1)))
            return llvm.emit_value(f"select {vector_type(length, 'i1')} {bits[-1]}, {type} {b}, {type} {a}")
        block = llvm.emit_load(block_type, llvm.emit_gep(pointer, start), ", align 1")
        block = llvm.emit_shuffle(block_type, block, "poison", [i % _BLOCK_BYTES for i in range(length)])
        return llvm.call_intrinsic(get_intrinsic_name("pshuf.b", length), type, (type, block), (type, low))

    results = []
    for index in split_vector(llvm, "i8", lanes, indices, length):
        # The opaque pointer makes each lookup reload the 16 blocks, which would otherwise be spilled.
        pointer = llvm.emit_value(
            f'call ptr asm sideeffect "", "=r,0"(ptr {table}) nounwind memory(inaccessiblemem: readwrite)'
        )
        shifted = [index]
        for _ in range(3):
            shifted.insert(
                0, fence_bytes(llvm, length, llvm.emit_value(f"add {type} {shifted[0]}, {shifted[0]}"))
            )
        bits = [llvm.emit_value(f"icmp slt {type} {vector}, zeroinitializer") for vector in shifted]
        results.append(select_block(0, llvm.emit_value(f"and {type} {index}, splat (i8 15)"), bits))
    return concat_vectors(llvm, "i8", length, results)[0]


def transpose_blocks(llvm: LLVMBuilder, element: str, lanes: int, rows: list[str]) -> list[str]:
    """Four vectors of 32-bit values, transposed within each block."""

    def shuffle_blocks(a: str, b: str, *indices: int) -> str:
        mask = [start + index % 4 + index // 4 * lanes for start in range(0, lanes, 4) for index in indices]
        return llvm.emit_fence(lanes, element, llvm.emit_shuffle(vector_type(lanes, element), a, b, mask))

    # Combined with adjacent shuffles, these would cross 16-byte blocks and cost three times as much.
    rows = [llvm.emit_fence(lanes, element, row) for row in rows]
    low, high = (
        [shuffle_blocks(a, b, i, i + 4, i + 1, i + 5) for a, b in (rows[:2], rows[2:])] for i in (0, 2)
    )
    return [shuffle_blocks(a, b, i, i + 1, i + 4, i + 5) for a, b in (low, high) for i in (0, 2)]


def unzip_pairs(llvm: LLVMBuilder, element: str, lanes: int, pairs: list[str]) -> list[str]:
    """Splits one double per lane, which holds two 32-bit components, into one vector per component."""
    halves, doubles, type = [], vector_type(lanes // 2, "double"), vector_type(lanes, element)
    for start in (0, 2):  # each block of the results then comes from the same block of both halves
        half = "poison"
        for index, pair in enumerate(pair for lane, pair in enumerate(pairs) if lane & 2 == start):
            half = llvm.emit_value(f"insertelement {doubles} {half}, double {pair}, i32 {index}")
        halves.append(llvm.emit_fence(lanes, element, llvm.emit_value(f"bitcast {doubles} {half} to {type}")))
    indices = [lane // 4 * 4 + lane % 2 * 2 + (lane & 2) // 2 * lanes for lane in range(lanes)]
    return [
        llvm.emit_shuffle(type, halves[0], halves[1], [index + component for index in indices])
        for component in (0, 1)
    ]


def split_channels(llvm: LLVMBuilder, element: str, lanes: int, interleaved: str) -> list[str]:
    """Splits elements of four 32-bit components into one vector per component."""
    indices = (
        [16 * block + 4 * row + i for block in range(lanes // 4) for i in range(4)] for row in range(4)
    )
    rows = [
        llvm.emit_shuffle(vector_type(4 * lanes, element), interleaved, "poison", mask) for mask in indices
    ]
    return transpose_blocks(llvm, element, lanes, rows)


def permute_memory(llvm: LLVMBuilder, address: str, indices: str, length: int) -> str:
    """Selects words by `indices` from the two registers' worth of memory at `address`."""
    type = vector_type(length, "i32")
    low, high = (llvm.emit_load(type, llvm.emit_gep(address, i), ", align 1") for i in (0, 4 * length))
    if length == 16:
        return llvm.call_intrinsic(
            "x86.avx512.vpermi2var.d.512", type, (type, low), (type, indices), (type, high)
        )
    low, high = (
        llvm.call_intrinsic("x86.avx2.permd", type, (type, half), (type, indices)) for half in (low, high)
    )
    is_high = llvm.emit_value(f"icmp sgt {type} {indices}, splat (i32 {length - 1})")
    return llvm.emit_value(f"select {vector_type(length, 'i1')} {is_high}, {type} {high}, {type} {low}")
