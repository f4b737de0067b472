"""Converts a fault record to a KernelError with a message and a script stack trace."""

__lazy_modules__ = ["rsfront.diagnostics.render_text"]

from rsfront.abi import layouts
from rsfront.abi.compiled_code import CompiledCode
from rsfront.diagnostics.render_text import escape_unprintable
from rsfront.errors import Frame, KernelError
from rsfront.runtime.launch.request import FaultRecord, LaunchRequest
from rsfront.runtime.memory.object_table import ObjectTable

_RANGE_FAULTS = ("x", "y", "z", "index", "bytes", "lane")
_MESSAGES = {
    "misaligned": (
        "an atomic needs an address that is a multiple of {limit}, but this is byte {index} of {name}"
    ),
    "misaligned_base": (
        "an atomic needs an address that is a multiple of {limit}, "
        "but the base address of {name} is {index} modulo {limit}; pass a copy of the array"
    ),
    "stack": "a local of {index:,} bytes does not fit on the stack, which has {limit:,} in all",
    "recursion": "runaway recursion: calls are nested more than {limit} deep",
    "length": "the array length {index} is out of range 0 to {limit}",
    "function": "call through a function pointer that is null, or points to no function of this type",
    "yuv": "the allocation is not YUV; create it with rsfront.Allocation.yuv",
    "window": "{name} is a Dask array, so it needs the rsGetElementAt_ of its own type, with each coordinate",
    **{
        f"halo_{axis}": axis + " = {index} is past the halo of this chunk of {name}; call with a larger halo="
        for axis in "xyz"
    },
    "texture": "rsSample needs an allocation of 8-bit or packed 16-bit pixels",
}


def _describe_object(number: int, table: ObjectTable, request: LaunchRequest) -> str:
    if static := table.statics.get(number):
        return f"'{static.name}'" if static.name.isidentifier() else static.name
    if layouts.NULL < number <= layouts.USER_DATA:
        return {layouts.OUTPUT: "the output", layouts.USER_DATA: "the user data"}.get(number, "the input")
    if number not in table.entries:
        return "a local"
    names = (
        s.name
        for n, s in table.statics.items()
        if n in table.handle_globals and table.get_bound_object(n) == number
    )
    return next((f"'{name}'" for name in names), "an allocation")


def _describe_invalid_reference(fault: FaultRecord, kind: str, table: ObjectTable) -> str:
    noun = "pointer" if kind in ("index", "bytes") else "handle"
    if fault.object != layouts.NULL:
        return f"this {noun} is dangling: its object's lifetime has ended, or it is uninitialized"
    unset = [
        f"'{s.name}'"
        for n, s in table.statics.items()
        if n in table.handle_globals and not table.get_bound_object(n)
    ]
    return f"null {noun}" + (f" (not set: {', '.join(unset[:8])})" if unset else "")


def make_kernel_error(
    fault: FaultRecord, code: CompiledCode, request: LaunchRequest, table: ObjectTable, reason: str = ""
) -> KernelError:
    """`reason` is the error message of a failed host callback, and replaces the fault site's own."""
    site = code.fault_sites[fault.site]
    kind, index, limit, number = site["kind"], fault.index, fault.limit, fault.object
    name, valid = _describe_object(number, table, request), None
    exists = (
        number in table.entries or (kind not in "xyz" and limit) or layouts.NULL < number < table.first_bound
    )
    if reason:
        cause = reason
    elif kind == "null" or (kind in _RANGE_FAULTS and kind != "lane" and not exists):
        cause = _describe_invalid_reference(fault, kind, table)
    elif kind in _RANGE_FAULTS:
        noun, unit = {"lane": "lane", "index": "index", "bytes": "byte"}.get(kind, f"{kind} ="), site["unit"]
        if kind == "bytes" and index % unit == 0 and limit % unit == 0:
            noun, index, limit = "index", index // unit, limit // unit
        elif kind == "bytes":
            noun, limit = f"an access of {unit} bytes at byte", max(limit - unit + 1, 0)
        valid = range(limit)
        allowed = f"valid: 0 to {limit - 1}" if limit else "it is too small" if fault.limit else "it is empty"
        cause = f"{noun} {index} is out of range for {'the vector' if kind == 'lane' else name} ({allowed})"
    else:
        cause = _MESSAGES[kind].format(index=index, limit=limit, name=name)

    stack = tuple(
        Frame(*frame)
        for site_index in (fault.site, *fault.calls)
        for frame in code.fault_sites[site_index]["frames"]
    )
    width, height = (max(size, 1) for size in request.dims[:2])
    cell = fault.work_item % width, fault.work_item // width % height, fault.work_item // (width * height)
    lines = [f"{stack[0].file}:{stack[0].line}:{stack[0].column}: {cause}" if stack else cause]
    lines += [f"  in `{site['quote']}`"] * bool(site["quote"])
    lines += [f"  at {frame.function} ({frame.file}:{frame.line})" for frame in stack]
    lines += [f"  and {fault.depth - len(fault.calls)} more calls"] * (fault.depth > len(fault.calls))
    if is_launch := request.key.kind in ("kernel", "accumulate"):
        axes = (f"{axis}={coordinate}" for axis, coordinate, size in zip("xyz", cell, request.dims) if size)
        lines.append(f"  for the cell {', '.join(axes)} of {code.name}")
    error = KernelError("\n".join(map(escape_unprintable, lines)))
    error.stack, error.cell = stack, cell if is_launch else None
    if stack:
        error.file, error.line = stack[0].file, stack[0].line
    if valid is not None:
        error.index, error.valid = index, valid
    return error
