"""Invalid files and arguments are rejected, whatever the earlier calls were."""

from decimal import Decimal
from fractions import Fraction

import numpy as np
import pytest

import rsfront
from rsfront.cli.main import main

OMITTED = "__global__ void fill(REAL *a) { *a = 1; }\n"
NON_INTEGERS = [1.0, np.float32(1), np.True_, 1 + 0j, Decimal(1), Fraction(1), (1.0,), (1, 1.0), [1.0]]


@pytest.mark.parametrize("command", [["check"], ["check", "-w"], ["compile", "-o", "."]], ids=" ".join)
def test_file_without_usable_kernel_fails(write_source, command, capsys, tmp_path):
    assert main([*command, write_source(OMITTED)]) == 1
    assert "no usable kernel: `fill` is left out" in capsys.readouterr().err
    assert not list(tmp_path.glob("*.py"))
    assert main([*command, "-DREAL=float", "test.cu"]) == 0


def test_undefined_kernel_macro_is_reported(write_source, capsys):
    assert main(["check", write_source("KERNEL void k(float*p){}")]) == 1
    message = "`k` is left out, because its declaration could not be read: unknown type name 'KERNEL'"
    assert message in capsys.readouterr().err
    assert main(["check", "-DKERNEL=__global__", "test.cu"]) == 0


@pytest.mark.parametrize(
    ("name", "source", "status"),
    [
        ("a.cu", OMITTED + "__global__ void other() {}", 0),
        ("a.cu", OMITTED + "template <int N> __global__ void other() {}", 0),
        ("a.cu", OMITTED + "RS_KERNEL int other(int v) { return v; }", 0),
        ("a.cu", "int main() { return 0; }", 0),
        ("a.cu", "RS_KERNEL int convert(REAL v) { return v; }", 1),
        ("a.cu", "__global__ void declared(int *a);", 1),
        ("a.cuh", "__global__ void declared(int *a);", 0),
        ("a.cuh", OMITTED, 1),
        ("a.cu", "#include <stdio.h>\nKERNEL void k(float *p) {}", 1),
        ("a.cu", "void KERNEL k(float *p) {}", 1),
        ("a.cu", 'extern "C" KERNEL void k(float *p) {}', 1),
        ("a.cu", "template <int N> KERNEL void k(float *p) {}", 1),
        ("a.cu", "KERNEL float k(float v) { return v; }", 1),
        ("a.cu", "DEFINE_KERNEL(k)", 1),
        ("a.cuh", "KERNEL void k(float *p) {}", 1),
        ("a.cuh", "KERNEL void k(float *p);", 0),
        ("a.cuh", "REAL get_zero() { return 0; }", 0),
        ("a.cu", "cudaError_t reset() { return cudaDeviceReset(); }", 0),
        ("a.cu", "#include <string>\nstd::string get_name() { return {}; }\nvoid put(std::string s) {}", 0),
    ],
)
def test_exit_status_depends_on_remaining_kernels(write_source, name, source, status):
    assert main(["check", write_source(source, name)]) == status


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        (OMITTED, "-D"),
        ("__global__ void fill(float *a) { a[TILE] = 1; }", "-D"),
        ("#include <thrust/reduce.h>\n__global__ void k(int *a) { *a = thrust::reduce(a, a); }", "<thrust/"),
    ],
)
def test_help_text_suggests_fix(check_cu_source, source, expected):
    assert expected in check_cu_source(source).diagnostics[-1].help


def test_texture_argument_error_names_the_type(load_cu_source):
    module = load_cu_source("__global__ void read(cudaTextureObject_t image) {}")
    with pytest.raises(TypeError, match="cudaTextureObject_t"):
        module.read(np.zeros((2, 2), np.float32), threads=1)


@pytest.mark.parametrize("option", ["grid", "block", "threads", "shared"])
@pytest.mark.parametrize("make_array", [np.asarray, rsfront.Allocation])
def test_non_integer_sizes_are_rejected_after_valid_launches(load_cu_source, option, make_array):
    fill = load_cu_source("__global__ void fill(int *a) { *a = 1; }").fill
    values = make_array(np.zeros(1, np.int32))
    others = {"block": 1} if option == "threads" else {"grid": 1, "block": 1}
    for size in [1] if option == "shared" else [1, np.int64(1), (1,), (1, 1), [1]]:
        fill(values, **others | {option: size})
    for size in NON_INTEGERS:
        with pytest.raises(TypeError, match=option):
            fill(values, **others | {option: size})


