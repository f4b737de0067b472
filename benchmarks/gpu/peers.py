"""Launch arguments that the GPU peers share. Each kernel takes these, then the launch's width and height."""

import functools
from pathlib import Path

import numpy as np

SOURCE = Path(__file__).with_name("kernels.cu").read_text()

ARGUMENTS = {
    "saturate": lambda data: (data.image, data.out, data.amount),
    "overlay": lambda data: (data.image, data.layer, data.out, data.amount),
    "levels": lambda data: (
        data.image,
        data.out,
        float(data.levels[0]),
        1 / (data.levels[1] - data.levels[0]),
        1 / data.levels[2],
    ),
    "sharpen": lambda data: (data.image, data.out, data.amount),
    "escape": lambda data: (data.out, data.spacing, 128),
    "ripples": lambda data: (data.out, 6.0),
    "color_matrix": lambda data: (data.image, data.out, data.matrix),
    "vignette": lambda data: (data.image, data.out, *data.centre, data.reach),
    "curves": lambda data: (data.image, data.out, data.table),
    "from_yuv": lambda data: (data.grey, data.chroma, data.out),
    "gelu": lambda data: (data.values, data.out),
    "softplus": lambda data: (data.values, data.out),
    "sobel": lambda data: (data.grey, data.out),
    "median": lambda data: (data.grey, data.out),
    "box_blur": lambda data: (data.image, data.out, data.box_radius),
    "gaussian": lambda data: (data.image, data.out, data.weights, data.radius),
    "swirl": lambda data: (data.image, data.out, data.angle),
    "rotate": lambda data: (data.image, data.out, data.angle),
    "quarter_turn": lambda data: (data.image, data.out),
    "gravity": lambda data: (data.bodies, data.out),
    "advance": lambda data: (data.particles, data.out, data.dt),
    "histogram": lambda data: (data.image, data.out),
    "squared_error": lambda data: (data.image, data.layer, np.zeros(1, np.int64)),
    "extremes": lambda data: (data.values, np.zeros(2, np.float32)),
}
# Each call of these zeroes the result first and reads it afterwards, as rsfront's does.
REDUCTIONS = ("squared_error", "extremes")


class PeerLaunch:
    def __init__(self, name, arguments):
        self.name = name
        self.arrays = [argument for argument in arguments if isinstance(argument, np.ndarray)]
        first = arguments[0]
        shape = (
            first.shape
            if name == "ripples"
            else first.shape[:1]
            if name in ("gravity", "advance")
            else first.shape[:2]
        )
        width, height, depth = (*reversed(shape), 1, 1)[:3]
        self.block = (32, 8, 1) if height > 1 else (256, 1, 1)
        self.grid = (-(-width // self.block[0]), -(-height // self.block[1]), depth)
        scalars = {float: np.float32, int: np.int32}
        self.arguments = [
            scalars.get(type(argument), np.asarray)(argument) for argument in (*arguments, width, height)
        ]
        # The output is the last array, unless a table follows it.
        self.output_index = len(self.arrays) - 1 - (name in ("color_matrix", "curves", "gaussian"))

    def prepare_call(self, upload, bind, zero, download):
        """Return a function that runs the kernel, and one that reads its result."""
        arguments = [
            upload(argument) if isinstance(argument, np.ndarray) else argument for argument in self.arguments
        ]
        run, out = bind(arguments), arguments[self.output_index]
        read = functools.partial(download, out, self.arrays[self.output_index])
        if self.name in REDUCTIONS:
            return lambda: (zero(out), run(), read()), read
        return (lambda: (zero(out), run())) if self.name == "histogram" else run, read
