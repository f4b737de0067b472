"""Run a program's launches on one build: an rsfront configuration, or clang."""

import _ctypes
import ctypes
import os
import subprocess
import warnings
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np

import rsfront
from rsfront.runtime.script import specialization_policy
from tools.random_programs import emulation
from tools.random_programs.programs import RandomLaunch, RandomProgram
from tools.random_programs.tree import ValueType

# The arrays that a launch wrote, by name; None if it made an out-of-range access.
Outcome = dict[str, np.ndarray] | None

BUILDS = ("cpu", "scalar", "sse4", "avx2", "as-avx512", "specialized", "cuda")
_ALLOCATIONS = ("image", "other", "canvas")
_WRITTEN = ("canvas", "bins")
_FLAGS = [
    "-O0",
    "-w",
    "-shared",
    "-fPIC",
    "-nostdlib",
    "-fwrapv",
    "-fsigned-char",
    "-ffp-contract=off",
    "-fexcess-precision=16",
]
_CALLS = {
    "kernel": "out[at] = run(in[at], x, y)",
    "pointers": "run(in + at, out + at, x, y)",
    "reduction": "gather(out, in[at], x, y)",
    "invokable": "source = in, target = out, run(x, x + 1, y, y + 1)",
}
_DRIVER = """
void launch({input} *in, {output} *out, int columns, int x0, int x1, int y0, int y1) {{
    for (int y = y0; y < y1; y++)
        for (int x = x0, at = y * columns + x; x < x1; x++, at++) {call};
}}
"""


def run_rsfront(
    program: RandomProgram, launches: list[RandomLaunch], build: str, directory: Path
) -> list[Outcome]:
    if build == "as-avx512":
        with emulation.emulate_avx512():
            return run_rsfront(program, launches, "cpu", directory)
    if build == "specialized":  # on the values of its globals, from the first launch
        with mock.patch.object(specialization_policy, "THRESHOLD_SECONDS", 0):
            return run_rsfront(program, launches, "cpu", directory)
    path = directory / "random.rs"
    path.write_text(program.render_source())
    os.environ["RSFRONT_CPU"] = "" if build in ("cpu", "cuda") else build
    with warnings.catch_warnings(action="ignore"):
        script = rsfront.load(
            path, "cuda" if build == "cuda" else "cpu", bounds="clamp" if program.clamps else "check"
        )
    outcomes: list[Outcome] = []
    bound_values: dict[str, Any] = {}
    for launch in launches:
        for name, value in launch.variables.items():
            if name in _WRITTEN or bound_values.get(name) is not value:
                bound_values[name], type = value, program.variables[name].type
                if name in _ALLOCATIONS:
                    value = rsfront.Allocation(value, str(type))
                setattr(script, name, value[()] if isinstance(value, np.ndarray) else value)
        try:
            out = _run_launch(script, program, launch)
        except rsfront.KernelError as error:
            if "out of range" not in str(error):
                raise
            outcomes.append(None)
            continue
        written = {name: getattr(script, name) for name in _WRITTEN if name in launch.variables}
        outcomes.append(
            {"out": out} | {n: np.array(v.numpy() if n in _ALLOCATIONS else v) for n, v in written.items()}
        )
    return outcomes


def _run_launch(script: Any, program: RandomProgram, launch: RandomLaunch) -> np.ndarray:
    if program.style == "reduction":
        return np.array(script.run(launch.input, x=launch.x, y=launch.y), program.output.dtype)
    values = launch.input.copy()
    out = values if launch.in_place else launch.output.copy()
    if program.style == "invokable":
        script.source, script.target = values, out
        script.run(*launch.x, *launch.y)
        return out
    return script.run(values, out=out, x=launch.x, y=launch.y)


def _to_c_layout(values: np.ndarray, type: ValueType) -> np.ndarray:
    """Return a copy of `values` with C's padding and alignment."""
    shape = (*values.shape[:-1], 4) if type.lanes == 3 else values.shape
    buffer = np.zeros(int(np.prod(shape)) * values.itemsize + 32, np.uint8)
    copy = buffer[-buffer.ctypes.data % 32 :][: buffer.size - 32].view(values.dtype).reshape(shape)
    _from_c_layout(copy, type)[...] = values
    return copy


def _from_c_layout(values: np.ndarray, type: ValueType) -> np.ndarray:
    return values[..., :3] if type.lanes == 3 else values


def run_clang(
    program: RandomProgram, launches: list[RandomLaunch], clang: str, directory: Path
) -> list[Outcome]:
    driver = _DRIVER.format(input=program.input, output=program.output, call=_CALLS[program.style])
    header, path = Path(__file__).with_name("oracle.h"), directory / "random.so"
    command = [clang, *_FLAGS, "-include", header, "-x", "c", "-", "-o", path, "-lgcc"]
    subprocess.run(
        command, input=program.render_source(in_c=True) + driver, text=True, check=True, capture_output=True
    )
    library = ctypes.CDLL(str(path))
    try:
        return [_launch_in_c(program, launch, library) for launch in launches]
    finally:
        _ctypes.dlclose(library._handle)


def _launch_in_c(program: RandomProgram, launch: RandomLaunch, library: ctypes.CDLL) -> Outcome:
    def get_address(name: str) -> int:
        return ctypes.addressof(ctypes.c_char.in_dll(library, name))

    arrays = {}
    for name, value in (launch.variables | {"clamps": int(program.clamps), "faulted": 0}).items():
        if isinstance(value, int):
            data = np.int32(value).tobytes()
        else:
            array = arrays[name] = _to_c_layout(value, program.variables[name].type)
            data = (
                np.uint64(array.ctypes.data).tobytes()
                if name in (*_ALLOCATIONS, "cells", "lookup")
                else array.tobytes()
            )
            if name in _ALLOCATIONS:
                data += np.int32(array.shape[1::-1]).tobytes()
        ctypes.memmove(get_address(name), data, len(data))
    initial_output = np.zeros_like(launch.output[0, 0]) if program.style == "reduction" else launch.output
    values = _to_c_layout(launch.input, program.input)
    if launch.in_place and program.style == "invokable":  # two globals bound to one array are one object
        out = values
    else:  # an in-place kernel behaves as if it had read all its input first
        out = _to_c_layout(launch.input if launch.in_place else initial_output, program.output)
    library.launch(
        *(ctypes.c_void_p(a.ctypes.data) for a in (values, out)), values.shape[1], *launch.x, *launch.y
    )
    if ctypes.c_int.in_dll(library, "faulted").value:
        return None
    if "bins" in arrays:
        ctypes.memmove(arrays["bins"].ctypes.data, get_address("bins"), arrays["bins"].nbytes)
    written = {
        name: _from_c_layout(arrays[name], program.variables[name].type)
        for name in _WRITTEN
        if name in arrays
    }
    return {"out": _from_c_layout(out, program.output)} | written
