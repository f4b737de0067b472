"""Numba-CUDA: one work item per thread, float32 throughout, and fast math when precision is relaxed.

A pixel is one 32-bit word, since Numba would move its four bytes one at a time.
"""

import functools
import math

import numpy as np
from numba import cuda

f32, i32, u32 = np.float32, np.int32, np.uint32
device_function = cuda.jit(device=True)
ZERO, HALF, ONE, TWO, FULL, UNIT = (f32(n) for n in (0, 0.5, 1, 2, 255, 1 / 255))


def is_usable():
    """Require the numba-cuda package: Numba's built-in CUDA target is no longer maintained."""
    return "numba_cuda" in cuda.__file__ and cuda.is_available()


def _upload_array(array):
    is_image = array.dtype == np.uint8 and array.shape[2:] == (4,)
    return cuda.to_device(array.view(u32)[..., 0] if is_image else array)


@functools.cache
def _compile_kernel(name, relaxed):
    return cuda.jit(globals()[name], fastmath=relaxed)


def prepare_call(launch, relaxed):
    kernel, zero = (
        _compile_kernel(launch.name, relaxed)[launch.grid, launch.block],
        _compile_kernel("clear_output", False)[1, 256],
    )
    return launch.prepare_call(
        _upload_array,
        lambda arguments: functools.partial(kernel, *arguments),
        zero,
        lambda out, template: out.copy_to_host().view(template.dtype).reshape(template.shape),
    )


def prepare_tiny_launch():
    kernel, values = _compile_kernel("clear_output", False)[1, 256], cuda.to_device(np.ones(64, f32))
    return lambda: kernel(values)


def clear_output(out):
    if cuda.threadIdx.x < len(out):
        out[cuda.threadIdx.x] = 0


@device_function
def clamp_value(v, low, high):
    return min(max(v, low), high)


@device_function
def read_clamped(image, x, y):
    return image[u32(clamp_value(y, 0, image.shape[0] - 1)), u32(clamp_value(x, 0, image.shape[1] - 1))]


@device_function
def unpack_ints(p):
    return i32(p & 255), i32(p >> 8 & 255), i32(p >> 16 & 255), i32(p >> 24)


@device_function
def unpack_floats(p):
    r, g, b, a = unpack_ints(p)
    return f32(r), f32(g), f32(b), f32(a)


@device_function
def pack_pixel(r, g, b, a):
    return u32(u32(r) | u32(g) << 8 | u32(b) << 16 | u32(a) << 24)


@device_function
def to_byte(v):
    return u32(clamp_value(v + HALF, ZERO, FULL))


@device_function
def pack_floats(c):
    return pack_pixel(to_byte(c[0]), to_byte(c[1]), to_byte(c[2]), to_byte(c[3]))


@device_function
def add_scaled(a, b, k):
    return a[0] + b[0] * k, a[1] + b[1] * k, a[2] + b[2] * k, a[3] + b[3] * k


@device_function
def mix_colors(a, b, weight):
    return add_scaled(a, add_scaled(b, a, -ONE), weight)


def saturate(image, out, amount, width, height):
    x, y = cuda.grid(2)
    if x < width and y < height:
        c = unpack_floats(image[y, x])
        gray = c[0] * f32(0.299) + c[1] * f32(0.587) + c[2] * f32(0.114)
        out[y, x] = pack_floats(mix_colors((gray, gray, gray, c[3]), c, amount))


@device_function
def blend_overlay(a, b):
    a, b = a * UNIT, b * UNIT
    return FULL * (TWO * a * b if a < HALF else ONE - TWO * (ONE - a) * (ONE - b))


def overlay(image, layer, out, opacity, width, height):
    x, y = cuda.grid(2)
    if x < width and y < height:
        a, b = unpack_floats(image[y, x]), unpack_floats(layer[y, x])
        blended = blend_overlay(a[0], b[0]), blend_overlay(a[1], b[1]), blend_overlay(a[2], b[2]), a[3]
        out[y, x] = pack_floats(mix_colors(a, blended, b[3] * UNIT * opacity))


@device_function
def apply_gamma(v, exponent):
    return FULL * math.pow(clamp_value(v, ZERO, ONE), exponent)


def levels(image, out, black, scale, exponent, width, height):
    x, y = cuda.grid(2)
    if x < width and y < height:
        r, g, b, a = unpack_floats(image[y, x])
        r, g, b = (r - black) * scale, (g - black) * scale, (b - black) * scale
        out[y, x] = pack_floats(
            (apply_gamma(r, exponent), apply_gamma(g, exponent), apply_gamma(b, exponent), a)
        )


def sharpen(image, out, strength, width, height):
    x, y = cuda.grid(2)
    if x < width and y < height:
        mean = ZERO, ZERO, ZERO, ZERO
        for dy in range(-1, 2):
            for dx in range(-1, 2):
                mean = add_scaled(mean, unpack_floats(read_clamped(image, x + dx, y + dy)), f32(1 / 9))
        out[y, x] = pack_floats(mix_colors(unpack_floats(image[y, x]), mean, -strength))


