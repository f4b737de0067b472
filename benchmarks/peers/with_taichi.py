"""Taichi on its CPU back end, given the NumPy arrays themselves. `fast_math` follows the precision."""

import functools
import math

import numpy as np
import taichi as ti
import taichi.math as tm

byte4 = ti.types.vector(4, ti.u8)
Image, Pixels = ti.types.ndarray(byte4, 2), ti.types.ndarray(byte4, 1)
Grey, Ints = ti.types.ndarray(ti.u8, 2), ti.types.ndarray(ti.i32, 2)
Floats, Float4s = ti.types.ndarray(ti.f32, 1), ti.types.ndarray(tm.vec4, 1)
Array = ti.types.ndarray()


@functools.cache
def init_runtime(relaxed):
    ti.init(ti.cpu, fast_math=relaxed, offline_cache=False, log_level=ti.ERROR)


def compile_call(function, relaxed, *arguments):
    init_runtime(relaxed)
    kernel = ti.kernel(function)
    return lambda: (kernel(*arguments), ti.sync())[0]


def flatten_pixels(image):
    return image.reshape(-1, 4)


@ti.func
def unpack_color(pixel):
    return ti.cast(pixel, ti.f32) * (1 / 255)


@ti.func
def to_bytes(v):
    return ti.cast(tm.clamp(v, 0.0, 255.0), ti.u8)


@ti.func
def pack_color(color):
    return to_bytes(color * 255 + 0.5)


@ti.func
def read_clamped(image: ti.template(), x, y):
    return image[tm.clamp(y, 0, image.shape[0] - 1), tm.clamp(x, 0, image.shape[1] - 1)]


def saturate(data, relaxed):
    def kernel(image: Pixels, out: Pixels, amount: ti.f32):
        for i in image:
            color = unpack_color(image[i])
            gray = color.rgb.dot(tm.vec3(0.299, 0.587, 0.114))
            out[i] = pack_color(tm.vec4(gray + (color.rgb - gray) * amount, color.a))

    return compile_call(kernel, relaxed, flatten_pixels(data.image), flatten_pixels(data.out), data.amount)


def overlay(data, relaxed):
    def kernel(base: Pixels, layer: Pixels, out: Pixels, opacity: ti.f32):
        for i in base:
            a, b = unpack_color(base[i]), unpack_color(layer[i])
            blended = ti.select(a.rgb < 0.5, 2 * a.rgb * b.rgb, 1 - 2 * (1 - a.rgb) * (1 - b.rgb))
            out[i] = pack_color(tm.vec4(a.rgb + (blended - a.rgb) * (b.a * opacity), a.a))

    return compile_call(
        kernel,
        relaxed,
        flatten_pixels(data.image),
        flatten_pixels(data.layer),
        flatten_pixels(data.out),
        data.amount,
    )


def levels(data, relaxed):
    def kernel(image: Pixels, out: Pixels, black: ti.f32, scale: ti.f32, exponent: ti.f32):
        for i in image:
            color = pack_color(
                tm.clamp((ti.cast(image[i].rgb, ti.f32) - black) * scale, 0.0, 1.0) ** exponent
            )
            out[i] = byte4(color, image[i].a)

    low, high, gamma = data.levels
    return compile_call(
        kernel,
        relaxed,
        flatten_pixels(data.image),
        flatten_pixels(data.out),
        low,
        1 / (high - low),
        1 / gamma,
    )


def sharpen(data, relaxed):
    def kernel(image: Image, out: Image, strength: ti.f32):
        for y, x in image:
            total = tm.vec4(0)
            for dy, dx in ti.static(ti.ndrange((-1, 2), (-1, 2))):
                total += ti.cast(read_clamped(image, x + dx, y + dy), ti.f32)
            center = ti.cast(image[y, x], ti.f32)
            out[y, x] = to_bytes(center + (center - total * (1 / 9)) * strength + 0.5)

    return compile_call(kernel, relaxed, data.image, data.out, data.amount)


def escape(data, relaxed):
    def kernel(out: Ints, spacing: ti.f32, limit: ti.i32):
        for y, x in out:
            c, z, step = tm.vec2(-2.2, -0.9) + tm.vec2(x, y) * spacing, tm.vec2(0), 0
            while step < limit and z.x * z.x + z.y * z.y <= 4:
                z = tm.vec2(z.x * z.x - z.y * z.y, 2 * z.x * z.y) + c
                step += 1
            out[y, x] = step

    return compile_call(kernel, relaxed, data.out, data.spacing, 128)


