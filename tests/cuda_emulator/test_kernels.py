"""Whole kernels, against NumPy: control flow, calls, memory spaces, atomics, and lanes that cooperate."""

import math

import numpy as np
import pytest
from cuda_emulator.harness import load_cuda_source, run_in_subprocess, run_kernel


def compile_kernel(gpu, parameters, body, declarations=""):
    source = f"""{declarations}
    extern "C" __global__ void k({parameters}) {{
        int i = blockIdx.x * blockDim.x + threadIdx.x;
        {body}
    }}"""
    return load_cuda_source(gpu, source).get_function("k")


def run_per_thread(gpu, body, declarations="", threads=64, **options):
    """What each thread of one block leaves in `r`."""
    out = np.zeros(threads, np.int64)
    compiled = compile_kernel(gpu, "long long *out", f"long long r = 0; {body}; out[i] = r;", declarations)
    run_kernel(compiled, out, block=(threads,), **options)
    return out.tolist()


def test_thread_and_block_indices(cuda):
    body = """int x = i, y = blockIdx.y * blockDim.y + threadIdx.y, z = blockIdx.z * blockDim.z + threadIdx.z;
        out[(z * gridDim.y * blockDim.y + y) * gridDim.x * blockDim.x + x] = make_int3(x, y, z);"""
    out = np.zeros((8, 9, 10, 3), np.int32)
    run_kernel(compile_kernel(cuda, "int3 *out", body), out, grid=(2, 3, 2), block=(5, 3, 4))
    np.testing.assert_array_equal(out, np.indices((8, 9, 10))[::-1].transpose(1, 2, 3, 0))


def test_vector_loads_of_pixels(cuda):
    body = """union { uint4 all; unsigned char c[16]; } u = {__ldg(in + i)};
        for (int k = 0; k < 16; k++) u.c[k] = fminf(u.c[k] * gain + .5f, 255.f);
        out[i] = u.all;"""
    image = np.random.default_rng(1).integers(0, 256, (64, 128, 4), np.uint8)
    out = np.zeros_like(image)
    brighten = compile_kernel(cuda, "const uint4 *in, uint4 *out, float gain", body)
    run_kernel(brighten, image, out, np.float32(1.25), grid=(8,), block=(256,))
    np.testing.assert_array_equal(out, np.minimum(image * 1.25 + 0.5, 255).astype(np.uint8))


MATH_FUNCTIONS = {
    "sin(x * 1048576)": lambda x: np.sin(x * 2**20),
    "tan(x)": np.tan,
    "exp(x)": np.exp,
    "log(x)": np.log,
    "pow(x, x)": lambda x: x**x,
    "atan2(x, x * 0 + 3)": lambda x: np.arctan2(x, 3),
    "tanh(x)": np.tanh,
    "cbrt(x)": np.cbrt,
    "fmod(x, x * 0 + .75f)": lambda x: np.fmod(x, 0.75),
    "rsqrt(x)": lambda x: x**-0.5,
    "erf(x)": np.vectorize(math.erf),
    "tgamma(x)": np.vectorize(math.gamma),
}


@pytest.mark.parametrize(("name", "dtype"), [("float", np.float32), ("double", np.float64)])
def test_math_functions_match_numpy(cuda, name, dtype):
    x = np.random.default_rng(2).uniform(0.01, 9, 256).astype(dtype)
    out = np.zeros((len(MATH_FUNCTIONS), x.size), dtype)
    body = "auto x = in[i];" + "".join(
        f"out[{row} * 256 + i] = {text};" for row, text in enumerate(MATH_FUNCTIONS)
    )
    run_kernel(compile_kernel(cuda, f"{name} *in, {name} *out", body), x, out, block=(256,))
    expected = [model(x.astype(np.float64)) for model in MATH_FUNCTIONS.values()]
    # CUDA documents up to 10 ulp for these, and Python's gamma has an error of its own.
    np.testing.assert_allclose(out, expected, rtol=16 * np.finfo(dtype).eps)