def escape(out, spacing, limit, width, height):
    x, y = cuda.grid(2)
    if x < width and y < height:
        cx, cy, zx, zy, step = f32(-2.2) + f32(x) * spacing, f32(-0.9) + f32(y) * spacing, ZERO, ZERO, 0
        while step < limit and zx * zx + zy * zy <= f32(4):
            zx, zy, step = zx * zx - zy * zy + cx, TWO * zx * zy + cy, step + 1
        out[y, x] = step


def ripples(out, waves, width, height):
    x, y, z = cuda.grid(3)
    if x < width and y < height:
        u, v = (f32(x) + HALF) / f32(width) * TWO - ONE, (f32(y) + HALF) / f32(height) * TWO - ONE
        w = (f32(z) + HALF) / f32(out.shape[0]) * TWO - ONE
        radius = math.sqrt(u * u + v * v + w * w)
        out[z, y, x] = math.cos(f32(2 * math.pi) * waves * radius) * math.exp(-TWO * radius)


@device_function
def multiply_row(m, row, c):
    return m[row, 0] * c[0] + m[row, 1] * c[1] + m[row, 2] * c[2] + m[row, 3] * c[3]


def color_matrix(image, out, m, width, height):
    x, y = cuda.grid(2)
    if x < width and y < height:
        c = unpack_floats(image[y, x])
        out[y, x] = pack_floats(
            (multiply_row(m, 0, c), multiply_row(m, 1, c), multiply_row(m, 2, c), multiply_row(m, 3, c))
        )


def vignette(image, out, cx, cy, reach, width, height):
    x, y = cuda.grid(2)
    if x < width and y < height:
        dx, dy = f32(x) - cx, f32(y) - cy
        shade = ONE / (ONE + math.exp((math.sqrt(dx * dx + dy * dy) / reach - f32(0.7)) * f32(12)))
        r, g, b, a = unpack_floats(image[y, x])
        out[y, x] = pack_floats((r * shade, g * shade, b * shade, a))


def curves(image, out, table, width, height):
    x, y = cuda.grid(2)
    if x < width and y < height:
        r, g, b, a = unpack_ints(image[y, x])
        out[y, x] = pack_pixel(table[u32(r)], table[u32(g)], table[u32(b)], a)


def from_yuv(grey, chroma, out, width, height):
    x, y = cuda.grid(2)
    if x < width and y < height:
        luma = 298 * (i32(grey[y, x]) - 16) + 128
        v, u = i32(chroma[y >> 1, x >> 1, 0]) - 128, i32(chroma[y >> 1, x >> 1, 1]) - 128
        r, g, b = (luma + 409 * v) >> 8, (luma - 100 * u - 208 * v) >> 8, (luma + 516 * u) >> 8
        out[y, x] = pack_pixel(clamp_value(r, 0, 255), clamp_value(g, 0, 255), clamp_value(b, 0, 255), 255)


def gelu(values, out, width, height):
    x, y = cuda.grid(2)
    if x < width and y < height:
        v = values[y, x]
        out[y, x] = HALF * v * (ONE + math.tanh(f32(0.7978846) * (v + f32(0.044715) * v * v * v)))


def softplus(values, out, width, height):
    x, y = cuda.grid(2)
    if x < width and y < height:
        out[y, x] = math.log(ONE + math.exp(values[y, x]))


@device_function
def read_row(grey, x, y):
    return i32(read_clamped(grey, x - 1, y)), i32(read_clamped(grey, x, y)), i32(read_clamped(grey, x + 1, y))


def sobel(grey, out, width, height):
    x, y = cuda.grid(2)
    if x < width and y < height:
        a, b, c = read_row(grey, x, y - 1), read_row(grey, x, y), read_row(grey, x, y + 1)
        gx = a[2] + 2 * b[2] + c[2] - a[0] - 2 * b[0] - c[0]
        out[y, x] = min(abs(gx) + abs(c[0] + 2 * c[1] + c[2] - a[0] - 2 * a[1] - a[2]), 255)


def median(grey, out, width, height):
    x, y = cuda.grid(2)
    if x < width and y < height:
        v = cuda.local.array(9, i32)
        for row in range(3):
            v[3 * row], v[3 * row + 1], v[3 * row + 2] = read_row(grey, x, y + row - 1)
        for sort_pass in range(5):
            for k in range(8 - sort_pass):
                v[k], v[k + 1] = min(v[k], v[k + 1]), max(v[k], v[k + 1])
        out[y, x] = v[4]


