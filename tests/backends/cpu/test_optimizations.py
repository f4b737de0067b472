"""Each optimization is visible in the emitted code, and gives the results of the unoptimized scalar build."""

import re
from typing import NamedTuple

import numpy as np
import pytest
from backends.cpu.avx512_emulation import EmulatedAvx512Target, define_instructions

import rsfront
from rsfront.abi.variant_key import VariantKey
from rsfront.backends.cpu import jit, target
from rsfront.driver import codegen
from rsfront.driver.check import check_script
from rsfront.driver.lowering import build_script_module
from rsfront.driver.optimization_report import report_vectorization
from rsfront.ir.nodes import Function, LoopKind
from rsfront.ir.opcodes import Opcode
from rsfront.ir.printer import format_program
from rsfront.language.options import Options

PREAMBLE = """#pragma version(1)
rs_allocation grey, image, vectors, shorts;
int radius, width, mask;
float gain;
uchar curve[256];
int rows[64], bins[256], top;
ushort weights[4];
static int at(int x, int y) { return rsGetElementAt_uchar(grey, clamp(x, 0, width - 1), y); }
"""


class OptimizationCase(NamedTuple):
    """Patterns match the IR of the interior loop or, with the prefix "asm:", the AVX2 assembly."""

    source: str
    required: str = ""
    forbidden: str = "^$nothing"


