"""Converts between interleaved pixels and one byte vector (plane) per channel, by 4x4 transpositions.

That takes a few shuffles for all four channels, where truncation or extension takes as many for each one.
"""

from rsfront.backends.cpu.codegen.x86 import shuffles
from rsfront.backends.cpu.llvm_builder import LLVMBuilder, vector_type


def get_transpose_mask(byte_count: int) -> list[int]:
    """The shuffle indices that transpose each 4x4 block of a vector of `byte_count` bytes."""
    return [i // 16 * 16 + i % 4 * 4 + i % 16 // 4 for i in range(byte_count)]


def _transpose_blocks(llvm: LLVMBuilder, length: int, words: str) -> str:
    """Converts each four pixels to four bytes of each channel. It is its own inverse."""
    type, byte_type = vector_type(length, "i32"), vector_type(4 * length, "i8")
    order = get_transpose_mask(4 * length)
    transposed = llvm.emit_shuffle(
        byte_type, llvm.emit_value(f"bitcast {type} {words} to {byte_type}"), "poison", order
    )
    return llvm.emit_value(f"bitcast {byte_type} {transposed} to {type}")


def _transpose_words(llvm: LLVMBuilder, length: int, words: str, rows: int) -> str:
    order = [i % rows * (length // rows) + i // rows for i in range(length)]
    return llvm.emit_shuffle(vector_type(length, "i32"), words, "poison", order)


def from_pixels(llvm: LLVMBuilder, lanes: int, pixels: str, register_bytes: int) -> list[str]:
    """`lanes` must be a multiple of `register_bytes`."""
    length = register_bytes // 4
    chunks = [
        _transpose_blocks(llvm, length, chunk)
        for chunk in shuffles.split_vector(llvm, "i32", lanes, pixels, length)
    ]
    groups = [
        shuffles.transpose_blocks(llvm, "i32", length, chunks[i : i + 4]) for i in range(0, len(chunks), 4)
    ]
    planes = []
    for channel in zip(*groups):
        ordered = [_transpose_words(llvm, length, chunk, length // 4) for chunk in channel]
        plane = llvm.emit_fence(lanes // 4, "i32", shuffles.concat_vectors(llvm, "i32", length, ordered)[0])
        planes.append(
            llvm.emit_value(f"bitcast {vector_type(lanes // 4, 'i32')} {plane} to {vector_type(lanes, 'i8')}")
        )
    return planes


def to_pixels(llvm: LLVMBuilder, lanes: int, planes: list[str], register_bytes: int) -> str:
    length, channels = register_bytes // 4, []
    for plane in planes:
        words = llvm.emit_value(
            f"bitcast {vector_type(lanes, 'i8')} {plane} to {vector_type(lanes // 4, 'i32')}"
        )
        slices = shuffles.split_vector(
            llvm, "i32", lanes // 4, llvm.emit_fence(lanes // 4, "i32", words), length
        )
        channels.append([_transpose_words(llvm, length, chunk, 4) for chunk in slices])
    chunks = [
        chunk
        for group in zip(*channels)
        for chunk in shuffles.transpose_blocks(llvm, "i32", length, list(group))
    ]
    pixels = [_transpose_blocks(llvm, length, chunk) for chunk in chunks]
    return shuffles.concat_vectors(llvm, "i32", length, pixels)[0]