def ripples(data, relaxed):
    def kernel(out: Array, waves: ti.f32):
        for z, y, x in out:
            size = tm.vec3(out.shape[2], out.shape[1], out.shape[0])
            radius = ((tm.vec3(x, y, z) + 0.5) / size * 2 - 1).norm()
            out[z, y, x] = ti.cos(2 * math.pi * waves * radius) * ti.exp(-2 * radius)

    return compile_call(kernel, relaxed, data.out, 6.0)


def color_matrix(data, relaxed):
    def kernel(image: Pixels, out: Pixels, matrix: tm.mat4):
        for i in image:
            out[i] = pack_color(matrix @ unpack_color(image[i]))

    return compile_call(
        kernel, relaxed, flatten_pixels(data.image), flatten_pixels(data.out), tm.mat4(data.matrix)
    )


def vignette(data, relaxed):
    def kernel(image: Image, out: Image, cx: ti.f32, cy: ti.f32, reach: ti.f32):
        for y, x in image:
            color = unpack_color(image[y, x])
            shade = 1 / (1 + ti.exp((tm.vec2(x - cx, y - cy).norm() / reach - 0.7) * 12))
            out[y, x] = pack_color(tm.vec4(color.rgb * shade, color.a))

    return compile_call(kernel, relaxed, data.image, data.out, *data.centre, data.reach)


def curves(data, relaxed):
    def kernel(image: Pixels, out: Pixels, table: Array):
        for i in image:
            p = ti.cast(image[i], ti.i32)
            out[i] = byte4(table[p.r], table[p.g], table[p.b], image[i].a)

    return compile_call(kernel, relaxed, flatten_pixels(data.image), flatten_pixels(data.out), data.table)


def from_yuv(data, relaxed):
    def kernel(grey: Grey, chroma: Array, out: Image):
        for y, x in grey:
            luma = 298 * (int(grey[y, x]) - 16) + 128
            v, u = int(chroma[y >> 1, x >> 1, 0]) - 128, int(chroma[y >> 1, x >> 1, 1]) - 128
            rgb = tm.ivec3(luma + 409 * v, luma - 100 * u - 208 * v, luma + 516 * u) >> 8
            out[y, x] = ti.cast(tm.ivec4(tm.clamp(rgb, 0, 255), 255), ti.u8)

    return compile_call(kernel, relaxed, data.grey, data.chroma, data.out)


def gelu(data, relaxed):
    def kernel(values: Floats, out: Floats):
        for i in values:
            v = values[i]
            out[i] = 0.5 * v * (1 + ti.tanh(0.7978846 * (v + 0.044715 * v * v * v)))

    return compile_call(kernel, relaxed, data.values.ravel(), data.out.ravel())


def softplus(data, relaxed):
    def kernel(values: Floats, out: Floats):
        for i in values:
            out[i] = ti.log(1 + ti.exp(values[i]))

    return compile_call(kernel, relaxed, data.values.ravel(), data.out.ravel())


