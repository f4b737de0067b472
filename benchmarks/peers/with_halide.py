"""Halide, vectorized along x and parallel over strips of rows, with interleaved channels unrolled.

Each pipeline is compiled at two vector widths, and the faster is reported. Full precision is `strict_float`.
"""

import math

import halide as hl
import numpy as np

x, y, z, c, lane, strip = (hl.Var(name) for name in ("x", "y", "z", "c", "lane", "strip"))
f32, i32 = hl.f32, hl.i32


class HalidePipeline:
    """Inputs are parameters, as the arrays and globals of the other systems are."""

    def __init__(self, relaxed, vectors):
        self.target = hl.get_host_target()
        if not relaxed:
            self.target = self.target.with_feature(hl.TargetFeature.StrictFloat)
        self.lanes = self.target.natural_vector_size(hl.Float(32)) * vectors
        self.parameters, self.arguments = [], []

    def add_array(self, array):
        """Add an image parameter, indexed [channel, x, y]: the reverse of NumPy's order."""
        buffer = hl.Buffer(array)
        parameter = hl.ImageParam(buffer.type(), array.ndim)
        if array.ndim > 1 and array.shape[-1] <= 4:
            set_interleaved(parameter, array.shape[-1])
        self.parameters.append(parameter)
        self.arguments.append(buffer)
        return parameter

    def add_scalar(self, value):
        self.parameters.append(hl.Param(hl.Float(32) if isinstance(value, float) else hl.Int(32)))
        self.arguments.append(value)
        return self.parameters[-1]

    def compile_func(self, func, out):
        function = func.compile_to_callable(self.parameters, self.target)
        arguments = [*self.arguments, hl.Buffer(out)]
        return lambda: function(*arguments)

    def compile_map(self, value, out, inner=()):
        """Schedule and compile `value`, an expression or one per channel. `inner` stages run per vector."""
        func, outer_axis = hl.Func(), x if out.ndim == 1 + isinstance(value, list) else y
        axes = [x, y, z][: out.ndim - isinstance(value, list)]
        if isinstance(value, list):
            func[(c, *axes)] = hl.mux(c, value)
            func.bound(c, 0, len(value)).unroll(c)
            set_interleaved(func.output_buffer(), len(value))
        else:
            func[tuple(axes)] = value
        func.split(x, x, lane, self.lanes).vectorize(lane)
        func.split(
            outer_axis, strip, outer_axis, 8 if outer_axis is y else max(len(out) // self.lanes // 64, 1)
        ).parallel(strip)
        for stage in inner:
            stage.compute_at(func, x).vectorize(x)
            stage.update().vectorize(x)
        return self.compile_func(func, out)


def set_interleaved(image, channels):
    image.dim(0).set_bounds(0, channels)
    image.dim(1).set_stride(channels)


def with_vector_widths(*widths):
    return lambda define: (
        lambda data, relaxed: [define(HalidePipeline(relaxed, width), data) for width in widths]
    )


pipeline, byte_pipeline = with_vector_widths(2, 4), with_vector_widths(4, 8)


def to_byte(v):
    return hl.u8(hl.clamp(v, 0, 255))


def pack_color(channels):
    return [to_byte(v * 255 + 0.5) for v in channels]


def unpack_color(image):
    return [f32(image[i, x, y]) * f32(1 / 255) for i in range(4)]


def repeat_edges(image):
    bounds = [hl.Range(hl.Expr(), hl.Expr())] * (image.dimensions() - 2)
    bounds += [hl.Range(0, image.dim(i).extent()) for i in range(len(bounds), image.dimensions())]
    return hl.BoundaryConditions.repeat_edge(image, bounds)


@pipeline
def saturate(p, data):
    (r, g, b, a), amount = unpack_color(p.add_array(data.image)), p.add_scalar(data.amount)
    gray = r * f32(0.299) + g * f32(0.587) + b * f32(0.114)
    return p.compile_map(pack_color([*(gray + (v - gray) * amount for v in (r, g, b)), a]), data.out)


@pipeline
def overlay(p, data):
    base, layer = unpack_color(p.add_array(data.image)), unpack_color(p.add_array(data.layer))
    weight = layer[3] * p.add_scalar(data.amount)
    blends = [(a, hl.select(a < 0.5, 2 * a * b, 1 - 2 * (1 - a) * (1 - b))) for a, b in zip(base[:3], layer)]
    return p.compile_map(
        pack_color([*(a + (blended - a) * weight for a, blended in blends), base[3]]), data.out
    )


@pipeline
def levels(p, data):
    low, high, gamma = data.levels
    image, black, scale, exponent = (
        p.add_array(data.image),
        *map(p.add_scalar, (float(low), 1 / (high - low), 1 / gamma)),
    )
    color = [hl.pow(hl.clamp((f32(image[i, x, y]) - black) * scale, 0, 1), exponent) for i in range(3)]
    return p.compile_map([*pack_color(color), image[3, x, y]], data.out)


@pipeline
def sharpen(p, data):
    image, strength = repeat_edges(p.add_array(data.image)), p.add_scalar(data.amount)

    def compute_channel(i):
        total = sum(f32(image[i, x + dx, y + dy]) for dy in (-1, 0, 1) for dx in (-1, 0, 1))
        center = f32(image[i, x, y])
        return to_byte(center + (center - total * f32(1 / 9)) * strength + 0.5)

    return p.compile_map([compute_channel(i) for i in range(4)], data.out)


@pipeline
def escape(p, data):
    """Halide has no early exit for a vector, so every pixel runs every iteration."""
    spacing, steps, state = p.add_scalar(data.spacing), hl.RDom([(0, p.add_scalar(128))]), hl.Func()
    cx, cy = f32(-2.2) + f32(x) * spacing, f32(-0.9) + f32(y) * spacing
    state[x, y] = (f32(0), f32(0), 0)
    zx, zy, count = (state[x, y][i] for i in range(3))
    is_bounded = zx * zx + zy * zy <= 4
    next_z = hl.select(is_bounded, zx * zx - zy * zy + cx, zx), hl.select(is_bounded, 2 * zx * zy + cy, zy)
    state[x, y] = (*next_z, hl.select(is_bounded, steps.x + 1, count))
    return p.compile_map(state[x, y][2], data.out, [state])


@pipeline
def ripples(p, data):
    sizes, waves = [p.add_scalar(float(size)) for size in data.out.shape[::-1]], p.add_scalar(6.0)
    u, v, w = ((f32(axis) + 0.5) / size * 2 - 1 for axis, size in zip((x, y, z), sizes))
    radius = hl.sqrt(u * u + v * v + w * w)
    return p.compile_map(hl.cos(f32(2 * math.pi) * waves * radius) * hl.exp(-2 * radius), data.out)


@pipeline
def color_matrix(p, data):
    color = unpack_color(p.add_array(data.image))
    return p.compile_map(
        pack_color([sum(p.add_scalar(float(m)) * v for m, v in zip(row, color)) for row in data.matrix]),
        data.out,
    )


@pipeline
def vignette(p, data):
    (r, g, b, a), cx, cy, reach = (
        unpack_color(p.add_array(data.image)),
        *map(p.add_scalar, (*data.centre, data.reach)),
    )
    dx, dy = f32(x) - cx, f32(y) - cy
    shade = 1 / (1 + hl.exp((hl.sqrt(dx * dx + dy * dy) / reach - f32(0.7)) * 12))
    return p.compile_map(pack_color([r * shade, g * shade, b * shade, a]), data.out)


@pipeline
def curves(p, data):
    image, table = p.add_array(data.image), p.add_array(data.table)
    return p.compile_map([*(table[i32(image[i, x, y])] for i in range(3)), image[3, x, y]], data.out)


@pipeline
def from_yuv(p, data):
    luma, chroma = 298 * (i32(p.add_array(data.grey)[x, y]) - 16) + 128, p.add_array(data.chroma)
    v, u = (i32(chroma[i, x / 2, y / 2]) - 128 for i in range(2))
    color = luma + 409 * v, luma - 100 * u - 208 * v, luma + 516 * u
    return p.compile_map([*(to_byte(value >> 8) for value in color), hl.u8(255)], data.out)


@pipeline
def gelu(p, data):
    v = p.add_array(data.values)[x, y]
    return p.compile_map(0.5 * v * (1 + hl.tanh(f32(0.7978846) * (v + f32(0.044715) * v * v * v))), data.out)


@pipeline
def softplus(p, data):
    return p.compile_map(hl.log(1 + hl.exp(p.add_array(data.values)[x, y])), data.out)


def read_neighbors(p, data):
    gray = repeat_edges(p.add_array(data.grey))
    return [gray[x + i % 3 - 1, y + i // 3 - 1] for i in range(9)]


@byte_pipeline
def sobel(p, data):
    v = [hl.i16(value) for value in read_neighbors(p, data)]
    gx, gy = (
        v[2] + 2 * v[5] + v[8] - v[0] - 2 * v[3] - v[6],
        v[6] + 2 * v[7] + v[8] - v[0] - 2 * v[1] - v[2],
    )
    return p.compile_map(hl.u8(hl.min(hl.abs(gx) + hl.abs(gy), 255)), data.out)


@byte_pipeline
def median(p, data):
    v = read_neighbors(p, data)
    for sort_pass in range(5):
        for i in range(8 - sort_pass):
            v[i], v[i + 1] = hl.min(v[i], v[i + 1]), hl.max(v[i], v[i + 1])
    return p.compile_map(v[4], data.out)


def sum_terms(terms):
    total = hl.Func()
    total[x, y] = tuple(hl.cast(term.type(), 0) for term in terms)
    total[x, y] = tuple(total[x, y][i] + term for i, term in enumerate(terms))
    return total


@pipeline
def box_blur(p, data):
    image, radius = repeat_edges(p.add_array(data.image)), p.add_scalar(data.box_radius)
    r = hl.RDom([(-radius, 2 * radius + 1)] * 2)
    total = sum_terms([hl.u32(image[i, x + r.x, y + r.y]) for i in range(4)])
    count = hl.u32((2 * radius + 1) * (2 * radius + 1))
    return p.compile_map([hl.u8(total[x, y][i] / count) for i in range(4)], data.out, [total])


@pipeline
def gaussian(p, data):
    image, weights, radius = (
        repeat_edges(p.add_array(data.image)),
        p.add_array(data.weights),
        p.add_scalar(data.radius),
    )
    r = hl.RDom([(-radius, 2 * radius + 1)])
    total = sum_terms([f32(image[i, x + r.x, y]) * weights[r.x + radius] for i in range(4)])
    return p.compile_map([to_byte(total[x, y][i] + 0.5) for i in range(4)], data.out, [total])


def as_uint32(image):
    return image.view(np.uint32)[..., 0]


@pipeline
def swirl(p, data):
    image, angle = p.add_array(as_uint32(data.image)), p.add_scalar(data.angle)
    width, height = image.width(), image.height()
    dx, dy = f32(x) - f32(width) * 0.5, f32(y) - f32(height) * 0.5
    theta = angle * hl.exp(-(dx * dx + dy * dy) / (f32(height * height) * f32(0.1)))
    cos, sin = hl.cos(theta), hl.sin(theta)
    column, row = i32(f32(width) * 0.5 + dx * cos - dy * sin), i32(f32(height) * 0.5 + dx * sin + dy * cos)
    return p.compile_map(
        image[hl.clamp(column, 0, width - 1), hl.clamp(row, 0, height - 1)], as_uint32(data.out)
    )


@pipeline
def rotate(p, data):
    image, cos, sin = (
        p.add_array(as_uint32(data.image)),
        p.add_scalar(math.cos(data.angle)),
        p.add_scalar(math.sin(data.angle)),
    )
    width, height = f32(image.width()), f32(image.height())
    dx, dy = f32(x) - width * 0.5, f32(y) - height * 0.5
    u = hl.clamp(width * 0.5 + dx * cos - dy * sin, 0, width - f32(1.001))
    v = hl.clamp(height * 0.5 + dx * sin + dy * cos, 0, height - f32(1.001))
    column, row = hl.clamp(i32(u), 0, image.width() - 2), hl.clamp(i32(v), 0, image.height() - 2)

    def compute_channel(i):
        nw, ne, sw, se = (f32(hl.u8(image[column + k % 2, row + k // 2] >> 8 * i)) for k in range(4))
        top, bottom = nw + (ne - nw) * (u - f32(column)), sw + (se - sw) * (u - f32(column))
        return to_byte(top + (bottom - top) * (v - f32(row)) + 0.5)

    return p.compile_map([compute_channel(i) for i in range(4)], data.out)


@with_vector_widths(1, 2)
def quarter_turn(p, data):
    """Halide cannot scatter in parallel, so each output cell fetches its input."""
    image = p.add_array(as_uint32(data.image))
    return p.compile_map(image[y, image.height() - 1 - x], as_uint32(data.out))


@with_vector_widths(1, 2)
def gravity(p, data):
    bodies, force = p.add_array(data.bodies), hl.Func()
    r = hl.RDom([(0, bodies.dim(1).extent())])
    delta = [bodies[i, r.x] - bodies[i, x] for i in range(3)]
    inverse = 1 / hl.sqrt(sum(value * value for value in delta) + f32(0.01))
    force[x] = (f32(0),) * 3
    force[x] = tuple(
        force[x][i] + delta[i] * (bodies[3, r.x] * inverse * inverse * inverse) for i in range(3)
    )
    return p.compile_map([*(force[x][i] for i in range(3)), f32(0)], data.out, [force])


@with_vector_widths(1, 2)
def advance(p, data):
    particles, dt = p.add_array(data.particles), p.add_scalar(data.dt)
    px, py, vx, vy = (particles[i, x] for i in range(4))
    drag = 1 - f32(0.1) * dt * hl.sqrt(vx * vx + vy * vy)
    vx, vy = vx * drag, vy * drag - f32(9.81) * dt
    px, py = px + vx * dt, py + vy * dt
    return p.compile_map(
        [px, hl.select(py < 0, -py, py), vx, hl.select(py < 0, vy * f32(-0.8), vy)], data.out
    )


def compile_reduction(p, func, r, out, vectorized=True, result=None):
    """Schedule a reduction over an image, with partial results per strip of rows and per lane."""
    outer, inner, vector = hl.RVar("outer"), hl.RVar("inner"), hl.RVar("across")
    update = func.update().split(r.y, outer, inner, 60)
    if vectorized:
        partial = update.split(r.x, r.x, vector, p.lanes).rfactor([(vector, lane), (outer, strip)])
        partial.compute_root().update().vectorize(lane).parallel(strip)
    else:
        update.rfactor(outer, strip).compute_root().update().parallel(strip)
    call = p.compile_func(func if result is None else result, out)
    return lambda: (call(), out)[1]


@with_vector_widths(1)
def histogram(p, data):
    image, bins = p.add_array(data.image), hl.Func()
    r = hl.RDom([(0, data.width), (0, data.height)])
    bins[x] = 0
    bins[sum(weight * i32(image[i, r.x, r.y]) for i, weight in enumerate((77, 150, 29))) >> 8] += 1
    return compile_reduction(p, bins, r, data.out, vectorized=False)


@pipeline
def squared_error(p, data):
    a, b, total = p.add_array(data.image), p.add_array(data.layer), hl.Func()
    r = hl.RDom([(0, data.width), (0, data.height)])
    errors = [i32(a[i, r.x, r.y]) - i32(b[i, r.x, r.y]) for i in range(3)]
    total[x] = hl.i64(0)
    total[x] += hl.i64(sum(value * value for value in errors))
    return compile_reduction(p, total, r, np.zeros(1, np.int64))


@pipeline
def extremes(p, data):
    values, both, result = p.add_array(data.values), hl.Func(), hl.Func()
    r, out = hl.RDom([(0, data.width), (0, data.height)]), np.zeros(2, np.float32)
    both[()] = (f32(1e30), f32(-1e30))
    both[()] = (hl.min(both[()][0], values[r.x, r.y]), hl.max(both[()][1], values[r.x, r.y]))
    result[x] = hl.select(x == 0, both[()][0], both[()][1])
    return compile_reduction(p, both.compute_root(), r, out, result=result)
