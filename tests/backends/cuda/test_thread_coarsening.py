"""Whether or not its guards hold, a coarsened thread gives the results and faults of uncoarsened code."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import rsfront

SOURCE = """#pragma version(1)
rs_allocation grid, target;
int width, height, radius, limit, small[3] = {1, 2, 3};
int *line, *bins;
uint32_t counts[256];
#define AT(x, y) rsGetElementAt_int(grid, x, y)
#define EDGE(x, y) AT(clamp(x, 0, width - 1), clamp(y, 0, height - 1))

int RS_KERNEL clamped(int x, int y) { return EDGE(x - 2, y) + 3 * EDGE(x + 1, y - 1) + 5 * EDGE(x, y + 1); }
int RS_KERNEL cond(int x, int y) { return AT(x > 0 ? x - 1 : x, y) + 3 * AT(x < width - 1 ? x + 1 : 0, y); }
int RS_KERNEL capped(int x, int y) { return AT(min(x, limit), y) + 3 * AT(max(x, limit), y); }
int RS_KERNEL bordered(int v, int x, int y) {
    if (x == 0 || y == 0 || x == width - 1) return v;
    return AT(x - 1, y - 1) + 3 * AT(x + 1, y);
}
int RS_KERNEL sliding(int x, int y) {
    int sum = 0;
    for (int r = -radius; r <= radius; r++) sum += EDGE(x + r, y) * small[abs(r) % 3];
    return sum;
}
int RS_KERNEL halved(int x, int y) { return AT(x >> 1, y) + 3 * AT(x & ~1, y) + small[x & 1]; }
int RS_KERNEL shifted(int x, int y) {
    return line[(y * width + x + radius) % (width * height)] + line[y * width + x];
}
int RS_KERNEL divergent(int v, int x, int y) { return v & 1 ? AT(x, y) : radius ? -v : v; }
int RS_KERNEL indirect(int v, int y) { return AT(v, y); }
int RS_KERNEL two_faults(int v, int x, int y) { return AT(x, y + (x == 6 ? 99 : 0)) + AT(v, y); }
void RS_KERNEL store_twice(int v, int x, int y) {
    rsSetElementAt_int(target, v, x, y);
    rsSetElementAt_int(target, AT(x, y) + 1, x, y);
}
void partial_stores(const uchar4 *in, uchar4 *out) { out->rgb = in->bgr; out->g = 7; out->a = in->a; }
uchar3 RS_KERNEL packed(uchar3 v) { return v.bgr; }
double RS_KERNEL widened(uchar a, short b, half c) { return a + b + c; }
void RS_KERNEL count(int v) { rsAtomicInc(&counts[v & 255]); rsAtomicSub(&bins[v], 2); }
int RS_KERNEL ticket(int v) { return rsAtomicInc(&counts[0]); }

