"""Clang's layouts and mangled names against NVRTC's, which are checked with `static_assert`."""

import random
import re

import pytest

from rsfront.backends.cuda import nvrtc
from rsfront.language.cuda_toolkit import find_nvidia_include_dirs
from rsfront.runtime.elements import get_dtype

LANE_TYPES = [sign + name for name in ("char", "short", "int", "long", "longlong") for sign in ("", "u")]
LANE_TYPES += ["float", "double"]
VECTORS = [f"{lane}{count}" for lane in LANE_TYPES for count in (1, 2, 3, 4)]
VECTORS += ["double4_16a", "double4_32a", "ulonglong4_32a", "dim3", "__half2", "__nv_bfloat162"]
SCALARS = "bool,char,signed char,unsigned short,int,long,unsigned long long,float,double,size_t,wide,narrow"
SCALARS = [*SCALARS.split(","), "__half", "__nv_bfloat16", "const float *", "void *"]
PREAMBLE = """#include <cuda_fp16.h>
#include <cuda_bf16.h>
enum wide : long { far }; enum class narrow : unsigned char { near };
"""


def generate_structs(seed, count):
    """The source of `count` random structs, with a kernel for each."""
    rng, lines, base_candidates = random.Random(seed), [], []
    for index in range(count):
        is_union = rng.random() < 0.15
        choices = [*(t for t in SCALARS if "*" not in t or not is_union), *rng.sample(VECTORS, 8)]
        choices += [] if is_union else [f"S{other}" for other in range(max(index - 3, 0), index)]
        members = [
            f"{rng.choice([''] * 9 + ['alignas(64) '])}{rng.choice(choices)} m{index}_{number}"
            f"{rng.choice([''] * 5 + ['[3]', '[2][5]'])};"
            for number in range(rng.randint(1, 5))
        ]
        if any(re.search(r"S\d+ \w+\[", member) for member in members):
            members = [re.sub(r"\[.*\]", "", member) for member in members]  # or sizes would explode
        base = (
            f" : S{rng.choice(base_candidates)}"
            if base_candidates and not is_union and rng.random() < 0.2
            else ""
        )
        head = f"{'union' if is_union else 'struct'} {rng.choice([''] * 6 + ['__align__(64)'])}"
        text = f"{head} S{index}{base} {{ {' '.join(members)} }};"
        if rng.random() < 0.15 and not re.search("align|S.*S", text):
            text = f"#pragma pack(push, {rng.choice([1, 2, 4])})\n{text}\n#pragma pack(pop)"
        base_candidates += [index] * (not is_union and not base)
        lines += [text, f"__global__ void k{index}(char, S{index} *, short, S{index}) {{}}"]
    return "\n".join(lines) + "\n"


def check_static_assertions(source, conditions):
    assertions = "".join(f'static_assert({condition}, "{condition}");\n' for condition in conditions)
    options = ["-w", *(f"-I{directory}" for directory in find_nvidia_include_dirs())]
    nvrtc.compile_cuda(source + assertions, "sm_90", options=options)


def assert_same_symbols(result, count):
    symbols = {clang_symbol: entry.symbol for clang_symbol, entry in result.binary.entries.items()}
    assert list(symbols) == list(symbols.values()) and len(symbols) == count


def test_builtin_type_layouts_match_nvrtc(check_cu_source):
    names = [*SCALARS, *VECTORS, "cudaExtent", "cudaPos", "cudaPitchedPtr"]
    result = check_cu_source(
        PREAMBLE + "".join(f"__global__ void k(char, {name}) {{}}\n" for name in names if name != "size_t")
    )
    types = [kernel.parameters[1].type for kernel in result.require_exports().kernels]
    names.remove("size_t")
    check_static_assertions(
        PREAMBLE,
        [f"sizeof({n}) == {t.size} && alignof({n}) == {t.align}" for n, t in zip(names, types, strict=True)],
    )
    assert_same_symbols(result, len(names))


@pytest.mark.parametrize("seed", range(4))
def test_random_struct_layouts_match_nvrtc(check_cu_source, seed):
    source = PREAMBLE + generate_structs(seed, 40)
    result, conditions = check_cu_source(source), []
    for index in range(40):
        name, type = f"S{index}", result.require_exports().types[f"S{index}"]
        dtype = get_dtype(type)
        conditions += [f"sizeof({name}) == {dtype.itemsize}", f"alignof({name}) == {type.align}"]
        for member, (inner, offset) in dtype.fields.items():
            conditions.append(f"__INTADDR__(&(({name} *)0)->{member}) == {offset}")
            conditions.append(f"sizeof({name}::{member}) == {inner.itemsize}")
    check_static_assertions(source, conditions)
    assert_same_symbols(result, 40)


def test_false_static_assertion_fails():
    with pytest.raises(nvrtc.NvrtcError, match="static assertion failed"):
        check_static_assertions("struct S { char a; int b; };", ["__INTADDR__(&((S *)0)->b) == 1"])


def test_mangled_names_match_nvrtc(check_cu_source):
    result = check_cu_source("""
        namespace a::b { struct P { int x; }; enum E { One = 1 }; }
        namespace a::b { __global__ void k(P, const P *, P **, E) {} }
        extern "C" __global__ void plain(float4) {}
        typedef struct { float re, im; } Unnamed;
        __global__ void k(Unnamed *__restrict__, const float (*)[4], int many[7]) {}
        template <class T, int N, a::b::E> __global__ void t(T, T *) {}
        template __global__ void t<a::b::P, -2, a::b::One>(a::b::P, a::b::P *);
        template <class... T> __global__ void pack(T...) {}
        template __global__ void pack(int, float2);""")
    assert_same_symbols(result, 5)
