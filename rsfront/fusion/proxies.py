"""The placeholders that a traced function receives instead of arrays and results."""

import weakref
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple, NoReturn

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from rsfront.errors import TraceError
from rsfront.runtime.allocation import Allocation
from rsfront.runtime.elements import Element
from rsfront.runtime.memory import host_arrays
from rsfront.runtime.memory.buffer import AllocationType, Shape


class ArrayType(NamedTuple):
    """The properties of an array that determine whether a kernel accepts it."""

    shape: Shape  # the array's own `shape`, which includes the lane axis unless it is an Allocation
    dtype: np.dtype[Any]
    element: Element | None = None  # for an Allocation
    is_external: bool = False  # it is another library's device array

    @classmethod
    def from_array(cls, source: Any, name: str) -> "ArrayType":
        if isinstance(source, Allocation):
            return cls(source.shape, source.element.dtype, source.element)
        array = host_arrays.as_host_or_device_array(source, name)
        return cls(array.shape, array.dtype, None, not isinstance(array, np.ndarray))

    def create_empty(self) -> Any:
        """Returns an array of this type, which commits no memory until it is written."""
        if self.element:
            return Allocation._create_output(AllocationType(self.element, self.shape), True)
        return np.empty(self.shape, self.dtype)


@dataclass(eq=False, slots=True)
class TraceValue:
    """An array, or a reduction's result."""

    number: int
    name: str
    array_type: ArrayType | None
    layout: tuple[Element, Shape] | None = None  # as seen by the step that produces it
    data: Any = None  # the data, if it existed before the trace or has been computed
    is_bound: bool = False  # a script may keep a reference to it
    preserves_type: bool = False  # it must have the same class and shape as in an unfused call


class Placeholder(NDArrayOperatorsMixin):
    """A placeholder with an array's `shape`, `dtype` and `ndim`. Its data is computed after tracing."""

    __slots__ = ("__weakref__", "_trace", "_value")

    def __init__(self, trace: Any, value: TraceValue) -> None:
        self._trace = trace
        self._value = value
        trace.placeholders.append(weakref.ref(self))

    def _raise_unsupported(self, operation: str) -> NoReturn:
        if not self._trace.is_open:
            raise TraceError(
                f"{self._value.name} has outlived the fused function that created it; "
                "return it from that function, by itself or in a tuple, list or dict"
            )
        raise TraceError(
            f"a fused function cannot {operation} {self._value.name}, because its kernels run only after "
            "it returns; do this in a kernel, or outside the function"
        )

    @property
    def _array_type(self) -> ArrayType:
        return self._value.array_type or self._raise_unsupported("query the shape of")

    @property
    def shape(self) -> Shape:
        return self._array_type.shape

    @property
    def dtype(self) -> np.dtype[Any]:
        return self._array_type.dtype

    @property
    def ndim(self) -> int:
        return len(self.shape)

    def __rsfront_like__(self) -> Any:
        return self._array_type.create_empty()

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Any:
        """An argument is readable, for example as weights, unless a pending step may write to it."""
        value = self._value
        if value.data is None or self._trace.may_change(value.data):
            self._raise_unsupported("read the cells of")
        view = np.array(value.data, dtype, copy=copy).view()
        view.flags.writeable = False
        return view

    def __getitem__(self, index: Any) -> "Placeholder":
        array = self._value.data
        view = array[index] if isinstance(array, np.ndarray) else None
        if not (isinstance(view, np.ndarray) and np.may_share_memory(view, array)):
            self._raise_unsupported("index")
        return Placeholder(self._trace, self._trace.get_value(view, f"a slice of {self._value.name}"))

    def __setitem__(self, *_: object) -> NoReturn:
        self._raise_unsupported("assign to")

    def __array_ufunc__(self, ufunc: Any, *_: object, **__: object) -> NoReturn:
        self._raise_unsupported(f"apply NumPy's {ufunc.__name__} to")

    def __bool__(self) -> NoReturn:
        self._raise_unsupported("branch on")

    def __index__(self) -> NoReturn:
        self._raise_unsupported("take a number from")

    def __getattr__(self, name: str) -> Any:
        if not name.startswith("_") and (hasattr(np.ndarray, name) or hasattr(Allocation, name)):
            self._raise_unsupported(f"use .{name} of")
        raise AttributeError(f"{self!r} has no attribute {name!r}")

    def __repr__(self) -> str:
        return f"<traced: {self._value.name}>"


def map_leaves(transform: Callable[[Any], Any], tree: Any) -> Any:
    """Applies `transform` to each leaf of nested tuples, lists and dicts."""
    cls = type(tree)
    if cls is dict:
        return {key: map_leaves(transform, item) for key, item in tree.items()}
    if cls is tuple or cls is list:
        return cls([map_leaves(transform, item) for item in tree])
    if isinstance(tree, tuple) and hasattr(cls, "_make"):
        return cls._make(map_leaves(transform, item) for item in tree)
    return transform(tree)
