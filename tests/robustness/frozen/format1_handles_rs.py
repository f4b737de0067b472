"""Python bindings for format1_handles.rs.

Written by `rsfront compile`. Edit the script, not this file.
"""

from typing import Unpack, overload

import numpy as np
import rsfront
from rsfront import generated

__all__ = ["Script"]

_SOURCE = generated.Source(
    format=1,
    main="format1_handles.rs",
    target_api=23,
    include_dirs=[
        "include",
    ],
    defines=[
        "SCALE=3",
    ],
    allow_rs_prefix=True,
    debug=True,
    files={
        "format1_handles.rs": (
            b"#pragma version(1)\n"
            b"#pragma rs java_package_name(com.example)\n"
            b'#include "offset.rsh"\n'
            b"\n"
            b"typedef struct Layer { rs_allocation pixels; int weight; } Layer;\n"
            b"\n"
            b"Layer layer;\n"
            b"rs_allocation planes[2];\n"
            b"rs_script other;\n"
            b"rs_type type;\n"
            b"rs_sampler sampler;\n"
            b"rs_element element;\n"
            b"rs_matrix2x2 matrix;\n"
            b"bool is_enabled = true;\n"
            b"int results[4];\n"
            b"\n"
            b"static int rsDouble(int value) { return 2 * value; }\n"
            b"\n"
            b"void collect() {\n"
            b"    results[0] = rsGetElementAt_int(planes[1], 0) * layer.weight;\n"
            b"    results[1] = rsGetElementAt_int(layer.pixels, 1);\n"
            b"    results[2] = rsIsObject(other) + rsIsObject(type);\n"
            b"    results[3] = matrix.m[3];\n"
            b"}\n"
            b"\n"
            b"#pragma rsfront block_size(add, 16, 4)\n"
            b"int RS_KERNEL add(int left, int right) { return rsDouble(left) + right * "
            b"SCALE + OFFSET; }\n"
            b"\n"
            b"void root(const void *in, void *out) { *(short *)out = -*(const short "
            b"*)in; }\n"
        ),
        "include/offset.rsh": b"#define OFFSET 100\n",
    },
)


class _Root(generated.Kernel):
    """For each cell: takes void, gives void."""

    name = "root"
    slot = 0
    signature = 0x03  # in, out

    @overload
    def __call__(  # type: ignore[overload-overlap]
        self,
        in_: generated.AnyArray,
        *,
        out: generated.AnyArray | None = None,
        **options: Unpack[generated.HaloOptions],
    ) -> generated.AnyArray: ...
    @overload
    def __call__(
        self,
        in_: generated.Cells,
        *,
        out: generated.AnyArray,
        **options: Unpack[generated.HaloOptions],
    ) -> generated.AnyArray: ...
    @overload
    def __call__(
        self,
        in_: generated.Cells,
        *,
        out: rsfront.Allocation | None = None,
        **options: Unpack[generated.HaloOptions],
    ) -> rsfront.Allocation: ...
    @overload
    def __call__(
        self,
        in_: generated.Cells,
        *,
        out: generated.GpuArray,
        **options: Unpack[generated.HaloOptions],
    ) -> generated.GpuArray: ...
    def __call__(
        self,
        in_: generated.Cells,
        *,
        out: generated.Cells | None = None,
        x: generated.Range = None,
        y: generated.Range = None,
        z: generated.Range = None,
        halo: generated.Halo = None,
        stream: generated.Stream = None,
    ) -> generated.Cells:
        run = self._launch if stream is halo is None else self._on(stream, halo)
        return run((in_,), out, x, y, z)


class _Add(generated.Kernel):
    """For each cell: takes int, int, gives int."""

    name = "add"
    slot = 1
    signature = 0x23  # in, out, kernel
    block_size = (16, 4)

    @overload
    def __call__(  # type: ignore[overload-overlap]
        self,
        left: generated.Array[np.int32],
        right: generated.Array[np.int32],
        *,
        out: generated.Array[np.int32] | None = None,
        **options: Unpack[generated.HaloOptions],
    ) -> generated.Array[np.int32]: ...
    @overload
    def __call__(
        self,
        left: generated.CellsOf[np.int32],
        right: generated.CellsOf[np.int32],
        *,
        out: generated.Array[np.int32],
        **options: Unpack[generated.HaloOptions],
    ) -> generated.Array[np.int32]: ...
    @overload
    def __call__(
        self,
        left: generated.CellsOf[np.int32],
        right: generated.CellsOf[np.int32],
        *,
        out: rsfront.Allocation | None = None,
        **options: Unpack[generated.HaloOptions],
    ) -> rsfront.Allocation: ...
    @overload
    def __call__(
        self,
        left: generated.CellsOf[np.int32],
        right: generated.CellsOf[np.int32],
        *,
        out: generated.GpuArray,
        **options: Unpack[generated.HaloOptions],
    ) -> generated.GpuArray: ...
    def __call__(
        self,
        left: generated.CellsOf[np.int32],
        right: generated.CellsOf[np.int32],
        *,
        out: generated.CellsOf[np.int32] | None = None,
        x: generated.Range = None,
        y: generated.Range = None,
        z: generated.Range = None,
        halo: generated.Halo = None,
        stream: generated.Stream = None,
    ) -> generated.CellsOf[np.int32]:
        run = self._launch if stream is halo is None else self._on(stream, halo)
        return run((left, right), out, x, y, z)


class Script(generated.Script):
    """One instance of format1_handles.rs, with its own globals."""

    _source_ = _SOURCE

    Layer = generated.StructType("Layer")
    """The dtype of `struct Layer`."""

    layer = generated.Variable[generated.Fields, generated.Values]("layer")
    """`struct Layer`"""

    planes = generated.Variable[generated.Items, generated.Values]("planes")
    """`rs_allocation[2]`"""

    other = generated.Variable[generated.AnyScript | None, generated.AnyScript | None](
        "other",
    )
    """`rs_script`"""

    type = generated.Variable[generated.Handle | None, generated.Handle | None]("type")
    """`rs_type`"""

    sampler = generated.Variable[rsfront.Sampler | None, rsfront.Sampler | None](
        "sampler",
    )
    """`rs_sampler`"""

    element = generated.Variable[rsfront.Element | None, rsfront.Element | None](
        "element",
    )
    """`rs_element`"""

    matrix = generated.Variable[generated.Array[np.float32], generated.Values]("matrix")
    """`rs_matrix2x2`"""

    is_enabled = generated.Variable[bool, bool]("is_enabled")
    """`bool`"""

    results = generated.Variable[generated.Array[np.int32], generated.Values]("results")
    """`int[4]`"""

    root = generated.Launcher(_Root)

    add = generated.Launcher(_Add)

    def collect(self) -> None:
        """Calls the script's `collect`."""
        generated.invoke(self, 0)
