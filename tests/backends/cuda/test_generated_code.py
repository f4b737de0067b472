"""Properties of the generated PTX and SASS. These tests need NVRTC, but no GPU."""

import functools
import json
import re
import subprocess
import sys
from collections import Counter
from pathlib import Path
from typing import NamedTuple

import pytest

from rsfront.abi.variant_key import VariantKey
from rsfront.backends.cuda import nvrtc
from rsfront.cli import inspect_cuda
from rsfront.cli.main import main
from rsfront.driver import codegen
from rsfront.driver.check import check_script
from rsfront.driver.lowering import build_script_module
from rsfront.language.options import Options

pytest.importorskip("cuda.bindings.nvrtc")

SOURCE = """#pragma version(1)
#pragma rsfront block_size(tiled, 16, 8)
rs_allocation image;
float gain, weights[9];
int width, height, radius;
uint32_t bins[256];

float RS_KERNEL axpy(float a, float b) { return gain * a + b; }
uchar4 RS_KERNEL brighten(uchar4 in) { return rsPackColorTo8888(rsUnpackColor8888(in) * gain); }
uchar RS_KERNEL invert(uchar in) { return ~in; }
void old(const uchar4 *in, uchar4 *out) { out->rgb = in->bgr; out->a = in->a; }
static float4 at(int x, int y) {
    return convert_float4(rsGetElementAt_uchar4(image, clamp(x, 0, width - 1), clamp(y, 0, height - 1)));
}
#define ROW(y) (at(x - 1, y) + at(x, y) + at(x + 1, y))
uchar4 RS_KERNEL blur(int x, int y) { return convert_uchar4((ROW(y - 1) + ROW(y) + ROW(y + 1)) * gain); }
uchar4 RS_KERNEL smear(int x, int y) {
    float4 sum = 0;
    for (int r = -radius; r <= radius; r++) sum += at(x + r, y) * weights[r + radius];
    return convert_uchar4(sum);
}
void RS_KERNEL count(uchar in) { rsAtomicInc(&bins[in]); }
float RS_KERNEL exact(float v) { return sqrt(v) + rsqrt(v) + exp2(v) / v; }
float RS_KERNEL native(float v) { return native_sqrt(v) + native_exp(v) + native_divide(gain, v); }
int RS_KERNEL tiled(int x, int y) { return x ^ y; }

#pragma rs reduce(sum) accumulator(add)
static void add(float *total, float v) { *total += v; }
typedef uint32_t Counts[256];
#pragma rs reduce(histogram) accumulator(increment) combiner(merge)
static void increment(Counts *h, uchar v) { ++(*h)[v]; }
static void merge(Counts *h, const Counts *other) { for (int i = 0; i < 256; i++) (*h)[i] += (*other)[i]; }
"""


class GeneratedKernel(NamedTuple):
    coarsening_factor: int
    source: str
    ptx: str
    cubin: bytes
    resources: nvrtc.ResourceUsage


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    path = tmp_path_factory.mktemp("shape") / "shape.rs"
    path.write_text(SOURCE)
    return path


@functools.cache
def compile_script(path, debug=False):
    return build_script_module(check_script(path, Options()).require_script(), debug=debug)


@functools.cache
def compile_kernel(path, name, arch="sm_90", debug=False, **variant):
    module = compile_script(path, debug)
    keys = {kernel.function.name: VariantKey("kernel", kernel.slot) for kernel in module.script.kernels}
    keys |= {
        reduction.name: VariantKey("accumulate", reduction.slot) for reduction in module.script.reductions
    }
    emitted = inspect_cuda.emit_default_variant(module, keys[name]._replace(**variant))
    result = codegen.run_nvrtc(emitted.text, arch)
    return GeneratedKernel(
        emitted.code.lanes, emitted.text, result.ptx, result.cubin, result.resources[emitted.code.symbol]
    )


@pytest.fixture(params=["sm_75", "sm_90", "newest"])
def arch(request):
    return nvrtc.list_architectures()[-1] if request.param == "newest" else request.param


