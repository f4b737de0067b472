"""Android's API levels, and the levels of each language feature. `builtins.txt` has those of builtins."""

from dataclasses import dataclass

FIRST = 11
LATEST = 24
DEVELOPMENT = 2**32 - 1

# Android levels from LATEST up to this one are accepted, and have the same language.
_MAX_ANDROID_LEVEL = 99


@dataclass(frozen=True)
class LevelRange:
    """An inclusive range of levels: `23 in LevelRange(17)`."""

    first: int = FIRST
    last: int = DEVELOPMENT

    def __contains__(self, level: int) -> bool:
        return self.first <= level <= self.last

    def __str__(self) -> str:
        if self.first == DEVELOPMENT:
            return "the development level"
        if self.last == DEVELOPMENT:
            return f"API level {self.first} or later"
        return f"API levels {self.first} to {self.last}"


GRAPHICS_ROOT_PARAMETER = LevelRange(last=13)
SKIPPED_PARAMETERS = LevelRange(14)
NESTED_3_VECTORS = LevelRange(14)
NESTED_HANDLES = LevelRange(16)
NAMED_KERNELS = LevelRange(16)
ATTRIBUTE_KERNELS = LevelRange(17)
MULTIPLE_INPUTS = LevelRange(23)
KERNELS_WITHOUT_CELLS = LevelRange(23)
Z_AND_CONTEXT = LevelRange(23)
HALF = LevelRange(23)
REDUCTIONS = LevelRange(24)
HALTERS = LevelRange(DEVELOPMENT)

MAX_INPUTS = 8


def resolve_level(target_api: int) -> int:
    """Return the level whose rules apply to a `--target-api` value. Raises ValueError for an invalid one."""
    if target_api in (0, DEVELOPMENT):
        return DEVELOPMENT
    if not FIRST <= target_api <= _MAX_ANDROID_LEVEL:
        raise ValueError(
            f"{target_api} is not an API level: use {FIRST} to {LATEST}, a later Android level "
            f"(which means {LATEST}), or 0 for the development level"
        )
    return min(target_api, LATEST)


def to_flag_value(level: int) -> int:
    """Return the `--target-api` value that selects `level`."""
    return 0 if level == DEVELOPMENT else level