CASES = {
    "interior has no clamps or checks": OptimizationCase(
        "int RS_KERNEL k(int x, int y) { return at(x - 1, y) * 70000 - at(x + 2, y); }",
        forbidden="check|smin|smax",
    ),
    "loop over a radius has no clamps or checks": OptimizationCase(
        """int RS_KERNEL k(int x, int y) {
            int sum = 0;
            for (int i = max(x - radius, 0); i <= min(x + radius, width - 1); i++) sum += at(i, y) * i;
            return sum;
        }""",
        required="loop",
        forbidden="check|smin|smax",
    ),
    "border test is predicted": OptimizationCase(
        """uchar RS_KERNEL k(uchar in, uint32_t x, uint32_t y) {
            if (x < 2 || x >= width - 2) return in;
            return rsGetElementAt_uchar(grey, x - 2, y) ^ rsGetElementAt_uchar(grey, x + 2, y);
        }""",
        forbidden="if |check",
    ),
    "coherent test becomes a uniform branch": OptimizationCase(
        "int RS_KERNEL k(int x, int y) { return x < top ? rsGetElementAt_uchar(grey, x + 1, y) : -1; }",
        required="if ",
        forbidden="check|ramp",
    ),
    "wraparound is removed from the interior": OptimizationCase(
        """int RS_KERNEL k(int x, int y) {
            return rsGetElementAt_uchar(grey, (x + 7) % width, y) +
                   rsGetElementAt_uchar(grey, (x - 1) & mask, y);
        }""",
        forbidden="check|ramp",
    ),
    "half-rate index is a vector load": OptimizationCase(
        """uchar4 RS_KERNEL k(uint32_t x, uint32_t y) {
            return rsGetElementAt_uchar4(image, x / 2, y) + rsGetElementAt_uchar4(image, (x + 1) / 2, y);
        }""",
        forbidden="check|ramp",
    ),
    "mirrored row is a vector load": OptimizationCase(
        "uchar4 RS_KERNEL k(int x, int y) { return rsGetElementAt_uchar4(image, width - 1 - x, y); }",
        forbidden="check|ramp",
    ),
    "untyped element size is predicted": OptimizationCase(
        "uchar4 RS_KERNEL k(int x, int y) { return *(const uchar4 *)rsGetElementAt(image, x, y); }",
        forbidden="check|ramp",
    ),
    "row-invariant load is hoisted": OptimizationCase(
        "int RS_KERNEL k(int x, int y) { return rsGetElementAt_uchar(grey, x, rows[y]); }",
        required=r"\A(?!(.|\n)*read(.|\n)*read)",
        forbidden="check",
    ),
    "byte maximum stays in 8 bits": OptimizationCase(
        "uchar RS_KERNEL k(int x, int y) { return max(at(x - 1, y), at(x + 1, y)); }", required="asm:vpmaxub"
    ),
    "byte sum is narrowed to 16 bits": OptimizationCase(
        "uchar RS_KERNEL k(int x, int y) { return abs(at(x - 1, y) - 2 * at(x, y) + at(x + 1, y)) >> 1; }",
        required="asm:vpsubw",
    ),
    "channels use subword operations": OptimizationCase(
        """uchar4 RS_KERNEL k(uchar4 a, int x, int y) {
            return max(a, rsGetElementAt_uchar4(image, width - 1 - x, y));
        }""",
        required="asm:vpmaxub",
    ),
    "loop-carried 16-bit sum uses high products": OptimizationCase(
        """ushort RS_KERNEL k(int x, int y) {
            ushort sum = 0;
            for (int i = 0; i <= radius; i++) sum += (uint)(at(x + i, y) << 7) * weights[i] >> 16;
            return sum;
        }""",
        required="asm:vpmulhuw(.|\n)*vpaddw",
    ),
    "signed high product": OptimizationCase(
        """short RS_KERNEL k(int x, int y) {
            return (rsGetElementAt_short(shorts, x, y) * (short)-12345 >> 16) - 9;
        }""",
        required="asm:vpmulhw",
    ),
    "small integral floats are summed as integers": OptimizationCase(
        "float RS_KERNEL k(int x, int y) { return (float)at(x - 1, y) + 3.0f * at(x, y) - at(x + 1, y); }",
        forbidden="fadd|fsub|fmul",
    ),
    "clamped conversion needs no saturation": OptimizationCase(
        "int RS_KERNEL k(float4 v) { return clamp((int)(v.x / v.y), 0, 255); }",
        required="fptosi_fitting",
        forbidden="fptosi ",
    ),
    "saturating pack replaces the pixel clamp": OptimizationCase(
        "uchar4 RS_KERNEL k(float4 v) { return rsPackColorTo8888(v / v.yzwx); }",
        required="asm:vpackssdw",
        forbidden="asm:vmaxps",
    ),
    "saturating pack replaces the byte clamp": OptimizationCase(
        "uchar RS_KERNEL k(int x, int y) { return (float)(at(x, y) - 9) / at(x + 1, y) * 90; }",
        required="asm:vpackssdw",
    ),
    "unmodified channel is not converted": OptimizationCase(
        "uchar RS_KERNEL k(uchar4 in) { return rsPackColorTo8888(rsUnpackColor8888(in)).a; }",
        forbidden="sitofp",
    ),
    "channels share one lookup table": OptimizationCase(
        """uchar4 RS_KERNEL k(uchar4 in) {
            return rsPackColorTo8888(pow(rsUnpackColor8888(in), (float4)gain));
        }""",
        required="read",
        forbidden="fma|fmul",
    ),
    "float lookup table": OptimizationCase(
        "float RS_KERNEL k(uchar in) { return pow(in, gain); }", forbidden="fma|fmul"
    ),
    "int table with byte results is narrowed": OptimizationCase(
        "uchar RS_KERNEL k(uchar in) { return rows[in / 4] * 50 + 1; }",
        forbidden=r"read\[1 x 4 bytes\]",
    ),
    "byte table lookup uses shuffles": OptimizationCase(
        "uchar RS_KERNEL k(uchar in) { return curve[in]; }", required="asm:vpblendvb"
    ),
    "resampling uses permutes": OptimizationCase(
        """uchar4 RS_KERNEL k(int x, int y) {
            return rsGetElementAt_uchar4(image, min((int)(x * gain * (1 + y)), width - 1), y);
        }""",
        required="asm:vpermd|vpermps",
    ),
    "float4 is transposed in blocks": OptimizationCase(
        "float4 RS_KERNEL k(float4 v) { return v * v.x + v.wzyx; }",
        required="asm:vunpck",
        forbidden="asm:vgather",
    ),
    "isomorphic float4 channels are not transposed": OptimizationCase(
        """float4 RS_KERNEL k(float4 v, int x, int y) {
            float4 sum = 1;
            for (int j = 0; j < radius; j++) {
                for (int i = 0; i < radius; i++)
                    sum += gain * rsGetElementAt_float4(vectors, x + i & mask, j);
            }
            return sum / v;
        }""",
        required=r"asm:vmulps\s+\d*\(%r\w+,%r",
    ),
    "float4 is transposed once after a loop": OptimizationCase(
        """float RS_KERNEL k(int x, int y) {
            float3 sum = 0;
            for (int i = 0; i < radius; i++) sum += rsGetElementAt_float4(vectors, x, i).xyz * gain;
            return sum.x - sum.y * sum.z;
        }""",
        required=r"asm:vmulps\s+\d*\(%r\w+,%r",
    ),
    "gathered float4 is one load per lane": OptimizationCase(
        """float RS_KERNEL k(uchar in, int y) {
            float4 cell = rsGetElementAt_float4(vectors, in % width, y);
            return cell.x - cell.y * cell.z + cell.w;
        }""",
        required=r"asm:vinsertf128\s+\$1, \(%r\w+,%r",
    ),
    "masked store to a local is a blend": OptimizationCase(
        """uchar RS_KERNEL k(int x, int y) {
            uchar v[5];
            for (int i = 0; i <= radius + 1; i++) {
                int j = i, next = at(x + i, y);
                for (; j > 0 && v[j - 1] > next; j--) v[j] = v[j - 1];
                v[j] = next;
            }
            return v[2];
        }""",
        required="asm:vpblendvb",
    ),
    "small integers are divided as floats": OptimizationCase(
        "int RS_KERNEL k(uchar4 in) { return (in.r - 99) * 255 / (in.g - 5); }",
        required="asm:vdivps",
        forbidden="asm:vdivpd",
    ),
    "uniform divisor uses one reciprocal": OptimizationCase(
        """int RS_KERNEL k(uchar4 in, int x) {
            int big = (in.r << 24 | in.g << 16) + x * width;
            return big / width + big % (radius - 9) + (uint)big / top + in.b * 8000 / radius;
        }""",
        forbidden="asm:vdivp",
    ),
    "histogram is privatized per tile": OptimizationCase(
        "void RS_KERNEL k(uchar4 in) { if (in.a > 9) rsAtomicAdd(&bins[in.r], in.g); }",
        required=r"update\[add\]",
    ),
    "old-style output stores are merged": OptimizationCase(
        "void root(const uchar4 *in, uchar4 *out) { out->r = in->r + 1; if (in->g > 99) out->b = in->b; }",
        required=r"write\[1 x 4 bytes\]",
        forbidden=r"write\[1 x 1 bytes\]",
    ),
    "bilinear sample groups checks and loads pairs": OptimizationCase(
        """uchar4 RS_KERNEL k(int x, int y) {
            int column = x * gain, row = y * gain + x * 0.001f;
            return rsGetElementAt_uchar4(image, column, row) - rsGetElementAt_uchar4(image, column + 1, row) +
                   rsGetElementAt_uchar4(image, column + 1, row + 1);
        }""",
        required=r"(check.*\n\s*){4}.*read\[2 x 4 bytes\]",
    ),
    "adjacent byte gathers are coalesced": OptimizationCase(
        """int RS_KERNEL k(uchar in, int y) {
            return rsGetElementAt_uchar(grey, in / 2, y) * 3 - rsGetElementAt_uchar(grey, in / 2 + 1, y);
        }""",
        required=r"read\[2 x 1 bytes\]",
    ),
    "warp prefetches later rows": OptimizationCase(
        "uchar4 RS_KERNEL k(int x) { return rsGetElementAt_uchar4(image, x, x * 0.01f); }",
        required="asm:prefetch",
    ),
    "transposition prefetches adjacent cache lines": OptimizationCase(
        "uchar RS_KERNEL k(int x, int y) { return rsGetElementAt_uchar(grey, y, clamp(200 - x, 0, 4)); }",
        required="asm:prefetch",
    ),
    "channels are deinterleaved for a table lookup": OptimizationCase(
        "uchar4 RS_KERNEL k(uchar4 in) { return (uchar4){curve[in.b], in.g, curve[in.r], 7}; }",
        required="asm:vunpck|vpunpck",
        forbidden="asm:vpackusdw",
    ),
    "loop mask stays in 32-bit lanes": OptimizationCase(
        """int RS_KERNEL k(float4 v) {
            for (int step = 0; step < width; step++) {
                if (v.x * v.x > v.y && v.z < step) return step;
                v.x += gain;
            }
            return -1;
        }""",
        forbidden="asm:vpacksswb",
    ),
    "loop does not carry its exit value": OptimizationCase(
        """int RS_KERNEL k(uchar in) {
            for (int step = 0; step < width; step++) if (step * gain > in) return step;
            return -1;
        }""",
        forbidden=r"select(.|\n)*next(.|\n)*select",
    ),
    "unlikely case stays a branch": OptimizationCase(
        "float RS_KERNEL k(float4 v) { return length(v * 1e-25f) + log(v.x); }", required="if "
    ),
}