@pytest.fixture
def sass(tmp_path):
    """A function that returns the opcodes of a kernel's instructions."""
    directories = [
        *(Path(directory, "nvidia", "cu13", "bin") for directory in sys.path),
        Path("/usr/local/cuda/bin"),
    ]
    tool = next(
        (directory / "nvdisasm" for directory in directories if (directory / "nvdisasm").exists()), None
    )
    if tool is None:
        pytest.skip("nvdisasm is missing; get it with: pip install nvidia-cuda-nvdisasm")

    def disassemble_cubin(code):
        (tmp_path / "code.cubin").write_bytes(code.cubin)
        text = subprocess.run(
            [tool, "-c", tmp_path / "code.cubin"], capture_output=True, text=True, check=True
        )
        return [
            instruction
            for instruction in re.findall(r"\*/\s+(?:@!?U?P\w+\s+)?([A-Z][\w.]*)", text.stdout)
            if instruction != "NOP"
        ]

    return disassemble_cubin


def count_matches(instructions, pattern):
    return sum(bool(re.fullmatch(pattern, instruction)) for instruction in instructions)


# Coarsening factor, 16-byte loads, 16-byte stores, maximum registers, maximum instructions per work item.
# The maximums are for the whole kernel, including the fallback loop and the fault path.
EXPECTED_CODE = {
    "axpy": (4, 2, 1, 24, 20),
    "brighten": (4, 1, 1, 32, 70),
    "invert": (16, 1, 1, 32, 8),
    "old": (4, 1, 1, 32, 100),
    "blur": (4, 3, 1, 64, 260),
    "smear": (4, 0, 1, 64, 250),
    "count": (16, 1, 0, 32, 20),
    "sum": (4, 1, 0, 24, 50),
    "histogram": (16, 1, None, 40, 30),
}


@pytest.mark.parametrize("name", EXPECTED_CODE)
def test_access_widths_and_resource_usage(path, arch, sass, name):
    factor, loads, stores, registers, instructions = EXPECTED_CODE[name]
    code = compile_kernel(path, name, arch)
    opcodes = sass(code)
    assert code.coarsening_factor == factor
    assert count_matches(opcodes, r"LDG\.E\.128\.CONSTANT.*") == loads
    assert stores in (None, count_matches(opcodes, r"STG\.E\.128.*"))
    assert code.resources.registers <= registers
    assert len(opcodes) / factor <= instructions
    assert (code.resources.local, code.resources.spill_stores, count_matches(opcodes, "LDL.*|STL.*")) == (
        0,
        0,
        0,
    )
    assert not re.search(r"\.f64|\.approx|\.local|ld\.global\.(?!nc)[^u]", code.ptx)


def test_loads_come_before_stores(path, arch, sass):
    for name in ("axpy", "blur"):
        wide = [
            instruction[:3]
            for instruction in sass(compile_kernel(path, name, arch))
            if ".128" in instruction and instruction[2] == "G"
        ]
        assert wide == sorted(wide)
        assert {*wide} == {"LDG", "STG"}


def test_stencil_converts_each_input_once(path, arch):
    # Three rows of six pixels serve a span of four work items, and the fallback loop reads nine more.
    assert compile_kernel(path, "blur", arch).ptx.count("prmt.b32") <= 4 * (3 * 6 + 9) + 16
    # Four unrolled iterations read seven distinct pixels.
    assert compile_kernel(path, "smear", arch).source.count("rs::read<u32, 1, 4, true>") == 7


def test_globals_are_passed_as_kernel_parameters(path):
    assert "ld.param.f32" in compile_kernel(path, "axpy").ptx
    ptx = compile_kernel(path, "smear").ptx
    assert "ld.global.nc.f32" not in ptx
    assert re.search(r"ld\.param\.f32\s+%f\d+, \[%rd", ptx)


def test_proven_checks_are_eliminated(path):
    assert "atom.global.min" in compile_kernel(path, "blur").ptx
    for name in ("axpy", "count", "histogram"):
        assert "atom.global.min" not in compile_kernel(path, name).ptx


