"""The benchmark cases: their input data, and how rsfront runs each."""

import functools
import re
import tempfile
from pathlib import Path
from types import SimpleNamespace
from typing import NamedTuple

import numpy as np

BENCHMARK_DIRECTORY = Path(__file__).parent
SAMPLES = ("saturate", "overlay", "levels", "sharpen", "escape", "ripples")


class BenchmarkCase(NamedTuple):
    file: str
    inputs: tuple = ()  # attributes of the result of `create_data`
    out: str | None = "like image"
    globals: tuple = ()  # NAME, or NAME=ATTRIBUTE
    mismatches: float = 0  # fraction of values in which rounding may change a branch or an index


_SIZE = ("width", "height")
CASES = {
    "saturate": BenchmarkCase("../samples/saturation.rs", ("image",), globals=("amount",)),
    "overlay": BenchmarkCase("../samples/overlay.rs", ("image", "layer"), globals=("opacity=amount",)),
    "levels": BenchmarkCase("../samples/levels.rs", ("image",)),
    "sharpen": BenchmarkCase("../samples/sharpen.rs", globals=("image", "strength=amount")),
    "escape": BenchmarkCase("../samples/mandelbrot.rs", out="int32", globals=("spacing",), mismatches=0.003),
    "ripples": BenchmarkCase("../samples/ripples.rs", out="like volume"),
    "color_matrix": BenchmarkCase("kernels/color.rs", ("image",), globals=("matrix",)),
    "vignette": BenchmarkCase("kernels/color.rs", ("image",), globals=("centre", "reach")),
    "curves": BenchmarkCase("kernels/color.rs", ("image",), globals=("table",)),
    "from_yuv": BenchmarkCase("kernels/color.rs", ("grey",), globals=("chroma",)),
    "gelu": BenchmarkCase("kernels/activations.rs", ("values",), "like values"),
    "softplus": BenchmarkCase("kernels/activations.rs", ("values",), "like values"),
    "sobel": BenchmarkCase("kernels/stencils.rs", (), "like grey", ("grey", *_SIZE)),
    "median": BenchmarkCase("kernels/stencils.rs", (), "like grey", ("grey", *_SIZE)),
    "box_blur": BenchmarkCase("kernels/stencils.rs", globals=("image", "radius=box_radius", *_SIZE)),
    "gaussian": BenchmarkCase("kernels/stencils.rs", globals=("image", "radius", "weights", *_SIZE)),
    "swirl": BenchmarkCase("kernels/warps.rs", globals=("image", "angle", *_SIZE), mismatches=0.002),
    "rotate": BenchmarkCase("kernels/warps.rs", globals=("image", "angle", *_SIZE)),
    "quarter_turn": BenchmarkCase("kernels/warps.rs", ("image",), "like turned", ("turned=out", *_SIZE)),
    "gravity": BenchmarkCase("kernels/particles.rs", ("bodies",), "like bodies", ("bodies",)),
    "advance": BenchmarkCase("kernels/particles.rs", ("particles",), "like particles", ("dt",)),
    "histogram": BenchmarkCase("kernels/statistics.rs", ("image",), "like bins", ("bins=out",)),
    "squared_error": BenchmarkCase("kernels/statistics.rs", ("image", "layer"), None),
    "extremes": BenchmarkCase("kernels/statistics.rs", ("values",), None),
    "integral": BenchmarkCase("kernels/statistics.rs", ("grey", "out"), "int32"),
}
# Memory-bound kernels, which are compared with a copy.
MEMORY_BOUND = {
    "invert": BenchmarkCase("kernels/color.rs", ("image",)),
    "leaky": BenchmarkCase("kernels/activations.rs", ("values",), "like values"),
}


def copy_aligned(array):
    """Return a cache-line-aligned copy, so that timings do not depend on the allocator."""
    buffer = np.zeros(array.nbytes + 64, np.uint8)
    copy = np.ndarray(array.shape, array.dtype, buffer, -buffer.ctypes.data % 64)
    copy[...] = array
    return copy


