"""Image filters applied to a photograph, and compared with a NumPy model where a short one exists."""

from collections.abc import Callable

import numpy as np

from rsfront import Allocation
from tools.public_pipelines.case import Array, Checkout, PipelineCase, assert_close, load_photograph

CASES: list[PipelineCase] = []
Filter = Callable[[Checkout, Array], Array]


def register_case(project: str) -> Callable[[Filter], None]:
    def add_case(apply_filter: Filter) -> None:
        def run_filter(checkout: Checkout) -> Array:
            photo = load_photograph()
            result = np.asarray(apply_filter(checkout, photo))
            assert_close("the input", photo, load_photograph())
            if np.array_equal(result, photo) or result[..., :3].std() < 10:
                raise AssertionError("the result equals the input, or is nearly uniform")
            return result

        CASES.append(PipelineCase(apply_filter.__name__.removeprefix("run_"), project, run_filter, 1))

    return add_case


def convolve_axis(array: Array, weights: Array, axis: int, mode: str) -> Array:
    margins = [(len(weights) // 2 * (dimension == axis),) * 2 for dimension in range(array.ndim)]
    padded = np.pad(array.astype(float), margins, mode)  # type: ignore[call-overload]
    return np.asarray(np.lib.stride_tricks.sliding_window_view(padded, len(weights), axis) @ weights)


@register_case("android/renderscript-samples")
def run_saturation(checkout: Checkout, photo: Array) -> Array:
    script = checkout.load("saturation.rs")
    script.saturationValue = 1.8
    out: Array = script.saturation(photo)
    gray = photo[..., :3] @ [[0.299], [0.587], [0.114]]
    assert_close("saturation", out[..., :3], np.clip(gray + 1.8 * (photo[..., :3] - gray), 0, 255), 0.51)
    return out


@register_case("android/renderscript-samples")
def run_color_matrix(checkout: Checkout, photo: Array) -> Array:
    matrix = np.array([[0.4, 0.8, 0.2], [0.3, 0.7, 0.1], [0.2, 0.5, -0.1]])
    script = checkout.load("colormatrix.rs")
    script.setMatrix(matrix)
    out: Array = script.root(photo)
    assert_close("the product", out[..., :3], np.clip(photo[..., :3] @ matrix.T, 0, 255) - 0.5, 0.51)
    return out


@register_case("android/renderscript-samples")
def run_gaussian(checkout: Checkout, photo: Array) -> Array:
    weights = np.exp(-(np.arange(-6, 7) ** 2) / 18)
    weights /= weights.sum()
    script = checkout.load("blur.rs")
    script.gHeight, script.gWidth = shape = photo.shape[:2]
    script.gRadius, script.gKernel = 6, np.pad(weights, (0, 38))
    script.gScratch1 = script.copyIn(Allocation(photo))
    script.gScratch2 = script.horizontal(out=Allocation.zeros(shape, "float4"))
    out: Array = script.vertical(shape=shape)
    expected = convolve_axis(convolve_axis(photo[..., :3], weights, 1, "edge"), weights, 0, "edge")
    assert_close("the blur", out[..., :3], expected - 0.5, 0.51)
    return out


@register_case("HokoFly/HokoBlur-Kotlin")
def run_stack_blur(checkout: Checkout, photo: Array) -> Array:
    """The script's edge test relies on unsigned coordinates wrapping around."""
    script = checkout.load("StackBlur.rs")
    script.height, script.width = photo.shape[:2]
    script.radius, expected = 5, photo
    for axis, kernel in (1, script.stackblur_h), (0, script.stackblur_v):
        script.input, script.output = expected, np.zeros_like(photo)
        kernel(photo)
        weights = 6.0 - np.abs(np.arange(-5, 6))
        sums, totals = (
            convolve_axis(array, weights, axis, "constant") for array in (expected, np.ones(photo.shape))
        )
        assert_close("one pass", script.output, sums / totals, 0.51)
        expected = script.output
    return expected


@register_case("DrMint/Litrato")
def run_hue_shift(checkout: Checkout, photo: Array) -> Array:
    script = checkout.load("hueshift.rs")
    script.shift = 120
    script.calculateLUT()
    out: Array = script.hueshift(photo)
    # A third of a turn moves each channel to the next. Hues are whole degrees: 255 / 60 levels each.
    assert_close("the channels", out[..., :3], np.roll(photo[..., :3], 1, -1), 5)
    return out


@register_case("DrMint/Litrato")
def run_gamma(checkout: Checkout, photo: Array) -> Array:
    script = checkout.load("gamma.rs")
    script.setGamma(2.2)
    out: Array = script.gamma(photo)
    assert_close("the curve", out[..., :3], 255 * (photo[..., :3] / 255) ** (1 / 2.2) - 0.5, 0.51)
    return out


@register_case("DrMint/Litrato")
def run_convolution(checkout: Checkout, photo: Array) -> Array:
    """The script reads one cell past the last row and column, so it needs `bounds="clamp"`."""
    weights = np.array([1, 4, 6, 4, 1], np.float32)
    script = checkout.load("convolution.rs", bounds="clamp")
    script.height, script.width = photo.shape[:2]
    script.kernel, script.kernelWeight = np.outer(weights, weights), 256
    script.kernelWidth = script.kernelHeight = 2
    script.pixels = photo
    out: Array = script.toConvolution(photo)
    expected = convolve_axis(convolve_axis(photo[..., :3], weights, 0, "edge"), weights, 1, "edge") / 256
    assert_close("the sums", out[2:-1, 2:-1, :3], expected[2:-1, 2:-1], 0.51)
    return out


@register_case("gediseer/RenderScript")
def run_relief(checkout: Checkout, photo: Array) -> Array:
    script = checkout.load("relief.rs")
    script.inputAllocation = photo
    out: Array = script.magnify(photo)
    assert_close("the differences", out[:, 1:], photo[:, :-1] - photo[:, 1:] + np.uint8(128))
    return out


@register_case("gediseer/RenderScript")
def run_magnifier(checkout: Checkout, photo: Array) -> Array:
    script = checkout.load("magnifier.rs")
    script.inputAllocation = photo
    script.atX, script.atY, script.radius, script.scale = 220, 130, 100.5, 3
    out: Array = script.magnify(photo)
    y, x = np.indices(photo.shape[:2]) - np.array([130, 220])[:, None, None]
    enlarged = photo[130 + np.rint(y / 3).astype(int), 220 + np.rint(x / 3).astype(int)]
    assert_close("the lens", out, np.where(np.hypot(x, y)[..., None] > 100.5, photo, enlarged))
    return out


@register_case("mharkus/Image-Processing-Renderscript-Compute")
def run_sepia(checkout: Checkout, photo: Array) -> Array:
    """An invokable launches the script's own handle."""
    script, out = checkout.load("sepia.rs"), np.zeros_like(photo)
    script.gIn, script.gOut, script.gScript = photo, out, script
    script.depth, script.intensity = 0.1, 0.2
    script.filter()
    gray = photo[..., :3] @ [[0.2989], [0.587], [0.114]]
    assert_close("the tint", out[..., :3], np.clip(gray + np.array([51, 25.5, -51]), 0, 255), 0.51)
    return out


def _run_window_filter(checkout: Checkout, name: str, photo: Array, **settings: float) -> Array:
    script = checkout.load(name)
    script.height, script.width = photo.shape[:2]
    script.data = Allocation.zeros(photo.size // 4, "uchar4")
    script.map_img(Allocation(photo), script.data)
    for setting, value in settings.items():
        setattr(script, setting, value)
    return np.asarray(script.compute_data(photo))


@register_case("shimfu/ProjetAndroid")
def run_median(checkout: Checkout, photo: Array) -> Array:
    """A recursive merge sort over variable-length arrays. It sorts by brightness, so the input is gray."""
    gray = photo[:200, 120:321, [1, 1, 1, 3]]
    out = _run_window_filter(checkout, "medianFilter.rs", gray, intensity=1)
    windows = np.lib.stride_tricks.sliding_window_view(gray[..., 0], (3, 3))
    assert_close("the medians", out[1:-1, 1:-1, 0], np.median(windows, (2, 3)))
    return out


@register_case("shimfu/ProjetAndroid")
def run_bilateral(checkout: Checkout, photo: Array) -> Array:
    return _run_window_filter(checkout, "bilateralFilter.rs", photo[:200, 120:321], intensity=2, sigma=2.0)
