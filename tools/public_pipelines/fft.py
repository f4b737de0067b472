"""A radix-2 FFT that launches its own handle in a loop, and the mel cepstrum that is built on it."""

from typing import Any

import numpy as np

from rsfront import Allocation
from tools.public_pipelines.case import Array, Checkout, PipelineCase, assert_close

FRAMES, LENGTH, BANDS = 7, 256, 32


def to_float2(values: Array) -> Allocation:
    return Allocation(np.stack([values.real, values.imag], -1).astype(np.float32), "float2")


def to_complex(allocation: Allocation) -> Array:
    return np.asarray(allocation.numpy() @ np.array([1, 1j]))


def run_forward_fft(script: Any, signal: Allocation) -> Allocation:
    """The passes alternate between two allocations; `finalFFT` says which holds the result."""
    other = Allocation.zeros(signal.shape, "float2")
    script.runRestricted(script, signal, other)
    return signal if script.finalFFT else other


def run_fft(checkout: Checkout) -> Array:
    rng = np.random.default_rng(1)
    fft, inverse = checkout.load("fft.rs"), checkout.load("ifft.rs")
    signal = rng.normal(size=1024) + 1j * rng.normal(size=1024)
    spectrum = run_forward_fft(fft, to_float2(signal))
    assert_close("the transform", to_complex(spectrum), np.fft.fft(signal), 1e-4)
    inverse.runRestricted(inverse, spectrum, Allocation.zeros(1024, "float2"), 1024)
    assert_close("the inverse", to_complex(spectrum), signal, 1e-5)  # an even pass count ends in the input

    sound = np.sin(0.3 * np.arange(FRAMES * LENGTH)).reshape(FRAMES, -1) + rng.normal(
        0, 0.1, (FRAMES, LENGTH)
    )
    window = checkout.load("filterMultiplication.fs")
    window.gFilter = np.hamming(LENGTH).astype(np.float32)
    half = Allocation(run_forward_fft(fft, window.root(to_float2(sound)))[:, : LENGTH // 2], "float2")
    model = np.abs(np.fft.fft(sound * np.hamming(LENGTH))[:, : LENGTH // 2])

    power, total = checkout.load("powerCalc.fs").root(half), checkout.load("parallelSum.rs")
    sums = Allocation.zeros(power.shape, "float")
    total.runRestricted(total, power, sums)
    energy = checkout.load("logDataSet.fs").root(Allocation(sums[:, 0]))
    assert_close("the energy", energy, np.log((model**2).sum(1)), 1e-4)

    corners = np.geomspace(8, LENGTH // 2 + 8, BANDS + 2) - 8
    bank = np.array(
        [np.interp(range(LENGTH // 2), corners[band : band + 3], [0, 1, 0]) for band in range(BANDS)]
    )
    mel = checkout.load("melFilterResps.fs")
    mel.gMelFilterBank, mel.gInputFreq = bank.astype(np.float32), half
    mel.numElements, mel.numFilters = LENGTH // 2, BANDS
    bands = mel.root(Allocation.zeros(FRAMES * BANDS, "float2")).numpy().reshape(FRAMES, BANDS, 2)

    # A cosine transform, as an FFT of the reordered bands. The project's rearrangeFilterResp.rs steps back
    # by an unsigned difference, which works only with 32-bit pointers, so NumPy does the reordering.
    reordered = Allocation(np.concatenate([bands[:, ::2], bands[:, ::-2]], 1), "float2")
    cosine = checkout.load("computeDCT.fs")
    cosine.setup(BANDS, to_float2(2 * np.exp(-0.5j * np.pi * np.arange(BANDS) / BANDS)))
    cepstrum: Array = cosine.root(run_forward_fft(fft, reordered)).numpy()
    basis = np.cos(np.pi * np.outer(np.arange(BANDS) + 0.5, np.arange(BANDS)) / BANDS)
    assert_close("the cepstrum", cepstrum, np.log(model @ bank.T) @ basis * np.sqrt(2 / BANDS), 1e-3)
    return cepstrum


CASE = PipelineCase("fft", "nesl/renderScriptFFT", run_fft, 1e-3)