@functools.lru_cache(2)
def generate_image(height, width, seed):
    """Generate smooth shapes with noise, so that branches and histogram bins behave as on a photograph."""
    rng = np.random.default_rng(seed)
    rows, columns = (np.arange(size, dtype=np.float32)[:, None] for size in (height, width))
    row_waves, column_waves = (
        np.sin(axis * rng.uniform(0.004, 0.02, 4).astype(np.float32)) for axis in (rows, columns)
    )
    waves = (120 + 110 * row_waves[:, None] * column_waves[None]).astype(np.uint8)
    return waves + rng.integers(0, 24, waves.shape, np.uint8)


def create_data(case, height=1080, width=1920):
    rng = np.random.default_rng(0)
    image = generate_image(height, width, 1)
    taps = np.exp(-(np.arange(-7, 8) ** 2) / 18)
    factories = {
        "image": lambda: image,
        "layer": lambda: generate_image(height, width, 2),
        "grey": lambda: image[..., 1],
        "chroma": lambda: image[::2, ::2, :2],
        "values": lambda: rng.standard_normal((height, width), np.float32) * 2,
        "bodies": lambda: rng.random((4096, 4), np.float32),
        "particles": lambda: rng.standard_normal((height * width // 4, 4), np.float32),
        "table": lambda: (255 * np.linspace(0, 1, 256) ** 0.6).astype(np.uint8),
        "weights": lambda: np.pad(taps / taps.sum(), (0, 36)).astype(np.float32),
        "matrix": lambda: (np.eye(4) * 0.6 + rng.random((4, 4)) * 0.2).astype(np.float32),
        "volume": lambda: np.zeros((4, -(-height // 4), width), np.float32),
        "turned": lambda: np.zeros((width, height, 4), np.uint8),
        "bins": lambda: np.zeros(256, np.int32),
    }
    data = SimpleNamespace(
        width=width, height=height, amount=0.75, angle=0.4, dt=0.01, radius=7, box_radius=2
    )
    data.centre, data.reach, data.spacing, data.levels = (
        (width / 2, height / 2),
        width / 2,
        1.8 / height,
        (10, 240, 1.4),
    )
    for name in (*case.inputs, *(entry.rpartition("=")[2] for entry in case.globals)):
        if name in factories:
            setattr(data, name, copy_aligned(factories[name]()))
    if case.out:
        template = (
            factories[case.out[5:]]() if case.out.startswith("like ") else np.zeros((height, width), case.out)
        )
        data.out = copy_aligned(np.zeros_like(template))
    return data


def load_script(case, relaxed, device="cpu"):
    """Load the case's script with `relaxed` overriding its precision pragma."""
    import rsfront  # deferred: the peer environment lacks its dependencies

    source = re.sub("#pragma rs_fp_.*", "", (BENCHMARK_DIRECTORY / case.file).read_text())
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory, Path(case.file).name)
        path.write_text(source + "#pragma rs_fp_relaxed\n" * relaxed)
        return rsfront.load(path, device)


def prepare_call(name, data, relaxed, device="cpu"):
    """Return a function that runs the case in rsfront, and fills `data.out` or returns the result."""
    case = (CASES | MEMORY_BOUND)[name]
    script = load_script(case, relaxed, device)
    for variable, _, attribute in (entry.partition("=") for entry in case.globals):
        setattr(script, variable, getattr(data, attribute or variable))
    inputs, out = [getattr(data, entry) for entry in case.inputs], getattr(data, "out", None)
    if name == "levels":
        script.setLevels(*data.levels)
        name = "root"
    if name == "advance":
        inputs, out = [data.particles.view(script.Particle)[:, 0]], out.view(script.Particle)[:, 0]
    kernel = getattr(script, name)
    if name == "histogram":
        return lambda: (out.fill(0), kernel(*inputs))
    if out is None or "out" in case.inputs or any(entry.endswith("=out") for entry in case.globals):
        return lambda: kernel(*inputs)
    return lambda: kernel(*inputs, out=out)


def is_matching(name, expected, actual):
    """Compare bytes to within 1, other integers exactly, and floats to 2e-4 of the largest magnitude."""
    expected, actual = np.asarray(expected), np.asarray(actual)
    tolerance = (
        2e-4 * np.abs(expected).max() if expected.dtype.kind == "f" else int(expected.dtype == np.uint8)
    )
    is_mismatch = ~(np.abs(expected.astype(np.float64) - actual) <= tolerance)
    return expected.any() and is_mismatch.mean() <= (CASES | MEMORY_BOUND)[name].mismatches
