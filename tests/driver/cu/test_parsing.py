"""Parsing `.cu` files with host code, includes and macros, and the diagnostics for invalid ones."""

import json
from pathlib import Path

import pytest

from rsfront.backends.cuda import nvrtc
from rsfront.cli.main import main
from rsfront.driver.cu.check import check_cu_file
from rsfront.errors import DeviceError
from rsfront.language.options import Options


def list_diagnostics(result):
    return [
        (diagnostic.code, *diagnostic.span.file.get_position(diagnostic.span.start))
        for diagnostic in result.diagnostics
    ]


def list_kernel_names(result):
    assert result.binary, result.diagnostics
    return [kernel.name for kernel in result.require_exports().kernels]


@pytest.mark.parametrize(
    "source",
    [
        # Many kinds of host code.
        """#include <iostream>
        #include "cuda_runtime.h"
        #include <thrust/device_vector.h>
        using namespace std;
        using namespace std::chrono;
        using std::cout;
        typedef map<int, string> Names;
        typedef struct { glob_t found; } Loader;
        static vector<int> p = {1, 2};
        const char *text = R"x(} __global__ { ")x", brace = '{';
        template <class T = vector<int>> auto host(T t) -> decltype(t) { return t; }
        struct Timer { Timer() : a{1}, b(2) {} ~Timer() { cout << 1'000; } int a, b; } timer;
        struct Timer *find() { return &timer; }
        auto later = [] { return 1; }();
        __global__ void k(int *p) { struct { int a; } s = {1}; *p = s.a; }
        void k(char) { constexpr int n = 1; run([] __device__ { return n; }); }
        int main() try { k<<<1, 1>>>(0); } catch (...) {}""",
        # A class with both kinds of method.
        """struct V {
          V() { std::puts("host"); }
         public:
          void print(std::ostream &to) const;
          __host__ __device__ V(int x);
          constexpr int twice() const { return 2 * x; }
          struct Inner { std::string name() { return {}; } } inner;
          int x;
        };
        void V::print(std::ostream &to) const { to << x; }
        __host__ __device__ V::V(int x) : x(x) {}
        __device__ V operator+(V a, V b) { return a.x + b.x; }
        std::ostream &operator<<(std::ostream &to, V v) { return to; }
        __global__ void k(V *v) { v->x = (v[0] + v[1]).twice(); }""",
        # Macros that declare, paste, and open namespaces.
        """#define BOTH __host__ __device__
        #define OPEN namespace n {
        #define CLOSE }
        #define STEP(n) BOTH int step##n() { return n; }
        #define CALL(n) step##n()
        OPEN
        STEP(1)
        int host() { return rand(); }
        CLOSE
        enum { Size = 4 };
        const float third = 1 / 3.0f, ninth = third * third;
        __global__ void k(float *p) { p[Size] = n::CALL(1) * ninth; }""",
        # Branches that only balance one at a time.
        """#if defined(__linux__) && !__has_include("absent.h")
        __global__ void k(int *p) {
        #elif defined(_WIN32)
        __global__ void other(int *p) {
        #else
        #error unknown system
        #endif
        }
        void host() {
        #define LATER 1
        #pragma omp parallel
        }
        __device__ int unused() { return LATER; }""",
        "struct S { int a, b; }; __global__ void k(int (*p)[offsetof(S, b)]) { **p = 1; }",
        "template <class T> struct L { L<L<T>> *next; }; __global__ void k(L<int> *p) {}",
        # Names that the host's headers would have declared, and the file's own versions of them.
        "#include <cstdint>\n"
        "__global__ void k(uint a, std::uint8_t b, float *p) { *p = M_PI * FLT_MAX + INFINITY; }",
        "typedef unsigned long uint64_t; struct half { int x; };"
        "__global__ void k(uint64_t a, half *h) { h->x = a; }",
        "#include <cublas_v2.h>\n__global__ void k(half *h, cuComplex z) { *h = __float2half(cuCabsf(z)); }",
        "__global__ void k(std::conditional_t<true, int, char> *p) { *p = std::numeric_limits<int>::max(); }",
        b"\xef\xbb\xbf// caf\xe9 \\\r\n }\r\n__global__ void k(int *p) { /* \xff */ *p = 1; }\r\n",
    ],
)
def test_kernels_are_found_among_host_code(check_cu_source, source):
    result = check_cu_source(source)
    assert (list_kernel_names(result), list_diagnostics(result)) == (["k"], [])


def test_errors_in_bodies_have_their_line_and_column(check_cu_source, write_source):
    write_source("template <class T> __device__ void set(T t) { t.x = 1; }", "sub/set.cuh")
    result = check_cu_source(
        '#include "sub/set.cuh"\nint host();\n__global__ void k() {\n\t/* é */ set("é"[0]); host(); }'
    )
    assert list_diagnostics(result) == [("cuda-error", 4, 23), ("cuda-error", 1, 47)]
    undefined, inner = result.diagnostics
    assert "mark it `__device__`" in undefined.help
    assert inner.span.file.name == str(Path("sub/set.cuh")) and inner.labels[0].span.file.name == "test.cu"


