"""Resolves a device name, from the `device` parameter or RSFRONT_DEVICE."""

import os
import re

from rsfront.errors import DeviceError
from rsfront.runtime.device import driver


def select_device(name: str | None) -> driver.Gpu | None:
    """The GPU that `name` selects, or None for the CPU."""
    setting_name = "device" if name is not None else "RSFRONT_DEVICE"
    name = name if name is not None else os.environ.get("RSFRONT_DEVICE") or "auto"
    # In a forked child, "auto" raises an error instead of silently falling back from the parent's GPU.
    if name == "cpu" or (
        name == "auto" and driver.get_unavailable_reason() and not driver.is_disabled_by_fork()
    ):
        return None
    match = re.fullmatch("auto|cuda(?::([0-9]+))?", str(name))
    if not match:
        raise ValueError(f"{setting_name} is {name!r}, but needs to be 'auto', 'cpu', 'cuda' or 'cuda:N'")
    if reason := driver.get_unavailable_reason():
        raise DeviceError(f"{setting_name} is {name!r}, but {reason}")
    return driver.open_gpu(int(match[1] or 0))
