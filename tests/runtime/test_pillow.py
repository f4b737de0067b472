"""PIL images as inputs and as results."""

import copy
import io
import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image

import rsfront
from rsfront import Allocation, intrinsics

SOURCE = """
rs_allocation picture, grey;
uchar4 *pixels;
uchar4 first;
uchar4 RS_KERNEL identity(uchar4 in) { return in; }
uchar RS_KERNEL copy_byte(uchar in) { return in; }
int RS_KERNEL to_int(bool in) { return in; }
uchar4 RS_KERNEL read_picture(int x, int y) { return rsGetElementAt_uchar4(picture, x, y); }
uchar RS_KERNEL read_grey(int x, int y) { return rsGetElementAt_uchar(grey, x, y); }
uchar4 RS_KERNEL read_pointer(int x) { return pixels[x]; }
void read_first(rs_allocation source) { first = rsGetElementAt_uchar4(source, 0, 0); }
#pragma rs reduce(total_red) accumulator(add_red) combiner(add)
static void add_red(int *sum, uchar4 in) { *sum += in.r; }
static void add(int *sum, const int *other) { *sum += *other; }
"""
SIZE = (4, 2)


def make_image(mode, value, **info):
    image = Image.new(mode, SIZE, value)
    if mode in ("P", "PA"):
        image.putpalette([0, 0, 0, 200, 100, 50])
    image.info.update(info)
    return image


# The expected colours follow from each mode's definition.
@pytest.mark.parametrize(
    ("image", "expected", "tolerance"),
    [
        (make_image("P", 1), [200, 100, 50, 255], 0),
        (make_image("P", 1, transparency=1), [200, 100, 50, 0], 0),
        (make_image("P", 1, transparency=b"\xff\x40"), [200, 100, 50, 64], 0),
        (make_image("PA", (1, 9)), [200, 100, 50, 9], 0),
        (make_image("CMYK", (0, 255, 255, 0)), [255, 0, 0, 255], 0),
        (make_image("YCbCr", (76, 85, 255)), [255, 0, 0, 255], 2),
        (make_image("HSV", (85, 255, 255)), [0, 255, 0, 255], 0),
        (make_image("LAB", (255, 128, 128)), [255, 255, 255, 255], 1),
        (make_image("RGBX", (1, 2, 3, 4)), [1, 2, 3, 255], 0),
        (make_image("RGB", (1, 2, 3)), [1, 2, 3, 255], 0),
        (make_image("RGB", (1, 2, 3), transparency=(1, 2, 3)), [1, 2, 3, 0], 0),
        (make_image("L", 7), [7, 7, 7, 255], 0),
        (make_image("L", 7, transparency=7), [7, 7, 7, 0], 0),
        (make_image("LA", (7, 8)), [7, 7, 7, 8], 0),
        (make_image("1", 1), [255, 255, 255, 255], 0),
    ],
    ids=lambda value: getattr(value, "mode", ""),
)
def test_every_entry_point_reads_colors(instance, image, expected, tolerance):
    instance.picture = instance.pixels = image
    instance.read_first(image)
    copied, assigned = Allocation.zeros((2, 4), "uchar4"), Allocation.zeros((2, 4), "uchar4")
    copied.copy_from(image)
    assigned[...] = image
    results = [
        *(instance.identity(image) for _ in range(4)),  # repeated launches take a cached path
        instance.read_picture(shape=(2, 4)),
        instance.read_pointer(shape=8),
        instance.first,
        Allocation(image, "uchar4"),
        Allocation([image] * 6, "uchar4", faces=True).numpy(face=5),
        copied,
        assigned,
        pickle.loads(pickle.dumps(instance)).read_picture(shape=(2, 4)),
        copy.deepcopy(instance).read_picture(shape=(2, 4)),
    ]
    for result in map(np.asarray, results):
        assert_allclose(result, np.broadcast_to(expected, result.shape), atol=tolerance)
    assert abs(instance.total_red(image) - 8 * expected[0]) <= 8 * tolerance
    assert instance.picture is image


def test_intrinsics_read_colors(device):
    palette = make_image("P", 1)
    assert_array_equal(intrinsics.blur(palette, 1, device=device), np.full((2, 4, 3), (200, 100, 50)))
    assert intrinsics.blend(palette, palette, "src", device=device)[0, 0].tolist() == [200, 100, 50, 255]
    assert intrinsics.histogram(make_image("1", 1), device=device)[255] == 8


