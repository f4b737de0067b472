"""The HTML table of a script's members that notebooks display."""

import html
import reprlib
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from rsfront.abi.interface import ExportedParameter
from rsfront.reflect.names import assign_python_names
from rsfront.runtime.allocation import Allocation
from rsfront.runtime.script.state import ScriptState


def _format_parameters(parameters: list[ExportedParameter]) -> str:
    return "(" + ", ".join(f"{parameter.type} {parameter.name}" for parameter in parameters) + ")"


def _summarize_value(value: Any) -> str:
    if isinstance(value, np.ndarray):
        return str(value.tolist()) if value.size <= 16 else f"array of {value.dtype}, shape {value.shape}"
    is_script = hasattr(type(value), "_source_")
    return repr(value) if is_script or isinstance(value, Allocation) else reprlib.repr(value)


def _list_members(state: ScriptState) -> Iterator[tuple[str, ...]]:
    """Yields the name, kind, type, value and doc comment of each export."""
    interface, names = state.interface, assign_python_names(state.interface)
    for kernel in interface.kernels:
        signature = f"{_format_parameters(kernel.inputs)} → {kernel.output or 'void'}"
        yield names[id(kernel)], "kernel", signature, "", kernel.doc
    for reduction in interface.reductions:
        signature = f"{_format_parameters(reduction.inputs)} → {reduction.result}"
        yield names[id(reduction)], "reduction", signature, "", reduction.doc
    for invokable in interface.invokables:
        yield names[id(invokable)], "invokable", _format_parameters(invokable.parameters), "", invokable.doc
    for variable in interface.variables:
        kind, value = (
            "constant" if variable.const else "global",
            _summarize_value(state.get_global(variable.name)),
        )
        yield names[id(variable)], kind, str(variable.type), value, variable.doc


def _render_row(tag: str, texts: Iterable[str]) -> str:
    columns = "".join(f'<{tag} style="text-align: left">{html.escape(text)}</{tag}>' for text in texts)
    return f"<tr>{columns}</tr>"


def render_member_table(state: ScriptState, device: str) -> str:
    caption = html.escape(f"{state.interface.file} on {device}")
    # The CSS classes stop MathJax from interpreting dollar signs in doc comments.
    start = f'<table class="tex2jax_ignore mathjax_ignore"><caption>{caption}</caption>'
    header = _render_row("th", ("Name", "Kind", "Type", "Value", ""))
    return "\n".join([start, header, *(_render_row("td", row) for row in _list_members(state)), "</table>"])
