"""The base of generated `Script` classes, and the descriptors of their members."""

from __future__ import annotations

__lazy_modules__ = ["difflib", "rsfront.api.html_repr", "rsfront.pickling"]

import difflib
import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar, Literal, Never, overload

import numpy as np

from rsfront.api.html_repr import render_member_table
from rsfront.pickling import apply_state, reduce_script
from rsfront.runtime.dispatch.dispatcher import Dispatcher
from rsfront.runtime.elements import get_dtype
from rsfront.runtime.launch.trace_context import trace_context
from rsfront.runtime.script.program import CompiledProgram
from rsfront.runtime.script.source import Source, script_classes


class BaseScript:
    """An instance of a `.rs` or `.cu` file.

    The public attribute names belong to the source file, so ours start and end with an underscore.
    """

    _source_: ClassVar[Source]
    _instance_: Any

    if not TYPE_CHECKING:  # or a type checker would accept any attribute name

        def __setattr__(self, name, value):
            cls = type(self)
            attribute = getattr(cls, name, None)
            if isinstance(attribute, Constant):
                return attribute.__set__(self, value)
            file = self._instance_.interface.file
            if attribute is not None:
                raise AttributeError(f"{name!r} is not a variable of {file}, so it cannot be set")
            variable_names = [member for member in dir(cls) if isinstance(getattr(cls, member), Variable)]
            matches = difflib.get_close_matches(name, variable_names, 1)
            hint = f"; did you mean {matches[0]!r}?" if matches else ""
            raise AttributeError(f"{file} exports no variable {name!r}{hint}")


class Script(BaseScript):
    """An instance of a RenderScript file, with its own globals."""

    _instance_: Dispatcher

    def __init__(
        self,
        device: str | None = None,
        *,
        bounds: Literal["check", "clamp"] = "check",
        on_message: Callable[[int, bytes], object] | None = None,
        seed: int | None = None,
    ) -> None:
        """`device` is "auto", "cpu", "cuda" or "cuda:N"; the default is RSFRONT_DEVICE, or else "auto".

        With `bounds="clamp"`, out-of-range reads return the nearest cell, and such writes are dropped.
        `on_message(id, payload)` receives what `rsSendToClient` sends. `seed` makes `rsRand` repeatable.
        """
        vars(self)["_instance_"] = Dispatcher(self._source_.program, device, bounds, on_message, seed)
        self._instance_.run_init()

    def __init_subclass__(cls) -> None:
        if "_source_" in vars(cls):
            script_classes[cls._source_.program.cache_key] = cls

    def __reduce__(self) -> tuple[Any, ...]:
        return reduce_script(type(self), self._instance_)

    def __setstate__(self, state: dict[str, Any]) -> None:
        apply_state(self._instance_, state)

    def _repr_html_(self) -> str:
        return render_member_table(self._instance_, self._instance_.device)

    def __repr__(self) -> str:
        return f"<Script {self._instance_.interface.file} on {self._instance_.device}>"


@dataclass
class Constant[Read]:
    """The descriptor of a `const` global."""

    name: str

    @overload
    def __get__(self, script: None, owner: type) -> Constant[Read]: ...
    @overload
    def __get__(self, script: BaseScript, owner: type) -> Read: ...
    def __get__(self, script: BaseScript | None, owner: type) -> Any:
        if script is None:
            return self
        if (trace := trace_context.get_trace()) and isinstance(script, Script):
            return trace.read_global(script._instance_, self.name)
        return script._instance_.get_global(self.name)

    def __set__(self, script: BaseScript, value: Never) -> None:
        raise AttributeError(f"{self.name!r} is const, so it cannot be set")


class Variable[Read, Assigned](Constant[Read]):
    """The descriptor of a mutable global. It accepts more types than it returns."""

    def __set__(self, script: BaseScript, value: Assigned) -> None:
        if not (trace := trace_context.get_trace()):
            script._instance_.set_global(self.name, value)
        elif isinstance(script, Script):
            trace.record_assignment(script._instance_, self.name, value)
        else:
            trace.run_cu_call(f"assignment to {self.name}", script._instance_.set_global, self.name, value)


@functools.lru_cache(maxsize=256)
def _get_struct_dtype(program: CompiledProgram, name: str) -> np.dtype[np.void]:
    return get_dtype(next(struct for struct in program.interface.structs if struct.name == name))


@dataclass
class StructType:
    """The descriptor of an exported struct, which evaluates to its dtype."""

    name: str

    def __get__(self, script: Script | None, owner: type[Script]) -> np.dtype[np.void]:
        return _get_struct_dtype(owner._source_.program, self.name)


class Launcher[Member]:
    """The descriptor of a kernel or reduction, which creates it on first access."""

    def __init__(self, member_class: type[Member]) -> None:
        self._member_class: Any = member_class

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    @overload
    def __get__(self, script: None, owner: type) -> type[Member]: ...
    @overload
    def __get__(self, script: BaseScript, owner: type) -> Member: ...
    def __get__(self, script: BaseScript | None, owner: type) -> Any:
        if script is None:
            return self._member_class
        member = self._member_class(script._instance_)
        member._script_class, member._attribute_name = type(script), self._name
        return vars(script).setdefault(self._name, member)


def invoke(script: Script, slot: int, *arguments: object) -> None:
    """Calls the invokable in `slot`."""
    if trace := trace_context.get_trace():
        trace.record_invocation(script._instance_, slot, arguments)
    else:
        script._instance_.call_invokable(slot, arguments)