def compile_script(path):
    return build_script_module(check_script(path, Options()).require_script())


def format_interior(entry):
    loop = entry.body.find_loops(LoopKind.INTERIOR)[0]
    return format_program(Function("interior", body=loop.regions[0]))


@pytest.fixture
def write_script(tmp_path):
    def write_source(source):
        (tmp_path / "case.rs").write_text(PREAMBLE + source)
        return tmp_path / "case.rs"

    return write_source


@pytest.mark.parametrize("case", CASES.values(), ids=CASES)
def test_emitted_code_matches_patterns(case, write_script):
    module, avx2 = compile_script(write_script(case.source)), target.NAMED_TARGETS["avx2"]
    emitted = codegen.emit_for_cpu(module, module.launch_keys[0], avx2)

    def search_code(pattern):
        is_assembly = pattern.startswith("asm:")
        text = (
            jit.compile_assembly(emitted.text, avx2, emitted.code.lanes)
            if is_assembly
            else format_interior(emitted.entry)
        )
        return re.search(pattern.removeprefix("asm:"), text)

    assert search_code(case.required)
    assert not search_code(case.forbidden)


@pytest.mark.parametrize(("processor", "register_pattern"), [("avx512", r"%zmm"), ("neon", r"\.(4s|8h|16b)")])
def test_other_targets_use_vector_registers(processor, register_pattern, write_script):
    for case in list(CASES.values())[9::2]:
        module = compile_script(write_script(case.source))
        emitted = codegen.emit_for_cpu(module, module.launch_keys[0], target.NAMED_TARGETS[processor])
        assert re.search(
            register_pattern,
            jit.compile_assembly(emitted.text, target.NAMED_TARGETS[processor], emitted.code.lanes),
        )