@pytest.mark.parametrize(
    ("source", "text"),
    [
        (
            "\n__global__ void k(float *p) { __shared__ float a[99999]; *p = atomicAdd(a, 1); }",
            "too much shared",
        ),
        ("\n__global__ void k(int *p) { *p = 1 }", "expected a `;`"),
        ("\n__global__ void k(int *p) { if (p) {", "expected a `}`"),
        ('\n#include "absent.h"', "`absent.h` was not found"),
        (
            "#include <cub/block/block_reduce.cuh>\n__global__ void k() { cub::BlockReduce<void, 32> r; }",
            "in cccl/cub",
        ),
    ],
)
def test_other_errors_have_source_locations(check_cu_source, source, text):
    error = next(
        diagnostic for diagnostic in check_cu_source(source).diagnostics if diagnostic.severity == "error"
    )
    assert text in error.message and error.span.file.get_position(error.span.start)[0] in (2, 3)


@pytest.mark.parametrize(
    ("source", "reason"),
    [
        ("__global__ void k(flaot *p) {}", "unknown type name 'flaot'"),
        ("typedef cv::Mat M; __global__ void k(M *p) {}", "could not be read"),
        ("struct S { std::vector<int> v; }; __global__ void k(S *p) {}", "could not be read"),
        ("__global__ void k(const int &n) {}", "`n` involves the reference"),
        ("__global__ void k(int (*f)(int)) {}", "a pointer to a function"),
        ("__global__ void k(long double *p) {}", "long double"),
        ("struct S { int a : 3; }; __global__ void k(S *p) {}", "the bit-field `a`"),
        (
            "struct A { int a; }; struct S : A { __device__ virtual void f() {} }; __global__ void k(S *) {}",
            "virtual",
        ),
        (
            "struct A { int a; }; struct B { int b; }; struct S : A, B {}; __global__ void k(S) {}",
            "bases of `S`",
        ),
        ("__global__ void k(int *p) { k<<<1, 1>>>(p); }", "launches other kernels"),
        ("__global__ void k(cv::Mat<3> m) {}", "could not be read"),
        ("__global__ void k(int *p);", "declared but not defined"),
    ],
)
def test_unreflectable_kernel_is_omitted_with_warning(check_cu_source, source, reason):
    result = check_cu_source(f"{source}\n__global__ void other(int *p) {{}}")
    (warning,) = [diagnostic for diagnostic in result.diagnostics if diagnostic.code == "not-reflected"]
    assert warning.message.startswith("`k` is left out") and reason in warning.message
    assert list_kernel_names(result) == ["other"]


def test_unsaved_contents_override_files(tmp_path):
    contents = {tmp_path / "a.cu": b'#include "b.cuh"', tmp_path / "b.cuh": b"__global__ void k() {}"}
    assert list_kernel_names(check_cu_file(tmp_path / "a.cu", Options(), contents)) == ["k"]


def test_architecture_selects_defined_kernels(write_source):
    name = write_source(
        "#if __CUDA_ARCH__ >= 900\n__global__ void k() {}\n#else\n__global__ void old() {}\n#endif"
    )
    assert [list_kernel_names(check_cu_file(name, Options(), arch=arch)) for arch in ("sm_80", "sm_100")] == [
        ["old"],
        ["k"],
    ]


def test_input_that_would_crash_clang_is_rejected(check_cu_source):
    assert list_diagnostics(check_cu_source(f"const int n = {'!' * 200_000}1;"))[0][0] == "too-deep"
    assert list_diagnostics(check_cu_source("__global__ void k() {}".encode("utf-16")))[0][0] == "not-source"


@pytest.mark.parametrize("format", ["json", "sarif"])
def test_structured_formats_have_source_locations(write_source, capsys, format):
    assert main(["check", write_source("__global__ void k() {\n  nothing();\n}"), "--format", format]) == 1
    report = json.loads(capsys.readouterr().out)
    if format == "sarif":
        region = report["runs"][0]["results"][0]["locations"][0]["physicalLocation"]["region"]
        assert (region["startLine"], region["startColumn"]) == (2, 3)
    else:
        assert (report[0]["line"], report[0]["column"], report[0]["code"]) == (2, 3, "cuda-error")


def test_missing_nvrtc_warns_of_unchecked_bodies(write_source, capsys, monkeypatch):
    def raise_missing():
        raise DeviceError("NVRTC is missing")

    name = write_source("#include <cuda_fp16.h>\n__global__ void k(half *p) { *p = 1; }")
    assert main(["compile", name, "-o", "with"]) == 0
    monkeypatch.setattr(nvrtc, "_load_bindings", raise_missing)
    assert main(["compile", name, "-o", "without"]) == main(["inspect", name]) == 0
    assert capsys.readouterr().err.count("function bodies were not checked") == 2
    assert Path("with/test_cu.py").read_bytes() == Path("without/test_cu.py").read_bytes()
    assert main(["inspect", name, "--emit", "ptx"]) == main(["check", write_source("#error no")]) == 1
