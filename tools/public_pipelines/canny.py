"""Canny edge detection on drawn shapes: channel mix, blur, Sobel, non-maximum suppression and hysteresis.

Each stage is compared with a NumPy model on the same input, because thresholds amplify rounding errors.
"""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from PIL import Image, ImageDraw, ImageFilter

from rsfront import Allocation, intrinsics
from tools.public_pipelines.case import Array, Checkout, PipelineCase, assert_close, assert_within
from tools.public_pipelines.filters import convolve_axis

UPPER_THRESHOLD, LOWER_THRESHOLD, ANGLE_TOLERANCE = 35, 10, 0.001


def draw_shapes() -> Image.Image:
    image = Image.new("RGBA", (201, 151), (20, 25, 30, 255))
    draw = ImageDraw.Draw(image)
    draw.ellipse((15, 15, 90, 80), (250, 245, 240))
    draw.polygon([(110, 20), (185, 35), (140, 90)], (200, 60, 220))
    draw.regular_polygon((90, 115, 26), 5, 10, (40, 90, 70))
    return image


def compute_gradients(gray: Array) -> Array:
    patches, sobel_x = sliding_window_view(gray.astype(int), (3, 3)), np.outer([1, 2, 1], [-1, 0, 1])
    dx, dy = (np.trunc((patches * taps).sum((2, 3)) / 2) + 0.0 for taps in (sobel_x, sobel_x.T))
    return np.pad(np.stack([np.hypot(dx, dy), np.arctan2(dy, dx) / np.pi], -1), [(1, 1), (1, 1), (0, 0)])


def suppress_non_maxima(gradient: Array) -> Array:
    """Model non-maximum suppression. A magnitude above 255 saturates on conversion to uchar."""
    magnitude, angle = np.minimum(gradient[..., 0], 255).astype(int), gradient[..., 1]
    steps = [(0, 1), (1, 1), (1, 0), (-1, 1)]
    neighbors = [
        np.maximum(np.roll(magnitude, step, (0, 1)), np.roll(magnitude, np.negative(step), (0, 1)))
        for step in steps
    ]
    peaks = magnitude * (magnitude > np.choose(np.rint(4 * angle).astype(int) % 4, neighbors))
    return np.stack(
        [
            np.select([peaks > UPPER_THRESHOLD, peaks >= LOWER_THRESHOLD], [255, 1]),
            angle * (peaks >= LOWER_THRESHOLD),
        ],
        -1,
    )


def apply_hysteresis(candidates: Array) -> Array:
    strengths, angles = (sliding_window_view(candidates[..., lane], (5, 5)) for lane in (0, 1))
    strength, angle, inner_window = strengths[..., 2, 2], angles[..., 2, 2], np.s_[..., 1:4, 1:4]
    parallel = (np.abs(angles[inner_window] - angle[..., None, None]) < ANGLE_TOLERANCE).sum((2, 3)) > 1
    inner = strengths[inner_window].sum((2, 3))
    supported = (inner - strength > 20) | (strengths.sum((2, 3)) - inner > 50)
    return np.pad((strength == 255) & ((angle == 0) | ~parallel) | (strength == 1) & supported, 2)


def run_canny(checkout: Checkout) -> Array:
    image = draw_shapes()
    split, sobel, canny, hysteresis = map(
        checkout.load, ("colorsplit.fs", "sobel.fs", "canny.fs", "hysteresis.fs")
    )
    for script in sobel, canny, hysteresis:
        script.width, script.height = image.size
    split.setRGB(3, 6, 1)
    canny.UPPER, canny.LOWER, hysteresis.gradientThreshold = UPPER_THRESHOLD, LOWER_THRESHOLD, ANGLE_TOLERANCE

    gray = split.split(Allocation(image))
    sobel.inAllocation = blurred = intrinsics.blur(gray, 1.5, device=checkout.device)
    canny.inAllocation = gradient = sobel.sobel(out=Allocation.zeros(gray.shape, "float2"))
    hysteresis.inAllocation = candidates = canny.suppress(out=Allocation.zeros(gray.shape, "float2"))
    edges: Array = hysteresis.hysteresis(shape=gray.shape)[..., 0] == 0

    assert_close("the mix", gray, np.asarray(image) @ np.array([3, 6, 1, 0]) // 10)
    weights = np.exp(-0.5 * (np.arange(-2, 3) / (0.4 * 1.5 + 0.6)) ** 2)
    weights /= weights.sum()
    assert_close(
        "the blur",
        blurred,
        convolve_axis(convolve_axis(gray.numpy(), weights, 0, "edge"), weights, 1, "edge"),
        1.001,
    )
    assert_close("the gradients", gradient, compute_gradients(np.asarray(blurred)), 1e-3)
    assert_close("the suppression", candidates, suppress_non_maxima(gradient.numpy()))
    assert_close("the edges", edges, apply_hysteresis(candidates.numpy()))
    outline = np.not_equal(
        *(
            gray.image().filter(filter_class(5))
            for filter_class in (ImageFilter.MinFilter, ImageFilter.MaxFilter)
        )
    )
    assert_within("edges away from any outline", (edges & ~outline).sum(), 0)
    assert_within("edges missing from the first 200", 200 - edges.sum(), 0)
    return edges


CASE = PipelineCase("canny", "kerrj/RenderscriptCanny", run_canny, 0)
