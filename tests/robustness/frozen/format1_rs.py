"""Python bindings for format1.rs.

Written by `rsfront compile`. Edit the script, not this file.
"""

from typing import Unpack, overload

import numpy as np
import rsfront
from rsfront import generated

__all__ = ["Script"]

_SOURCE = generated.Source(
    format=1,
    main="format1.rs",
    files={
        "format1.rs": (
            b"#pragma version(1)\n"
            b'#include "shapes.rsh"\n'
            b"\n"
            b"/** Multiplies each cell. */\n"
            b"float gain = 2.0f;\n"
            b"const int limit = LIMIT;\n"
            b"Point origin;\n"
            b"int *weights;\n"
            b"rs_allocation table;\n"
            b"\n"
            b"void init() { origin.x = 1; }\n"
            b"void moveTo(int x, float2 at) { origin.x = x; origin.at = at; }\n"
            b"\n"
            b"void root(const int *in, int *out, const int *step, uint32_t x) { *out = "
            b"*in + *step * x; }\n"
            b"float RS_KERNEL scale(uchar4 in) { return in.g * gain; }\n"
            b"int RS_KERNEL look(int x, int y) { return rsGetElementAt_int(table, x) * "
            b"weights[y]; }\n"
            b"void RS_KERNEL announce(int in) { rsSendToClient(in); }\n"
            b"\n"
            b"#pragma rs reduce(total) accumulator(add)\n"
            b"static void add(int *sum, int in) { *sum += in; }\n"
        ),
        "shapes.rsh": (
            b"#define LIMIT 9\ntypedef struct Point { int x; float2 at; } Point;\n"
        ),
    },
)


class _Root(generated.Kernel):
    """For each cell: takes int, gives int."""

    name = "root"
    slot = 0
    signature = 0x0F  # in, out, user data, x

    @overload
    def __call__(  # type: ignore[overload-overlap]
        self,
        in_: generated.Array[np.int32],
        *,
        out: generated.Array[np.int32] | None = None,
        user_data: generated.UserData = None,
        **options: Unpack[generated.HaloOptions],
    ) -> generated.Array[np.int32]: ...
    @overload
    def __call__(
        self,
        in_: generated.CellsOf[np.int32],
        *,
        out: generated.Array[np.int32],
        user_data: generated.UserData = None,
        **options: Unpack[generated.HaloOptions],
    ) -> generated.Array[np.int32]: ...
    @overload
    def __call__(
        self,
        in_: generated.CellsOf[np.int32],
        *,
        out: rsfront.Allocation | None = None,
        user_data: generated.UserData = None,
        **options: Unpack[generated.HaloOptions],
    ) -> rsfront.Allocation: ...
    @overload
    def __call__(
        self,
        in_: generated.CellsOf[np.int32],
        *,
        out: generated.GpuArray,
        user_data: generated.UserData = None,
        **options: Unpack[generated.HaloOptions],
    ) -> generated.GpuArray: ...
    def __call__(
        self,
        in_: generated.CellsOf[np.int32],
        *,
        out: generated.CellsOf[np.int32] | None = None,
        user_data: generated.UserData = None,
        x: generated.Range = None,
        y: generated.Range = None,
        z: generated.Range = None,
        halo: generated.Halo = None,
        stream: generated.Stream = None,
    ) -> generated.CellsOf[np.int32]:
        run = self._launch if stream is halo is None else self._on(stream, halo)
        return run((in_,), out, x, y, z, None, user_data)


