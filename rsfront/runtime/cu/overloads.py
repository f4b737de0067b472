"""Overload resolution by argument types, and formatting of the template arguments in a subscript."""

import enum
import inspect
import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from rsfront.abi.cu_interface import CuExports
from rsfront.language.types import Record, Scalar
from rsfront.runtime.cu.launch import KernelLauncher
from rsfront.runtime.elements import get_dtype

_TYPE_OR_VALUE = re.compile(r"(?!.*(//|/\*))[\w :<>,*&+\-./()\[\]]+", re.ASCII)
_C_NAMES = {
    "bool": "bool",
    "float16": "__half",
    "bfloat16": "__nv_bfloat16",
    "float32": "float",
    "float64": "double",
    **{f"{sign}int{bits}": f"{sign}int{bits}_t" for sign in ("", "u") for bits in (8, 16, 32, 64)},
}


def format_template_argument(argument: Any, exports: CuExports) -> str:
    """`argument` as C++ source text."""
    if isinstance(argument, enum.IntEnum):
        return f"static_cast<{getattr(argument, '__spelling__', 'int')}>({int(argument)})"
    if isinstance(argument, bool | np.bool_):
        return "true" if argument else "false"
    if isinstance(argument, int | np.integer):
        return str(argument)
    if isinstance(argument, str):
        if not _TYPE_OR_VALUE.fullmatch(argument):
            raise ValueError(f"the template argument {argument!r} is not a C++ type or constant")
        return argument
    if isinstance(argument, np.dtype) or (isinstance(argument, type) and issubclass(argument, np.generic)):
        dtype = np.dtype(argument)
        structs = {t.name for t in exports.types.values() if isinstance(t, Record) and get_dtype(t) == dtype}
        if name := structs.pop() if len(structs) == 1 else _C_NAMES.get(dtype.name):
            return name
        raise TypeError(f"the dtype {dtype} does not identify a unique C++ type; pass the type's name")
    raise TypeError(
        f"a template argument is {argument!r}, but needs to be a type's name, a dtype, an integer or a bool"
    )


def _score_overload(launcher: KernelLauncher, arguments: Sequence[Any]) -> int:
    """Scores scalars that match in kind, and in type. As in C++, an int is `int` and a float `double`."""
    dtypes = [np.dtype(np.int32) if type(item) is int else np.dtype(type(item)) for item in arguments]
    parameter_types = [item.type for item in launcher.kernel.parameters]
    return sum(
        (dtype.kind == item.kind) + (dtype == get_dtype(item))
        for dtype, item in zip(dtypes, parameter_types)
        if isinstance(item, Scalar)
    )


class OverloadSet:
    """The kernels that share a name, and can be called without a subscript."""

    def __init__(self, name: str, launchers: Sequence[KernelLauncher]) -> None:
        self._name = name
        self._functions = {launcher: launcher.make_function() for launcher in launchers}
        self._signatures = {
            launcher: inspect.signature(function) for launcher, function in self._functions.items()
        }

    def resolve_overload(self, arguments: Sequence[Any], keywords: Mapping[str, Any]) -> Callable[..., None]:
        if not self._functions:
            raise TypeError(
                f"{self._name} is a template, so it needs arguments, as in {self._name}['float'](...)"
            )
        scores, rejections = {}, []
        for launcher, signature in self._signatures.items():
            try:
                bound = signature.bind(*arguments, **keywords)
                bound.apply_defaults()
                launcher.pack_arguments(bound.args)
                scores[launcher] = _score_overload(launcher, bound.args)
            except (TypeError, ValueError) as error:
                rejections.append(f"\n  {launcher.kernel}: {error}")
        best = [launcher for launcher, score in scores.items() if score == max(scores.values())]
        if len(best) == 1:
            return self._functions[best[0]]
        if best:
            candidates = "".join(f"\n  {launcher.kernel}" for launcher in best)
            raise TypeError(
                f"the call to {self._name} is ambiguous; use NumPy scalars or a subscript:{candidates}"
            )
        raise TypeError(f"no overload of {self._name} matches the arguments:{''.join(rejections)}")