typedef uint32_t Counts[64];
#pragma rs reduce(histogram) initializer(start) accumulator(increment) combiner(merge)
static void start(Counts *h) { for (int i = 0; i < 64; i++) (*h)[i] = 0; }
static void increment(Counts *h, int v) { (*h)[v] += 2; (*h)[63]++; }
static void merge(Counts *h, const Counts *other) { for (int i = 0; i < 64; i++) (*h)[i] += (*other)[i]; }
#pragma rs reduce(highest) accumulator(raise) combiner(higher)
static void raise(Counts *h, int v, int x) { (*h)[v] = max((*h)[v], (uint32_t)x); }
static void higher(Counts *h, const Counts *other) {
    for (int i = 0; i < 64; i++) (*h)[i] = max((*h)[i], (*other)[i]);
}
#pragma rs reduce(parity) accumulator(flip)
static void flip(uchar *all, uchar v) { *all ^= v; }
typedef struct { double sum; int count; } Mean;
#pragma rs reduce(mean) accumulator(add) combiner(join) outconverter(divide)
static void add(Mean *m, int v) { m->sum += small[v]; m->count++; }
static void join(Mean *m, const Mean *other) { m->sum += other->sum; m->count += other->count; }
static void divide(double *result, const Mean *m) { *result = m->sum / m->count; }
"""


def generate_integers(shape, limit, dtype=np.int32):
    return np.random.default_rng(0).integers(0, limit, shape).astype(dtype)


def load_with_grid(path, width):
    script, grid = rsfront.load(path, "cuda"), generate_integers((5, width), 1000)
    script.grid, script.line, script.width, script.height, script.radius, script.limit = (
        grid,
        grid.ravel(),
        width,
        5,
        4,
        21,
    )
    return script, grid


@pytest.fixture
def script(path, cuda):
    return load_with_grid(path, 64)[0]


def shift_clamped(grid, dx, dy=0):
    y, x = np.indices(grid.shape)
    return grid[np.clip(y + dy, 0, len(grid) - 1), np.clip(x + dx, 0, grid.shape[1] - 1)]


REFERENCES = {
    "clamped": lambda g, x, y: (
        shift_clamped(g, -2) + 3 * shift_clamped(g, 1, -1) + 5 * shift_clamped(g, 0, 1)
    ),
    "cond": lambda g, x, y: shift_clamped(g, -1) + 3 * np.roll(g, -1, 1),
    "capped": lambda g, x, y: g[y, np.minimum(x, 21)] + 3 * g[y, np.maximum(x, 21)],
    "sliding": lambda g, x, y: sum(shift_clamped(g, r) * (abs(r) % 3 + 1) for r in range(-4, 5)),
    "halved": lambda g, x, y: g[y, x // 2] + 3 * g[y, x & ~1] + x % 2 + 1,
    "shifted": lambda g, x, y: np.roll(g, -4) + g,
    "bordered": lambda g, x, y: np.where(
        (x * y == 0) | (x == x.max()), g, shift_clamped(g, -1, -1) + 3 * shift_clamped(g, 1)
    ),
    "divergent": lambda g, x, y: np.where(g & 1, g, -g),
}


@pytest.mark.parametrize("name", REFERENCES)
@pytest.mark.parametrize("width", [64, 54])
def test_stencils_match_numpy(path, cuda, name, width):
    script, grid = load_with_grid(path, width)
    expected = REFERENCES[name](grid, *np.indices(grid.shape)[::-1])
    inputs = [grid] * (name in ("bordered", "divergent"))
    assert_array_equal(getattr(script, name)(*inputs, out=np.zeros_like(grid)), expected)
    expected[:, :3] = expected[:, 50:] = 0
    assert_array_equal(getattr(script, name)(*inputs, out=np.zeros_like(grid), x=(3, 50)), expected)


def test_stencil_reads_bound_array_with_unaligned_rows(path, cuda):
    script, grid = load_with_grid(path, 67)
    assert_array_equal(script.clamped(shape=(5, 64)), REFERENCES["clamped"](grid, 0, 0)[:, :64])


def test_fault_of_lowest_work_item_is_reported(script):
    columns = np.zeros((5, 64), np.int32)
    columns[0, 5], columns[0, 7] = 64, -1
    for kernel in (script.indirect, script.two_faults):
        with pytest.raises(rsfront.KernelError, match="x = 64") as caught:
            kernel(columns)
        assert caught.value.cell == (5, 0, 0)


def test_work_item_reads_own_store_through_alias(script):
    values = generate_integers((5, 64), 99)
    script.target = script.grid
    script.store_twice(values)
    assert_array_equal(script.grid, values + 1)


@pytest.mark.parametrize("length", [1, 15, 16, 131])
def test_small_elements_and_partial_spans_are_exact(script, length):
    pixels = generate_integers((length, 4), 256, np.uint8)
    assert_array_equal(script.partial_stores(pixels), np.where([0, 1, 0, 0], 7, pixels[:, [2, 1, 0, 3]]))
    assert_array_equal(script.packed(pixels[:, :3].copy()), pixels[:, 2::-1])
    a = pixels[:, 0].copy()
    assert_array_equal(script.widened(a, -3 * a.astype(np.int16), a.astype(np.float16)), -1.0 * a)
    assert script.parity(a) == np.bitwise_xor.reduce(a)


def test_atomics_within_and_beyond_shared_memory_are_exact(script):
    values = generate_integers(5000, 3000)
    script.bins = np.ones(3000, np.int32)
    script.count(values)
    assert_array_equal(script.counts, np.bincount(values & 255, minlength=256))
    assert_array_equal(script.bins, 1 - 2 * np.bincount(values, minlength=3000))
    with pytest.raises(rsfront.KernelError, match="index 3000"):
        script.count(np.append(values, np.int32(3000)))


def test_atomic_with_used_result_is_not_privatized(script):
    assert_array_equal(np.sort(script.ticket(np.zeros(3000, np.int32))), np.arange(3000))


@pytest.mark.parametrize("length", [1, 33, 9001])
def test_reductions_match_numpy_and_report_faults(script, length):
    values = generate_integers(length, 63)
    assert_array_equal(script.histogram(values), [*2 * np.bincount(values, minlength=63), length])
    np.maximum.at(last := np.zeros(64, int), values, np.arange(length))
    assert_array_equal(script.highest(values), last)
    assert script.mean(values % 3) == (values % 3 + 1).mean()
    values[-1] = 64
    for reduction, argument in ((script.histogram, values), (script.mean, values // 64 * 3)):
        with pytest.raises(rsfront.KernelError, match="out of range") as caught:
            reduction(argument)
        assert caught.value.cell == (length - 1, 0, 0)
