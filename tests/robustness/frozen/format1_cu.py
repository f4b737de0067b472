"""Python bindings for format1.cu.

Written by `rsfront compile`. Edit the CUDA file, not this one.
"""

import enum
from typing import Unpack, overload

import numpy as np
import rsfront
from rsfront import generated, generated_cu

__all__ = ["Script"]

_SOURCE = generated.Source(
    format=1,
    main="format1.cu",
    include_dirs=[
        "include",
    ],
    defines=[
        "BIAS=0.5f",
    ],
    files={
        "format1.cu": (
            b'#include "particle.cuh"\n'
            b"\n"
            b"enum class Mode { Add = 1, Subtract = 4 };\n"
            b"struct Slice { int *data; int length; };\n"
            b"\n"
            b"/** Multiplies each value. */\n"
            b"__constant__ float gain = 2;\n"
            b"__device__ int launch_count;\n"
            b"__device__ int *table;\n"
            b"__constant__ Particle origin;\n"
            b"\n"
            b"__global__ void saxpy(int n, float a, const float *x, float *y, float "
            b"bias = BIAS) {\n"
            b"    int i = blockIdx.x * blockDim.x + threadIdx.x;\n"
            b"    if (i < n) y[i] = a * x[i] * gain + y[i] + bias;\n"
            b"    if (i == 0) launch_count++;\n"
            b"}\n"
            b"\n"
            b"__global__ void fill(int *out) { out[threadIdx.x] = table[threadIdx.x] + "
            b"1; }\n"
            b"__global__ void fill(float *out, float value) { out[threadIdx.x] = "
            b"value; }\n"
            b"\n"
            b"template <typename T, int N> __global__ void multiply(T *values) { "
            b"values[threadIdx.x] *= N; }\n"
            b"template __global__ void multiply<float, 2>(float *);\n"
            b"\n"
            b"template <Mode M> __global__ void store_mode(int *out) { *out = (int)M; "
            b"}\n"
            b"\n"
            b"namespace physics {\n"
            b"__global__ void move(Particle *particles, float2 step, Mode mode) {\n"
            b"    Particle &particle = particles[threadIdx.x];\n"
            b"    particle.position.x += mode == Mode::Add ? step.x : -step.x;\n"
            b"    particle.charge += origin.charge;\n"
            b"}\n"
            b"}\n"
            b"\n"
            b"__global__ void reverse(Slice slice, void *out) {\n"
            b"    extern __shared__ int staged[];\n"
            b"    staged[threadIdx.x] = slice.data[threadIdx.x];\n"
            b"    __syncthreads();\n"
            b"    ((int *)out)[threadIdx.x] = staged[slice.length - 1 - threadIdx.x];\n"
            b"}\n"
            b"\n"
            b"#pragma rsfront block_size(ramp, 128)\n"
            b"RS_KERNEL float ramp(float value, int x) { return value + gain * x; }\n"
            b"RS_KERNEL int linear_index(int x, int y) { return y * 10 + x; }\n"
        ),
        "include/particle.cuh": b"struct Particle { float2 position; int charge; };\n",
    },
)


class _Saxpy(generated_cu.Global):
    """`saxpy(int n, float a, const float *x, float *y, float bias)`"""

    name = "saxpy"

    def __call__(
        self,
        n: generated.Int,
        a: generated.Real,
        x: generated_cu.Pointer[np.float32],
        y: generated_cu.Pointer[np.float32],
        bias: generated.Real = 0.5,
        *,
        grid: generated_cu.Dimensions = None,
        block: generated_cu.Dimensions = None,
        threads: generated_cu.Dimensions = None,
        shared: generated.Int = 0,
        stream: generated.Stream = None,
    ) -> None:
        self._launch(
            n,
            a,
            x,
            y,
            bias,
            grid=grid,
            block=block,
            threads=threads,
            shared=shared,
            stream=stream,
        )


class _Fill(generated_cu.Overloaded):
    """`fill(int *out)`

    `fill(float *out, float value)`
    """

    name = "fill"

    @overload
    def __call__(
        self,
        out: generated_cu.Pointer[np.int32],
        *,
        grid: generated_cu.Dimensions = None,
        block: generated_cu.Dimensions = None,
        threads: generated_cu.Dimensions = None,
        shared: generated.Int = 0,
        stream: generated.Stream = None,
    ) -> None: ...
    @overload
    def __call__(
        self,
        out: generated_cu.Pointer[np.float32],
        value: generated.Real,
        *,
        grid: generated_cu.Dimensions = None,
        block: generated_cu.Dimensions = None,
        threads: generated_cu.Dimensions = None,
        shared: generated.Int = 0,
        stream: generated.Stream = None,
    ) -> None: ...
    def __call__(self, *arguments: object, **named: object) -> None:
        self._launch(arguments, named)


class _Multiply(generated_cu.Template):
    """`template <typename T, int N> __global__ void multiply(T *values)`

    `multiply<float, 2>(float *values)`
    """

    name = "multiply"

    def __call__(self, *arguments: object, **named: object) -> None:
        self._launch(arguments, named)


class _StoreMode(generated_cu.Template):
    """`template <Mode M> __global__ void store_mode(int *out)`"""

    name = "store_mode"

    def __call__(self, *arguments: object, **named: object) -> None:
        self._launch(arguments, named)


