"""OpenCL C on PoCL, working on the NumPy arrays in place. Relaxed precision is -cl-fast-relaxed-math."""

import functools
import math
from pathlib import Path

import numpy as np
import pyopencl as cl


def find_platforms():
    try:
        return [platform for platform in cl.get_platforms() if "Portable" in platform.name]
    except cl.LogicError:  # no platform is installed
        return []


def is_installed():
    return bool(find_platforms())


@functools.cache
def build_program(relaxed):
    context = cl.Context(find_platforms()[0].get_devices(cl.device_type.CPU)[:1])
    source = Path(__file__).with_name("kernels.cl").read_text()
    program = cl.Program(context, source).build(["-w", *["-cl-fast-relaxed-math"] * relaxed])
    return context, cl.CommandQueue(context), program


def compile_call(name, relaxed, size, *arguments, group=None):
    context, queue, program = build_program(relaxed)
    kernel = cl.Kernel(program, name)
    values = [
        cl.Buffer(context, cl.mem_flags.USE_HOST_PTR, hostbuf=argument)
        if isinstance(argument, np.ndarray)
        else (np.float32 if isinstance(argument, float) else np.int32)(argument)
        for argument in arguments
    ]
    kernel.set_args(*values)
    return lambda values=values: cl.enqueue_nd_range_kernel(queue, kernel, size, group).wait()


def define_image_case(name, arguments):
    return lambda data, relaxed: compile_call(name, relaxed, (data.width, data.height), *arguments(data))


saturate = define_image_case("saturate", lambda data: (data.image, data.out, data.amount))
overlay = define_image_case("overlay", lambda data: (data.image, data.layer, data.out, data.amount))
levels = define_image_case(
    "levels",
    lambda data: (
        data.image,
        data.out,
        float(data.levels[0]),
        1 / (data.levels[1] - data.levels[0]),
        1 / data.levels[2],
    ),
)
sharpen = define_image_case("sharpen", lambda data: (data.image, data.out, data.amount))
escape = define_image_case("escape", lambda data: (data.out, data.spacing, 128))
color_matrix = define_image_case("color_matrix", lambda data: (data.image, data.out, data.matrix.T.copy()))
vignette = define_image_case("vignette", lambda data: (data.image, data.out, *data.centre, data.reach))
curves = define_image_case("curves", lambda data: (data.image, data.out, data.table))
from_yuv = define_image_case("from_yuv", lambda data: (data.grey, data.chroma, data.out))
gelu = define_image_case("gelu", lambda data: (data.values, data.out))
softplus = define_image_case("softplus", lambda data: (data.values, data.out))
sobel = define_image_case("sobel", lambda data: (data.grey, data.out))
median = define_image_case("median", lambda data: (data.grey, data.out))
box_blur = define_image_case("box_blur", lambda data: (data.image, data.out, data.box_radius))
gaussian = define_image_case("gaussian", lambda data: (data.image, data.out, data.weights, data.radius))
swirl = define_image_case("swirl", lambda data: (data.image, data.out, data.angle))
rotate = define_image_case(
    "rotated", lambda data: (data.image, data.out, math.cos(data.angle), math.sin(data.angle))
)
quarter_turn = define_image_case("quarter_turn", lambda data: (data.image, data.out))


def ripples(data, relaxed):
    return compile_call("ripples", relaxed, data.out.shape[::-1], data.out, 6.0)


def gravity(data, relaxed):
    return compile_call("gravity", relaxed, (len(data.bodies),), data.bodies, data.out, group=(64,))


def advance(data, relaxed):
    return compile_call("advance", relaxed, (len(data.particles),), data.particles, data.out, data.dt)


def histogram(data, relaxed):
    call = compile_call("histogram", relaxed, (data.width, data.height), data.image, data.out)
    return lambda: (data.out.fill(0), call())


def squared_error(data, relaxed):
    rows = np.zeros(data.height, np.int64)
    call = compile_call(
        "squared_error", relaxed, (data.height,), data.image, data.layer, rows, data.width, group=(1,)
    )
    return lambda: (call(), rows.sum())[1]


def extremes(data, relaxed):
    rows = np.zeros((data.height, 2), np.float32)
    call = compile_call("extremes", relaxed, (data.height,), data.values, rows, data.width, group=(1,))
    return lambda: (call(), (rows[:, 0].min(), rows[:, 1].max()))[1]


def integral(data, relaxed):
    return compile_call("integral", relaxed, (1,), data.grey, data.out, data.width, data.height)
