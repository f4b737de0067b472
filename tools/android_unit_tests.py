"""Run the scripts of Android's RSUnitTests, with Python drivers in place of their Java host code.

    python tools/android_unit_tests.py CHECKOUT [--device cuda] [NAME...]

CHECKOUT is a copy of platform/frameworks/rs. A script sends message 100 to pass and 101 to fail.
The results of scripts that send no message are compared with NumPy.
"""

import argparse
import contextlib
import io
import itertools
import os
import sys
import time
import warnings
from pathlib import Path

import numpy as np
from numpy.testing import assert_array_equal

import rsfront
from rsfront import Allocation, Sampler

SCRIPT_DIRECTORY = "tests/java_api/RSUnitTests/src/com/android/rs/unittest"
PASS_MESSAGE_ID = 100
WIDTHS = ["", "2", "3", "4"]
zeros = Allocation.zeros
rng = np.random.default_rng(0)

# Scripts that need no setup: the name and arguments of the one invokable to call.
SELF_CONTAINED = {
    **{
        name: [name.removesuffix("_relaxed") + "_test"]
        for name in ("atomic", "clamp", "clamp_relaxed", "convert", "convert_relaxed", "int4", "min")
    },
    **{name: [f"{name}_test", 0, 0] for name in ("fp_mad", "math", "math_24")},
    **{name: [f"test_{name}", 0, 0] for name in ("rsdebug", "rsdebug_23", "rsdebug_24", "rstypes")},
    "math_conformance": ["math_conformance_test"],
    "math_fp16": ["testFp16Math"],
    "single_source_ref_count": ["entrypoint"],
}
DRIVERS = {}
SILENT_SCRIPTS = set()


def register_driver(*names, silent=False):
    def add_driver(driver):
        DRIVERS.update(dict.fromkeys(names, driver))
        SILENT_SCRIPTS.update(names if silent else ())
        return driver

    return add_driver


def set_globals(script, **values):
    for name, value in values.items():
        setattr(script, name, value)


def call_invokables(script, *names):
    for name in names:
        getattr(script, name)()


def set_dims(script, shape):
    """Set whichever of gDimX, gDimY and gDimZ the script has. An absent axis has size 0."""
    for axis, size in zip("XYZ", (*shape[::-1], 0, 0)):
        if hasattr(script, f"gDim{axis}"):
            setattr(script, f"gDim{axis}", size)


def generate_random(dtype, shape=()):
    if np.dtype(dtype).kind == "f":
        return rng.random(shape).astype(dtype)
    return rng.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype, endpoint=True)


# Globals

PRIMITIVES = {
    **{"floatTest": np.float32(1.99), "doubleTest": 2.05, "charTest": -8, "shortTest": -16, "intTest": -32},
    **{"longTest": 2**34, "longlongTest": 2**36, "ucharTest": 8, "ushortTest": 16, "uintTest": 32},
    **{"ulongTest": 2**62, "int64_tTest": -(2**34), "uint64_tTest": 117179869184},
}


def assert_globals(script, **values):
    for name, value in values.items():
        assert_array_equal(getattr(script, name), value, name)


@register_driver("constant", silent=True)
def drive_constant(script):
    assert_globals(script, **PRIMITIVES, boolTest=True)


@register_driver("primitives")
def drive_primitives(script):
    assert_globals(script, **PRIMITIVES)
    set_globals(
        script, floatTest=2.99, doubleTest=3.05, charTest=-16, shortTest=-32, intTest=-64, longTest=2**34 + 1
    )
    set_globals(script, ulongTest=2**62 - 1, longlongTest=2**36 - 1, uint64_tTest=117179869185)
    script.primitives_test(0, 0)


@register_driver("array_init")
def drive_array_init(script):
    assert_globals(
        script, fa=np.float32([1, 9.9999, 0, 0]), da=[7, 8.88888], ca=list(b"a\7bc"), sa=[1, 1, 2, 3]
    )
    assert_globals(script, ia=[5, 8, 0, 0], la=[13, 21], lla=[34, 0, 0, 0], ba=[True, False, False])
    script.array_init_test()


@register_driver("unsigned")
def drive_unsigned(script):
    assert_globals(script, ui=37, uc=5)
    set_globals(script, uc=129, ui=0x7FFFFFFF)
    script.unsigned_test()


