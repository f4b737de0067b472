"""Per-work-item state that all functions share, such as the stack pointer and the random state.

It occupies one slot, which mem2reg promotes to SSA values once all calls are inlined.
"""

from rsfront.abi.layouts import THREAD_WORDS
from rsfront.ir.builder import Builder
from rsfront.ir.nodes import I64, Access, Slot, Value, i64

THREAD = Slot("thread", 8 * len(THREAD_WORDS))
_ACCESS = Access(I64, 8, checked=False)


def load_word(b: Builder, word: str) -> Value:
    return b.load(THREAD, i64(8 * THREAD_WORDS.index(word)), _ACCESS)[0]


def store_word(b: Builder, word: str, value: Value) -> None:
    b.store(THREAD, i64(8 * THREAD_WORDS.index(word)), [value], _ACCESS)
