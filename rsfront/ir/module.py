"""The unit of compilation: static data, and entry points that are lowered to IR on demand."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from rsfront.abi.interface import ScriptInterface
from rsfront.abi.variant_key import VariantKey
from rsfront.ir.kernel_body import KernelBody
from rsfront.ir.nodes import Function, Statics
from rsfront.validate.exports import ValidatedScript

type Inline = Callable[[Function], Function]


@dataclass(frozen=True)
class EntryPoint:
    """A kernel, a reduction phase, an invokable or `init`."""

    name: str
    # Takes the object numbers of the arguments whose 3-vectors have no padding lane. Returns new IR.
    lower: Callable[[frozenset[int]], KernelBody | Function]
    signature: int = 0
    block_size: tuple[int, int] | None = None  # CUDA threads in x and y, if a pragma sets them
    # For old-style kernels, which take pointers to their cells:
    output_size: int | None = None  # in bytes
    may_leave_cell: Callable[[Inline], bool] | None = None  # whether it may access other cells


@dataclass(frozen=True, eq=False)
class Module:
    """The input of both back ends. Its entry points are keyed by kind and slot alone."""

    script: ValidatedScript  # for a fused kernel, the last stage's
    statics: Statics
    entry_points: Mapping[VariantKey, EntryPoint]
    build_interface: Callable[[], ScriptInterface]
    clamp: bool = False
    # For a fused kernel: the script of each stage's function, whose precision pragma applies within it.
    stage_scripts: Mapping[Function, ValidatedScript] = field(default_factory=dict)

    @property
    def launch_keys(self) -> list[VariantKey]:
        """The kernels, then the reductions' accumulation phases."""
        return [key for key in self.entry_points if key.kind in ("kernel", "accumulate")]

    @property
    def host_keys(self) -> list[VariantKey]:
        """The entry points that always run on the host."""
        return [key for key in self.entry_points if not key.is_launch]

    def get_entry_point(self, key: VariantKey) -> EntryPoint:
        return self.entry_points[VariantKey(key.kind, key.slot)]

    def lower_variant(self, key: VariantKey) -> KernelBody | Function:
        return self.get_entry_point(key).lower(frozenset(key.packed))