@register_driver("vector")
def drive_vector(script):
    integers = [f"{sign}{bits}_" for sign in "iu" for bits in (8, 16, 32, 64)]
    for prefix, width in itertools.product(["f", "d", *integers], (2, 3, 4)):
        lanes = np.arange(1, width + 1)
        assert_array_equal(getattr(script, f"{prefix}{width}"), lanes)
        setattr(
            script, f"{prefix}{width}", lanes + 1 if prefix in integers else [2.99, 3.99, 4.99, 5.99][:width]
        )
    script.vector_test()


@register_driver("bug_char")
def drive_bug_char(script):
    set_globals(script, rand_sc1_0=7, rand_sc2_0=(11, 21), rand_sc1_1=10, rand_sc2_1=(13, 15))
    set_globals(script, min_rand_sc1_sc1=7, min_rand_sc2_sc2=(11, 15))
    script.bug_char_test()


@register_driver("math_agree")
def drive_math_agree(script):
    x, y = generate_random(np.float32, 2)
    set_globals(script, x=x, y=y, result_add=x + y, result_sub=x - y, result_mul=x * y, result_div=x / y)
    for kind, type_code in zip(["f", "sc", "uc", "ss", "us", "si", "ui", "sl", "ul"], "fbBhHiIqQ"):
        pairs = {width: generate_random(type_code, (2, width) if width > 1 else 2) for width in (1, 2, 3, 4)}
        for width, (a, b) in pairs.items():
            name = f"{kind}{width}"
            set_globals(script, **{f"rand_{name}_0": a, f"rand_{name}_1": b})
            for function, ufunc in {"min": np.minimum, "max": np.maximum}.items():
                setattr(script, f"{function}_rand_{name}_{name}", ufunc(a, b))
                if kind == "f":
                    setattr(script, f"f{function}_rand_{name}_{name}", ufunc(a, b))
                    setattr(script, f"f{function}_rand_{name}_f1", ufunc(a, pairs[1][1]))
    script.math_agree_test()


@register_driver("fp16_globals")
def drive_fp16_globals(script):
    values = [10, (10, 11), (10, 11, -12), (10, 11, -12, -13)]
    set_globals(script, **{f"gHalf{width}": value for width, value in zip(WIDTHS, values)})
    script.test(*values)
    for width, value in zip(WIDTHS, values):
        getattr(script, f"validateHalf{width}")(value)


@register_driver("instance", silent=True)
def drive_instance(script):
    instances = {i: type(script)() for i in range(1, 6)}
    for i, instance in instances.items():
        set_globals(instance, i=i, ai=zeros(1, "int"))
    for instance in instances.values():
        instance.instance_test()
    assert_array_equal([instance.ai[0] for instance in instances.values()], list(instances))


@register_driver("static_globals")
def drive_static_globals(script):
    script.root(zeros(1, "int"))
    script.static_globals_test()


# Structs


@register_driver("bitfield")
def drive_bitfield(script):
    script.choose(1)
    script.setUnion(0x76543210FEDCBA98, 0x12345678)
    script.testUnion(0x76543210FEDCBA98, 0x12345678)


@register_driver("struct")
def drive_struct(script):
    script.point2 = point = np.zeros(1, script.Point2)
    for value in (100, 200):
        point[0] = value, value
        script.struct_test(value)


def flatten_fields(value):
    """Return views of a struct's scalar fields, in declaration order."""
    if not value.dtype.names:
        return [value]
    records = [value] if value.ndim == 0 else [value[i, ...] for i in range(len(value))]
    return [leaf for record in records for name in value.dtype.names for leaf in flatten_fields(record[name])]


@register_driver("struct_field")
def drive_struct_field(script):
    outer = np.zeros((), script.Outer)
    for leaf in flatten_fields(outer):
        leaf[...] = generate_random(leaf.dtype)
    script.outer = outer
    script.checkOuter(*flatten_fields(outer))


@register_driver("struct_field_simple")
def drive_struct_field_simple(script):
    script.simple = {"I": 0x12345678, "L": 0x76543210FEDCBA98}
    script.checkSimple(0x12345678, 0x76543210FEDCBA98)


