"""Conversions between sample types.

uint8, uint16 and floats are normalised: their full scale is 255, 65535 and 1, and a conversion between
them rescales. A conversion to or from any other integer type keeps the values.
"""

from typing import Any

import numpy as np

from rsfront.runtime.memory.storage import Array

type DType = np.dtype[Any]

UINT8, UINT16, FLOAT32 = np.dtype(np.uint8), np.dtype(np.uint16), np.dtype(np.float32)


def get_full_scale(dtype: DType) -> int | None:
    return 1 if dtype.kind in "fb" else {"u1": 255, "u2": 65535}.get(dtype.str[1:])


def get_opaque_alpha(dtype: DType, source_dtype: DType) -> int:
    """A type that is not normalised has the scale of the file that its values came from."""
    return get_full_scale(dtype) or min(get_full_scale(source_dtype) or 255, int(np.iinfo(dtype).max))


def convert_samples(values: Array, dtype: DType) -> Array:
    """Rounds to nearest and saturates. NaN becomes 0 in an integer type."""
    if values.dtype == dtype:
        return values
    old_scale, new_scale = get_full_scale(values.dtype), get_full_scale(dtype)
    with np.errstate(over="ignore", invalid="ignore"):
        if old_scale and new_scale:
            values = values.astype(np.result_type(values.dtype, dtype, np.float32))
            values /= old_scale
            values *= new_scale
        if dtype.kind == "b":
            return np.asarray(values >= 0.5)
        if dtype.kind != "f":
            limits = np.iinfo(dtype)
            if values.dtype.kind == "f":
                values = np.rint(
                    np.nan_to_num(values.astype(np.result_type(values.dtype, dtype), copy=False))
                )
            values = values.clip(limits.min, limits.max)
        return values.astype(dtype, copy=False)


def is_reversible(values: Array, dtype: DType) -> bool:
    """Whether `values` can be recovered from their conversion to `dtype`."""
    if np.can_cast(values.dtype, dtype) and values.itemsize < 8:
        return True
    restored = convert_samples(convert_samples(values, dtype), values.dtype)
    return np.array_equal(restored, values, equal_nan=values.dtype.kind == "f")


def is_in_range(values: Array, dtype: DType) -> bool:
    """Whether normalised `values` convert to normalised `dtype` with no saturation and no NaN lost."""
    if values.dtype.kind != "f":
        return True
    if dtype.kind == "f":
        return np.array_equal(np.isfinite(convert_samples(values, dtype)), np.isfinite(values))
    tolerance = 0.5 / np.iinfo(dtype).max
    return -tolerance <= float(values.min()) and float(values.max()) <= 1 + tolerance


def expand_samples(values: Array, max_value: int) -> Array:
    """Rescale unsigned samples from 0..`max_value` to the full scale of uint8 or uint16."""
    dtype = UINT8 if max_value < 256 else UINT16
    full_scale = int(np.iinfo(dtype).max)
    if max_value != full_scale:
        values = (values.astype(np.uint32) * full_scale + max_value // 2) // max_value
    return values.astype(dtype, copy=False)


def describe_range(values: Array) -> str:
    if values.dtype.kind == "f" and np.isnan(values).any():
        return "values that include NaN"
    return f"values from {values.min()!s} to {values.max()!s}"