def test_fused_function_reads_colors(instance):
    run = rsfront.fuse(lambda image: instance.identity(instance.identity(image)))
    assert run(make_image("PA", (1, 9)))[0, 0].tolist() == [200, 100, 50, 9]
    assert run(make_image("CMYK", (0, 255, 255, 0)))[0, 0].tolist() == [255, 0, 0, 255]
    assert rsfront.fuse(lambda image: instance.total_red(image))(make_image("P", 1)) == 8 * 200


def test_image_beside_dask_array_is_converted(load_script):
    dask_array = pytest.importorskip("dask.array")
    instance = load_script("uchar4 RS_KERNEL add(uchar4 a, uchar4 b) { return a + b; }")
    result = instance.add(dask_array.zeros((2, 4, 4), dtype="u1", chunks=2), make_image("P", 1))
    assert_array_equal(result.compute(), np.full((2, 4, 4), (200, 100, 50, 255)))


def test_bilevel_image_is_bool_or_byte(instance):
    assert_array_equal(instance.to_int(make_image("1", 1)), np.ones((2, 4)))
    assert_array_equal(instance.copy_byte(make_image("1", 1)), np.full((2, 4), 255))


def test_sixteen_bit_images_keep_values_and_transparency():
    big_endian = Image.frombytes("I;16B", (2, 1), b"\x01\x02\x03\x04")
    assert Allocation(big_endian).numpy().tolist() == [[0x102, 0x304]]
    file = io.BytesIO()
    Image.fromarray(np.uint16([[5, 600]])).save(file, "PNG", transparency=600)
    assert Allocation(Image.open(file)).numpy().tolist() == [[[5, 65535], [600, 0]]]


@pytest.mark.parametrize("mode", ["RGBa", "La"])
def test_premultiplied_image_names_both_conversions(instance, mode):
    with pytest.raises(
        TypeError, match=rf"argument 'in'.*premultiplied.*convert\('{mode.upper()}'\).*asarray"
    ):
        instance.identity(Image.new(mode, SIZE))


def test_channels_are_not_mistaken_for_cells(instance):
    with pytest.raises(
        TypeError, match=r"argument 'in' is a PIL image of mode P.*convert\('L'\).*raw values"
    ):
        instance.copy_byte(make_image("P", 1))
    with pytest.raises(TypeError, match=r"grey is a PIL image of mode RGB.*convert\('L'\)"):
        instance.grey = make_image("RGB", 0)
    with pytest.raises(TypeError, match="mode RGB"):
        Allocation(make_image("RGB", 0), "l_8")
    assert_array_equal(instance.copy_byte(make_image("RGB", (1, 2, 3))), np.full((2, 4, 3), (1, 2, 3)))


def test_converted_image_is_not_an_output(instance):
    with pytest.raises(ValueError, match="out is read-only"):
        instance.identity(make_image("P", 1), out=make_image("P", 0))


def test_image_is_assigned_to_selected_channels():
    allocation = Allocation.zeros((2, 4), "uchar4")
    allocation[..., :3], allocation[..., 3] = make_image("P", 1), make_image("L", 9)
    assert_array_equal(allocation, np.full((2, 4, 4), (200, 100, 50, 9)))


@pytest.mark.parametrize(
    ("element", "value", "expected"),
    [
        ("rgb_565", 0xF800, (255, 0, 0)),
        ("rgb_565", 0x07E0, (0, 255, 0)),
        ("rgb_565", 0x0410, (0, 130, 132)),
        ("rgba_5551", 0xF801, (255, 0, 0, 255)),
        ("rgba_5551", 0x003E, (0, 0, 255, 0)),
        ("rgba_4444", 0x1234, (0x11, 0x22, 0x33, 0x44)),
        ("a_8", 9, (0, 9)),
        ("l_8", 9, 9),
        ("depth_16", 40_000, 40_000),
        ("char", -1, -1),
    ],
)
def test_image_decodes_the_element(element, value, expected):
    assert Allocation([[value]], element).image().getpixel((0, 0)) == expected


def test_alpha_format_round_trips():
    assert Allocation(Allocation([[9]], "a_8").image(), "a_8").numpy().tolist() == [[9]]


def test_notebook_shows_packed_pixels():
    png = Allocation([[0xF800]], "rgb_565")._repr_png_()
    assert Image.open(io.BytesIO(png)).getpixel((0, 0)) == (255, 0, 0)


def test_image_rejects_what_it_cannot_represent():
    with pytest.raises(TypeError, match="yuv_to_rgb"):
        Allocation.yuv(bytes(6), (2, 2)).image()
    for value, element in (2**31, "uint"), (1e300, "double"):
        with pytest.raises(ValueError, match="does not fit"):
            Allocation([[value]], element).image()