@register_driver("small_struct", "small_struct_2")
def drive_small_struct(script):
    suffix = "_2" if hasattr(script, "small_struct_2") else ""
    set_dims(script, (2, 3))
    script.A, script.B = (
        zeros((2, 3), getattr(script, name + suffix)) for name in ("small_struct", "struct_of_struct")
    )
    script.setStruct(out=script.A)
    script.setArrayOfStruct(out=script.B)
    script.test()


@register_driver("reflection3264")
def drive_reflection3264(script):
    source, out = Allocation(generate_random(np.uint8, (23, 17, 4)), "uchar4"), zeros((23, 17), "uchar4")
    user_data = {
        "ans": generate_random(np.uint8, 4),
        "x": generate_random(np.uint32),
        "y": generate_random(np.uint32),
    }
    numbers = {name: generate_random(np.int32) for name in ("dXOff", "dMip", "count", "sXOff", "sMip")}
    widths = {"dAlloc_GetDimX": 17, "sAlloc_GetDimX": 17}
    set_globals(script, **{f"expect_{name}": value for name, value in (user_data | numbers | widths).items()})
    script.args(dAlloc=out, sAlloc=source, **numbers)
    script.root(out=out, user_data=user_data | {"alloc": source})
    assert_array_equal(out.numpy(), source.numpy())
    script.check_asserts()


# Objects


@register_driver("alloc")
def drive_alloc(script):
    script.a = script.aRaw = zeros(5, "int")
    set_globals(script, dimX=5, dimY=7, dimZ=0, aFacesLOD=zeros((7, 5), "int", faces=True, mipmaps=True))
    set_globals(script, aFaces=zeros((7, 5), "int", faces=True), aLOD=zeros((7, 5), "int", mipmaps=True))
    script.root(out=script.aRaw)
    script.alloc_test()


@register_driver("array_alloc")
def drive_array_alloc(script):
    script.a = [zeros(1, "int") for _ in range(20)]
    script.array_alloc_test()


@register_driver("refcount")
def drive_refcount(script):
    script.globalA = zeros((700, 500), "int")
    script.refcount_test()


@register_driver("element")
def drive_element(script):
    assert_array_equal(
        [offset for _, offset in script.ComplexStruct.fields.values()], [0, 4, 8, 12, 20, 40, 44, 48, 64, 80]
    )
    script.complexStruct = allocation = zeros(1, script.ComplexStruct)
    set_globals(script, simpleElem=zeros(1, "float3").element, complexElem=allocation.element)
    script.element_test()


@register_driver("sampler")
def drive_sampler(script):
    set_globals(
        script, minification=Sampler("linear_mip_linear"), magnification=Sampler(magnification="linear")
    )
    set_globals(
        script, wrapS=Sampler(wrap_s="wrap"), wrapT=Sampler(wrap_t="wrap"), anisotropy=Sampler(anisotropy=8)
    )
    script.sampler_test()


@register_driver("rstime")
def drive_rstime(script):
    os.environ["TZ"] = "PST8PDT"
    time.tzset()
    script.test_rstime(0, 0)


# Launches


def register_kernel_driver(name, shape, kernel="root"):
    @register_driver(name)
    def drive_script(script):
        set_dims(script, shape)
        script.A, script.B = zeros(shape, "int"), zeros(shape, "int")
        script.init_vars(out=script.A)
        getattr(script, kernel)(script.A, out=script.B)
        call_invokables(script, f"verify_{kernel}", "kernel_test")


register_kernel_driver("ctxt_default", (2,))
register_kernel_driver("kernel2d", (5, 2))
register_kernel_driver("kernel2d_oldstyle", (5, 2), "xform")
register_kernel_driver("kernel3d", (11, 5, 2))


@register_driver("kernel", "kernel_struct")
def drive_root_kernel(script):
    element = getattr(script, "simpleStruct", "int")
    set_globals(script, dimX=5, ain=zeros(5, element), aout=zeros(5, element))
    script.init_vars(out=script.ain)
    script.root(script.ain, out=script.aout)
    call_invokables(
        script, "verify_root", "kernel_struct_test" if hasattr(script, "simpleStruct") else "kernel_test"
    )


