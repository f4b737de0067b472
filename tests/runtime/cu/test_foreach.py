"""`RS_KERNEL` functions with CUDA C++ bodies."""

import ml_dtypes
import numpy as np
import pytest

from rsfront import Allocation
from rsfront.cli.main import main
from rsfront.driver.check import check_script as analyse_script
from rsfront.language.options import Options

SPECIAL_PARAMETERS = "rs_kernel_context context, int x, int y, int z"


@pytest.mark.parametrize(
    "declaration",
    [
        "float k(float v, int x)",
        f"int k(uchar4 a, float b, {SPECIAL_PARAMETERS})",
        "void k(float v, unsigned y)",
        "float k(int x, float v)",
        "float k(float x)",
        "float k(int x, unsigned y)",
        "float k(float *v)",
        "float k(int context)",
        f"float k({', '.join(f'int a{i}' for i in range(9))})",
        "float k(float v);\n#pragma rsfront block_size(k, 48)\nRS_KERNEL float k(float v)",
        "float k(float v);\n#pragma rsfront block_size(j, 64)\nRS_KERNEL float k(float v)",
    ],
)
@pytest.mark.parametrize("level", [None, 21])
def test_signature_rules_match_renderscript(check_cu_source, write_source, declaration, level):
    source = f"RS_KERNEL {declaration} {{ for (;;) {{}} }}\n"
    pragmas = "#pragma version(1)\n#pragma rs java_package_name(a)\n"
    if level and "context context" in declaration:
        source = source.replace("rs_kernel_context context, ", "")
    cu_result, script_result = (
        check_cu_source(source, target_api=level),
        analyse_script(write_source(source + pragmas, "a.rs"), Options(level)),
    )

    def list_errors(result):
        return [(item.code, item.span.start) for item in result.diagnostics if item.severity == "error"]

    assert list_errors(cu_result) == list_errors(script_result)
    if script_result.script:
        assert [
            (item.kernel.slot, item.kernel.signature) for item in cu_result.require_exports().foreach
        ] == [(item.slot, item.signature) for item in script_result.script.kernels]


def test_coordinates_context_and_ranges(load_cu_source):
    module = load_cu_source(f"""#define p 7
        struct Launch {{ int u32; }};
        namespace n {{ RS_KERNEL int index_of({SPECIAL_PARAMETERS}) {{
          return Launch{{p}}.u32 * 0 + (z * rsGetDimY(context) + y) * rsGetDimX(context) + x; }} }}""")
    expected = np.arange(2 * 3 * 70).reshape(2, 3, 70)
    assert (module.index_of(shape=(2, 3, 70)) == expected).all()
    out = np.full((2, 3, 70), -1, np.int32)
    module.index_of(out=out, x=(5, 61))
    assert (
        (out[..., 5:61] == expected[..., 5:61]).all()
        and (out[..., :5] == -1).all()
        and (out[..., 61:] == -1).all()
    )


def test_vector_struct_and_half_elements(load_cu_source):
    module = load_cu_source("""#include <cuda_bf16.h>
        struct Pair { short a; double b; };
        RS_KERNEL uchar3 swap(uchar3 c) { return make_uchar3(c.z, c.y, c.x); }
        RS_KERNEL Pair pair(signed char a, double2 b) { return {a, b.x - b.y}; }
        RS_KERNEL nv_bfloat16 narrow(Pair p, half h) { return float(p.a) + float(h); }""")
    image = np.random.default_rng(1).integers(0, 255, (9, 37, 3), np.uint8)
    assert (module.swap(image) == image[..., ::-1]).all()
    assert (module.swap(Allocation(image)).numpy() == image[..., ::-1]).all()
    a, b = np.arange(-50, 50, dtype=np.int8), np.arange(200.0).reshape(100, 2) ** 2
    pairs = module.pair(a, b)
    assert pairs.dtype == module.Pair and (pairs["a"] == a).all() and (pairs["b"] == b[:, 0] - b[:, 1]).all()
    narrowed = module.narrow(pairs, np.full(100, 0.5, np.float16))
    assert narrowed.dtype == ml_dtypes.bfloat16 and narrowed.tolist() == (a + 0.5).tolist()
    with pytest.raises(TypeError, match="argument 'a' has dtype float64"):
        module.pair(b[:, 0], b)


@pytest.mark.parametrize("shape", [(1000,), (7, 64), (7, 67)])
def test_each_work_item_runs_once_and_shares_variables(load_cu_source, shape):
    module = load_cu_source("""__device__ unsigned visits;
        __global__ void twice() { visits *= 2; }
        RS_KERNEL float count(int x, int y) { atomicAdd(&visits, 1); return x + y; }
        RS_KERNEL void add(unsigned v) { atomicAdd(&visits, v); }""")
    work_item_count, out = np.prod(shape), Allocation.zeros(shape, "float")
    for _ in range(3):
        module.visits = 1
        module.count(out=out)
        module.twice(grid=1, block=1)
        module.add(np.ones(shape, np.uint32))
        assert module.visits == 3 * work_item_count + 2
    assert (out.numpy() == np.indices(shape).sum(0)).all()


def test_launcher_has_launch_bounds_and_vector_accesses(write_source, capsys):
    write_source("#pragma rsfront block_size(k, 64)\nRS_KERNEL float k(float v) { return 2 * v; }")
    assert main(["inspect", "test.cu", "--emit", "ptx", "--only", "k"]) == 0
    ptx = capsys.readouterr().out
    assert ".maxntid 64" in ptx and ".local" not in ptx
    vector_accesses = [
        line.split()[0][:9] for line in ptx.splitlines() if ".v4." in line or ".v2.b64" in line
    ]
    assert {"ld.global", "st.global"} <= set(vector_accesses)
