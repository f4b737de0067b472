"""The bases of generated kernel and reduction classes. They route a call to fusion, Dask or the runtime."""

from __future__ import annotations

__lazy_modules__ = ["rsfront.chunked.launches"]

import functools
import inspect
from collections.abc import Callable
from typing import Any, ClassVar, cast

from rsfront.api.annotations import Cells, Halo, Range, Stream
from rsfront.chunked.launches import ChunkedLaunch
from rsfront.runtime.dispatch.dispatcher import Dispatcher
from rsfront.runtime.dispatch.launchers import BaseLauncher, ReductionLauncher, ScriptKernelLauncher
from rsfront.runtime.launch.trace_context import trace_context
from rsfront.runtime.memory.dask_arrays import is_dask_array


class _ScriptMember(BaseLauncher[Any]):
    """A kernel or reduction that belongs to a script. Generated subclasses set the class variables."""

    name: ClassVar[str]
    slot: ClassVar[int]
    signature: ClassVar[int]
    block_size: ClassVar[tuple[int, int] | None] = None  # CUDA threads in x and y, if a pragma sets them
    _script_class: Any
    _attribute_name: str

    def __init_subclass__(cls) -> None:
        """Python's argument errors quote `__qualname__`, which would otherwise name a private class."""
        super().__init_subclass__()
        if (call := vars(cls).get("__call__")) and "name" in vars(cls):
            call.__qualname__ = cls.name
            # Older modules have no parameter that collects a positional output, so the name has the hint.
            if "out" in call.__kwdefaults__ and not call.__code__.co_flags & inspect.CO_VARARGS:
                call.__qualname__ = f"(the output is passed as out=) {cls.name}"

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickles a new wrapper of the script's state, since a reference to the script would be a cycle."""
        script = object.__new__(self._script_class)
        vars(script)["_instance_"] = self._dispatcher
        return getattr, (script, self._attribute_name)

    def _try_chunked_launch(self, inputs: tuple[Any, ...]) -> ChunkedLaunch | None:
        """Returns None unless an input, or a global that the launch reads, is a Dask array."""
        if not (self._dispatcher.handles.has_dask_arrays or any(map(is_dask_array, inputs))):
            return None
        launch = ChunkedLaunch(self._script_class._source_, self._dispatcher, self._export, inputs)
        return launch if launch.uses_dask_arrays else None


class Kernel(ScriptKernelLauncher, _ScriptMember):
    """A kernel of one script instance. Calling it runs one work item for each cell."""

    def __init__(self, dispatcher: Dispatcher) -> None:
        super().__init__(dispatcher, dispatcher.interface.get_kernel(self.slot))

    def __repr__(self) -> str:
        return f"<kernel {self.name} of {self._dispatcher.interface.file}>"

    def _make_arity_error(self, surplus: tuple[object, ...]) -> TypeError:
        count = len(self._export.inputs)
        return TypeError(
            f"{self.name}() takes {count} positional input{'s' * (count != 1)}, but was given "
            f"{count + len(surplus)}; pass the output as out="
        )

    def _launch(
        self,
        inputs: tuple[Any, ...],
        out: Any,
        x: Range,
        y: Range,
        z: Range,
        shape: Any = None,
        user_data: Any = None,
        halo: Halo = None,
    ) -> Cells:
        if trace := trace_context.get_trace():
            return cast(Cells, trace.record_kernel(self, inputs, out, (x, y, z), shape, user_data))
        if chunked := self._try_chunked_launch(inputs):
            return cast(Cells, chunked.map_kernel(out, (x, y, z), shape, user_data, halo))
        return cast(Cells, super()._launch(inputs, out, x, y, z, shape, user_data))

    def _on(self, stream: Stream, halo: Halo = None) -> Callable[..., Cells]:
        launch = self._launch if halo is None else functools.partial(Kernel._launch, self, halo=halo)
        return launch if stream is None else self._dispatcher.order_on_stream(stream, launch)


class Reduction[Result](ReductionLauncher, _ScriptMember):
    """A reduction of one script instance. Calling it combines all cells into one result."""

    def __init__(self, dispatcher: Dispatcher) -> None:
        super().__init__(dispatcher, dispatcher.interface.reductions[self.slot])

    def __repr__(self) -> str:
        return f"<reduction {self.name} of {self._dispatcher.interface.file}>"

    def _on(self, stream: Stream, halo: Halo = None) -> Callable[..., Result]:
        launch = functools.partial(self._reduce, halo=halo)
        return launch if stream is None else self._dispatcher.order_on_stream(stream, launch)

    def _reduce(self, inputs: tuple[Any, ...], x: Range, y: Range, z: Range, halo: Halo = None) -> Result:
        if trace := trace_context.get_trace():
            return cast(Result, trace.record_reduction(self, inputs, (x, y, z)))
        if results := self._try_cached_plan(inputs, x, y, z):
            return cast(Result, results[0])
        if chunked := self._try_chunked_launch(inputs):
            return cast(Result, chunked.map_reduction((x, y, z), halo))
        return cast(Result, super()._reduce(inputs, x, y, z))
