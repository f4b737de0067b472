"""Compiling CUDA C++, which needs NVRTC but no driver."""

import pytest
from cuda_emulator.harness import run_in_subprocess

from rsfront.backends.cuda import nvrtc
from rsfront.errors import DeviceError

KERNEL = 'extern "C" __global__ void fill(int *p) { *p = VALUE; }'


def test_headers_and_options_are_applied():
    source = f'#include "dir/value.h"\n{KERNEL}'
    headers = {"dir/value.h": "#define VALUE (BASE + 1) // café"}
    compiled = nvrtc.compile_cuda(source, "sm_75", options=["-DBASE=12344"], headers=headers)
    assert compiled.cubin.startswith(b"\x7fELF")
    assert ".target sm_75" in compiled.ptx
    assert "12345" in compiled.ptx
    assert compiled.log == ""
    assert nvrtc.get_version()[0] == 13


def test_resources_are_reported_for_each_function():
    source = """
    extern "C" __device__ __noinline__ int pick(int i) { volatile int a[50]; a[i] = i; return a[i / 2]; }
    extern "C" __global__ void heavy(int *p) { __shared__ volatile int s[25]; s[*p] = 1; *p = pick(s[0]); }
    extern "C" __global__ void light(int *p) { *p = 1; }"""
    resources = nvrtc.compile_cuda(source, "sm_90").resources
    assert set(resources) == {"pick", "heavy", "light"}
    heavy, light = resources["heavy"], resources["light"]
    assert heavy.shared == 100
    assert heavy.local >= 200
    assert 0 < light.registers <= heavy.registers
    assert light == nvrtc.ResourceUsage(light.registers, 0, 0, 0, 0, 0)


def test_spills_are_reported():
    source = """extern "C" __global__ void k(volatile int *p) {
        int a[64];
        for (int i = 0; i < 64; i++) a[i] = p[i];
        for (int i = 0; i < 64; i++) p[i] = a[63 - i];
    }"""
    usage = nvrtc.compile_cuda(source, "sm_90", options=["-maxrregcount=24"]).resources["k"]
    assert usage.registers <= 24
    assert min(usage.spill_stores, usage.spill_loads, usage.stack_frame) >= 4 * (64 - 24)


def test_warnings_are_kept():
    log = nvrtc.compile_cuda("__global__ void k() { int idle; }", "sm_90", name="a.cu").log
    assert log.startswith("a.cu(1): warning")


def test_compile_error_includes_log():
    with pytest.raises(nvrtc.NvrtcError, match="VALUE") as caught:
        nvrtc.compile_cuda(f"\n{KERNEL}", "sm_90", name="blur.cu")
    assert caught.value.log.startswith("blur.cu(2): error")


def test_errors_name_invalid_argument():
    for arch in ["sm_35", "sm_9000", "hopper", ""]:
        with pytest.raises(DeviceError, match=f"cannot compile for '{arch}'; it knows sm_75"):
            nvrtc.compile_cuda(KERNEL, arch)
    with pytest.raises(nvrtc.NvrtcError, match="--nonsense"):
        nvrtc.compile_cuda(KERNEL, "sm_90", options=["--nonsense"])
    with pytest.raises(nvrtc.NvrtcError, match="NUL"):
        nvrtc.compile_cuda("\0" + KERNEL, "sm_90")


def test_missing_nvrtc_error_gives_install_command():
    code = """
        import sys
        from rsfront.backends.cuda import nvrtc
        sys.modules["cuda.bindings"] = None
        try:
            nvrtc.get_version()
        except DeviceError as error:
            print(error)
    """
    assert "pip install 'rsfront[nvrtc]'" in run_in_subprocess(code).stdout


@pytest.mark.parametrize(
    ("status", "error"), [("OUT_OF_MEMORY", MemoryError), ("BUILTIN_OPERATION_FAILURE", DeviceError)]
)
def test_internal_nvrtc_failure_is_not_a_source_error(monkeypatch, status, error):
    bindings = nvrtc._load_bindings()
    result = getattr(bindings.nvrtcResult, f"NVRTC_ERROR_{status}")
    monkeypatch.setattr(bindings, "nvrtcCompileProgram", lambda *_: (result,))
    with pytest.raises(error, match=status) as caught:
        nvrtc.compile_cuda("", "sm_90")
    assert caught.type is error