class _Move(generated_cu.Global):
    """`physics::move(Particle *particles, float2 step, Mode mode)`"""

    name = "physics::move"

    def __call__(
        self,
        particles: generated_cu.Pointer[np.void],
        step: generated.Values,
        mode: generated.Int,
        *,
        grid: generated_cu.Dimensions = None,
        block: generated_cu.Dimensions = None,
        threads: generated_cu.Dimensions = None,
        shared: generated.Int = 0,
        stream: generated.Stream = None,
    ) -> None:
        self._launch(
            particles,
            step,
            mode,
            grid=grid,
            block=block,
            threads=threads,
            shared=shared,
            stream=stream,
        )


class _Reverse(generated_cu.Global):
    """`reverse(Slice slice, void *out)`"""

    name = "reverse"

    def __call__(
        self,
        slice: generated.Values,
        out: generated_cu.AnyPointer,
        *,
        grid: generated_cu.Dimensions = None,
        block: generated_cu.Dimensions = None,
        threads: generated_cu.Dimensions = None,
        shared: generated.Int = 0,
        stream: generated.Stream = None,
    ) -> None:
        self._launch(
            slice,
            out,
            grid=grid,
            block=block,
            threads=threads,
            shared=shared,
            stream=stream,
        )


class _Ramp(generated_cu.Foreach):
    """For each cell: takes float, gives float."""

    name = "ramp"
    slot = 1
    signature = 0x2B  # in, out, x, kernel

    @overload
    def __call__(  # type: ignore[overload-overlap]
        self,
        value: generated.Array[np.float32],
        *,
        out: generated.Array[np.float32] | None = None,
        **options: Unpack[generated.LaunchOptions],
    ) -> generated.Array[np.float32]: ...
    @overload
    def __call__(
        self,
        value: generated.CellsOf[np.float32],
        *,
        out: generated.Array[np.float32],
        **options: Unpack[generated.LaunchOptions],
    ) -> generated.Array[np.float32]: ...
    @overload
    def __call__(
        self,
        value: generated.CellsOf[np.float32],
        *,
        out: rsfront.Allocation | None = None,
        **options: Unpack[generated.LaunchOptions],
    ) -> rsfront.Allocation: ...
    @overload
    def __call__(
        self,
        value: generated.CellsOf[np.float32],
        *,
        out: generated.GpuArray,
        **options: Unpack[generated.LaunchOptions],
    ) -> generated.GpuArray: ...
    def __call__(
        self,
        value: generated.CellsOf[np.float32],
        *,
        out: generated.CellsOf[np.float32] | None = None,
        x: generated.Range = None,
        y: generated.Range = None,
        z: generated.Range = None,
        stream: generated.Stream = None,
    ) -> generated.CellsOf[np.float32]:
        run = self._launch if stream is None else self._on(stream)
        return run((value,), out, x, y, z)


class _LinearIndex(generated_cu.Foreach):
    """For each cell: takes nothing, gives int."""

    name = "linear_index"
    slot = 2
    signature = 0x3A  # out, x, y, kernel

    @overload
    def __call__(
        self,
        *,
        out: generated.Array[np.int32] | None = None,
        shape: generated.Shape | None = None,
        **options: Unpack[generated.LaunchOptions],
    ) -> generated.Array[np.int32]: ...
    @overload
    def __call__(
        self,
        *,
        out: rsfront.Allocation,
        shape: generated.Shape | None = None,
        **options: Unpack[generated.LaunchOptions],
    ) -> rsfront.Allocation: ...
    @overload
    def __call__(
        self,
        *,
        out: generated.GpuArray,
        shape: generated.Shape | None = None,
        **options: Unpack[generated.LaunchOptions],
    ) -> generated.GpuArray: ...
    def __call__(
        self,
        *,
        out: generated.CellsOf[np.int32] | None = None,
        shape: generated.Shape | None = None,
        x: generated.Range = None,
        y: generated.Range = None,
        z: generated.Range = None,
        stream: generated.Stream = None,
    ) -> generated.CellsOf[np.int32]:
        run = self._launch if stream is None else self._on(stream)
        return run((), out, x, y, z, shape)


class Script(generated_cu.Script):
    """One instance of format1.cu on a GPU, with its own variables."""

    _source_ = _SOURCE

    Particle = generated_cu.StructType("Particle")
    """The dtype of `struct Particle`."""

    class Mode(enum.IntEnum):
        __spelling__ = "Mode"
        Add = 1
        Subtract = 4

    Slice = generated_cu.StructType("Slice")
    """The dtype of `struct Slice`."""

    gain = generated.Variable[float, generated.Real]("gain")
    """Multiplies each value.

    `float`
    """

    launch_count = generated.Variable[int, generated.Int]("launch_count")
    """`int`"""

    table = generated.Variable[object, generated_cu.Pointer[np.int32]]("table")
    """`int *`"""

    origin = generated.Variable[np.void, generated.Values]("origin")
    """`struct Particle`"""

    saxpy = generated.Launcher(_Saxpy)

    fill = generated.Launcher(_Fill)

    multiply = generated.Launcher(_Multiply)

    store_mode = generated.Launcher(_StoreMode)

    move = generated.Launcher(_Move)

    reverse = generated.Launcher(_Reverse)

    ramp = generated.Launcher(_Ramp)

    linear_index = generated.Launcher(_LinearIndex)