def run_kernel(path, height=5, width=331):
    rng = np.random.default_rng(0)
    script, arrays = rsfront.load(path, "cpu"), {}
    arrays["uchar"], arrays["uchar4"] = (
        rng.integers(0, 256, (height, width, *n), np.uint8) for n in ((), (4,))
    )
    arrays["float4"] = rng.choice([0, 1e-30, 3e38, np.nan, *rng.normal(0, 9, 60)], (height, width, 4)).astype(
        "f"
    )
    script.grey, script.image = (
        rsfront.Allocation(arrays["uchar"], "uchar"),
        rsfront.Allocation(arrays["uchar4"][::-1], "uchar4"),
    )
    script.shorts = rsfront.Allocation(rng.integers(-(2**15), 2**15, (height, width), np.int16), "short")
    script.vectors = rsfront.Allocation(rng.standard_normal((height, width, 4), np.float32), "float4")
    script.radius, script.width, script.mask, script.gain, script.top = 3, width, 255, 0.7, width // 2
    script.curve, script.rows, script.weights = (
        rng.integers(0, 256, 256),
        rng.integers(0, height, 64),
        [65535, 40000, 9, 30000],
    )
    kernel = compile_script(path).build_interface().kernels[0]
    inputs = [arrays[str(parameter.type)] for parameter in kernel.inputs]
    out = getattr(script, kernel.name)(*inputs, **({} if inputs else {"shape": (height, width)}))
    return script.bins if out is None else out


@pytest.fixture(params=["host", "emulated AVX-512"])
def processor(request, monkeypatch):
    host, compile_object = target.get_host_target(), jit.compile_object
    if request.param != "host":
        if not host.has_feature("avx2") or host.has_masks:
            pytest.skip("requires a processor with AVX2 and without AVX-512")
        monkeypatch.setattr(
            target, "get_host_target", lambda: EmulatedAvx512Target(host.triple, host.cpu, host.features)
        )
        monkeypatch.setattr(
            jit, "compile_object", lambda text, *a, **k: compile_object(define_instructions(text), *a, **k)
        )


