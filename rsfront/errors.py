"""The exceptions that loading or running a script can raise, besides the built-in ones."""

from typing import NamedTuple


class DeviceError(RuntimeError):
    """A device is unavailable, or its driver returned an error."""


class SettingsError(ValueError):
    """`[tool.rsfront]` cannot be read, or is invalid. The message names the file."""


class TraceError(TypeError):
    """A function passed to `rsfront.fuse` performed an operation that cannot be deferred."""


class Frame(NamedTuple):
    """One entry of a script's call stack."""

    file: str
    line: int
    column: int
    function: str


class KernelError(RuntimeError):
    """A run-time fault in a script. Attributes that do not apply to the fault are None."""

    file: str | None = None
    line: int | None = None
    cell: tuple[int, int, int] | None = None  # x, y and z
    index: int | None = None
    valid: range | None = None
    stack: tuple[Frame, ...] = ()  # innermost first
