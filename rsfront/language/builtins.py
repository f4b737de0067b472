"""Every builtin function, constant and type name, with the API levels that have it.

`builtins.txt` lists the functions by family. Each family is expanded into overloads on first use.
"""

import functools
import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

from rsfront.language import constants
from rsfront.language.api_levels import DEVELOPMENT, FIRST

_DEPRECATED_FROM = 22
_MATH_GROUPS = ("math", "vector_math")
_DEFAULT_PLACEHOLDERS = {
    "n": ["", "2", "3", "4"],
    "v": ["2", "3", "4"],
    "xyz": [", ".join(["uint32_t"] * count) for count in (1, 2, 3)],
}


class BuiltinOverload(NamedTuple):
    name: str
    group: str  # "math", "graphics" and so on
    result: str
    parameters: tuple[str, ...]  # the last may be "..."
    first: int
    last: int  # DEVELOPMENT if it was never removed
    deprecated: int | None  # the first level at which it is deprecated

    def is_available_at(self, level: int) -> bool:
        return self.first <= level <= self.last

    def __str__(self) -> str:
        return f"{self.result} {self.name}({', '.join(self.parameters)})"


class _BuiltinFamily(NamedTuple):
    group: str
    levels: str
    result: str
    names: tuple[str, ...]
    parameters: str
    choices: str


@functools.cache
def _load_families() -> list[_BuiltinFamily]:
    text = Path(__file__).with_name("builtins.txt").read_text("ascii")
    text = re.sub(r"\n +", " ", re.sub(r"\|\n +", "|", text))
    sets: dict[str, str] = {}
    families = []
    group = ""
    for line in text.splitlines():
        if line.startswith("$"):
            name, _, members = line.partition(" = ")
            sets[name] = members
        elif line.startswith("["):
            group = line.strip("[]")
        elif line[:1].isdigit():
            head, parameters, choices = re.split("[()]", re.sub(r"\$\w+", lambda use: sets[use[0]], line))
            levels, *result, names = head.split()
            patterns = tuple(names.split("|"))
            families.append(_BuiltinFamily(group, levels, " ".join(result), patterns, parameters, choices))
    return families


@functools.cache
def _expand_family(family: _BuiltinFamily) -> list[BuiltinOverload]:
    first, last = family.levels.rstrip("!").split("..")
    levels = int(first), int(last or DEVELOPMENT), _DEPRECATED_FROM if "!" in family.levels else None
    choices = _DEFAULT_PLACEHOLDERS | {
        key: values.split("|") for key, values in re.findall(r"(\w+)=(\S+)", family.choices)
    }
    overloads = []
    for pattern in family.names:
        template = f"{pattern};{family.result};{family.parameters}"
        texts = [template]
        for key in dict.fromkeys(re.findall(r"<(\w+)>", template)):
            texts = [text.replace(f"<{key}>", value) for text in texts for value in choices[key]]
        for text in texts:
            name, result, parameter_list = text.split(";")
            parameters = tuple(parameter_list.split(", ")) if parameter_list else ()
            overloads.append(BuiltinOverload(name, family.group, result, parameters, *levels))
    return overloads


def list_all_overloads(group: str | None = None) -> Sequence[BuiltinOverload]:
    """Return the overloads of every level, in `group` or in all groups."""
    return [o for family in _load_families() if group in (None, family.group) for o in _expand_family(family)]


@functools.lru_cache(maxsize=1024)
def list_overloads(name: str) -> Sequence[BuiltinOverload]:
    """Return the overloads of `name` at every level; none if it is not a builtin function."""
    return tuple(
        o
        for family in _load_families()
        if any(name.startswith(pattern.partition("<")[0]) for pattern in family.names)
        for o in _expand_family(family)
        if o.name == name
    )


def _derive_double_overloads(source: Iterable[BuiltinOverload]) -> list[BuiltinOverload]:
    """Derive a `double` form of each `float` maths overload and scalar `rsDebug`. Android has none."""
    return [
        o._replace(
            result=o.result.replace("float", "double"),
            parameters=tuple(parameter.replace("float", "double") for parameter in o.parameters),
        )
        for o in source
        if (o.group in _MATH_GROUPS and o.parameters and o.parameters[0].startswith("float"))
        or (o.name == "rsDebug" and o.parameters[1] == "float")
    ]


@functools.lru_cache(maxsize=1024)
def list_double_overloads(name: str) -> Sequence[BuiltinOverload]:
    """Return the `double` forms of a builtin, which are declared only if `target_api` is unset."""
    return _derive_double_overloads(list_overloads(name))


def list_double_math_overloads() -> Sequence[BuiltinOverload]:
    return _derive_double_overloads(o for group in _MATH_GROUPS for o in list_all_overloads(group))


@functools.cache
def _index_constants_and_types() -> dict[str, tuple[int, int]]:
    names = dict.fromkeys(constants.FLOATS, (FIRST, DEVELOPMENT))
    names |= dict.fromkeys(constants.GRAPHICS_HANDLES, (FIRST, constants.LAST_GRAPHICS_LEVEL))
    names |= {name: (first, DEVELOPMENT) for name, first in constants.TYPE_LEVELS.items()}
    for enum in constants.ENUMERATIONS + constants.GRAPHICS_ENUMERATIONS:
        names |= dict.fromkeys([enum.name, *enum.parse_members()], (enum.first, enum.last))
    return names


def find_level_range(name: str) -> tuple[int, int] | None:
    """Return the first and last level that have a function, constant or type called `name`.

    Return None for any other name, and for the types that every level has, such as `float4`.
    """
    if overloads := list_overloads(name):
        return min(o.first for o in overloads), max(o.last for o in overloads)
    return _index_constants_and_types().get(name)


def collect_names() -> set[str]:
    """Return every name for which `find_level_range` has a result."""
    return {o.name for o in list_all_overloads()} | set(_index_constants_and_types())