def get_outcome(launch):
    try:
        return np.asarray(launch()).tobytes()
    except (TypeError, ValueError) as error:
        return type(error)


@pytest.mark.parametrize("type_name", ["int", "unsigned char", "bool", "float", "double", "Mode", "int2"])
def test_scalar_arguments_are_treated_alike_on_first_and_later_calls(load_cu_source, type_name):
    source = (
        f"enum Mode {{ A, B }};\n__global__ void store({type_name} v, void *p) {{ *({type_name} *)p = v; }}"
    )
    output = rsfront.Allocation.zeros(8, "uchar")
    warm = load_cu_source(source)
    warm.store((1, 1) if type_name == "int2" else 1, output, threads=1)

    def store_value(module, value):
        module.store(value, output, threads=1)
        return output.numpy()

    other_values = [
        True,
        2,
        -1,
        256,
        256.0,
        2**40,
        1e39,
        10**400,
        np.int64(1),
        np.array(1),
        np.array([1]),
        "1",
        None,
    ]
    for value in [*NON_INTEGERS, *other_values, np.ma.array(5, mask=True)]:
        expected = get_outcome(lambda value=value: store_value(type(warm)("cuda"), value))
        assert get_outcome(lambda value=value: store_value(warm, value)) == expected, value


@pytest.mark.parametrize(
    ("valid", "invalid"), [({"shape": 4}, {"shape": 4.0}), ({"x": (0, 4)}, {"x": (0, 4.0)})]
)
def test_foreach_options_are_rejected_after_valid_launches(load_cu_source, valid, invalid):
    ramp = load_cu_source("RS_KERNEL int ramp(int x) { return x; }").ramp
    output = {} if "shape" in valid else {"out": rsfront.Allocation.zeros(4, "int")}
    for _ in range(3):
        ramp(**output, **valid)
    with pytest.raises(TypeError):
        ramp(**output, **invalid)


VARIABLES = """
__device__ int pool[4];
struct Link { int *target; };
__device__ __noinline__ void link(Link *l, int *p) { l->target = p; }
template <int N> __global__ void add_through(Link *l) { *l->target += N; }
template <int N> __global__ void add_directly(int *out) { *out = pool[0] += N; }
"""


@pytest.mark.parametrize(
    "kernel",
    [
        "__global__ void take(Link *l) { l->target = pool; }",
        "__global__ void take(Link *l) { link(l, pool + threadIdx.x); link(l + 1, l->target); }",
        "__device__ int *cursor = pool;\n__global__ void take(Link *l) { cursor++; }",
    ],
)
def test_stored_variable_address_is_not_used_by_another_module(load_cu_source, kernel):
    module = load_cu_source(VARIABLES + kernel)
    with pytest.raises(rsfront.CompileError, match="address of another copy of `pool`"):
        module.add_through[2]
    result = np.zeros(1, np.int32)
    module.add_directly[2](result, grid=1, block=1)
    assert result[0] == module.pool[0] == 2


def test_separate_module_cannot_store_a_variable_address(load_cu_source):
    module = load_cu_source(
        VARIABLES + "__device__ int *last;\nRS_KERNEL int take(int v) { last = pool + v; return v; }"
    )
    with pytest.raises(rsfront.CompileError, match="its own copy of `pool`"):
        module.take(np.zeros(1, np.int32))


def test_explicit_instantiation_shares_variable_addresses(load_cu_source):
    take = "__global__ void take(Link *l) { l->target = pool; }"
    module = load_cu_source(VARIABLES + take + "\ntemplate __global__ void add_through<2>(Link *);")
    links = np.zeros(1, module.Link)
    module.take(links, grid=1, block=1)
    module.add_through(links, grid=1, block=1)
    assert module.pool[0] == 2
