"""Numba: parallel=True, NumPy's error model, float32 throughout, and fastmath when precision is relaxed."""

import math

import numba
import numpy as np
from numba import float32 as f32
from numba import int32 as i32
from numba import prange

inline = numba.njit(inline="always")
ZERO, HALF, ONE, TWO, FULL, UNIT = (np.float32(n) for n in (0, 0.5, 1, 2, 255, 1 / 255))


def compile_call(function, relaxed, *arguments, parallel=True):
    compiled = numba.njit(parallel=parallel, fastmath=relaxed, error_model="numpy")(function)
    arguments = [np.float32(argument) if isinstance(argument, float) else argument for argument in arguments]
    return lambda: compiled(*arguments)


@inline
def clamp_value(v, low, high):
    return min(max(v, low), high)


@inline
def to_byte(v):
    return np.uint8(i32(clamp_value(v, ZERO, FULL)))


@inline
def pack_channel(v):
    return to_byte(v * FULL + HALF)


@inline
def clamp_index(i, size):
    """Return an unsigned index, so that Numba omits its negative-index check."""
    return np.uint32(clamp_value(i, 0, size - 1))


def saturate(data, relaxed):
    def kernel(image, out, amount):
        for i in prange(len(image) // 4):
            r, g, b = image[4 * i] * UNIT, image[4 * i + 1] * UNIT, image[4 * i + 2] * UNIT
            gray = r * f32(0.299) + g * f32(0.587) + b * f32(0.114)
            out[4 * i] = pack_channel(gray + (r - gray) * amount)
            out[4 * i + 1] = pack_channel(gray + (g - gray) * amount)
            out[4 * i + 2] = pack_channel(gray + (b - gray) * amount)
            out[4 * i + 3] = pack_channel(image[4 * i + 3] * UNIT)

    return compile_call(kernel, relaxed, data.image.ravel(), data.out.ravel(), data.amount)


def overlay(data, relaxed):
    def kernel(base, layer, out, opacity):
        for i in prange(len(base) // 4):
            weight = layer[4 * i + 3] * UNIT * opacity
            for c in range(3):
                a, b = base[4 * i + c] * UNIT, layer[4 * i + c] * UNIT
                blended = TWO * a * b if a < HALF else ONE - TWO * (ONE - a) * (ONE - b)
                out[4 * i + c] = pack_channel(a + (blended - a) * weight)
            out[4 * i + 3] = pack_channel(base[4 * i + 3] * UNIT)

    return compile_call(
        kernel, relaxed, data.image.ravel(), data.layer.ravel(), data.out.ravel(), data.amount
    )


def levels(data, relaxed):
    def kernel(image, out, black, scale, exponent):
        for i in prange(len(image) // 4):
            for c in range(3):
                out[4 * i + c] = pack_channel(
                    clamp_value((image[4 * i + c] - black) * scale, ZERO, ONE) ** exponent
                )
            out[4 * i + 3] = image[4 * i + 3]

    low, high, gamma = data.levels
    return compile_call(
        kernel, relaxed, data.image.ravel(), data.out.ravel(), float(low), 1 / (high - low), 1 / gamma
    )


def sharpen(data, relaxed):
    def kernel(image, out, strength):
        height, width, _ = image.shape
        for y in prange(height):
            for x in range(width):
                for c in range(4):
                    total = ZERO
                    for dy in range(-1, 2):
                        for dx in range(-1, 2):
                            total += f32(image[clamp_index(y + dy, height), clamp_index(x + dx, width), c])
                    center = f32(image[y, x, c])
                    out[y, x, c] = to_byte(center + (center - total * f32(1 / 9)) * strength + HALF)

    return compile_call(kernel, relaxed, data.image, data.out, data.amount)


def escape(data, relaxed):
    def kernel(out, spacing, limit):
        for y in prange(out.shape[0]):
            for x in range(out.shape[1]):
                cx, cy = f32(-2.2) + f32(x) * spacing, f32(-0.9) + f32(y) * spacing
                zx, zy, step = ZERO, ZERO, 0
                while step < limit and zx * zx + zy * zy <= f32(4):
                    zx, zy = zx * zx - zy * zy + cx, TWO * zx * zy + cy
                    step += 1
                out[y, x] = step

    return compile_call(kernel, relaxed, data.out, data.spacing, 128)


def ripples(data, relaxed):
    def kernel(out, waves):
        depth, height, width = out.shape
        for row in prange(depth * height):
            z, y = row // height, row % height
            for x in range(width):
                u = (f32(x) + HALF) / f32(width) * TWO - ONE
                v = (f32(y) + HALF) / f32(height) * TWO - ONE
                w = (f32(z) + HALF) / f32(depth) * TWO - ONE
                radius = math.sqrt(u * u + v * v + w * w)
                out[z, y, x] = math.cos(f32(2 * math.pi) * waves * radius) * math.exp(-TWO * radius)

    return compile_call(kernel, relaxed, data.out, 6.0)


def color_matrix(data, relaxed):
    def kernel(image, out, m):
        for i in prange(len(image) // 4):
            r, g = image[4 * i] * UNIT, image[4 * i + 1] * UNIT
            b, a = image[4 * i + 2] * UNIT, image[4 * i + 3] * UNIT
            for c in range(4):
                out[4 * i + c] = pack_channel(m[c, 0] * r + m[c, 1] * g + m[c, 2] * b + m[c, 3] * a)

    return compile_call(kernel, relaxed, data.image.ravel(), data.out.ravel(), data.matrix)


def vignette(data, relaxed):
    def kernel(image, out, cx, cy, reach):
        for y in prange(image.shape[0]):
            for x in range(image.shape[1]):
                dx, dy = f32(x) - cx, f32(y) - cy
                shade = ONE / (ONE + math.exp((math.sqrt(dx * dx + dy * dy) / reach - f32(0.7)) * f32(12)))
                for c in range(3):
                    out[y, x, c] = pack_channel(image[y, x, c] * UNIT * shade)
                out[y, x, 3] = pack_channel(image[y, x, 3] * UNIT)

    return compile_call(kernel, relaxed, data.image, data.out, *data.centre, data.reach)


def curves(data, relaxed):
    def kernel(image, out, table):
        for i in prange(len(image) // 4):
            for c in range(3):
                out[4 * i + c] = table[image[4 * i + c]]
            out[4 * i + 3] = image[4 * i + 3]

    return compile_call(kernel, relaxed, data.image.ravel(), data.out.ravel(), data.table)


def from_yuv(data, relaxed):
    def kernel(grey, chroma, out):
        for y in prange(grey.shape[0]):
            for x in range(grey.shape[1]):
                luma = 298 * (i32(grey[y, x]) - 16) + 128
                v, u = i32(chroma[y >> 1, x >> 1, 0]) - 128, i32(chroma[y >> 1, x >> 1, 1]) - 128
                out[y, x, 0] = clamp_value((luma + 409 * v) >> 8, 0, 255)
                out[y, x, 1] = clamp_value((luma - 100 * u - 208 * v) >> 8, 0, 255)
                out[y, x, 2] = clamp_value((luma + 516 * u) >> 8, 0, 255)
                out[y, x, 3] = 255

    return compile_call(kernel, relaxed, data.grey, data.chroma, data.out)


def gelu(data, relaxed):
    def kernel(values, out):
        for i in prange(len(values)):
            v = values[i]
            out[i] = HALF * v * (ONE + math.tanh(f32(0.7978846) * (v + f32(0.044715) * v * v * v)))

    return compile_call(kernel, relaxed, data.values.ravel(), data.out.ravel())


def softplus(data, relaxed):
    def kernel(values, out):
        for i in prange(len(values)):
            out[i] = math.log(ONE + math.exp(values[i]))

    return compile_call(kernel, relaxed, data.values.ravel(), data.out.ravel())


@inline
def read_clamped(grey, x, y):
    return i32(grey[clamp_index(y, grey.shape[0]), clamp_index(x, grey.shape[1])])


def sobel(data, relaxed):
    def kernel(g, out):
        for y in prange(g.shape[0]):
            for x in range(g.shape[1]):
                nw, n, ne = (
                    read_clamped(g, x - 1, y - 1),
                    read_clamped(g, x, y - 1),
                    read_clamped(g, x + 1, y - 1),
                )
                sw, s, se = (
                    read_clamped(g, x - 1, y + 1),
                    read_clamped(g, x, y + 1),
                    read_clamped(g, x + 1, y + 1),
                )
                gx = ne + 2 * read_clamped(g, x + 1, y) + se - nw - 2 * read_clamped(g, x - 1, y) - sw
                out[y, x] = min(abs(gx) + abs(sw + 2 * s + se - nw - 2 * n - ne), 255)

    return compile_call(kernel, relaxed, data.grey, data.out)


@inline
def run_bubble_pass(a, b, c, d, e, f, g, h, i):
    """Run one bubble sort pass over scalars, which stay in registers, unlike an array."""
    a, b = min(a, b), max(a, b)
    b, c = min(b, c), max(b, c)
    c, d = min(c, d), max(c, d)
    d, e = min(d, e), max(d, e)
    e, f = min(e, f), max(e, f)
    f, g = min(f, g), max(f, g)
    g, h = min(g, h), max(g, h)
    return a, b, c, d, e, f, g, min(h, i), max(h, i)


def median(data, relaxed):
    def kernel(grey, out):
        for y in prange(grey.shape[0]):
            for x in range(grey.shape[1]):
                a, b, c = (
                    read_clamped(grey, x - 1, y - 1),
                    read_clamped(grey, x, y - 1),
                    read_clamped(grey, x + 1, y - 1),
                )
                d, e, f = read_clamped(grey, x - 1, y), read_clamped(grey, x, y), read_clamped(grey, x + 1, y)
                g, h, i = (
                    read_clamped(grey, x - 1, y + 1),
                    read_clamped(grey, x, y + 1),
                    read_clamped(grey, x + 1, y + 1),
                )
                # Each pass removes the maximum, which the constant 255 then replaces.
                a, b, c, d, e, f, g, h, _ = run_bubble_pass(a, b, c, d, e, f, g, h, i)
                a, b, c, d, e, f, g, _, _ = run_bubble_pass(a, b, c, d, e, f, g, h, 255)
                a, b, c, d, e, f, _, _, _ = run_bubble_pass(a, b, c, d, e, f, g, 255, 255)
                a, b, c, d, e, _, _, _, _ = run_bubble_pass(a, b, c, d, e, f, 255, 255, 255)
                out[y, x] = max(a, b, c, d, e)

    return compile_call(kernel, relaxed, data.grey, data.out)


def box_blur(data, relaxed):
    def kernel(image, out, radius):
        height, width, _ = image.shape
        count = np.uint32((2 * radius + 1) ** 2)
        for y in prange(height):
            for x in range(width):
                r = g = b = a = 0
                for dy in range(-radius, radius + 1):
                    row = clamp_index(y + dy, height)
                    for dx in range(-radius, radius + 1):
                        column = clamp_index(x + dx, width)
                        r, g = r + image[row, column, 0], g + image[row, column, 1]
                        b, a = b + image[row, column, 2], a + image[row, column, 3]
                out[y, x, 0], out[y, x, 1] = np.uint32(r) // count, np.uint32(g) // count
                out[y, x, 2], out[y, x, 3] = np.uint32(b) // count, np.uint32(a) // count

    return compile_call(kernel, relaxed, data.image, data.out, data.box_radius)


def gaussian(data, relaxed):
    def kernel(image, out, weights, radius):
        height, width, _ = image.shape
        for y in prange(height):
            for x in range(width):
                r = g = b = a = ZERO
                for i in range(2 * radius + 1):
                    column, weight = clamp_index(x + i - radius, width), weights[i]
                    r, g = r + image[y, column, 0] * weight, g + image[y, column, 1] * weight
                    b, a = b + image[y, column, 2] * weight, a + image[y, column, 3] * weight
                out[y, x, 0], out[y, x, 1] = to_byte(r + HALF), to_byte(g + HALF)
                out[y, x, 2], out[y, x, 3] = to_byte(b + HALF), to_byte(a + HALF)

    return compile_call(kernel, relaxed, data.image, data.out, data.weights, data.radius)


def as_uint32(image):
    return image.view(np.uint32)[..., 0]


def swirl(data, relaxed):
    def kernel(image, out, angle):
        height, width = image.shape
        for y in prange(height):
            for x in range(width):
                dx, dy = f32(x) - f32(width) * HALF, f32(y) - f32(height) * HALF
                theta = angle * math.exp(-(dx * dx + dy * dy) / (f32(height * height) * f32(0.1)))
                c, s = math.cos(theta), math.sin(theta)
                column, row = (
                    i32(f32(width) * HALF + dx * c - dy * s),
                    i32(f32(height) * HALF + dx * s + dy * c),
                )
                out[y, x] = image[clamp_index(row, height), clamp_index(column, width)]

    return compile_call(kernel, relaxed, as_uint32(data.image), as_uint32(data.out), data.angle)


def rotate(data, relaxed):
    def kernel(image, out, angle):
        height, width, _ = image.shape
        cos, sin = math.cos(angle), math.sin(angle)
        for y in prange(height):
            for x in range(width):
                dx, dy = f32(x) - f32(width) * HALF, f32(y) - f32(height) * HALF
                u = clamp_value(f32(width) * HALF + dx * cos - dy * sin, ZERO, f32(width) - f32(1.001))
                v = clamp_value(f32(height) * HALF + dx * sin + dy * cos, ZERO, f32(height) - f32(1.001))
                column, row = np.uint32(u), np.uint32(v)
                fx, fy = u - f32(column), v - f32(row)
                for c in range(4):
                    nw, ne = f32(image[row, column, c]), f32(image[row, column + 1, c])
                    sw, se = f32(image[row + 1, column, c]), f32(image[row + 1, column + 1, c])
                    top, bottom = nw + (ne - nw) * fx, sw + (se - sw) * fx
                    out[y, x, c] = to_byte(top + (bottom - top) * fy + HALF)

    return compile_call(kernel, relaxed, data.image, data.out, data.angle)


def quarter_turn(data, relaxed):
    def kernel(image, out):
        height, width = image.shape
        for y in prange(height):
            for x in range(width):
                out[x, np.uint32(height - 1 - y)] = image[y, x]

    return compile_call(kernel, relaxed, as_uint32(data.image), as_uint32(data.out))


def gravity(data, relaxed):
    def kernel(bodies, out):
        count = len(bodies) // 4
        for i in prange(count):
            x, y, z = bodies[4 * i], bodies[4 * i + 1], bodies[4 * i + 2]
            px = py = pz = ZERO
            for j in range(count):
                dx, dy, dz = bodies[4 * j] - x, bodies[4 * j + 1] - y, bodies[4 * j + 2] - z
                inverse = ONE / math.sqrt(dx * dx + dy * dy + dz * dz + f32(0.01))
                force = bodies[4 * j + 3] * inverse * inverse * inverse
                px, py, pz = px + dx * force, py + dy * force, pz + dz * force
            out[4 * i], out[4 * i + 1], out[4 * i + 2], out[4 * i + 3] = px, py, pz, ZERO

    return compile_call(kernel, relaxed, data.bodies.ravel(), data.out.ravel())


def advance(data, relaxed):
    def kernel(p, out, dt):
        for i in prange(len(p) // 4):
            vx, vy = p[4 * i + 2], p[4 * i + 3]
            drag = ONE - f32(0.1) * dt * math.sqrt(vx * vx + vy * vy)
            vx, vy = vx * drag, vy * drag - f32(9.81) * dt
            x, y = p[4 * i] + vx * dt, p[4 * i + 1] + vy * dt
            if y < 0:
                y, vy = -y, vy * f32(-0.8)
            out[4 * i], out[4 * i + 1], out[4 * i + 2], out[4 * i + 3] = x, y, vx, vy

    return compile_call(kernel, relaxed, data.particles.ravel(), data.out.ravel(), data.dt)


def histogram(data, relaxed):
    """Numba has no atomics on the CPU, so each thread gets its own bins."""

    def kernel(image, out, threads):
        bins, count = np.zeros((threads, 256), np.int32), len(image) // 4
        for t in prange(threads):
            span, thread_bins = image[count * t // threads * 4 : count * (t + 1) // threads * 4], bins[t]
            for i in range(len(span) // 4):
                thread_bins[(77 * span[4 * i] + 150 * span[4 * i + 1] + 29 * span[4 * i + 2]) >> 8] += 1
        for i in range(256):
            out[i] = 0
            for t in range(threads):
                out[i] += bins[t, i]

    return compile_call(kernel, relaxed, data.image.ravel(), data.out, numba.get_num_threads())


def squared_error(data, relaxed):
    def kernel(a, b):
        total = 0
        for i in prange(len(a) // 4):
            r, g = i32(a[4 * i]) - i32(b[4 * i]), i32(a[4 * i + 1]) - i32(b[4 * i + 1])
            blue = i32(a[4 * i + 2]) - i32(b[4 * i + 2])
            total += i32(r * r + g * g + blue * blue)
        return total

    return compile_call(kernel, relaxed, data.image.ravel(), data.layer.ravel())


def extremes(data, relaxed):
    def kernel(values):
        low, high = f32(1e30), f32(-1e30)
        for i in prange(len(values)):
            low = min(low, values[i])
            high = max(high, values[i])
        return low, high

    return compile_call(kernel, relaxed, data.values.ravel())


def integral(data, relaxed):
    def kernel(grey, sums):
        for y in range(grey.shape[0]):
            row = 0
            for x in range(grey.shape[1]):
                row += grey[y, x]
                sums[y, x] = row + (sums[y - 1, x] if y > 0 else 0)

    return compile_call(kernel, relaxed, data.grey, data.out, parallel=False)
