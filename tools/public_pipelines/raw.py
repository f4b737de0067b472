"""Raw development of a synthetic Bayer chart: demosaic, histogram, serial remap, denoise and tone map."""

import numpy as np

from rsfront import Allocation
from tools.public_pipelines.case import Array, Checkout, PipelineCase, assert_close

PATCH, BLACK, WHITE = 24, 64, 1023
# The sensor is assumed to have sRGB primaries, so the output should reproduce the chart.
TO_XYZ = np.array([[0.4124, 0.3576, 0.1805], [0.2126, 0.7152, 0.0722], [0.0193, 0.1192, 0.9505]])


def run_raw(checkout: Checkout) -> Array:
    levels = np.random.default_rng(3).integers(110, 950, (4, 6, 3))
    scene = levels.repeat(PATCH, 0).repeat(PATCH, 1)
    y, x = np.indices(shape := scene.shape[:2])
    mosaic = scene[y, x, y % 2 + x % 2].astype(np.uint16)  # RGGB

    script = checkout.load("raw_converter.rs")
    script.inputRawBuffer, script.intermediateBuffer = mosaic, Allocation.zeros(shape, "float3")
    script.rawHeight, script.rawWidth = shape
    # init() sets these before the size is known, so the app itself reads past the last row.
    script.maxY, script.maxX = shape[0] - 2, shape[1] - 2
    script.blackLevelPattern, script.whiteLevel, script.neutralPoint = [BLACK] * 4, WHITE, (1, 1, 1)
    script.hasGainMap, script.gainMap = True, np.full((3, 4, 4), 0.9, np.float32)
    script.gainMapHeight, script.gainMapWidth = 3, 4
    script.sensorToIntermediate, script.intermediateToProPhoto = TO_XYZ, np.linalg.inv(TO_XYZ)
    script.proPhotoToSRGB = np.eye(3)
    script.toneMapCoeffs = script.postProcCurve = (0, 0, 1, 0)
    script.offsetX = script.offsetY = 1
    script.saturationFactor = 1

    script.convert_RAW_To_Intermediate(out=script.intermediateBuffer)
    script.create_remap_array()
    linear = 0.9 * (levels - BLACK) / (WHITE - BLACK)
    luminance, centers = script.intermediateBuffer[..., 2], np.s_[PATCH // 2 :: PATCH, PATCH // 2 :: PATCH]
    assert_close("the luminance", luminance[centers], linear @ TO_XYZ[1], 1e-5)
    counts = np.bincount((luminance * 4096).astype(int).ravel(), minlength=4096)
    assert_close("the histogram", script.histogram, counts)
    assert_close("the remap table", script.remapArray, counts.cumsum() / mosaic.size, 1e-6)

    def develop_image() -> Array:
        return np.asarray(script.convert_Intermediate_To_ARGB(shape=(shape[0] - 2, shape[1] - 2)))

    neutral = develop_image()
    # The denoiser averages along runs of similar color, which may extend into the next patch.
    chromaticities = script.intermediateBuffer[..., :2]
    assert_close(
        "the colours", neutral[centers][..., :3], _denoise_reference(chromaticities, linear @ TO_XYZ[1]), 1
    )
    script.toneMapCoeffs, script.postProcCurve = (-0.78, 0.87, 0.91, 0), (-0.6, 0.9, 0.7, 0)
    script.saturationFactor, script.sharpenFactor, script.histoFactor = 1.3, 2, 0.1
    return np.stack([neutral, develop_image()])


def _denoise_reference(chromaticities: Array, luminance: Array) -> Array:
    """Return the sRGB colors near the patch centers. The threshold reduces to the chromaticity's norm."""
    colors = np.zeros((*luminance.shape, 3))
    for row, column in np.ndindex(luminance.shape):
        y, x = (PATCH * index + PATCH // 2 + 1 for index in (row, column))
        center, light = chromaticities[y, x].astype(float), luminance[row, column]
        threshold = np.hypot(*center) * (20 * (0.15 - light) if light < 0.1 else 1)
        similar = [center]
        for ray in (
            chromaticities[y, x - 1 :: -1],
            chromaticities[y, x + 1 :],
            chromaticities[y - 1 :: -1, x],
            chromaticities[y + 1 :, x],
        ):
            similar += list(
                ray[:35][np.logical_and.accumulate(np.hypot(*(ray[:35] - center).T) <= threshold)]
            )
        u, v = np.mean(similar, 0)
        colors[row, column] = np.linalg.solve(TO_XYZ, np.array([u, v, 1 - u - v]) * light / v)
    return np.clip(255 * (1.055 * colors ** (1 / 2.4) - 0.055), 0, 255)


CASE = PipelineCase("raw", "amirzaidi/DNGProcessor", run_raw, 1)
