"""SqueezeNet's layers with random weights: a small network, then each of the script's convolution kernels.

The script stores a volume as floats, and reads it as float4 in the order (channel / 4, y, x, channel % 4).
Its kernels scatter their results, and their own output only sets the size of the launch.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from rsfront import Allocation
from tools.public_pipelines.case import Array, Checkout, PipelineCase, assert_close

UNROLL_FACTORS = (1, 2, 4, 6, 8, 12, 16, 20, 24, 28, 32, 36, 40, 44, 48, 64)


class Volume(NamedTuple):
    allocation: Allocation
    model: Array  # (channel, y, x)


def interleave_channels(volume: Array) -> Array:
    *outer, channels, height, width = volume.shape
    return np.moveaxis(volume.reshape(*outer, channels // 4, 4, height, width), -3, -1).ravel()


def extract_windows(volume: Array, side: int, stride: int, pad: int = 0) -> Array:
    padded = np.pad(volume, [(0, 0), (pad, pad), (pad, pad)])
    return sliding_window_view(padded, (side, side), (1, 2))[:, ::stride, ::stride]


class Network:
    def __init__(self, script: Any) -> None:
        self.script = script
        self.rng = np.random.default_rng(2)

    def _launch_layer(
        self, name: str, source: Volume, model: Array, work_item_count: int, out: Allocation | None = None
    ) -> Volume:
        script = self.script
        script.Hin, script.Win = source.model.shape[1:]
        script.Hout, script.Wout = model.shape[1:]
        script.in_, script.output = source.allocation, out or Allocation.zeros(model.size, "float")
        getattr(script, name)(out=Allocation.zeros(work_item_count, "float"))
        return Volume(script.output, model)

    def create_input(self, height: int, width: int) -> Volume:
        planes = self.rng.normal(size=(3, height, width)).astype(np.float32)
        model = np.pad(planes, [(0, 1), (0, 0), (0, 0)])
        return self._launch_layer(
            "reshape", Volume(Allocation(planes.ravel(), "float"), planes), model, height * width
        )

    def run_convolution(
        self,
        source: Volume,
        channels: int,
        side: int,
        stride: int,
        unroll_factor: int,
        out: Allocation | None = None,
        offset: int = 0,
    ) -> Volume:
        script, depth = self.script, len(source.model)
        weights = self.rng.normal(0, 1.4 / side / depth**0.5, (channels, depth, side, side)).astype(
            np.float32
        )
        bias = self.rng.normal(0, 0.1, channels).astype(np.float32)
        patches = extract_windows(source.model.astype(float), side, stride, side // 2)
        model = np.maximum(np.einsum("nyxji,mnji->myx", patches, weights) + bias[:, None, None], 0)
        script.weight, script.bias = (
            Allocation(interleave_channels(weights), "float"),
            Allocation(bias, "float"),
        )
        script.K, script.S, script.pad, script.N_new = side, stride, side // 2, depth // 4
        script.offset, script.parallelOFMs = offset, channels // unroll_factor
        return self._launch_layer(f"conv_{unroll_factor}", source, model, model.size // unroll_factor, out)

    def run_fire_module(self, source: Volume) -> Volume:
        squeezed = self.run_convolution(source, 8, 1, 1, 1)
        half = 16 * squeezed.model[0].size
        out = Allocation.zeros(2 * half, "float")
        parts = (
            self.run_convolution(squeezed, 16, 1, 1, 2, out),
            self.run_convolution(squeezed, 16, 3, 1, 4, out, half),
        )
        return Volume(out, np.concatenate([part.model for part in parts]))

    def run_pooling(self, name: str, source: Volume, side: int, stride: int) -> Volume:
        self.script.K, self.script.S = side, stride
        patches = extract_windows(source.model, side, stride)
        model = patches.max((3, 4)) if name == "maxPool" else patches.mean((3, 4))
        return self._launch_layer(name, source, model, model.size // 4)


def run_squeezenet(checkout: Checkout) -> Array:
    network = Network(checkout.load("convNet.rs"))
    layers = {"reshape": network.create_input(31, 39)}
    layers["conv1"] = network.run_convolution(layers["reshape"], 16, 7, 2, 4)
    layers["pool1"] = network.run_pooling("maxPool", layers["conv1"], 3, 2)
    layers["fire2"] = network.run_fire_module(layers["pool1"])
    layers["fire3"] = network.run_fire_module(layers["fire2"])
    layers["pool10"] = small = network.run_pooling("avgPool", layers["fire3"], 5, 1)
    layers |= {
        f"conv_{factor}": network.run_convolution(small, 4 * factor, 3, 1, factor)
        for factor in UNROLL_FACTORS
    }
    for name, layer in layers.items():
        assert_close(name, layer.allocation, interleave_channels(layer.model), 1e-4)
    return np.concatenate([layer.allocation.numpy() for layer in layers.values()])


CASE = PipelineCase("squeezenet", "mtmd/Mobile_ConvNet", run_squeezenet, 1e-4)