@register_driver("check_dims")
def drive_check_dims(script):
    pattern = np.uint32(0xA5A5A5A5).view(np.int32)
    set_globals(script, aFailed=zeros(1, "uchar"), pattern=pattern)
    script.root(np.full((7, 5), pattern))
    script.check_dims_test()


@register_driver("copy_test")
def drive_copy_test(script):
    for width in (2, 3, 4):
        values = generate_random(np.float32, (1024, width))
        assert_array_equal(
            getattr(script, f"copyFloat{width}")(Allocation(values, f"float{width}")).numpy(), values
        )
    script.sendResult(True)


@register_driver("foreach")
def drive_foreach(script):
    set_globals(script, dimX=5, dimY=7, aRaw=zeros((7, 5), "int"))
    script.root(out=script.aRaw)
    script.verify_root()
    script.foo(script.aRaw, out=script.aRaw)
    call_invokables(script, "verify_foo", "foreach_test")


@register_driver("noroot")
def drive_noroot(script):
    set_globals(script, dimX=5, dimY=7, aRaw=zeros((7, 5), "int"))
    script.foo(script.aRaw, out=script.aRaw)
    call_invokables(script, "verify_foo", "noroot_test")


@register_driver("foreach_bounds")
def drive_foreach_bounds(script):
    script.aRaw = script.ain = script.aout = allocation = zeros((7, 5), "int")
    set_globals(script, dimX=5, dimY=7, s=script, xStart=2, xEnd=5, yStart=3, yEnd=6)
    script.zero(out=allocation)
    script.root(out=allocation, x=(2, 5), y=(3, 6))
    call_invokables(script, "verify_root", "foreach_bounds_test")


@register_driver("foreach_multi")
def drive_foreach_multi(script):
    script.dimX = 5
    script.ain0, script.ain1, script.ain2 = (script.init_uint32_alloc(out=zeros(5, "uint")) for _ in range(3))
    script.ain3 = script.init_uint16_alloc(out=zeros(5, "ushort"))
    set_globals(
        script,
        aout0=script.sum2(script.ain0, script.ain1),
        aout1=script.sum3(script.ain0, script.ain1, script.ain2),
    )
    set_globals(
        script,
        aout2=script.sum_mixed(script.ain0, script.ain3),
        aout3=script.sum2_struct(script.ain0, script.ain1),
    )
    call_invokables(script, "test_outputs", "check_test_results")


@register_driver("fp16")
def drive_fp16(script):
    for shape, element in itertools.product([(7,), (5, 7), (3, 5, 7)], [f"half{width}" for width in WIDTHS]):
        set_dims(script, shape)
        script.gAlloc = getattr(script, f"set_kernel_{element}")(out=zeros(shape, element))
        call_invokables(script, f"verify_{element}")
        script.gAlloc = zeros(shape, element)
        call_invokables(script, f"set_{element}")
        getattr(script, f"verify_kernel_{element}")(script.gAlloc)
    script.fp16_test()


@register_driver("single_source_alloc")
def drive_single_source_alloc(script):
    for data_type, width, shape in itertools.product(range(1, 12), range(1, 5), [(3,), (4, 3), (5, 4, 3)]):
        set_dims(script, shape)
        script.gStart = 23
        script.CreateAndTestAlloc(data_type, width)
    call_invokables(script, "TestAllCases", "single_source_alloc_test")


@register_driver("single_source_script")
def drive_single_source_script(script):
    source, out = zeros((768, 1024), "int"), zeros((768, 1024), "int")
    set_globals(script, dimX=1024, dimY=768)
    script.entrypoint(source, out)
    script.oldFoo(out, out=out)
    script.oldGoo(out, out=out)
    script.validate(out)


# Members of script groups

RAMP = np.arange(1024, dtype=np.int32).reshape(256, 4)


@register_driver("addup", silent=True)
def drive_addup(script):
    script.a_in = Allocation(RAMP, "int4")
    for stride in (128, 64, 32, 16, 8, 4, 2, 1):
        script.reduction_stride = stride
        script.a_in = script.add(out=zeros(stride, "int4"))
    assert_array_equal(script.a_in[0], RAMP.sum(axis=0))


@register_driver("double", silent=True)
def drive_double(script):
    assert_array_equal(script.doubleKernel(RAMP + 1), 2 * (RAMP + 1))