def box_blur(image, out, radius, width, height):
    x, y = cuda.grid(2)
    if x < width and y < height:
        r = g = b = a = u32(0)
        for dy in range(-radius, radius + 1):
            for dx in range(-radius, radius + 1):
                p = unpack_ints(read_clamped(image, x + dx, y + dy))
                r, g, b, a = u32(r + p[0]), u32(g + p[1]), u32(b + p[2]), u32(a + p[3])
        count = u32((2 * radius + 1) * (2 * radius + 1))
        out[y, x] = pack_pixel(r // count, g // count, b // count, a // count)


def gaussian(image, out, weights, radius, width, height):
    x, y = cuda.grid(2)
    if x < width and y < height:
        total = ZERO, ZERO, ZERO, ZERO
        for k in range(2 * radius + 1):
            total = add_scaled(total, unpack_floats(read_clamped(image, x + k - radius, y)), weights[k])
        out[y, x] = pack_floats(total)


@device_function
def rotate_point(x, y, angle, width, height):
    cx, cy, c, s = f32(width) * HALF, f32(height) * HALF, f32(math.cos(angle)), f32(math.sin(angle))
    return cx + (f32(x) - cx) * c - (f32(y) - cy) * s, cy + (f32(x) - cx) * s + (f32(y) - cy) * c


def swirl(image, out, angle, width, height):
    x, y = cuda.grid(2)
    if x < width and y < height:
        dx, dy = f32(x) - f32(width) * HALF, f32(y) - f32(height) * HALF
        theta = angle * math.exp(-(dx * dx + dy * dy) / (f32(height * height) * f32(0.1)))
        u, v = rotate_point(x, y, theta, width, height)
        out[y, x] = read_clamped(image, i32(u), i32(v))


def rotate(image, out, angle, width, height):
    x, y = cuda.grid(2)
    if x < width and y < height:
        u, v = rotate_point(x, y, angle, width, height)
        u, v = clamp_value(u, ZERO, f32(width) - f32(1.001)), clamp_value(v, ZERO, f32(height) - f32(1.001))
        column, row = u32(u), u32(v)
        top = mix_colors(
            unpack_floats(image[row, column]), unpack_floats(image[row, column + 1]), u - f32(column)
        )
        bottom = mix_colors(
            unpack_floats(image[row + 1, column]), unpack_floats(image[row + 1, column + 1]), u - f32(column)
        )
        out[y, x] = pack_floats(mix_colors(top, bottom, v - f32(row)))


def quarter_turn(image, out, width, height):
    x, y = cuda.grid(2)
    if x < width and y < height:
        out[x, height - 1 - y] = image[y, x]


def gravity(bodies, out, width, height):
    i = cuda.grid(1)
    if i < width:
        x, y, z, force = bodies[i, 0], bodies[i, 1], bodies[i, 2], (ZERO, ZERO, ZERO, ZERO)
        for k in range(width):
            dx, dy, dz = bodies[k, 0] - x, bodies[k, 1] - y, bodies[k, 2] - z
            inverse = ONE / f32(math.sqrt(dx * dx + dy * dy + dz * dz + f32(0.01)))
            force = add_scaled(force, (dx, dy, dz, ZERO), bodies[k, 3] * inverse * inverse * inverse)
        out[i, 0], out[i, 1], out[i, 2], out[i, 3] = force


def advance(p, out, dt, width, height):
    i = cuda.grid(1)
    if i < width:
        vx, vy = p[i, 2], p[i, 3]
        drag = ONE - f32(0.1) * dt * math.sqrt(vx * vx + vy * vy)
        vx, vy = vx * drag, vy * drag - f32(9.81) * dt
        up = p[i, 1] + vy * dt
        out[i, 0], out[i, 1] = p[i, 0] + vx * dt, abs(up)
        out[i, 2], out[i, 3] = vx, vy * f32(-0.8) if up < ZERO else vy


def histogram(image, out, width, height):
    x, y = cuda.grid(2)
    if x < width and y < height:
        r, g, b, _ = unpack_ints(image[y, x])
        cuda.atomic.add(out, (77 * r + 150 * g + 29 * b) >> 8, 1)


def squared_error(image, layer, out, width, height):
    x, y = cuda.grid(2)
    partials, rank = cuda.shared.array(256, i32), cuda.threadIdx.y * cuda.blockDim.x + cuda.threadIdx.x
    partials[rank] = 0
    if x < width and y < height:
        a, b = unpack_ints(image[y, x]), unpack_ints(layer[y, x])
        red, green, blue = a[0] - b[0], a[1] - b[1], a[2] - b[2]
        partials[rank] = red * red + green * green + blue * blue
    for step in range(8):
        cuda.syncthreads()
        if rank < 128 >> step:
            partials[rank] += partials[rank + (128 >> step)]
    if rank == 0:
        cuda.atomic.add(out, 0, partials[0])


def extremes(values, out, width, height):
    x, y = cuda.grid(2)
    partials, rank = cuda.shared.array((2, 256), f32), cuda.threadIdx.y * cuda.blockDim.x + cuda.threadIdx.x
    partials[0, rank] = partials[1, rank] = values[y, x] if x < width and y < height else ZERO
    for step in range(8):
        cuda.syncthreads()
        if rank < 128 >> step:
            partials[0, rank] = min(partials[0, rank], partials[0, rank + (128 >> step)])
            partials[1, rank] = max(partials[1, rank], partials[1, rank + (128 >> step)])
    if rank == 0:
        cuda.atomic.min(out, 0, partials[0, 0])
        cuda.atomic.max(out, 1, partials[1, 0])
