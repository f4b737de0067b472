"""Caches the intrinsics' script instances, per thread because their arguments are passed in globals."""

import threading
from pathlib import Path
from typing import Any

from rsfront.api.loader import load_script_class
from rsfront.language.options import Options
from rsfront.runtime.device import device_selection

_SCRIPT_DIRECTORY = Path(__file__).parent
_instances = threading.local()


def get_script(name: str, device: str | None, **defines: object) -> Any:
    key = name, device_selection.select_device(device), *defines.values()
    scripts = vars(_instances).setdefault("scripts", {})
    if key not in scripts:
        options = Options(defines=tuple(f"{macro}={value}" for macro, value in defines.items()), silent=True)
        scripts[key] = load_script_class(_SCRIPT_DIRECTORY / f"{name}.rs", options)(device)
    return scripts[key]