@register_driver("increment", silent=True)
def drive_increment(script):
    assert_array_equal(script.increment(RAMP), RAMP + 1)


@register_driver("increment2", silent=True)
def drive_increment2(script):
    script.a = Allocation(RAMP, "int4")
    script.increment2(script.a)
    assert_array_equal(script.a.numpy(), RAMP + 1)


@register_driver("float_test", silent=True)
def drive_float_test(script):
    set_globals(script, floatVal=3.14, val=1.23456789, valLong=2**32)
    assert_array_equal(
        script.goo(script.foo(np.zeros(8, np.float32))),
        np.full(8, 1.23456789 + float(np.float32(3.14)) + 2**32),
    )


# Reductions


@register_driver("reduce", "reduce_backward", silent=True)
def drive_reduce(script):
    set_globals(script, negInf=-np.inf, posInf=np.inf)
    for shape in [(1,), (100_003,), (225, 450), (59, 48, 37)]:
        numbers, floats = rng.integers(1, 1 << 13, shape, np.int32), generate_random(np.float32, shape) - 0.5
        assert_array_equal(script.addint(numbers), numbers.sum())
        assert_array_equal(floats.ravel()[script.findMinAndMax(floats.ravel())], [floats.min(), floats.max()])
        counts = np.bincount(numbers.ravel() % 256, minlength=256)
        assert_array_equal(script.histogram(numbers.astype(np.uint8)), counts)
        assert_array_equal(script.mode(numbers.astype(np.uint8)), [counts.argmax(), counts.max()])
        if hasattr(script, "sumgcd"):
            check_extra_reductions(script, numbers, floats)
        numbers[(zero := tuple(rng.integers(shape)))] = 0
        assert_array_equal([script.fz, script.fz2, script.fz3][len(shape) - 1](numbers), zero[::-1])


def check_extra_reductions(script, numbers, floats):
    assert_array_equal(script.sumgcd(numbers, numbers[::-1]), np.gcd(numbers, numbers[::-1]).sum())
    assert_array_equal(script.sillySumIntoDecArray(numbers), numbers.sum() // [1, 2, 3, 4])
    assert_array_equal(script.sillySumIntoIncArray(numbers), numbers.sum() // [4, 3, 2, 1])
    for find_minimum in (script.findMinAbsNaN, script.findMinAbsBool):
        assert_array_equal(abs(find_minimum(floats)), abs(floats).min())
    for side, find_minimum in {2: script.findMinMat2, 4: script.findMinMat4}.items():
        matrices = generate_random(np.float32, (numbers.size, side * side))
        assert_array_equal(find_minimum(matrices), matrices.min(axis=0))


def run_script(path):
    messages = []
    script = rsfront.load(path, on_message=lambda id, _: messages.append(id))
    if path.stem in SELF_CONTAINED:
        name, *arguments = SELF_CONTAINED[path.stem]
        getattr(script, name)(*arguments)
    else:
        DRIVERS[path.stem](script)
    if set(messages) != (set() if path.stem in SILENT_SCRIPTS else {PASS_MESSAGE_ID}):
        raise AssertionError(f"unexpected message ids: {messages}")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("checkout", type=Path)
    parser.add_argument("names", nargs="*", help="scripts to run, without .rs; all by default")
    parser.add_argument("--device", default="cpu")
    options = parser.parse_intermixed_args()
    os.environ["RSFRONT_DEVICE"] = options.device
    warnings.simplefilter("ignore", rsfront.ScriptWarning)
    names = options.names or sorted([*SELF_CONTAINED, *DRIVERS])
    pass_count = 0
    for name in names:
        try:
            with contextlib.redirect_stdout(io.StringIO()) as output:
                run_script(options.checkout / SCRIPT_DIRECTORY / f"{name}.rs")
        except Exception as error:
            failure_lines = [line for line in output.getvalue().splitlines() if "FAIL" in line.upper()]
            print(f"FAIL {name}: {type(error).__name__}: {error}", *failure_lines[:10], sep="\n", flush=True)
        else:
            pass_count += 1
            print(f"ok   {name}", flush=True)
    print(f"{pass_count} of {len(names)} passed on {options.device}")
    return pass_count < len(names)


if __name__ == "__main__":
    sys.exit(main())
