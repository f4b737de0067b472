"""The intrinsics against OpenCV, on the CPU with the same threads: python -m benchmarks.intrinsics [WORD...]

Both write into an array that exists already. The last column is the largest difference between their results.
"""

import argparse
import math
from functools import partial
from statistics import geometric_mean

import cv2
import numpy as np
from PIL import Image

from benchmarks.timing import describe_hardware, measure_best_time, print_heading, print_row, warm_up
from rsfront import intrinsics
from rsfront.runtime.cpu.thread_pool import get_thread_count

SIZES = {"1080p": (1080, 1920), "24 MP": (4000, 6000)}
BORDER_MODE = cv2.BORDER_REPLICATE
RNG = np.random.default_rng(0)


def load_photograph(shape):
    """Return a photograph with sensor noise. Its runs of similar values affect a histogram's speed."""
    image = np.asarray(Image.open("samples/astronaut.jpg").convert("RGBA").resize(shape[::-1]))
    return cv2.add(image, RNG.integers(0, 4, image.shape, np.uint8))


def prepare_blur(image, radius):
    side, sigma = 2 * math.ceil(radius) + 1, 0.4 * radius + 0.6
    run_opencv = partial(cv2.GaussianBlur, image, (side, side), sigma, borderType=BORDER_MODE)
    return partial(intrinsics.blur, image, radius), run_opencv


def prepare_convolve(image, side):
    weights = RNG.random((side, side), np.float32)
    weights /= weights.sum()
    run_opencv = partial(cv2.filter2D, image, -1, weights, borderType=BORDER_MODE)
    return partial(intrinsics.convolve, image, weights), run_opencv


def prepare_color_matrix(image):
    matrix = RNG.uniform(-0.1, 0.5, (4, 4)).astype(np.float32)
    return partial(intrinsics.color_matrix, image, matrix), partial(cv2.transform, image, matrix)


def prepare_grayscale(image):
    run_rsfront = partial(intrinsics.color_matrix, image, "greyscale", element="uchar")
    return run_rsfront, partial(cv2.cvtColor, image, cv2.COLOR_RGBA2GRAY)


def prepare_blend(image, mode, run_opencv):
    other = image[::-1].copy()
    return partial(intrinsics.blend, image, other, mode), partial(run_opencv, image, other)


def prepare_lut(image):
    tables = RNG.integers(0, 256, (256, 4), np.uint8)
    return partial(intrinsics.lut, image, tables), partial(cv2.LUT, image, tables[None])


def prepare_histogram(image):
    def run_opencv(dst=None):
        channels = range(np.atleast_3d(image).shape[2])
        return np.column_stack(
            [cv2.calcHist([image], [c], None, [256], [0, 256]) for c in channels]
        ).squeeze()

    return partial(intrinsics.histogram, image), run_opencv


def prepare_resize(image, before, after):
    """OpenCV's cubic is a little sharper than Catmull-Rom, for the same work."""
    old, new = ([round(size * scale) for size in image.shape[:2]] for scale in (before, after))
    image = cv2.resize(image, old[::-1])
    run_opencv = partial(cv2.resize, image, new[::-1], interpolation=cv2.INTER_CUBIC)
    return partial(intrinsics.resize, image, new), run_opencv


def prepare_yuv(image, format, code):
    frame = cv2.cvtColor(image, cv2.COLOR_RGBA2YUV_YV12)
    return partial(intrinsics.yuv_to_rgb, frame, format=format), partial(cv2.cvtColor, frame, code)


CASES = {
    "blur, radius 2": partial(prepare_blur, radius=2),
    "blur, radius 5": partial(prepare_blur, radius=5),
    "blur, radius 25": partial(prepare_blur, radius=25),
    "blur, radius 5, one channel": lambda image: prepare_blur(image[..., 1].copy(), 5),
    "convolve 3x3": partial(prepare_convolve, side=3),
    "convolve 5x5": partial(prepare_convolve, side=5),
    "color_matrix 4x4": prepare_color_matrix,
    "color_matrix to grey": prepare_grayscale,
    "blend add": partial(prepare_blend, mode="add", run_opencv=cv2.add),
    "blend multiply": partial(
        prepare_blend, mode="multiply", run_opencv=partial(cv2.multiply, scale=1 / 256)
    ),
    "lut": prepare_lut,
    "histogram": prepare_histogram,
    "histogram, one channel": lambda image: prepare_histogram(image[..., 1].copy()),
    "resize down to 0.6": partial(prepare_resize, before=1, after=0.6),
    "resize up from 0.6": partial(prepare_resize, before=0.6, after=1),
    "yuv_to_rgb NV21": partial(prepare_yuv, format="nv21", code=cv2.COLOR_YUV2RGBA_NV21),
    "yuv_to_rgb YV12": partial(prepare_yuv, format="yv12", code=cv2.COLOR_YUV2RGBA_YV12),
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("words", nargs="*", help="run only the cases whose names have one of these")
    parser.add_argument("--size", choices=SIZES, action="append")
    options = parser.parse_args()
    cv2.setNumThreads(get_thread_count())
    print(f"{describe_hardware()}; OpenCV {cv2.__version__}; {get_thread_count()} threads each")
    for size in options.size or SIZES:
        image, ratios = load_photograph(SIZES[size]), []
        print_heading(f"{size}, RGBA", "rsfront, ms", "OpenCV, ms", "Speed-up", "Difference")
        for name, case in CASES.items():
            if options.words and not any(word in name for word in options.words):
                continue
            run_rsfront, run_opencv = case(image)
            rsfront_output, opencv_output = run_rsfront(device="cpu"), run_opencv()
            difference = np.abs(rsfront_output.astype(np.int32) - opencv_output).max()
            times = []
            for call in (
                partial(run_rsfront, out=rsfront_output, device="cpu"),
                partial(run_opencv, dst=opencv_output),
            ):
                warm_up(call)
                times.append(measure_best_time(call))
            ratios.append(times[1] / times[0])
            print_row(
                name, *(f"{time * 1e3:.2f}" for time in times), f"{ratios[-1]:.2f}", f"{difference:.0f}"
            )
        print_row("Geometric mean", "", "", f"{geometric_mean(ratios):.2f}", "")


if __name__ == "__main__":
    main()