@pytest.mark.parametrize("case", CASES.values(), ids=CASES)
def test_results_match_scalar_build(case, write_script, processor, monkeypatch):
    optimized = run_kernel(path := write_script(case.source))
    monkeypatch.undo()
    monkeypatch.setenv("RSFRONT_CPU", "scalar")
    expected = run_kernel(path)
    assert expected.any()
    np.testing.assert_array_equal(optimized, expected)


COUNTED_LOOP_SOURCE = """
void sums(int count) {
    for (int i = 0; i < count; i++) rsSetElementAt_short(shorts, rsGetElementAt_uchar(grey, i + 1) * 3, i);
}
"""


def test_bounds_checks_are_hoisted_from_counted_loop(write_script):
    entry = codegen.emit_for_cpu(
        compile_script(write_script(COUNTED_LOOP_SOURCE)), VariantKey("invoke"), target.NAMED_TARGETS["avx2"]
    ).entry
    unchecked_loop = next(
        op for op in entry.body.find_all(Opcode.LOOP) if op.regions[0].find_children(Opcode.TRIP_COUNT)
    )
    assert not unchecked_loop.regions[0].find_all(Opcode.CHECK)


def test_versioned_loop_faults_at_correct_iteration(write_script):
    script = rsfront.load(write_script(COUNTED_LOOP_SOURCE), "cpu")
    script.grey, script.shorts = grey, shorts = np.arange(100, dtype=np.uint8), np.zeros(200, np.int16)
    script.sums(60)
    assert shorts.tolist() == [3 * int(v) for v in grey[1:61]] + [0] * 140
    with pytest.raises(rsfront.KernelError) as caught:
        script.sums(150)
    assert (caught.value.index, caught.value.valid) == (100, range(100))
    assert shorts.tolist() == [3 * int(v) for v in grey[1:]] + [0] * 101


def test_privatized_atomics_are_exact_across_threads(write_script):
    path = write_script("void RS_KERNEL k(uchar in) { rsAtomicInc(&bins[in]); rsAtomicMax(&top, in - 300); }")
    module = compile_script(path)
    entry = codegen.emit_for_cpu(module, module.launch_keys[0], target.NAMED_TARGETS["avx2"]).entry
    body = entry.body.find_loops(LoopKind.INTERIOR)[0].regions[0]
    assert {op.access.sharing for op in body.walk() if op.opcode is Opcode.UPDATE} == {"private"}
    script, values = rsfront.load(path, "cpu"), np.random.default_rng(0).integers(0, 250, 2_000_003, np.uint8)
    script.top = -1000
    script.k(values)
    np.testing.assert_array_equal(script.bins, np.bincount(values, minlength=256))
    assert script.top == 249 - 300


@pytest.mark.parametrize("width", [70, 77, 200])
def test_last_vector_overlaps_only_for_idempotent_work_items(write_script, width):
    script = rsfront.load(
        write_script("uchar RS_KERNEL k(uchar in, int x, int y) { return in + at(x + 1, y); }"), "cpu"
    )
    grey, array = np.random.default_rng(0).integers(0, 256, (2, 3, width), np.uint8)
    script.grey, script.width = grey, width
    expected = array + np.hstack([grey[:, 1:], grey[:, -1:]])
    np.testing.assert_array_equal(script.k(array), expected)
    np.testing.assert_array_equal(script.k(array, out=array), expected)