def sobel(data, relaxed):
    def kernel(grey: Grey, out: Grey):
        for y, x in grey:
            v = ti.Vector(
                [int(read_clamped(grey, x + i % 3 - 1, y + i // 3 - 1)) for i in ti.static(range(9))]
            )
            gx = v[2] + 2 * v[5] + v[8] - v[0] - 2 * v[3] - v[6]
            gy = v[6] + 2 * v[7] + v[8] - v[0] - 2 * v[1] - v[2]
            out[y, x] = ti.cast(ti.min(ti.abs(gx) + ti.abs(gy), 255), ti.u8)

    return compile_call(kernel, relaxed, data.grey, data.out)


def median(data, relaxed):
    def kernel(grey: Grey, out: Grey):
        for y, x in grey:
            v = ti.Vector(
                [int(read_clamped(grey, x + i % 3 - 1, y + i // 3 - 1)) for i in ti.static(range(9))]
            )
            for sort_pass in ti.static(range(5)):
                for i in ti.static(range(8 - sort_pass)):
                    v[i], v[i + 1] = ti.min(v[i], v[i + 1]), ti.max(v[i], v[i + 1])
            out[y, x] = ti.cast(v[4], ti.u8)

    return compile_call(kernel, relaxed, data.grey, data.out)


def box_blur(data, relaxed):
    def kernel(image: Image, out: Image, radius: ti.i32):
        for y, x in image:
            total = tm.uvec4(0)
            for dy in range(-radius, radius + 1):
                for dx in range(-radius, radius + 1):
                    total += ti.cast(read_clamped(image, x + dx, y + dy), ti.u32)
            out[y, x] = ti.cast(total // ti.u32((2 * radius + 1) ** 2), ti.u8)

    return compile_call(kernel, relaxed, data.image, data.out, data.box_radius)


def gaussian(data, relaxed):
    def kernel(image: Image, out: Image, weights: Floats, radius: ti.i32):
        for y, x in image:
            total = tm.vec4(0)
            for i in range(-radius, radius + 1):
                total += (
                    ti.cast(image[y, tm.clamp(x + i, 0, image.shape[1] - 1)], ti.f32) * weights[i + radius]
                )
            out[y, x] = to_bytes(total + 0.5)

    return compile_call(kernel, relaxed, data.image, data.out, data.weights, data.radius)


def swirl(data, relaxed):
    def kernel(image: Image, out: Image, angle: ti.f32):
        for y, x in image:
            height, width = image.shape[0], image.shape[1]
            dx, dy = x - width * 0.5, y - height * 0.5
            theta = angle * ti.exp(-(dx * dx + dy * dy) / (height * height * 0.1))
            c, s = ti.cos(theta), ti.sin(theta)
            out[y, x] = read_clamped(
                image, int(width * 0.5 + dx * c - dy * s), int(height * 0.5 + dx * s + dy * c)
            )

    return compile_call(kernel, relaxed, data.image, data.out, data.angle)


def rotate(data, relaxed):
    def kernel(image: Image, out: Image, cos: ti.f32, sin: ti.f32):
        for y, x in image:
            height, width = image.shape[0], image.shape[1]
            dx, dy = x - width * 0.5, y - height * 0.5
            u = tm.clamp(width * 0.5 + dx * cos - dy * sin, 0.0, width - 1.001)
            v = tm.clamp(height * 0.5 + dx * sin + dy * cos, 0.0, height - 1.001)
            column, row = int(u), int(v)
            top = tm.mix(float(image[row, column]), float(image[row, column + 1]), u - column)
            bottom = tm.mix(float(image[row + 1, column]), float(image[row + 1, column + 1]), u - column)
            out[y, x] = to_bytes(tm.mix(top, bottom, v - row) + 0.5)

    return compile_call(kernel, relaxed, data.image, data.out, math.cos(data.angle), math.sin(data.angle))


def quarter_turn(data, relaxed):
    def kernel(image: Image, out: Image):
        for y, x in image:
            out[x, image.shape[0] - 1 - y] = image[y, x]

    return compile_call(kernel, relaxed, data.image, data.out)


def gravity(data, relaxed):
    def kernel(bodies: Float4s, out: Float4s):
        for i in bodies:
            position, force = bodies[i].xyz, tm.vec3(0)
            for j in range(bodies.shape[0]):
                delta = bodies[j].xyz - position
                inverse = ti.rsqrt(delta.dot(delta) + 0.01)
                force += delta * (bodies[j].w * inverse * inverse * inverse)
            out[i] = tm.vec4(force, 0)

    return compile_call(kernel, relaxed, data.bodies, data.out)


def advance(data, relaxed):
    def kernel(particles: Float4s, out: Float4s, dt: ti.f32):
        for i in particles:
            velocity = particles[i].zw * (1 - 0.1 * dt * particles[i].zw.norm())
            velocity.y -= 9.81 * dt
            position = particles[i].xy + velocity * dt
            if position.y < 0:
                position.y, velocity.y = -position.y, velocity.y * -0.8
            out[i] = tm.vec4(position, velocity)

    return compile_call(kernel, relaxed, data.particles, data.out, data.dt)


def histogram(data, relaxed):
    def kernel(image: Pixels, bins: Array):
        for i in bins:
            bins[i] = 0
        for i in image:
            p = ti.cast(image[i], ti.i32)
            bins[(77 * p.r + 150 * p.g + 29 * p.b) >> 8] += 1

    return compile_call(kernel, relaxed, flatten_pixels(data.image), data.out)


def squared_error(data, relaxed):
    def kernel(a: Pixels, b: Pixels) -> ti.i64:
        total = ti.i64(0)
        for i in a:
            error = ti.cast(a[i].rgb, ti.i32) - ti.cast(b[i].rgb, ti.i32)
            total += error.dot(error)
        return total

    return compile_call(kernel, relaxed, flatten_pixels(data.image), flatten_pixels(data.layer))


def extremes(data, relaxed):
    def kernel(values: Floats) -> tm.vec2:
        low, high = 1e30, -1e30
        for i in values:
            ti.atomic_min(low, values[i])
            ti.atomic_max(high, values[i])
        return tm.vec2(low, high)

    call = compile_call(kernel, relaxed, data.values.ravel())
    return lambda: np.array(call().to_list())


def integral(data, relaxed):
    def kernel(grey: Grey, sums: Ints):
        ti.loop_config(serialize=True)
        for y in range(grey.shape[0]):
            row = 0
            for x in range(grey.shape[1]):
                row += int(grey[y, x])
                above = 0
                if y > 0:
                    above = sums[y - 1, x]
                sums[y, x] = row + above

    return compile_call(kernel, relaxed, data.grey, data.out)
