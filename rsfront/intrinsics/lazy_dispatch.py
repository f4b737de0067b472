"""Adds tracing (`fuse`) and Dask support to the intrinsics that are not a single kernel launch."""

__lazy_modules__ = ["rsfront.intrinsics"]

import functools
import inspect
from collections.abc import Callable
from typing import Any

from rsfront.intrinsics import chunked
from rsfront.runtime.launch.trace_context import trace_context
from rsfront.runtime.memory.dask_arrays import is_dask_array

HaloFunction = Callable[
    [dict[str, Any]], int | None
]  # the halo for the named arguments; None for a histogram


def support_lazy_inputs[**P, R](
    obstacle: str, halo: HaloFunction | None = None
) -> Callable[[Callable[P, R]], Callable[P, R]]:
    """`obstacle` is the reason that the intrinsic is not fused. With no `halo`, it rejects Dask arrays."""

    def wrap_intrinsic(function: Callable[P, Any]) -> Callable[P, Any]:
        @functools.wraps(function)
        def dispatch_call(*args: P.args, **options: P.kwargs) -> Any:
            if trace := trace_context.get_trace():
                return trace.record_intrinsic(function, args, options, obstacle)
            if not any(map(is_dask_array, (*args[:1], *options.values()))):
                return function(*args, **options)
            if halo is None:
                raise TypeError(f"{function.__name__} cannot run on a Dask array; compute() it first")
            bound = inspect.signature(function).bind(*args, **options)
            bound.apply_defaults()
            if not is_dask_array(bound.arguments["image"]):
                raise TypeError(f"of the arguments of {function.__name__}, only image can be a Dask array")
            return chunked.map_intrinsic(dispatch_call, bound.arguments, halo(bound.arguments))

        return dispatch_call

    return wrap_intrinsic
