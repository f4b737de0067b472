"""Time one memory-bound kernel through each interface and at each shape, in microseconds per call."""

import importlib
import sys
import tempfile
from itertools import cycle
from pathlib import Path

import numpy as np

import rsfront
from benchmarks import cases
from benchmarks.timing import describe_hardware, measure_best_time, print_heading, print_row, warm_up
from rsfront.cli.main import main as run_cli

SHAPES = {
    "16 cells": (4, 4),
    "256x256": (256, 256),
    "1080p": (1080, 1920),
    "24 MP": (4000, 6000),
    "4 wide, 500,000 tall": (500_000, 4),
    "2,000,000 in a row": (2_000_000,),
}
SOURCE = """
#pragma version(1)
uchar lift = 10;
uchar4 RS_KERNEL brighten(uchar4 in) { return convert_uchar4(min(convert_int4(in) + lift, (int4)255)); }
uchar4 RS_KERNEL shade(uchar4 in, uint32_t x, uint32_t y) { return in ^ (uchar)(x + y); }
void apply(rs_allocation in, rs_allocation out) { rsForEach(brighten, in, out); }
void repeat(rs_allocation in, rs_allocation out, int times) {
    while (times--) rsForEach(brighten, in, out);
}

#pragma rs reduce(red) accumulator(add_red) combiner(add)
static void add_red(uint *sum, uchar4 in) { *sum += in.r; }
static void add(uint *sum, const uint *other) { *sum += *other; }
"""


def generate_calls(directory, script, generated, shape):
    image = cases.copy_aligned(np.random.default_rng(0).integers(0, 256, (*shape, 4), np.uint8))
    out, strided = cases.copy_aligned(image), np.repeat(image, 2, axis=-2)[..., ::2, :]
    crop = np.concatenate([image, image], axis=-2)[..., : shape[-1], :]
    allocation, result = rsfront.Allocation(image, "uchar4"), rsfront.Allocation.zeros(shape, "uchar4")
    expected, lifts = np.minimum(image, 245) + 10, cycle([10, 11])
    np.save(Path(directory, "in.npy"), image)
    arguments = [
        "run",
        f"{directory}/light.rs",
        "brighten",
        f"{directory}/in.npy",
        "-o",
        f"{directory}/out.npy",
    ]

    def set_and_launch():
        script.lift = next(lifts)
        script.brighten(image, out=out)

    calls = {
        "generated module, `out=`": (lambda: generated.brighten(image, out=out), lambda: out),
        "`load`, `out=`": (lambda: script.brighten(image, out=out), lambda: out),
        "new output": (lambda: script.brighten(image), lambda: script.brighten(image)),
        "a crop as input": (lambda: script.brighten(crop, out=out), lambda: out),
        "every other pixel as input": (lambda: script.brighten(strided, out=out), lambda: out),
        "`Allocation`, `out=`": (lambda: script.brighten(allocation, out=result), result.numpy),
        "`Allocation`, new output": (
            lambda: script.brighten(allocation),
            lambda: script.brighten(allocation).numpy(),
        ),
        "launched by an invokable": (lambda: script.apply(allocation, result), result.numpy),
        "twenty launches by an invokable": (lambda: script.repeat(allocation, result, 20), result.numpy),
        "`rsfront run` on `.npy`, in process": (
            lambda: run_cli(arguments),
            lambda: np.load(f"{directory}/out.npy"),
        ),
    }
    for title, (call, read_result) in calls.items():
        out[...], result[...] = 0, 0
        call()
        assert np.array_equal(read_result(), expected), title
        yield title, call
    assert script.red(image) == image[..., 0].sum(dtype=np.uint32)
    yield "a kernel that takes x and y", lambda: script.shade(image, out=out)
    yield "a reduction", lambda: script.red(image)
    yield "set a global, then launch", set_and_launch
    script.lift = 10
    yield "`np.copyto`, for scale", lambda: np.copyto(out, image)


def main():
    print(describe_hardware())
    table = {}
    with tempfile.TemporaryDirectory() as directory:
        Path(directory, "light.rs").write_text(SOURCE)
        run_cli(["compile", f"{directory}/light.rs", "-o", directory])
        sys.path.append(directory)
        scripts = (
            rsfront.load(f"{directory}/light.rs", "cpu"),
            importlib.import_module("light_rs").Script("cpu"),
        )
        for shape in SHAPES.values():
            for title, call in generate_calls(directory, *scripts, shape):
                warm_up(call)
                time = measure_best_time(call, 0.05, batch_size=20 if np.prod(shape) < 1e5 else 1)
                table.setdefault(title, []).append(f"{time * 1e6:,.{int(time < 1e-4)}f}")
    print_heading("Microseconds", *SHAPES)
    for title, times in table.items():
        print_row(title, *times)


if __name__ == "__main__":
    main()
