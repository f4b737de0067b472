"""Grids, blocks, shared memory, names, templates, variables and faults."""

import subprocess
import sys

import numpy as np
import pytest

import rsfront

ONE_THREAD = {"grid": 1, "block": 1}
SHAPE_SOURCE = """__global__ void %s shape(int *out) {
  int all[] = {int(gridDim.x), int(gridDim.y), int(gridDim.z),
               int(blockDim.x), int(blockDim.y), int(blockDim.z)};
  for (int i = 0; i < 6; i++) out[i] = all[i];
}"""


def launch_and_read(kernel, *arguments, dtype=np.int32):
    out = np.zeros(1, dtype)
    kernel(out, *arguments, **ONE_THREAD)
    return out[0]


@pytest.mark.parametrize(
    ("bounds", "options", "expected"),
    [
        ("", {"threads": 1000}, [4, 1, 1, 256, 1, 1]),
        ("", {"threads": (100, 20, 2)}, [4, 3, 2, 32, 8, 1]),
        ("", {"threads": (10, 10), "block": (4, 5)}, [3, 2, 1, 4, 5, 1]),
        ("", {"grid": [2, np.int64(3)], "block": (1, 1, 2)}, [2, 3, 1, 1, 1, 2]),
        ("", {"threads": 0}, [0] * 6),
        # Shared memory limits the resident blocks, so larger blocks have better occupancy.
        ("", {"threads": 1000, "shared": 48_000}, [2, 1, 1, 512, 1, 1]),
        ("__launch_bounds__(64)", {"threads": 100}, [2, 1, 1, 64, 1, 1]),
        ("__launch_bounds__(64)", {"threads": (9, 9)}, [2, 2, 1, 8, 8, 1]),
    ],
)
def test_grid_and_block_are_derived_from_options(load_cu_source, cuda, bounds, options, expected):
    if "shared" in options and cuda.arch != "sm_90":
        pytest.skip("the answer is for a multiprocessor with 228 KiB")
    out = np.zeros(6, np.int32)
    load_cu_source(SHAPE_SOURCE % bounds).shape(out, **options)
    assert out.tolist() == expected


def test_invalid_launch_config_is_rejected(load_cu_source):
    bounded, unbounded = (
        load_cu_source(SHAPE_SOURCE % "__launch_bounds__(128)"),
        load_cu_source(SHAPE_SOURCE % ""),
    )
    for module, options, error, message in [
        (
            bounded,
            {"grid": 1, "block": (16, 16)},
            ValueError,
            "256 threads, but the __launch_bounds__ of shape allow 128",
        ),
        (unbounded, {"grid": 1, "block": 2048}, ValueError, "this GPU allows 1,024"),
        (unbounded, {"grid": 1, "block": (1, 1, 128)}, ValueError, "limits its z to 64"),
        (bounded, {"grid": (1, 70000), "block": 1}, ValueError, "limits its y to 65,535"),
        (bounded, {"grid": 1, "block": 0}, ValueError, "block is 0"),
        (bounded, {"grid": 7 / 2, "block": 1}, TypeError, "grid is 3.5"),
        (bounded, {"grid": 1}, TypeError, "either threads=, or grid= and block="),
        (bounded, {"grid": 1, "threads": 1}, TypeError, "either threads="),
        (
            bounded,
            {"threads": 1, "shared": 1 << 20},
            ValueError,
            "shared is 1,048,576, but a block on this GPU",
        ),
    ]:
        with pytest.raises(error, match=message):
            module.shape(None, **options)


def test_shared_memory_above_48_kib(load_cu_source):
    module = load_cu_source("""extern __shared__ int buffer[];
        __global__ void k(int *out) {
          buffer[15999] = 4; __syncthreads(); *out = buffer[15999 - threadIdx.x]; }""")
    out = np.zeros(1, np.int32)
    module.k(out, **ONE_THREAD, shared=64000)
    assert out[0] == 4