def test_reductions_use_shuffles_and_histograms_use_shared_memory(path, arch, sass):
    assert count_matches(sass(compile_kernel(path, "sum", arch)), r"SHFL\.DOWN") >= 5
    for name, flushes in (("count", 1), ("histogram", 0)):
        code = compile_kernel(path, name, arch)
        assert code.resources.shared == 1024
        atomics = Counter(re.findall(r"\b(?:atom|red)\.\S*?(shared|global)\S*\.add", code.ptx))
        assert (atomics["shared"], atomics["global"]) == (17, flushes)


def test_aliased_memory_bypasses_read_only_cache(path):
    ptx = compile_kernel(path, "axpy", aliased=True).ptx
    assert "ld.global.v4" in ptx
    assert ".nc" not in ptx


def test_64_bit_offsets_keep_vector_loads(path):
    for name, loads in (("axpy", 2), ("blur", 3), ("sum", 1)):
        assert compile_kernel(path, name, wide_offsets=True).ptx.count("ld.global.nc.v4") == loads


def test_approximate_instructions_need_native_or_relaxed(path):
    assert not re.search(r"\.approx|\.full", compile_kernel(path, "exact").ptx)
    assert set(re.findall(r"(\w+)\.(?:approx|full)", compile_kernel(path, "native").ptx)) == {
        "sqrt",
        "ex2",
        "div",
    }
    relaxed = path.with_name("relaxed.rs")
    relaxed.write_text(SOURCE + "#pragma rs_fp_relaxed\n")
    assert set(re.findall(r"(\w+)\.(?:approx|full)", compile_kernel(relaxed, "exact").ptx)) == {
        "sqrt",
        "rsqrt",
    }


def test_launch_bounds_follow_block_size(path):
    assert ".maxntid 128" in compile_kernel(path, "tiled").ptx
    assert ".maxntid 256" in compile_kernel(path, "axpy").ptx


def test_debug_adds_line_info_without_changing_instructions(path, sass):
    release, debug = compile_kernel(path, "blur"), compile_kernel(path, "blur", debug=True)
    assert b"shape.rs" in debug.cubin
    assert b"shape.rs" not in release.cubin
    assert sass(debug) == sass(release)


def test_debug_accepts_special_characters_in_file_name(tmp_path):
    path = tmp_path / 'a "b" \\ ??= é.rs'
    path.write_text("#pragma version(1)\nint RS_KERNEL k(int v) { return v + 1; }")
    assert ".loc" in compile_kernel(path, "k", debug=True).ptx


def test_debug_option_applies_to_loaded_kernel(path, cuda, tmp_path):
    import rsfront

    assert main(["compile", str(path), "-g", "-o", str(tmp_path)]) == 0
    assert "debug=True" in (tmp_path / "shape_rs.py").read_text()
    script = rsfront.load(path, "cuda", debug=True)
    assert script.tiled(shape=(2, 2)).tolist() == [[0, 1], [1, 0]]
    assert b"shape.rs" in script._instance_.gpu_executor.last_launch.code.code.binary


def test_inspect_lists_resources_and_interleaves_lines(path, capsys):
    small = path.with_name("small.rs")
    small.write_text(SOURCE[: SOURCE.index("uchar4 RS")] + "int RS_KERNEL tiled(int x) { return x; }")
    assert main(["inspect", str(small), "--arch", "sm_90", "--format", "json"]) == 0
    axpy, tiled = json.loads(capsys.readouterr().out)["kernels"]
    registers = compile_kernel(small, "axpy").resources.registers
    usage = {"cells_per_thread": 4, "launch_bounds": 256, "registers": registers, "spills": 0, "shared": 0}
    assert axpy["cuda"] == {"arch": "sm_90", "local": 0, **usage}
    assert (tiled["block_size"], tiled["cuda"]["launch_bounds"]) == ([16, 8], 128)
    assert main(["inspect", str(small), "--arch", "sm_90"]) == 0
    assert re.search(rf"^axpy +4 +256 +{registers} +0 +0 +0$", capsys.readouterr().out, re.MULTILINE)
    assert main(["inspect", str(small), "--emit", "ptx", "-g", "--only", "axpy"]) == 0
    assert re.search(r"small.rs:8: float RS_KERNEL axpy.*\n(.*\n)*\tmul", capsys.readouterr().out)
