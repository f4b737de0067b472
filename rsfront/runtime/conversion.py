"""Value-preserving conversion of inputs. An input whose meaning would be lost is rejected."""

import numbers
import sys
from typing import Any

import numpy as np
from numpy.typing import NDArray

# No protocol identifies a sparse array; these are the methods of SciPy, PyData Sparse and CuPy.
_DENSE_METHODS = ("toarray", "todense")


def check_plain_values(value: Any, name: str, is_retained: bool = False) -> None:
    """Raises TypeError if `value` has metadata that changes the meaning of its memory.

    With `is_retained`, `value` is read later, when its mask may differ, so any masked array is rejected.
    """
    if type(value) is np.ndarray:
        return
    # Neither library is imported here, to keep start-up fast.
    masked, torch = sys.modules.get("numpy.ma"), sys.modules.get("torch")
    if masked and isinstance(value, masked.MaskedArray):
        # A structured mask has one bool for each field.
        if is_retained or np.ravel(masked.getmask(value)).view(bool).any():
            raise TypeError(
                f"{name} is a masked array, but needs a value in every cell; replace the masked values "
                "with filled(fill_value), or pass its data attribute to ignore the mask"
            )
    elif torch and isinstance(value, torch.Tensor):
        for is_set, bit in ((value.is_conj(), "conj"), (value.is_neg(), "neg")):
            if is_set:
                raise TypeError(
                    f"{name} is a tensor with the {bit} bit set, so its memory does not hold its values; "
                    f"convert it with resolve_{bit}()"
                )
        if value.layout is not torch.strided:
            raise TypeError(f"{name} is a {value.layout} tensor; convert it with to_dense()")
    elif method := next(
        (method_name for method_name in _DENSE_METHODS if hasattr(type(value), method_name)), None
    ):
        raise TypeError(
            f"{name} is a sparse array, but needs a value in every cell; convert it with {method}()"
        )


def describe_conversion(source: np.dtype[Any], target: np.dtype[Any]) -> str:
    """Returns the suffix of a dtype error message that suggests a conversion, if a safe one exists."""
    if source.kind == "c":
        return "; select a component with real, imag or abs(), or view the components as a vector's lanes"
    if source.kind in "mM":
        return "; convert it to a count of its unit with astype('int64')"
    # Between other kinds, as from float to integer, astype would truncate silently.
    is_castable = not target.names and np.can_cast(source, target, "same_kind")
    if not is_castable:
        return ""
    advice = f"; convert it with astype('{target}')"
    if target.kind in "iu" and not np.can_cast(source, target):
        advice += f", which wraps values outside {np.iinfo(target).min} to {np.iinfo(target).max}"
    return advice


def convert_numbers(values: Any, dtype: np.dtype[Any], name: str, type_name: str) -> NDArray[Any]:
    """Converts nested sequences by value. A float may be rounded; any other change raises ValueError."""
    if isinstance(values, np.generic) and values.dtype == dtype:
        return np.asarray(values)
    if dtype.names:
        items = np.asarray(values, _replace_fields_with_objects(dtype))
        records = np.zeros(items.shape, dtype)
        for field in dtype.names:
            field_dtype = dtype[field].base
            records[field] = convert_numbers(items[field], field_dtype, f"{name}.{field}", str(field_dtype))
        return records
    source = np.asarray(values)
    _check_real(source, name)
    is_integer = dtype.kind in "iub"
    if is_integer and source.dtype.kind == "f" and source is not values:
        source = np.asarray(values, object)  # NumPy may have rounded large integers to float64
    message = f"{name} does not fit in cells of {type_name}"
    try:
        with np.errstate(over="ignore", invalid="ignore"):
            converted = source.astype(dtype)
    except (OverflowError, ValueError) as error:
        raise ValueError(f"{message}: {error}") from None
    changed = np.asarray(converted != source if is_integer else np.isinf(converted) & (converted != source))
    if changed.any():
        raise ValueError(f"{message}: {source[changed][0]} would become {converted[changed][0]}")
    return converted


def _check_real(source: NDArray[Any], name: str) -> None:
    if source.dtype != object:
        if not np.can_cast(source.dtype, np.float64, "same_kind"):
            advice = describe_conversion(source.dtype, np.dtype(np.float64))
            raise TypeError(f"{name} has dtype {source.dtype}, but needs to hold real numbers{advice}")
        return
    for item_type in set(map(type, source.flat)):
        # Decimal is a Number but not a Real.
        is_number = issubclass(item_type, numbers.Number | np.bool_)
        if not is_number or issubclass(item_type, complex | np.complexfloating | np.timedelta64):
            raise TypeError(f"{name} holds a value of type {item_type.__name__}, but needs real numbers")


def _replace_fields_with_objects(dtype: np.dtype[Any]) -> np.dtype[Any]:
    if not dtype.names:
        return np.dtype(object)
    fields = [(name, dtype[name]) for name in dtype.names]
    return np.dtype(
        [
            (name, _replace_fields_with_objects(field_dtype.base), field_dtype.shape)
            for name, field_dtype in fields
        ]
    )
