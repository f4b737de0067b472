"""The benchmark's cases in rsfront, with their data on the GPU."""

import numpy as np

from benchmarks import cases
from rsfront import Allocation

_ARRAY_GLOBALS = ("matrix", "table", "weights")  # globals that are arrays in the script, and not allocations


def prepare_call(name, data, relaxed):
    """Return a function that runs the case, and one that reads its result."""
    case = (cases.CASES | cases.MEMORY_BOUND)[name]
    script = cases.load_script(case, relaxed, "cuda")

    def to_device(attribute, value):
        if not isinstance(value, np.ndarray) or attribute in _ARRAY_GLOBALS:
            return value
        if name == "advance":
            return Allocation(value.view(script.Particle)[:, 0])
        return Allocation(value, "float4" if name == "gravity" else "float" if name == "ripples" else None)

    device_data = {attribute: to_device(attribute, value) for attribute, value in vars(data).items()}
    for variable, _, attribute in (entry.partition("=") for entry in case.globals):
        setattr(script, variable, device_data[attribute or variable])
    if name == "levels":
        script.setLevels(*data.levels)
    kernel, inputs = (
        getattr(script, "root" if name == "levels" else name),
        [device_data[entry] for entry in case.inputs],
    )
    if not case.out:
        return (run := lambda: kernel(*inputs)), run
    out = device_data["out"]

    def read_result():
        return out.numpy().view(data.out.dtype).reshape(data.out.shape)

    if name == "histogram":
        return lambda: (out.copy_from(data.out), kernel(*inputs)), read_result
    if name == "quarter_turn":
        return lambda: kernel(*inputs), read_result
    return lambda: kernel(*inputs, out=out), read_result
