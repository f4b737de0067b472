"""Open Camera's HDR: threshold bitmaps, alignment, merge, tiled equalization and noise reduction."""

import numpy as np

from rsfront import Allocation, intrinsics
from tools.public_pipelines.case import Array, Checkout, PipelineCase, assert_close, load_photograph

EXPOSURES = (0.5, 1.0, 2.0)
SHIFTS = ((5, -3), (0, 0), (-6, 7))  # (x, y) offset of each frame from the middle one
MARGIN, TILES = 16, 4


def create_exposure_bracket() -> list[Array]:
    scene, frames = load_photograph(), []
    for exposure, (x, y) in zip(EXPOSURES, SHIFTS):
        crop = scene[MARGIN - y : -MARGIN - y, MARGIN - x : -MARGIN - x]
        frames.append(np.clip(crop * np.array([1.1 * exposure] * 3 + [1]) + 2, 0, 255).astype(np.uint8))
    return frames


def compute_brightness(checkout: Checkout, frame: Allocation) -> Allocation:
    script = checkout.load("create_mtb.rs")
    script.out_bitmap = out = Allocation.zeros(frame.shape, "uchar")
    script.create_greyscale(frame)
    return out


def compute_histogram(checkout: Checkout, gray: Allocation, **ranges: tuple[int, int]) -> Array:
    return np.asarray(intrinsics.histogram(gray, device=checkout.device, **ranges)).ravel()


