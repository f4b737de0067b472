"""Object creation, object and launch queries, clocks, and random numbers."""

import time

import numpy as np
import pytest
from library.test_cells import DTYPES, format_type_name
from numpy.testing import assert_array_equal as same

import rsfront
from rsfront import Allocation, Sampler


def load_query_script(script, declarations, queries):
    """Loads a script whose kernel `query` returns the value of expression x in cell x."""
    cases = "".join(f"case {row}: return {query};" for row, query in enumerate(queries))
    return script(
        f"""{declarations}
        long RS_KERNEL query(rs_kernel_context context, int x) {{ switch (x) {{ {cases} }} return 0; }}"""
    )


def check_queries(instance, queries):
    assert dict(zip(queries, instance.query(shape=len(queries)).tolist())) == queries


def test_typed_create_sets_element_and_shape(load_script):
    elements = [format_type_name(name, width) for name in DTYPES for width in (1, 2, 3, 4)]
    calls = [(element, shape) for element in elements for shape in ((2,), (3, 2), (4, 3, 2))]
    lines = [
        f"created[{n}] = rsCreateAllocation_{element}({', '.join(map(str, shape[::-1]))});"
        for n, (element, shape) in enumerate(calls)
    ]
    instance = load_script(f"rs_allocation created[{len(calls)}]; void make(void) {{ {' '.join(lines)} }}")
    instance.make()
    assert [(allocation.element.name, allocation.shape) for allocation in instance.created] == calls


def test_create_validates_element_and_type_arguments(load_script):
    instance = load_script(
        """rs_allocation created; rs_element element;
        void plain(int type) { element = rsCreateElement(type); }
        void vector(int type, int width) { element = rsCreateVectorElement(type, width); }
        void pixel(int type, int kind) { element = rsCreatePixelElement(type, kind); }
        void make(int x, int y, int z, bool mipmaps, bool faces, int yuv, int usage) {
            created = rsCreateAllocation(rsCreateType(element, x, y, z, mipmaps, faces, yuv), usage);
        }"""
    )
    # Android's numbers: types 2 float, 8 uchar, 12 bool, 13 5-6-5, 18 a 2x2 matrix; kinds 10 RGB, 12 depth.
    for make, codes, name in [
        (instance.plain, [2], "float"),
        (instance.plain, [18], "rs_matrix2x2"),
        (instance.plain, [1002], "struct rs_allocation"),
        (instance.plain, [13], None),
        (instance.vector, [12, 3], "bool3"),
        (instance.vector, [2, 1], None),
        (instance.vector, [2, -1], None),
        (instance.vector, [18, 2], None),
        (instance.pixel, [2, 10], None),
        (instance.pixel, [2, -1], None),
        (instance.pixel, [8, 12], "depth_8"),
        (instance.pixel, [13, 10], "rgb_565"),
    ]:
        make(*codes)
        assert (instance.element and instance.element.name) == name, codes
    instance.make(8, 4, 0, True, True, 0, 2)
    assert instance.created.numpy(level=3, face=5).shape == (1, 1)
    for invalid_arguments in [
        (0, 4, 0, 0, 0, 0, 1),
        (4, 0, 4, 0, 0, 0, 1),
        (4, 0, 0, 1, 0, 0, 1),
        (4, 4, 4, 0, 1, 0, 1),
        (4, 4, 0, 0, 0, 5, 1),
        (4, 4, 0, 0, 0, 0, 4),
    ]:
        instance.make(*invalid_arguments)
        assert instance.created is None, invalid_arguments
    with pytest.raises(rsfront.KernelError, match="cannot create the allocation"):
        instance.make(2**30, 2**30, 0, False, False, 0, 1)


def test_allocation_and_handle_queries_return_expected_values(load_script):
    queries = {
        **{
            f"rsAllocationGetDim{axis}(cube)": size
            for axis, size in zip(["X", "Y", "Z", "LOD", "Faces"], [4, 3, 2, 0, 0])
        },
        **{
            f"rsAllocationGetDim{axis}(map)": size
            for axis, size in zip(["X", "Y", "Z", "LOD", "Faces"], [8, 8, 0, 1, 1])
        },
        "rsAllocationGetDimX(rsGetAllocation(bound))": 9,
        "(rsAllocationIoSend(map), rsAllocationIoReceive(map), rsGetElementAt_int(map, 1, 1))": 0,
        "rsIsObject(cube) + 2 * rsIsObject(unset)": 1,
        "({ rs_allocation a; rsSetObject(&a, cube); rsAllocationGetDimY(a); })": 3,
        "({ rs_allocation a = cube; rsClearObject(&a); rsIsObject(a); })": 0,
    }
    instance = load_query_script(load_script, "rs_allocation cube, map, unset; int *bound;", queries)
    instance.cube, instance.map = (
        Allocation.zeros((2, 3, 4), "int"),
        Allocation.zeros((8, 8), "int", mipmaps=True, faces=True),
    )
    instance.bound = np.zeros(9, np.int32)
    check_queries(instance, queries)


