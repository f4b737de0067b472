"""Five memory-bound stages, fused and unfused: python -m benchmarks.fusion [--device cuda] [--size H W]

On a GPU they are also compared with the same stages as separate hand-written CUDA kernels.
"""

import argparse
import math
from pathlib import Path

import numpy as np

import rsfront
from benchmarks.timing import describe_hardware, measure_best_time, print_heading, print_row

KERNELS = Path(__file__).with_name("kernels")
GPU_CALLS = 10  # per synchronization


def compute_expected(image):
    color = np.minimum(image[..., 2::-1].astype(np.int32) + 20, 255)
    return np.dstack([255 - np.clip(((color - 128) * 300 >> 8) + 128, 0, 240), image[..., 3]]).astype(
        np.uint8
    )


def prepare_hand_written(image, device):
    """Return a function that runs the hand-written kernels and returns their result."""
    script, count = rsfront.load(KERNELS / "stages.cu", device), image.size // 16
    source, ping, pong = (
        rsfront.Allocation(image.view(np.uint32).reshape(count, 4), "uint4") for _ in range(3)
    )
    launch = {"grid": math.ceil(count / 256), "block": 256}

    def run_kernels():
        script.swap(count, source, ping, **launch)
        script.brighten(count, ping, pong, 20, **launch)
        script.stretch(count, pong, ping, 300, **launch)
        script.limit(count, ping, pong, 240, **launch)
        script.invert(count, pong, ping, **launch)
        return ping

    return run_kernels


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cpu")
    parser.add_argument(
        "--size", type=int, nargs=2, default=(4000, 6000), help="height and width; a multiple of 4 pixels"
    )
    options = parser.parse_args()
    script = rsfront.load(KERNELS / "stages.rs", options.device)
    pixels = np.random.default_rng(0).integers(0, 256, (*options.size, 4), np.uint8)
    gpu, expected = script._instance_.gpu_executor, compute_expected(pixels)
    image, ping, pong = (rsfront.Allocation(pixels) if gpu else pixels.copy() for _ in range(3))

    def run_stages(image, out=None):
        return script.invert(script.limit(script.stretch(script.brighten(script.swap(image)))), out=out)

    def run_with_outputs():
        script.stretch(script.brighten(script.swap(image, out=ping), out=pong), out=ping)
        return script.invert(script.limit(ping, out=pong), out=ping)

    def time_call(call):
        assert np.asarray(call()).tobytes() == expected.tobytes()
        if not gpu:
            return measure_best_time(call, 1)
        return (
            measure_best_time(lambda: ([call() for _ in range(GPU_CALLS)], gpu.gpu.synchronize())) / GPU_CALLS
        )

    chain = rsfront.fuse(run_stages)
    cases = {
        "The same function": (lambda: run_stages(image), lambda: chain(image)),
        "With `out=` for every stage": (run_with_outputs, lambda: chain(image, ping)),
    }
    if gpu:
        cases["Hand-written CUDA kernels"] = (
            prepare_hand_written(pixels, options.device),
            lambda: chain(image, ping),
        )
    print(gpu.gpu if gpu else describe_hardware())
    print_heading(f"{options.size[1]} x {options.size[0]}, RGBA", "Apart, ms", "Fused, ms", "Speed-up")
    for name, calls in cases.items():
        unfused, fused = map(time_call, calls)
        print_row(name, f"{unfused * 1e3:.3f}", f"{fused * 1e3:.3f}", f"{unfused / fused:.2f}")


if __name__ == "__main__":
    main()