@pytest.mark.parametrize("dividend", ["in", "(uint)in", "in >> 10", "(uint)in >> 11", "in >> 8"])
def test_uniform_divisor_is_exact_around_each_multiple(write_script, dividend):
    script = rsfront.load(write_script(f"int RS_KERNEL k(int in) {{ return ({dividend}) / top; }}"), "cpu")
    rng, shift = np.random.default_rng(0), int(dividend.partition(">>")[2] or 0)
    for divisor in [0, 1, -1, 3, -7, 49, 2**31 - 1, -(2**31), *(2 ** rng.uniform(1, 31, 200)).astype(int)]:
        random_values = rng.integers(-(2**31), 2**32, 300) >> shift
        near_multiples = (random_values // (divisor or 1) * divisor + rng.integers(-1, 2, 300)) << shift
        array, script.top = np.append(near_multiples, [2**31 - 1, 2**31, -1]).astype(np.int32), divisor
        dtype = np.uint32 if "uint" in dividend else np.int32
        a, b = array.astype(dtype).astype(np.int64) >> shift, int(np.int64(divisor).astype(dtype))
        expected = abs(a) // (abs(b) or 1) * np.sign(a) * np.sign(b)
        np.testing.assert_array_equal(script.k(array), expected.astype(np.int32))


def test_interleave_count_follows_cost_model(write_script):
    def get_lane_count(source):
        module = compile_script(write_script(source))
        return codegen.emit_for_cpu(module, module.launch_keys[0], target.NAMED_TARGETS["avx2"]).code.lanes

    assert get_lane_count("float RS_KERNEL k(float v) { return exp(log(v) * gain); }") == 64
    assert get_lane_count("float RS_KERNEL k(float v) { return v * gain; }") == 32
    body = """float4 v = convert_float4(in);
        return convert_uchar4(v * gain + v.yzwx * 3 + v.wxyz * 5 + v.zwxy * 7);"""
    assert get_lane_count(f"uchar4 RS_KERNEL k(uchar4 in) {{ {body} }}") == 16


def test_insertion_sort_is_not_unrolled(write_script):
    path = write_script("""uchar RS_KERNEL k(int x) {
        uchar v[9];
        for (int i = 0; i < 9; i++) v[i] = rsGetElementAt_uchar(grey, i, x);
        for (int i = 1; i < 9; i++) {
            uchar key = v[i];
            int j = i - 1;
            for (; j >= 0 && v[j] > key; j--) v[j + 1] = v[j];
            v[j + 1] = key;
        }
        return v[4];
    }""")
    script = rsfront.load(path, "cpu")
    script.grey = samples = np.random.default_rng(0).integers(0, 256, (77, 9), np.uint8)
    np.testing.assert_array_equal(script.k(shape=77), np.median(samples, axis=1))
    assert (
        sum(
            op.opcode is Opcode.LOOP
            for op in codegen.build_unoptimized_ir(compile_script(path), VariantKey("kernel", 1)).body.walk()
        )
        <= 3
    )


def test_short_lookup_table_faults_inside_loop(write_script):
    source = """uchar RS_KERNEL k(uchar in) {
        uchar sum = 0;
        for (int i = 0; i < radius; i++) sum += rsGetElementAt_uchar(grey, in ^ sum & 1);
        return sum;
    }"""
    script = rsfront.load(write_script(source), "cpu")
    script.radius, script.grey = 2, np.zeros(100, np.uint8)
    with pytest.raises(rsfront.KernelError) as caught:
        script.k(np.arange(256, dtype=np.uint8))
    assert (caught.value.index, caught.value.cell) == (100, (100, 0, 0))


def test_old_style_kernel_reads_original_values_of_aliased_input(write_script):
    pixels = np.random.default_rng(0).integers(0, 200, (99, 4), np.uint8)
    through_input = "void root(const uchar4 *in, uchar4 *out) { out->r = in->g; out->g = in->r + 1; }"
    through_handle = """void root(uchar4 *out, uint32_t x) {
        out->r = out->g;
        out->g = rsGetElementAt_uchar4(image, x).r + 1;
    }"""
    for source in (through_input, through_handle):
        script, array = rsfront.load(write_script(source), "cpu"), pixels.copy()
        script.image = array
        script.root(*[array] * (source is through_input), out=array)
        np.testing.assert_array_equal(array[:, :2], pixels[:, [1, 0]] + [0, 1])


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        (
            "int RS_KERNEL k(int in) { return rows[in]; }",
            "case.rs:9: a gather, because the index depends on data",
        ),
        (
            "int RS_KERNEL k(int x) { return rows[(int)(x * gain)]; }",
            "the index is computed in floating point",
        ),
        ("void RS_KERNEL k(int in) { top += in; }", "1 lane: cells share 'top', so they run in order"),
        (
            "int RS_KERNEL k(int in) { for (int i = 0; i < radius; i++) in = rows[in]; return in; }",
            "case.rs:9: a range check for each lane in a loop",
        ),
    ],
)
def test_lane_report_explains_inefficiency(source, expected, write_script):
    assert expected in "\n".join(report_vectorization(compile_script(write_script(source)).script, "k"))