def test_element_and_sampler_queries_return_expected_values(load_script):
    queries = {
        "rsElementGetDataKind(rsAllocationGetElement(image)) == RS_KIND_PIXEL_RGB": 1,
        "rsElementGetDataType(rsAllocationGetElement(image)) == RS_TYPE_UNSIGNED_5_6_5": 1,
        "rsElementGetBytesSize(e)": 32,
        "rsElementGetSubElementCount(e)": 2,
        "rsElementGetSubElementArraySize(e, 0)": 3,
        "rsElementGetSubElementOffsetBytes(e, 1)": 16,
        "rsElementGetSubElementNameLength(e, 1)": len("position") + 1,
        "rsElementGetVectorSize(rsElementGetSubElement(e, 1))": 3,
        "rsIsObject(rsElementGetSubElement(e, 2))": 0,
        "({ char name[4]; rsElementGetSubElementName(e, 1, name, 4) + 1000 * name[2] + name[3]; })": 3
        + 1000 * ord("s"),
        "rsSamplerGetMinification(sampler) == RS_SAMPLER_LINEAR_MIP_NEAREST": 1,
        "rsSamplerGetMagnification(sampler) == RS_SAMPLER_LINEAR": 1,
        "rsSamplerGetWrapS(sampler) == RS_SAMPLER_WRAP": 1,
        "rsSamplerGetWrapT(sampler) == RS_SAMPLER_MIRRORED_REPEAT": 1,
        "rsSamplerGetAnisotropy(sampler)": 8,
        "rsSamplerGetWrapS((rs_sampler){0}) == RS_SAMPLER_INVALID": 1,
    }
    declarations = """struct Item { short tags[3]; float3 position; } item; rs_element e; rs_allocation image;
    rs_sampler sampler;"""
    instance = load_query_script(load_script, declarations, queries)
    instance.e, instance.image = rsfront.Element(instance.Item), Allocation.zeros(1, "rgb_565")
    instance.sampler = Sampler("linear_mip_nearest", "linear", "wrap", "mirrored_repeat", 8)
    check_queries(instance, queries)


def test_context_reports_full_launch_dimensions(load_script):
    absent = [f"{kind}Array{n}" for kind in ("", "Dim") for n in range(4)] + [
        "DimLod",
        "Lod",
        "DimHasFaces",
        "Face",
    ]
    instance = load_query_script(
        load_script, "", [f"rsGet{name}(context)" for name in ["DimX", "DimY", "DimZ", *absent]]
    )
    same(instance.query(shape=(2, 3, 20), y=(1, 2), x=(0, 15))[0, 1, :15], [20, 3, 2] + [0] * 12)
    same(instance.query(shape=3), [3, 0, 0])


def test_clocks_match_host_time(load_script):
    instance = load_script(
        """long now, stored, millis, nanos; float first, second; int fields[9];
        void query(void) {
            now = rsTime(&stored); millis = rsUptimeMillis(); nanos = rsUptimeNanos();
            first = rsGetDt(); second = rsGetDt();
        }
        void split(long seconds) { rsLocaltime((rs_tm *)fields, &seconds); }
        long RS_KERNEL stamp(int x) { return rsUptimeNanos(); }"""
    )
    before = time.time(), time.monotonic_ns()
    instance.query()
    assert int(before[0]) <= instance.now == instance.stored <= time.time()
    assert before[1] // 10**6 <= instance.millis <= instance.nanos // 10**6 <= time.monotonic_ns() // 10**6
    assert instance.first == 0 < instance.second <= (time.monotonic_ns() - before[1]) / 1e9
    assert (np.diff([instance.nanos, *instance.stamp(shape=5)]) >= 0).all()
    # The last day of a leap year, a Tuesday.
    instance.split(int(time.mktime((2024, 12, 31, 13, 14, 15, 0, 0, -1))))
    same(instance.fields[:8], [15, 14, 13, 31, 11, 124, 2, 365])
    with pytest.raises(rsfront.KernelError, match="out of range"):
        instance.split(2**62)


RANDOM = """#pragma version(1)
float4 RS_KERNEL draw(int x) { return (float4){rsRand(1.0f), rsRand(-3.0f, 5.0f), rsRand(8), rsRand(-3, 5)}; }
"""


def test_random_numbers_are_uniform_independent_and_device_invariant(device, tmp_path):
    (tmp_path / "random.rs").write_text(RANDOM)
    instance, cpu_instance = (
        rsfront.load(tmp_path / "random.rs", device_name, seed=1) for device_name in (device, "cpu")
    )
    first, second = instance.draw(shape=(100, 200)), instance.draw(shape=(100, 200))
    same(first, cpu_instance.draw(shape=(100, 200)))
    bins = np.floor((first.reshape(-1, 4) + np.array([0, 3, 0, 3])) * [8, 1, 1, 1]).astype(int)
    for column in bins.T:
        np.testing.assert_allclose(np.bincount(column), [2500] * 8, atol=5 * 47)  # five standard deviations
    series = [*bins.T, second[..., 0].ravel(), *(np.roll(bins[:, 0], step) for step in (1, 200))]
    np.testing.assert_allclose(np.corrcoef(series), np.eye(7), atol=5 / 20000**0.5)
