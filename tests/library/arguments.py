"""Generates test arguments for maths functions: special values, every magnitude, and hard cases."""

import functools

import numpy as np

EDGES = [0, 1, 2, 3, 0.5, 0.25, 2.5, 9, 13, 2**24 - 1, 1e10, np.inf]
INTEGER_EDGES = [0, 1, -1, 2, -2, 3, -3, 8, 9, 127, -149, 277, -277, 2**24 + 1, 2**31 - 1, -(2**31)]


def list_edge_values(dtype):
    info = np.finfo(dtype)
    magnitudes = [
        *EDGES,
        info.smallest_subnormal,
        info.smallest_normal,
        info.max,
        1 - info.epsneg,
        1 + info.eps,
    ]
    magnitudes = np.array(magnitudes, float).astype(dtype)
    return np.concatenate([magnitudes, -magnitudes, [dtype(np.nan)]])


def draw_bit_patterns(rng, dtype, shape):
    return rng.integers(0, 256, (*shape, np.dtype(dtype).itemsize), np.uint8).view(dtype)[..., 0]


def draw_floats(rng, dtype, count):
    """Returns `count` rows of four values. Each row is drawn from one distribution."""
    shape = (count, 4)
    distributions = [
        draw_bit_patterns(rng, dtype, shape),
        draw_bit_patterns(rng, dtype, shape),
        *(rng.uniform(-end, end, shape) for end in (1, 1, 4, 12, 45, 160)),
        rng.uniform(0, 2, shape),
        rng.choice([-1, 1], shape) * 2 ** rng.uniform(-26, 26, shape),
        rng.choice([-1, 1], shape) + rng.normal(size=shape) * 2 ** rng.uniform(-24, -2, shape),
        rng.integers(-80, 80, shape) / 2,
        np.rint(2 ** rng.uniform(0, 22, shape)) * np.pi / 2,
        rng.choice(list_edge_values(dtype), shape),
    ]
    if dtype is np.float64:
        sign = rng.choice([-1, 1], shape)
        distributions += [
            *(rng.uniform(-end, end, shape) for end in (30, 180, 330, 750, 1100)),
            sign * 2 ** rng.uniform(-64, 64, shape),
            sign * 2 ** rng.uniform(-1074, -1010, shape),
            sign * 2 ** rng.uniform(1010, 1024, shape),
            rng.integers(-20, 4, shape) + sign * 2 ** rng.uniform(-53, -2, shape),
            np.rint(2 ** rng.uniform(20, 52, shape)) * np.pi / 2,
        ]
    values = np.array(distributions, float)[rng.integers(len(distributions), size=count), np.arange(count)]
    # Quiet NaNs only: min and max of a signalling NaN depend on the processor.
    return np.where(np.isnan(values), np.nan, values).astype(dtype)


def draw_integers(rng, dtype, count):
    info = np.iinfo(dtype)
    limits = np.array([info.min, info.min + 1, 0, 1, info.max - 1, info.max], dtype)
    values = draw_bit_patterns(rng, dtype, (count, 4)) >> rng.integers(info.bits, size=(count, 4)).astype(
        dtype
    )
    return np.where(rng.random((count, 4)) < 0.2, rng.choice(limits, (count, 4)), values)


@functools.lru_cache(maxsize=16)
@np.errstate(all="ignore")
def draw_arguments(seed, dtypes, count, is_power):
    """Returns an array of shape (count, 4) per parameter. The first rows hold all pairs of special values."""
    rng = np.random.default_rng(seed)
    if not any(np.issubdtype(dtype, np.floating) for dtype in dtypes):
        return [draw_integers(rng, dtype, count) for dtype in dtypes]
    integer_flags = [np.issubdtype(dtype, np.integer) for dtype in dtypes]
    columns = [
        rng.integers(-40, 40, (count, 4), dtype) if is_integer else draw_floats(rng, dtype, count)
        for dtype, is_integer in zip(dtypes, integer_flags)
    ]
    if dtypes == (np.float64, np.int32):
        columns[1][1::4] = rng.integers(-2200, 2200, columns[1][1::4].shape)
    if is_power:
        # Exponents that spread the results over the whole range, where errors are amplified most.
        info = np.finfo(dtypes[0])
        result_exponents = rng.uniform(info.minexp - info.nmant, info.maxexp, (count, 4))
        exponents = np.nan_to_num(result_exponents / np.log2(abs(columns[0].astype(float)))).clip(-2e9, 2e9)
        columns[1][::2] = exponents[::2]
    special = [
        INTEGER_EDGES if is_integer else list_edge_values(dtype)
        for dtype, is_integer in zip(dtypes[:2], integer_flags)
    ]
    for column, grid in zip(columns, np.meshgrid(*special)):
        column[: grid.size, 0] = grid.ravel()
    return columns
