"""Finds the definitions of builtins in `rsfront/library/`, parsing only the files that a script needs."""

import functools
import re
from collections.abc import Sequence
from pathlib import Path

from rsfront.frontend.renderscript.parse import parse_library
from rsfront.language.types import DOUBLE, Pointer, Type, get_lane_type
from rsfront.syntax.tree import FunctionDecl

_LIBRARY_DIRECTORY = Path(__file__).parent.parent / "library"


@functools.cache
def _index_files() -> dict[tuple[str, bool], Path]:
    """Maps (builtin name, whether compiled for double) to the defining file. See `floats.rsh`."""
    index: dict[tuple[str, bool], Path] = {}
    for path in sorted(_LIBRARY_DIRECTORY.glob("*.rs")):
        text = path.read_text(encoding="utf-8")
        precisions = [False, True] if "real BUILTIN" in text else [path.name.startswith("double_")]
        for name in re.findall(r"\bBUILTIN (\w+)(?:\(|##)", text):
            index |= {(name, is_double): path for is_double in precisions}
    return index


def _make_overload_key(name: str, parameters: Sequence[Type]) -> tuple[str, ...]:
    """Compares types as text, because each file has its own Records. Ignores const, which varies by API."""
    return name, *(f"{type.target} *" if isinstance(type, Pointer) else str(type) for type in parameters)


@functools.cache
def _parse_definitions(path: Path, is_double: bool) -> dict[tuple[str, ...], FunctionDecl]:
    unit = parse_library(path, is_double=is_double)
    errors = [d.message for d in unit.diagnostics if d.severity == "error"]
    assert not errors, f"{path.name}: {errors}"
    return {_make_overload_key(f.name, f.type.parameters): f for f in unit.functions if f.decode_body}


def find_definition(name: str, parameters: Sequence[Type]) -> FunctionDecl | None:
    index = _index_files()
    is_double = (name, True) in index and DOUBLE in map(get_lane_type, parameters)
    prefix = name[: name.find("_") + 1]  # a macro may append a type suffix
    path = index.get((name, is_double)) or index.get((prefix, False))
    return _parse_definitions(path, is_double).get(_make_overload_key(name, parameters)) if path else None
