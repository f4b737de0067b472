"""The `rs_sampler` object."""

import struct
from dataclasses import dataclass
from typing import Literal, get_args

from rsfront.runtime.elements import ENUMS

Filter = Literal["nearest", "linear"]
MipFilter = Literal[Filter, "linear_mip_nearest", "linear_mip_linear"]
Wrap = Literal["clamp", "wrap", "mirrored_repeat"]

_CHOICES = {"minification": MipFilter, "magnification": Filter, "wrap_s": Wrap, "wrap_t": Wrap}


@dataclass(frozen=True)
class Sampler:
    """How `rsSample` filters, and wraps the s and t coordinates. Sampling ignores `anisotropy`."""

    minification: MipFilter = "nearest"
    magnification: Filter = "nearest"
    wrap_s: Wrap = "clamp"
    wrap_t: Wrap = "clamp"
    anisotropy: float = 1.0

    def __post_init__(self) -> None:
        for name, choices in _CHOICES.items():
            if (value := getattr(self, name)) not in get_args(choices):
                raise ValueError(
                    f"{name} is {value!r}, but needs to be one of {', '.join(get_args(choices))}"
                )
        if not 0 <= self.anisotropy <= 1024:
            raise ValueError(f"anisotropy is {self.anisotropy}, but needs to be from 0 to 1024")


def pack_descriptor(sampler: Sampler) -> bytes:
    """Returns the sampler's descriptor, in the layout that `library/runtime.rsh` declares."""
    codes = (ENUMS[f"RS_SAMPLER_{getattr(sampler, name).upper()}"] for name in _CHOICES)
    return struct.pack("<4if", *codes, sampler.anisotropy)
