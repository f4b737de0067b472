"""Run kernels from unmodified public `.cu` files, and compare their results with NumPy.

    python tools/run_public_cu.py DIRECTORY

DIRECTORY contains checkouts named cuda-samples, llm.c, SGEMM_CUDA and gpu-rodinia.
"""

import math
import sys
import warnings
from pathlib import Path

import ml_dtypes
import numpy as np
from survey_cu import infer_options

import rsfront

CASES = {}
rng = np.random.default_rng(0)


def register_case(path, tolerance=1e-5):
    """Register a function that takes the script loaded from `path` and returns (actual, expected)."""
    return lambda function: CASES.update({path: (function, tolerance)})


def generate_floats(*shape):
    return rng.random(shape, np.float32)


@register_case("cuda-samples/Samples/0_Introduction/vectorAdd/vectorAdd.cu")
def run_vector_add(script):
    a, b, c = generate_floats(3, 5000)
    script.vectorAdd(a, b, c, c.size, threads=c.size)
    return c, a + b


@register_case("cuda-samples/Samples/0_Introduction/matrixMul/matrixMul.cu")
def run_matrix_product(script):
    a, b, c = generate_floats(32, 48), generate_floats(48, 64), generate_floats(32, 64)
    script.MatrixMulCUDA[16](c, a, b, 48, 64, threads=(64, 32), block=(16, 16))
    return c, a @ b


@register_case("cuda-samples/Samples/2_Concepts_and_Techniques/reduction/reduction_kernel.cu", 0)
def run_reduction(script):
    values, partial = rng.integers(0, 100, 10_001, np.int32), np.zeros(4, np.int32)
    script.reduce6["int", 128, False](values, partial, values.size, grid=4, block=128, shared=128 * 4)
    return partial.sum(), values.sum()


@register_case("cuda-samples/Samples/2_Concepts_and_Techniques/convolutionSeparable/convolutionSeparable.cu")
def run_convolution(script):
    image, out = generate_floats(2, 8, 256)
    script.c_Kernel = weights = generate_floats(17)
    script.convolutionRowsKernel(out, image, 256, 8, 256, grid=(2, 2), block=(16, 4))
    return out, [np.convolve(row, weights, "same") for row in image]


@register_case("cuda-samples/Samples/5_Domain_Specific/BlackScholes/BlackScholes.cu", 1e-4)
def run_black_scholes(script):
    price, strike, years, call, put = generate_floats(5, 512) + np.float32(1)
    script.BlackScholesGPU(call, put, price, strike, years, 0.02, 0.3, 512, threads=256)
    normal = np.vectorize(lambda d: math.erfc(-d / math.sqrt(2)) / 2)
    d = (np.log(price / strike) + (0.02 + 0.3**2 / 2) * years) / (0.3 * np.sqrt(years))
    return call, price * normal(d) - strike * np.exp(-0.02 * years) * normal(d - 0.3 * np.sqrt(years))


@register_case("cuda-samples/Samples/6_Performance/transpose/transpose.cu", 0)
def run_transpose(script):
    a, b = generate_floats(64, 96), generate_floats(96, 64)
    script.transposeNoBankConflicts(b, a, 96, 64, grid=(3, 2), block=(32, 16))
    return b, a.T


@register_case("llm.c/dev/cuda/gelu_forward.cu", 2**-8)
def run_gelu(script):
    values, out = (generate_floats(2, 1024) * 6 - 3).astype(ml_dtypes.bfloat16)
    script.gelu_forward_kernel2(out, values, 1024, threads=1024 // 8)
    x = values.astype(float)
    return out.astype(float), x / 2 * (1 + np.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x**3)))


@register_case("llm.c/dev/cuda/layernorm_forward.cu")
def run_layer_norm(script):
    (x, out), (weight, bias), (mean, scale) = (
        generate_floats(2, 8, 100),
        generate_floats(2, 100),
        generate_floats(2, 8),
    )
    script.layernorm_forward_kernel3(out, mean, scale, x, weight, bias, 8, 100, threads=8 * 32)
    return out, (x - x.mean(1, keepdims=True)) / np.sqrt(x.var(1, keepdims=True) + 1e-5) * weight + bias


@register_case("llm.c/dev/cuda/softmax_forward.cu")
def run_softmax(script):
    x, out = generate_floats(2, 6, 300)
    script.softmax_forward_kernel2(out, x, 6, 300, grid=6, block=64, shared=64 * 4)
    return out, np.exp(x) / np.exp(x).sum(1, keepdims=True)


@register_case("SGEMM_CUDA/src/runner.cu")
def run_sgemm(script):
    a, b, c = generate_floats(64, 32), generate_floats(32, 128), generate_floats(64, 128)
    expected = 0.5 * a @ b + 3 * c
    script.sgemm1DBlocktiling[64, 64, 8, 8](64, 128, 32, 0.5, a, b, 3, c, grid=(2, 1), block=512)
    return c, expected


@register_case("gpu-rodinia/cuda/nn/nn_cuda.cu")
def run_nearest_neighbor(script):
    locations, distances = np.zeros(1000, script.LatLong), generate_floats(1000)
    locations["lat"], locations["lng"] = generate_floats(2, 1000)
    script.euclid(locations, distances, 1000, 0.25, 0.5, threads=1000)
    return distances, np.hypot(locations["lat"] - 0.25, locations["lng"] - 0.5)


@register_case("gpu-rodinia/cuda/pathfinder/pathfinder.cu", 0)
def run_pathfinder(script):
    wall, out = rng.integers(0, 10, (6, 600), np.int32), np.zeros(600, np.int32)
    script.dynproc_kernel(5, wall[1:], wall[0], out, 600, 6, 0, 5, grid=3, block=256)
    best = wall[0]
    for row in wall[1:]:
        padded = np.pad(best, 1, "edge")
        best = row + np.minimum(np.minimum(padded[:-2], best), padded[2:])
    return out, best


def main(directory):
    warnings.simplefilter("ignore", rsfront.ScriptWarning)
    failure_count = 0
    for name, (function, tolerance) in CASES.items():
        path = Path(directory, name)
        options = infer_options(path, Path(directory, name.partition("/")[0]), [])
        actual, expected = function(rsfront.load(path, "cuda", include_dirs=options.include_dirs))
        error = np.max(np.abs(actual - np.asarray(expected))) / np.max(np.abs(expected))
        failure_count += not error <= tolerance
        print(f"{'ok   ' if error <= tolerance else 'WRONG'} {error:8.1e}  {name}", flush=True)
    return int(failure_count > 0)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]) if len(sys.argv) == 2 else __doc__)