def test_namespaces_and_linkage(load_cu_source):
    module = load_cu_source("""
        namespace a { __global__ void same(int *p) { *p = 1; } }
        namespace a::b { __global__ void deep(int *p) { *p = 2; } }
        namespace c { __global__ void same(int *p) { *p = 3; } }
        namespace { __global__ void hidden(int *p) { *p = 4; } }
        extern "C" { __global__ void plain(int *p) { *p = 5; } }
        /// Is static.
        static __global__ void lambda(int *p) { *p = 6; }""")
    assert [
        launch_and_read(k)
        for k in (module.a_same, module.deep, module.c_same, module.hidden, module.plain, module.lambda_)
    ] == [
        1,
        2,
        3,
        4,
        5,
        6,
    ]
    assert module.lambda_.__doc__.startswith("Is static.")


def test_overload_is_resolved_by_argument_types(load_cu_source):
    module = load_cu_source("""
        __global__ void k(float *p) { *p = 1; }
        __global__ void k(int *p) { *p = 2; }
        __global__ void k(int *p, int v) { *p = 3; }
        __global__ void k(int *p, float v) { *p = 4; }
        __global__ void k(int *p, double v) { *p = 5; }""")
    results = [
        launch_and_read(module.k, dtype="f4"),
        launch_and_read(module.k),
        *(launch_and_read(module.k, v) for v in (1, np.float32(1), 1.0)),
    ]
    assert results == [1, 2, 3, 4, 5]
    with pytest.raises(TypeError, match=r"(?s)no overload of k.*k\(float \*p\): argument 'p' has dtype int8"):
        launch_and_read(module.k, dtype="i1")
    with pytest.raises(TypeError, match="the call to k is ambiguous"):
        module.k(None, **ONE_THREAD)


def test_template_is_instantiated_by_subscript(load_cu_source):
    module = load_cu_source("""
        namespace n {
        enum Sign { Plus = 1, Minus = -1 };
        struct Pair { char a; double b; };
        template <class T> struct Box { T item; };
        template <class T, Sign S = Plus, bool Twice = false>
        __global__ void size(int *out, const Box<T> *box = nullptr) {
          *out = S * int(sizeof(T)) * (1 + Twice); }
        template <> __global__ void size<char>(int *out, const Box<char> *box) { *out = 99; }
        #define MAKE(T) template __global__ void size<T, Minus>(int *, const Box<T> *);
        MAKE(short)
        }""")
    assert launch_and_read(module.size["float3"]) == 12
    assert launch_and_read(module.size[module.Pair, module.Sign.Minus, True]) == -32
    assert launch_and_read(module.size[np.int64], np.zeros(1, [("item", "i8")])) == 8
    assert launch_and_read(module.size, np.zeros(1, [("item", "i2")])) == -2
    assert (
        launch_and_read(module.size, np.zeros(1, [("item", "i1")]))
        == launch_and_read(module.size["char"])
        == 99
    )
    assert module.size["float3"] is module.size["float3"]
    with pytest.raises(rsfront.CompileError, match=r"`n::size<flaot>` cannot be instantiated: .*flaot"):
        module.size["flaot"]
    with pytest.raises(ValueError, match=r"not a C\+\+ type or constant"):
        module.size["int>; int x; //"]


def test_instantiation_error_has_source_location(load_cu_source):
    module = load_cu_source("template <class T> __global__ void k(T *p) {\n  p->x = 1;\n}")
    with pytest.raises(TypeError, match=r"k is a template, so it needs arguments"):
        module.k(None, **ONE_THREAD)
    with pytest.raises(rsfront.CompileError, match=r"test.cu:2:3: error"):
        module.k["int"]