class _Scale(generated.Kernel):
    """For each cell: takes uchar4, gives float."""

    name = "scale"
    slot = 1
    signature = 0x23  # in, out, kernel

    @overload
    def __call__(  # type: ignore[overload-overlap]
        self,
        in_: generated.Array[np.uint8],
        *,
        out: generated.Array[np.float32] | None = None,
        **options: Unpack[generated.HaloOptions],
    ) -> generated.Array[np.float32]: ...
    @overload
    def __call__(
        self,
        in_: generated.CellsOf[np.uint8],
        *,
        out: generated.Array[np.float32],
        **options: Unpack[generated.HaloOptions],
    ) -> generated.Array[np.float32]: ...
    @overload
    def __call__(
        self,
        in_: generated.CellsOf[np.uint8],
        *,
        out: rsfront.Allocation | None = None,
        **options: Unpack[generated.HaloOptions],
    ) -> rsfront.Allocation: ...
    @overload
    def __call__(
        self,
        in_: generated.CellsOf[np.uint8],
        *,
        out: generated.GpuArray,
        **options: Unpack[generated.HaloOptions],
    ) -> generated.GpuArray: ...
    def __call__(
        self,
        in_: generated.CellsOf[np.uint8],
        *,
        out: generated.CellsOf[np.float32] | None = None,
        x: generated.Range = None,
        y: generated.Range = None,
        z: generated.Range = None,
        halo: generated.Halo = None,
        stream: generated.Stream = None,
    ) -> generated.CellsOf[np.float32]:
        run = self._launch if stream is halo is None else self._on(stream, halo)
        return run((in_,), out, x, y, z)


class _Look(generated.Kernel):
    """For each cell: takes nothing, gives int."""

    name = "look"
    slot = 2
    signature = 0x3A  # out, x, y, kernel

    @overload
    def __call__(
        self,
        *,
        out: generated.Array[np.int32] | None = None,
        shape: generated.Shape | None = None,
        **options: Unpack[generated.HaloOptions],
    ) -> generated.Array[np.int32]: ...
    @overload
    def __call__(
        self,
        *,
        out: rsfront.Allocation,
        shape: generated.Shape | None = None,
        **options: Unpack[generated.HaloOptions],
    ) -> rsfront.Allocation: ...
    @overload
    def __call__(
        self,
        *,
        out: generated.GpuArray,
        shape: generated.Shape | None = None,
        **options: Unpack[generated.HaloOptions],
    ) -> generated.GpuArray: ...
    def __call__(
        self,
        *,
        out: generated.CellsOf[np.int32] | None = None,
        shape: generated.Shape | None = None,
        x: generated.Range = None,
        y: generated.Range = None,
        z: generated.Range = None,
        halo: generated.Halo = None,
        stream: generated.Stream = None,
    ) -> generated.CellsOf[np.int32]:
        run = self._launch if stream is halo is None else self._on(stream, halo)
        return run((), out, x, y, z, shape)


class _Announce(generated.Kernel):
    """For each cell: takes int, gives nothing."""

    name = "announce"
    slot = 3
    signature = 0x21  # in, kernel

    def __call__(
        self,
        in_: generated.CellsOf[np.int32],
        *,
        x: generated.Range = None,
        y: generated.Range = None,
        z: generated.Range = None,
        halo: generated.Halo = None,
        stream: generated.Stream = None,
    ) -> None:
        run = self._launch if stream is halo is None else self._on(stream, halo)
        run((in_,), None, x, y, z)


class _Total(generated.Reduction[int]):
    """Reduces cells of int to one int."""

    name = "total"
    slot = 0
    signature = 0x01  # in

    def __call__(
        self,
        in_: generated.CellsOf[np.int32],
        *,
        x: generated.Range = None,
        y: generated.Range = None,
        z: generated.Range = None,
        halo: generated.Halo = None,
        stream: generated.Stream = None,
    ) -> int:
        run = self._reduce if stream is halo is None else self._on(stream, halo)
        return run((in_,), x, y, z)


class Script(generated.Script):
    """One instance of format1.rs, with its own globals."""

    _source_ = _SOURCE

    Point = generated.StructType("Point")
    """The dtype of `struct Point`."""

    gain = generated.Variable[float, generated.Real]("gain")
    """Multiplies each cell.

    `float`
    """

    limit = generated.Constant[int]("limit")
    """`const int`"""

    origin = generated.Variable[np.void, generated.Values]("origin")
    """`struct Point`"""

    weights = generated.Variable[generated.Cells | None, generated.Cells | None](
        "weights",
    )
    """`int *`"""

    table = generated.Variable[generated.Cells | None, generated.Cells | None]("table")
    """`rs_allocation`"""

    root = generated.Launcher(_Root)

    scale = generated.Launcher(_Scale)

    look = generated.Launcher(_Look)

    announce = generated.Launcher(_Announce)

    total = generated.Launcher(_Total)

    def moveTo(self, x: generated.Int, at: generated.Values) -> None:
        """Calls the script's `moveTo`."""
        generated.invoke(self, 0, x, at)
