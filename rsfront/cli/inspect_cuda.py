"""`rsfront inspect` for a script on CUDA: resource usage, and PTX annotated with source lines."""

import os
import re
from collections.abc import Iterator
from typing import Any

from rsfront.abi.compiled_code import CudaCode
from rsfront.abi.interface import ExportedKernel, ExportedReduction
from rsfront.abi.kernel_signature import Signature
from rsfront.abi.variant_key import VariantKey
from rsfront.backends.cuda.codegen.emitter import sanitize_file_name
from rsfront.diagnostics.errors import CompileError
from rsfront.diagnostics.render_text import escape_unprintable
from rsfront.driver.codegen import EmittedSource, emit_for_cuda, run_nvrtc
from rsfront.ir.module import Module

_COLUMNS = {
    "cells_per_thread": "cells/thread",
    "launch_bounds": "launch bounds",
    "registers": "registers",
    "spills": "spilt bytes",
    "shared": "shared bytes",
    "local": "local bytes",
}


def emit_default_variant(module: Module, key: VariantKey) -> EmittedSource[CudaCode]:
    """Emit the variant for a launch over whole, aligned arrays."""
    signature = module.get_entry_point(key).signature
    uses_coordinates = signature & (Signature.X | Signature.Y | Signature.Z)
    return emit_for_cuda(module, key._replace(linearized=not uses_coordinates))


def get_resource_usage(
    module: Module, kernel: ExportedKernel | ExportedReduction, arch: str
) -> dict[str, Any] | None:
    """Return the usage that ptxas reports, or None for a kernel that cannot run on a GPU."""
    try:
        emitted = emit_default_variant(
            module, VariantKey("kernel" if isinstance(kernel, ExportedKernel) else "accumulate", kernel.slot)
        )
    except CompileError:
        return None
    if not emitted.text:
        return None
    code, functions = emitted.code, run_nvrtc(emitted.text, arch).resources
    return {
        "arch": arch,
        "cells_per_thread": code.lanes,
        "launch_bounds": code.max_threads,
        "registers": functions[code.symbol].registers,
        "spills": sum(usage.spill_stores for usage in functions.values()),
        "shared": functions[code.symbol].shared,
        "local": functions[code.symbol].local,
    }


def format_resource_table(kernels: list[dict[str, Any]], arch: str) -> Iterator[str]:
    width = max(len(name) for name in (arch, *(kernel["name"] for kernel in kernels)))
    yield "  ".join([arch.ljust(width), *_COLUMNS.values()])
    for kernel in kernels:
        usage = kernel["cuda"]
        columns = (
            [str(usage[key]).rjust(len(title)) for key, title in _COLUMNS.items()]
            if usage
            else ["not on a GPU"]
        )
        yield "  ".join([kernel["name"].ljust(width), *columns])


def interleave_source(module: Module, ptx: str) -> str:
    """Insert each source line as a comment above its instructions. `ptx` must be built with -g."""
    sources = {os.path.abspath(sanitize_file_name(file.name)): file for file in module.script.unit.files}
    # NVRTC makes the paths in `.file` directives absolute.
    files = {
        file_number: sources.get(os.path.abspath(name))
        for file_number, name in re.findall(r'\.file\s+(\d+) "(.*)"', ptx)
    }
    lines, previous = [], None
    for line in ptx.splitlines():
        if not line.lstrip().startswith(".loc\t"):
            lines.append(line)
            continue
        # For code from the prelude, `inlined_at` has the location in the script.
        for file_number, line_number in re.findall(r"(?:\.loc|inlined_at)\s+(\d+) (\d+)", line):
            if (file := files.get(file_number)) and int(line_number) and previous != (file, line_number):
                previous, text = (file, line_number), file.get_line(int(line_number))
                lines.append(escape_unprintable(f"// {file.name}:{line_number}: {' '.join(text.split())}"))
    return "\n".join([*lines, ""])
