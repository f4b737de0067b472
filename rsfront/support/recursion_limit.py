"""The maximum depth of a syntax tree, and the interpreter settings needed to traverse one recursively."""

import contextlib
import gc
import sys
from collections.abc import Callable, Iterator

from rsfront.support.fork_safety import interpreter_settings_lock

MAX_DEPTH = 1000  # the front end rejects a function or initializer that nests deeper
_FRAMES_PER_LEVEL = 16


class _InterpreterSetting:
    """A process-wide limit that is raised by `increment` for each active traversal, on any thread."""

    def __init__(
        self, get_value: Callable[[], int], set_value: Callable[[int], None], increment: int
    ) -> None:
        self.get_value, self.set_value, self.increment = get_value, set_value, increment
        self.base_value = self.applied_value = get_value()  # 0 means disabled

    def update_value(self, traversal_count: int) -> None:
        if (value := self.get_value()) != self.applied_value:
            self.base_value = value  # the application has changed it
        self.applied_value = self.base_value and self.base_value + traversal_count * self.increment
        self.set_value(self.applied_value)


_SETTINGS = (
    _InterpreterSetting(sys.getrecursionlimit, sys.setrecursionlimit, MAX_DEPTH * _FRAMES_PER_LEVEL),
    # A garbage collection during a traversal would find every node alive.
    _InterpreterSetting(lambda: gc.get_threshold()[0], gc.set_threshold, 200_000),
)
_traversal_count = 0


def _add_traversals(count: int) -> None:
    global _traversal_count
    with interpreter_settings_lock:
        _traversal_count += count
        for setting in _SETTINGS:
            setting.update_value(_traversal_count)


@contextlib.contextmanager
def allow_deep_recursion() -> Iterator[None]:
    """Raises the recursion limit and the GC threshold, then restores the application's latest values."""
    _add_traversals(1)
    try:
        yield
    finally:
        _add_traversals(-1)