def test_variables_are_per_script_instance(load_cu_source):
    source = """
        __constant__ short table[2][2] = {{1, 2}, {3, 4}};
        namespace n { static __device__ int count; }
        __managed__ double total = 0.5;
        __device__ const int limit = 7;
        __global__ void k(int *out) { *out = n::count += table[1][0] + limit; total *= 2; }"""
    a, b = load_cu_source(source), load_cu_source(source)
    a.table, a.count = [[0, 0], [30, 0]], 100
    assert (launch_and_read(a.k), launch_and_read(b.k), a.count, b.count, a.total, a.limit) == (
        137,
        10,
        137,
        10,
        1,
        7,
    )
    assert b.table.tolist() == [[1, 2], [3, 4]] and not b.table.flags.writeable
    for name, value, error, message in [
        ("count", 1.5, TypeError, "needs an integer"),
        ("limit", 1, AttributeError, "is const"),
        ("cuont", 1, AttributeError, "did you mean 'count'"),
    ]:
        with pytest.raises(error, match=message):
            setattr(a, name, value)


def test_template_instances_share_variables(load_cu_source):
    module = load_cu_source("""
        __device__ int count;
        __device__ int *counter = &count;
        __global__ void add(int *out) { *out = count += 1; }
        template <int N> __global__ void more(int *out) { *counter += N; *out = count; }""")
    assert [
        launch_and_read(k)
        for k in (module.add, module.more[10], module.more[100], module.add, module.more[10])
    ] == [1, 11, 111, 112, 122]
    module.count, out = 1000, rsfront.Allocation.zeros(1, "int")
    for kernel in (module.add, module.more[10], module.add, module.more[10]):
        kernel(out, **ONE_THREAD)
    assert out[0] == module.count == 1022


def test_pointer_variable_accepts_array(load_cu_source):
    module = load_cu_source("__device__ int *sink; __global__ void k() { if (sink) sink[1] += sink[0]; }")
    assert module.sink is None
    module.sink = array = np.int32([1, 0])
    for array[0] in (1, 20):
        module.k(**ONE_THREAD)
    assert array[1] == 21 and module.sink is array
    module.sink = None
    module.k(**ONE_THREAD)
    assert array[1] == 21


@pytest.mark.parametrize("array_expression", ["numpy.zeros(1, 'i4')", "rsfront.Allocation.zeros(1, 'int')"])
def test_illegal_access_error_names_kernel(cuda, write_source, array_expression):
    write_source("__global__ void fine(int *p) {} __global__ void stray(int *p) { p[1L << 40] = 1; }")
    program = f"""
import numpy, rsfront
m, p = rsfront.load("test.cu", "cuda"), {array_expression}
m.fine(numpy.zeros(1, "i4"), threads=1)
for _ in range(2):
    try:
        m.stray(p, threads=1)
        p[0]
    except rsfront.KernelError as error:
        print(error)"""
    lines = subprocess.check_output([sys.executable, "-c", program], text=True).splitlines()
    assert len(lines) == 2
    assert all("the kernel stray failed" in line and "CUDA context is lost" in line for line in lines)


def test_cooperative_groups_and_cub(load_cu_source):
    module = load_cu_source("""#include <cooperative_groups.h>
        #include <cooperative_groups/reduce.h>
        #include <cub/cub.cuh>
        namespace cg = cooperative_groups;
        typedef cub::BlockScan<int, 64> Scan;
        __device__ int total(cg::thread_block_tile<32> warp, int v) {
          return cg::reduce(warp, v, cg::plus<int>()); }
        __global__ void k(int *p) {
          __shared__ Scan::TempStorage storage;
          int sum = total(cg::tiled_partition<32>(cg::this_thread_block()), p[threadIdx.x]);
          Scan(storage).InclusiveSum(sum, p[threadIdx.x]);
        }""")
    values = np.arange(64, dtype=np.int32)
    expected = values.reshape(2, 32).sum(1).repeat(32).cumsum()
    module.k(values, grid=1, block=64)
    assert values.tolist() == expected.tolist()
