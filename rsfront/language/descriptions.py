"""One-line descriptions and parameter names of the builtin functions, for editors."""

import functools
import re
from fnmatch import fnmatchcase
from pathlib import Path
from typing import NamedTuple

from rsfront.language.builtins import BuiltinOverload

_CONTEXT_DESCRIPTION = "The context of the current launch, for `rsGetDimX` and the other launch queries."
SPECIAL_PARAMETERS = {
    **dict.fromkeys(("context", "ctxt"), _CONTEXT_DESCRIPTION),
    **{axis: f"The current cell's {axis} coordinate, supplied by the launch." for axis in "xyz"},
}
_ENTRY_PATTERN = re.compile(r"^([\w* ]+)\((.*?)\)  (.*)", re.MULTILINE)


class _Description(NamedTuple):
    patterns: list[str]
    names: list[list[str]]
    text: str


@functools.cache
def _load_descriptions() -> list[_Description]:
    text = Path(__file__).with_name("descriptions.txt").read_text("utf-8")
    return [
        _Description(patterns.split(), [re.findall(r"\w+", choice) for choice in names.split("|")], line)
        for patterns, names, line in _ENTRY_PATTERN.findall(text)
    ]


@functools.cache
def _find_description(name: str) -> _Description:
    for entry in _load_descriptions():
        if any(fnmatchcase(name, pattern) for pattern in entry.patterns):
            return entry
    prefix, _, base_name = name.partition("_")
    if prefix not in ("native", "half", "fast"):
        raise KeyError(name)
    entry = _find_description(base_name)
    return entry._replace(text=f"{entry.text} This form of `{base_name}` may trade precision for speed.")


def get_description(name: str) -> str:
    """Return Markdown. Raises KeyError if `name` is not a builtin function."""
    return _find_description(name).text


def format_parameters(overload: BuiltinOverload) -> list[str]:
    """Return each parameter's type, followed by its name if it has one."""
    count, name_lists = len(overload.parameters), _find_description(overload.name).names
    matches = [names for names in name_lists if len(names) == count] + [
        n for n in name_lists if len(n) > count
    ]
    if not matches:
        return list(overload.parameters)
    pairs = zip(overload.parameters, matches[0])
    return [type if type == "..." else f"{type} {name}" for type, name in pairs]


def format_signature(overload: BuiltinOverload) -> str:
    return f"{overload.result} {overload.name}({', '.join(format_parameters(overload))})"