def create_threshold_bitmap(checkout: Checkout, frame: Allocation) -> Allocation:
    """Threshold the center of `frame`, which a launch range selects."""
    (height, width), script = frame.shape, checkout.load("create_mtb.rs")
    x, y = (width // 8, width * 7 // 8), (height // 8, height * 7 // 8)
    totals = compute_histogram(checkout, compute_brightness(checkout, frame), x=x, y=y).cumsum()
    script.median_value = np.searchsorted(totals, totals[-1] // 4)  # the brightest frame clips at its median
    script.start_x, script.start_y = x[0], y[0]
    script.out_bitmap = out = Allocation.zeros((y[1] - y[0], x[1] - x[0]), "uchar")
    script.create_mtb(frame, x=x, y=y)
    return out


def estimate_offset(checkout: Checkout, base: Allocation, other: Allocation) -> tuple[int, int]:
    script = checkout.load("align_mtb.rs")
    script.bitmap0, script.bitmap1, script.errors = base, other, np.zeros(9, np.int32)
    for step in 4, 2, 1, 1:
        script.step_size = step
        script.init_errors()
        script.align_mtb(base, x=(0, base.shape[1] // step), y=(0, base.shape[0] // step))
        row_step, column_step = divmod(script.errors.argmin(), 3)
        script.off_x += (column_step - 1) * step
        script.off_y += (row_step - 1) * step
    return script.off_x, script.off_y


def align_frame(frame: Array, shift: tuple[int, int], outside: Array) -> Array:
    y, x = np.indices(frame.shape[:2])
    y, x = y + shift[1], x + shift[0]
    inside = (y >= 0) & (y < frame.shape[0]) & (x >= 0) & (x < frame.shape[1])
    return np.where(inside[..., None], frame[y * inside, x * inside], outside)


def merge_frames(frames: list[Array]) -> Array:
    """Blend a neighbor into the middle frame where that is near black or white; tone-map with Reinhard."""
    base = frames[1][..., :3].astype(float)
    dark, _, bright = (align_frame(f[..., :3] / e, s, base) for f, e, s in zip(frames, EXPOSURES, SHIFTS))
    mean = base.mean(-1, keepdims=True)
    blend_weight = 0.99 * np.maximum(np.abs(mean - 127.5) - 96, 0) / 31.5
    other = np.where(mean <= 127.5, bright, dark)
    peak, distance = other.max(-1, keepdims=True), ((other - base) ** 2).sum(-1, keepdims=True)
    noise = 2000 + np.maximum(np.abs(peak - 127.5) - 96, 0) * 6000 / 31.5
    ghost = distance / (distance + noise) * (peak <= 250)
    radiance = base + blend_weight * (1 - ghost) * (other - base)
    return np.asarray(radiance * 1.4 * 255 / (128 + radiance.max(-1, keepdims=True)))


def equalize_reference(image: Array, cdfs: Array) -> Array:
    """Blend halfway to the bilinear interpolation of the tiles' curves. `cdfs` is indexed [x, y, level]."""
    curves = 255 * (cdfs - cdfs[..., :1]) // (cdfs[..., -1:] - cdfs[..., :1])
    value = image[..., :3].max(-1)
    row_weights, column_weights = (
        np.stack(
            [np.interp(np.arange(size) * TILES / size - 0.5, range(TILES), row) for row in np.eye(TILES)]
        )
        for size in value.shape
    )
    target = np.einsum("ix,jy,ijyx->yx", column_weights, row_weights, curves[..., value])
    return np.asarray(image[..., :3] * ((value + target) / 2 / value)[..., None])


def check_equalization(checkout: Checkout, image: Allocation) -> None:
    before, gray, script = (
        image.numpy(),
        compute_brightness(checkout, image),
        checkout.load("histogram_adjust.rs"),
    )
    rows, columns = (
        [(size * tile // TILES, size * (tile + 1) // TILES) for tile in range(TILES)] for size in image.shape
    )
    tiles = np.array([[compute_histogram(checkout, gray, x=x, y=y) for y in rows] for x in columns], np.int32)
    assert_close(
        "the histograms", tiles.sum((0, 1)), np.bincount(before[..., :3].max(-1).ravel(), minlength=256)
    )
    script.c_histogram = cdfs = tiles.cumsum(-1, np.int32).ravel()
    script.n_tiles, (script.height, script.width) = TILES, image.shape
    script.histogram_adjust(image, out=image)
    # The script truncates three times, which loses up to 1.5 levels.
    assert_close(
        "the equalisation", image[..., :3], equalize_reference(before, cdfs.reshape(tiles.shape)) - 0.75, 1.26
    )


def check_denoising(checkout: Checkout, frame: Array) -> None:
    rng, script = np.random.default_rng(4), checkout.load("process_avg.rs")
    first, *rest = (np.clip(frame + rng.normal(0, 6, frame.shape), 0, 255).astype(np.uint8) for _ in range(3))
    mean, expected = Allocation.zeros(frame.shape[:2], "float3"), first[..., :3].astype(float)
    script.wiener_C_cutoff = 1e9
    for count, noisy in enumerate(rest, 1):
        script.bitmap_new, script.avg_factor = noisy, count
        script.avg(first, out=mean) if count == 1 else script.avg_f(mean, out=mean)
        change = noisy[..., :3] - expected
        expected += change * 1024 / ((change**2).sum(-1, keepdims=True) + 1024) / (count + 1)
    assert_close("the running mean", mean, expected, 1e-3)


def run_hdr(checkout: Checkout) -> Array:
    frames = create_exposure_bracket()
    dark, middle, bright = allocations = list(map(Allocation, frames))
    bitmaps = [create_threshold_bitmap(checkout, frame) for frame in allocations]
    offsets = [estimate_offset(checkout, bitmaps[1], bitmap) for bitmap in bitmaps]
    assert_close("the shifts", offsets, SHIFTS)

    script = checkout.load("process_hdr.rs")
    script.bitmap0, script.bitmap2 = dark, bright
    (script.offset_x0, script.offset_y0), _, (script.offset_x2, script.offset_y2) = offsets
    script.parameter_A0, script.parameter_A2 = 1 / EXPOSURES[0], 1 / EXPOSURES[2]
    script.tonemap_algorithm = script.tonemap_algorithm_reinhard_c
    script.tonemap_scale, script.linear_scale = 128, 1.4
    script.hdr(middle, out=middle)
    result = middle.numpy()
    assert_close("the merge", result[..., :3], np.minimum(merge_frames(frames), 255), 0.51)
    check_equalization(checkout, middle)
    check_denoising(checkout, frames[1])
    return result


CASE = PipelineCase("hdr", "MobileRoboticsSkoltech/OpenCamera-Sensors", run_hdr, 1)