def test_divergent_loops(cuda):
    def count_collatz_steps(n):
        return 0 if n == 1 else 1 + count_collatz_steps(3 * n + 1 if n % 2 else n // 2)

    body = "for (int n = i + 1; n != 1; r++) n = n % 2 ? 3 * n + 1 : n / 2"
    assert run_per_thread(cuda, body, threads=70) == [count_collatz_steps(n) for n in range(1, 71)]


def test_indexed_branches_and_exit(cuda):
    body = """int v; asm volatile("{ T: .branchtargets A, B, C; brx.idx %1, T;"
        "A: mov.s32 %0, 10; bra D; B: mov.s32 %0, 20; bra D; C: exit; D: }" : "=r"(v) : "r"(i % 3)); r = v"""
    assert run_per_thread(cuda, body, threads=6) == [10, 20, 0] * 2


def test_recursion_and_indirect_calls(cuda):
    declarations = """struct Pair { int n; double scale; };
        __device__ __noinline__ Pair fib(Pair p) {
            if (p.n < 2) return p;
            return {fib({p.n - 1, 0}).n + fib({p.n - 2, 0}).n, p.scale * 2};
        }
        __device__ Pair square(Pair p) { return {p.n * p.n, p.scale}; }
        __device__ Pair (*table[])(Pair) = {fib, square};"""
    cuda.reserve_stack(4096)
    actual = run_per_thread(
        cuda, "Pair p = table[i % 2]({i / 2, 500}); r = p.n + p.scale", declarations, threads=16
    )
    assert actual[0::2] == [500, 501, 1001, 1002, 1003, 1005, 1008, 1013]
    assert actual[1::2] == [500 + n * n for n in range(8)]


def test_local_arrays_and_alloca(cuda):
    declarations = (
        "__device__ __noinline__ int sum(int *p, int n) { int s = 0; while (n--) s += p[n]; return s; }"
    )
    body = """int fixed[64], *sized;
        asm volatile("alloca.u64 %0, %1, 8; cvta.local.u64 %0, %0;" : "=l"(sized) : "l"(4ull * i + 4));
        for (int k = 0; k <= i; k++) fixed[k] = k, sized[k] = i;
        r = sum(fixed, i + 1) + sum(sized, i + 1)"""
    assert run_per_thread(cuda, body, declarations) == [3 * i * (i + 1) // 2 for i in range(64)]


def test_generic_pointers_reach_every_space(cuda):
    declarations = """__device__ int numbers[] = {5, 6}, *second = numbers + 1;
        __constant__ int fixed = 7;
        __device__ __noinline__ int describe(const int *p) {
            return *p * 100 + __isShared(p) * 10 + __isLocal(p);
        }"""
    body = """extern __shared__ int dynamic[]; __shared__ int common; int mine = 9;
        common = 8, dynamic[15000] = 4;
        const int *all[] = {second, &fixed, &common, &mine, dynamic + 15000};
        r = describe(all[i])"""
    assert run_per_thread(cuda, body, declarations, threads=5, shared=60004) == [600, 700, 810, 901, 410]


def test_atomics(cuda):
    values = np.random.default_rng(3).integers(-1000, 1000, 512, np.int32)
    out, real = np.array([0, 0, 0, -1, 0, 0, 0, 0, 0], np.int32), np.zeros(1)
    body = """int v = in[i];
        atomicAdd(out, v), atomicMin(out + 1, v), atomicMax(out + 2, v), atomicAnd(out + 3, v | 6);
        atomicOr(out + 4, v & 0x55), atomicXor(out + 5, v), atomicAdd(real, v * .5);
        atomicInc((unsigned *)out + 6, 99), atomicDec((unsigned *)out + 7, 99);
        for (int seen = 0, old; (old = atomicCAS(out + 8, seen, seen + 3)) != seen;) seen = old;"""
    run_kernel(
        compile_kernel(cuda, "int *in, int *out, double *real", body),
        values,
        out,
        real,
        grid=(4,),
        block=(128,),
    )
    bits = [
        np.bitwise_and.reduce(values | 6),
        np.bitwise_or.reduce(values & 0x55),
        np.bitwise_xor.reduce(values),
    ]
    assert out.tolist() == [values.sum(), values.min(), values.max(), *bits, 12, 88, 3 * 512]
    assert real[0] == values.sum() / 2


def test_spin_lock_makes_progress(cuda):
    body = """while (atomicCAS(cell, 0, 1)) {}
        __threadfence(); ((volatile int *)cell)[1] += i; __threadfence();
        atomicExch(cell, 0);"""
    cell = np.zeros(2, np.int32)
    run_kernel(compile_kernel(cuda, "int *cell", body), cell, block=(40,))
    assert cell.tolist() == [0, sum(range(40))]


COLLECTIVES = {
    "r = __shfl_sync(~0u, i, 3, 8)": lambda i: i // 8 * 8 + 3,
    "r = __shfl_up_sync(~0u, i, 2)": lambda i: i - 2 if i % 32 >= 2 else i,
    "r = __shfl_down_sync(~0u, i, 5, 16)": lambda i: i + 5 if i % 16 < 11 else i,
    "r = __shfl_xor_sync(~0u, i * 1e10, 9)": lambda i: (i ^ 9) * 10**10,
    "r = __ballot_sync(~0u, i % 4 == 1)": lambda i: 0x22222222,
    "r = __all_sync(~0u, i < 40) + 2 * __any_sync(~0u, i == 40)": lambda i: 1 + i // 32,
    "r = __match_any_sync(~0u, i / 4)": lambda i: 15 << i % 32 // 4 * 4,
    "int same; r = __match_all_sync(~0u, i / 40, &same); r += same": lambda i: 2**32 * (i < 32),
    "if (i % 2) r = __shfl_xor_sync(0xaaaaaaaa, i, 2)": lambda i: i % 2 * (i ^ 2),
    "r = __activemask() >> i % 32 & 1": lambda i: 1,
    "r = __syncthreads_count(i % 3 == 0)": lambda i: 22,
    "r = !!__syncthreads_or(i == 63) + 2 * !!__syncthreads_and(i != 63)": lambda i: 1,
    "__shared__ int s[64]; s[i] = i * i; __syncthreads(); r = s[63 - i]": lambda i: (63 - i) ** 2,
    "r = __reduce_add_sync(~0u, i) + __reduce_min_sync(~0u, -i)": lambda i: 465 if i < 32 else 1457,
}


@pytest.mark.parametrize("body", COLLECTIVES)
def test_warp_and_block_collectives(cuda, body):
    if "reduce" in body and cuda.arch == "sm_75":
        pytest.skip("warp reductions came with sm_80")
    assert run_per_thread(cuda, body) == [COLLECTIVES[body](i) for i in range(64)]


def test_global_timer_advances(cuda):
    body = """unsigned long long start, now; asm volatile("mov.u64 %0, %globaltimer;" : "=l"(start));
        do asm volatile("mov.u64 %0, %globaltimer;" : "=l"(now)); while (now == start);
        r = now > start"""
    assert run_per_thread(cuda, body, threads=1) == [1]


def test_printf(cuda):
    source = r"""extern "C" __global__ void k() {
        printf("%d %5.2f %s %llx %c 100%%\n", -3, 2.5f, "text", 1ull << 40, 'z');
    }"""
    done = run_in_subprocess(f"run_kernel(load_cuda_source(open_gpu(0), {source!r}).get_function('k'))")
    assert done.stdout == "-3  2.50 text 10000000000 z 100%\n"
