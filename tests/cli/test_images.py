"""`rsfront run` keeps an image's data, or fails before it writes anything."""

import os
import struct
import zlib
from pathlib import Path

import imagecodecs
import numpy as np
import pytest
import tifffile
from cli.terminal import PRAGMAS, write_file
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image, ImageCms, ImageOps

from rsfront.cli.images.decoding import read_file

TYPES = [
    base + lanes for base in ("uchar", "ushort", "short", "int", "float") for lanes in ("", "2", "3", "4")
]
SCRIPT = (
    PRAGMAS
    + "".join(
        f"{name} RS_KERNEL copy_{name}({name} in) {{ return in; }}\n" for name in [*TYPES, "half", "double"]
    )
    + """
rs_allocation layer;
float gain = 1;
uchar3 RS_KERNEL invert(uchar3 in) { return (uchar)255 - in; }
uchar4 RS_KERNEL clear(uchar4 in) { in.a = 0; return in; }
uchar4 RS_KERNEL key(uchar3 in) { return (uchar4){in.r, in.g, in.b, 7}; }
float4 RS_KERNEL amplify(float4 in) { in.rgb *= gain; return in; }
float RS_KERNEL second(float first, float other) { return other; }
uchar3 RS_KERNEL fetch(int x, int y) { return rsGetElementAt_uchar3(layer, x, y); }
"""
)
RANDOM = np.random.default_rng(0)
RGBA8 = RANDOM.integers(0, 256, (6, 9, 4), np.uint8)
RGBA8[0, 0, 3] = 0
RGB8 = RGBA8[..., :3]
RGBA16 = RANDOM.integers(0, 65536, (6, 9, 4), np.uint16)
FLOATS = RANDOM.uniform(-5, 1000, (6, 9, 4)).astype(np.float32)
SRGB_PROFILE = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
ADOBE_PROFILE = imagecodecs.cms_profile("adobergb")


@pytest.fixture(scope="module")
def script_path(tmp_path_factory):
    return write_file(tmp_path_factory.mktemp("images") / "s.rs", SCRIPT)


@pytest.fixture
def run_kernel(rsfront, script_path, monkeypatch):
    monkeypatch.setenv("RSFRONT_DEVICE", "cpu")
    return lambda command: rsfront("run", script_path, *command.split())


def select_channels(pixels, count):
    return pixels[..., 0] if count == 1 else pixels[..., :count]


def get_kernel_name(base, count):
    return f"copy_{base}{count if count > 1 else ''}"


def write_png(name, size, bit_depth, color_type, rows, **chunks):
    header = struct.pack(">IIBBBBB", *size, bit_depth, color_type, 0, 0, 0)
    pixels = zlib.compress(b"".join(b"\0" + row for row in rows))
    parts = [key.encode() + body for key, body in dict(IHDR=header, **chunks, IDAT=pixels, IEND=b"").items()]
    framed = (struct.pack(f">I{len(part)}sI", len(part) - 4, part, zlib.crc32(part)) for part in parts)
    write_file(name, b"\x89PNG\r\n\x1a\n" + b"".join(framed))


def write_png16(name, pixels, **chunks):
    color_type = {1: 0, 2: 4, 3: 2, 4: 6}[np.atleast_3d(pixels).shape[-1]]
    write_png(
        name, pixels.shape[1::-1], 16, color_type, [row.tobytes() for row in pixels.astype(">u2")], **chunks
    )


def write_tiff(name, pixels, **options):
    """Written by libtiff, where the code under test uses tifffile."""
    count = np.atleast_3d(pixels).shape[-1]
    options = {"photometric": "rgb" if count > 2 else "minisblack", "planarconfig": "contig"} | options
    if count % 2 == 0:
        options.setdefault("extrasample", "unassalpha")
    write_file(name, bytes(imagecodecs.tiff_encode(np.ascontiguousarray(pixels), **options)))


def read_image(name):
    decoders = {".png": "png", ".tif": "tiff", ".jp2": "jpeg2k", ".j2k": "jpeg2k", ".avif": "avif"}
    if codec := decoders.get(Path(name).suffix):
        return getattr(imagecodecs, f"{codec}_decode")(Path(name).read_bytes())
    with Image.open(name) as image:
        return np.asarray(image)


def assert_rejected(run_kernel, command, message):
    names = sorted(os.listdir())
    status, _, err = run_kernel(command)
    assert (status, sorted(os.listdir())) == (1, names)
    assert message in err


@pytest.mark.parametrize("suffix", [".png", ".tif", ".jp2", ".j2k"])
@pytest.mark.parametrize("count", [1, 2, 3, 4])
@pytest.mark.parametrize("kernel", ["copy_ushort4", "copy_float4", "copy_int4"])
def test_16_bit_round_trip(run_kernel, kernel, count, suffix):
    pixels = select_channels(RGBA16, count)
    write_png16("a.png", pixels)
    assert run_kernel(f"{kernel} a.png -o b{suffix}") == (0, "", "")
    assert_array_equal(read_image("b" + suffix), pixels, strict=True)
    assert run_kernel(f"{get_kernel_name('ushort', count)} b{suffix} -o c.npy").status == 0
    assert_array_equal(np.load("c.npy"), pixels, strict=True)


def test_16_bit_color_on_each_device(run_kernel, device):
    write_png16("a.png", RGBA16)
    assert run_kernel(f"amplify a.png -o b.png --set gain=0.25 --device {device}").status == 0
    assert_allclose(read_image("b.png"), RGBA16 * [0.25, 0.25, 0.25, 1], rtol=0, atol=0.51)


def test_16_bit_luma(run_kernel):
    write_png16("a.png", RGBA16[..., :3])
    run_kernel("copy_ushort a.png -o b.png")
    assert_allclose(read_image("b.png"), RGBA16[..., :3] @ [0.299, 0.587, 0.114], rtol=0, atol=0.51)


def test_output_uses_highest_input_bit_depth(run_kernel):
    Image.fromarray(RGBA8[..., 0]).save("a.png")
    write_png16("b.png", RGBA16[..., 0])
    run_kernel("second a.png b.png -o c.png")
    assert_array_equal(read_image("c.png"), RGBA16[..., 0])


@pytest.mark.parametrize(("magic", "count"), [(b"P5", 1), (b"P6", 3)])
def test_16_bit_netpbm(run_kernel, magic, count):
    raster = RGBA16[..., :count].astype(">u2").tobytes()
    write_file("a.ppm", magic + b" # comment\n9 6 65535\n" + raster)
    assert run_kernel("copy_ushort4 a.ppm -o b.ppm").status == 0
    assert Path("b.ppm").read_bytes() == magic + b"\n9 6\n65535\n" + raster


def test_plain_netpbm_is_scaled_by_its_maximum(run_kernel):
    write_file("a.ppm", "P3\r\n1 1\r\n1000\r\n0 200 # comment\r\n1000\r\n")
    run_kernel("copy_ushort3 a.ppm -o b.npy")
    assert np.load("b.npy").tolist() == [[[0, 13107, 65535]]]


@pytest.mark.parametrize(("magic", "count"), [(b"Pf", 1), (b"PF", 3)])
def test_pfm_keeps_its_range(run_kernel, magic, count):
    pixels = FLOATS[..., :count]
    write_file("a.pfm", magic + b"\n9 6\n1.0\n" + pixels[::-1].astype(">f4").tobytes())
    assert (
        run_kernel("copy_float4 a.pfm -o b.pfm").status
        == run_kernel("copy_float4 a.pfm -o b.tif").status
        == 0
    )
    assert Path("b.pfm").read_bytes() == magic + b"\n9 6\n-1.0\n" + pixels[::-1].astype("<f4").tobytes()
    assert_array_equal(read_image("b.tif"), select_channels(FLOATS, count), strict=True)


@pytest.mark.parametrize("count", [1, 2, 3, 4])
@pytest.mark.parametrize(
    ("base", "pixels"),
    [
        ("float", np.where(FLOATS > 900, np.nan, FLOATS)),
        ("short", RGBA16.view(np.int16)),
        ("int", RGBA16.view(np.int16)),
        ("int", RGBA16.astype(np.int32) * -9999),
        ("ushort", RGBA16),
        ("uchar", RGBA8),
    ],
)
def test_tiff_sample_types(run_kernel, base, pixels, count):
    pixels = select_channels(pixels, count)
    write_tiff("a.tif", pixels, compression="lzw")
    assert run_kernel(f"{get_kernel_name(base, count)} a.tif -o b.tif") == (0, "", "")
    assert_array_equal(read_image("b.tif"), pixels, strict=True)


def test_tiff_layouts(run_kernel):
    rgb, gray = RGBA16[..., :3], RGBA16[..., 0]
    tifffile.imwrite(
        "planar.tif", np.moveaxis(rgb, -1, 0), photometric="rgb", planarconfig="separate", byteorder=">"
    )
    tifffile.imwrite("inverted.tif", 65535 - gray, photometric="miniswhite")
    colormap = RANDOM.integers(0, 65536, (3, 256), np.uint16)
    tifffile.imwrite("palette.tif", RGBA8[..., 0], colormap=colormap)
    write_tiff("premultiplied.tif", np.uint16([[[100, 200, 300, 13107]]]), extrasample="assocalpha")
    with tifffile.TiffWriter("thumbnail.tif") as writer:
        writer.write(rgb, metadata=None)
        writer.write(RGB8[:2], subfiletype=1, metadata=None)
    Image.fromarray(gray > 30000).save("bilevel.tif", compression="group4")
    for name, expected in {
        "planar": rgb,
        "inverted": gray,
        "palette": colormap.T[RGBA8[..., 0]],
        "premultiplied": [[[500, 1000, 1500, 13107]]],
        "thumbnail": rgb,
        "bilevel": (gray > 30000) * 65535,
    }.items():
        assert run_kernel(f"copy_ushort4 {name}.tif -o b.png") == (0, "", "")
        assert_array_equal(read_image("b.png"), expected, name)


@pytest.mark.parametrize("suffix", [".tif", ".jpg"])
def test_cmyk_becomes_rgb(run_kernel, suffix):
    Image.new("CMYK", (8, 8), (255, 0, 0, 0)).save("a" + suffix)
    assert run_kernel(f"copy_uchar4 a{suffix} -o b.png").status == 0
    assert read_image("b.png")[0, 0].tolist() == [0, 255, 255]


@pytest.mark.parametrize("bit_depth", [8, 10, 12])
def test_lossless_avif(run_kernel, bit_depth):
    pixels = RGBA8 if bit_depth == 8 else RGBA16 >> (16 - bit_depth)
    write_file(
        "a.avif",
        bytes(imagecodecs.avif_encode(pixels, 100, bitspersample=bit_depth, primaries=9, transfer=16)),
    )
    assert (
        run_kernel("copy_float4 a.avif -o b.avif").status
        == run_kernel("copy_float4 a.avif -o b.png").status
        == 0
    )
    assert_array_equal(read_image("b.avif"), pixels, strict=True)
    assert imagecodecs.avif_info(Path("b.avif").read_bytes())["transfer"] == 16
    assert imagecodecs.png_info(Path("b.png").read_bytes())["transfer"] == 16


@pytest.mark.parametrize("input_suffix", [".png", ".webp"])
@pytest.mark.parametrize("suffix", [".webp", ".avif", ".jp2", ".tga", ".qoi"])
def test_lossless_input_produces_lossless_output(run_kernel, input_suffix, suffix):
    Image.fromarray(RGBA8).save("a" + input_suffix, lossless=True, exact=True)
    assert run_kernel(f"copy_uchar4 a{input_suffix} -o b{suffix}") == (0, "", "")
    assert_array_equal(read_image("b" + suffix), RGBA8)


@pytest.mark.parametrize("suffix", [".jpg", ".webp", ".avif"])
def test_lossy_input_produces_lossy_webp(run_kernel, suffix):
    Image.fromarray(RGB8).save("a" + suffix, icc_profile=SRGB_PROFILE)
    run_kernel(f"copy_uchar4 a{suffix} -o b.webp")
    assert b"VP8 " in Path("b.webp").read_bytes()


def test_gif_keeps_up_to_256_colors(run_kernel):
    pixels = np.full((16, 16, 4), 255, np.uint8)
    pixels[..., 0], pixels[..., 1] = np.indices((16, 16))
    pixels[3, 3, 3] = 0
    Image.fromarray(pixels).save("a.png")
    assert run_kernel("copy_uchar4 a.png -o b.gif").status == 0
    with Image.open("b.gif") as image:
        assert_array_equal(image.convert("RGBA"), pixels)


def test_alpha_bypasses_a_kernel_with_no_alpha_lane(run_kernel, device):
    Image.fromarray(RGBA8).save("a.png")
    assert run_kernel(f"invert a.png -o b.png --device {device}") == (0, "", "")
    assert_array_equal(read_image("b.png"), np.dstack([255 - RGB8, RGBA8[..., 3]]))
    write_png16("c.png", RGBA16[..., :2])
    assert run_kernel(f"copy_float c.png -o d.png --device {device}").status == 0
    assert_array_equal(read_image("d.png"), RGBA16[..., :2])


@pytest.mark.parametrize(
    ("bit_depth", "color_type", "row", "transparent", "expected"),
    [
        (2, 0, b"\x60", [1], [[21845, 0], [43690, 65535]]),
        (8, 0, b"\1\2", [1], [[257, 0], [514, 65535]]),
        (16, 0, b"\0\1\0\2", [1], [[1, 0], [2, 65535]]),
        (8, 2, b"\1\2\3\1\2\4", [1, 2, 3], [[257, 514, 771, 0], [257, 514, 1028, 65535]]),
        (16, 2, struct.pack(">6H", 1, 2, 3, 1, 2, 4), [1, 2, 3], [[1, 2, 3, 0], [1, 2, 4, 65535]]),
    ],
)
def test_png_transparent_color(run_kernel, bit_depth, color_type, row, transparent, expected):
    write_png("a.png", (2, 1), bit_depth, color_type, [row], tRNS=np.array(transparent, ">u2").tobytes())
    run_kernel("copy_ushort4 a.png -o b.png")
    assert read_image("b.png").tolist() == [expected]


@pytest.mark.parametrize("orientation", range(1, 9))
def test_exif_orientation_is_applied(run_kernel, orientation):
    exif = Image.Exif()
    exif[0x0112] = orientation
    Image.fromarray(RGB8).save("a.png", exif=exif)
    with Image.open("a.png") as image:
        expected = np.asarray(ImageOps.exif_transpose(image))
    deep = RGB8.astype(np.uint16) * 257
    write_png16("b.png", deep, eXIf=exif.tobytes()[6:])
    tifffile.imwrite("c.tif", deep, extratags=[(0x0112, "H", 1, orientation)])
    Image.fromarray(RGB8).convert("CMYK").save("d.tif", exif=exif)
    Image.fromarray(RGB8).save("e.webp", exif=exif, lossless=True)
    for name in "a.png", "b.png", "c.tif", "d.tif", "e.webp":
        assert run_kernel(f"copy_uchar3 {name} -o out.npy").status == 0
        assert_array_equal(np.load("out.npy"), expected, name)


@pytest.mark.parametrize("kernel", ["copy_uchar4", "copy_ushort4"])
@pytest.mark.parametrize("suffix", [".png", ".jpg", ".webp", ".tif", ".avif", ".jp2"])
def test_metadata_is_kept(run_kernel, kernel, suffix):
    exif = Image.Exif()
    exif[0x0110] = "Camera"
    Image.fromarray(RGB8).save("a.jpg", exif=exif, icc_profile=ADOBE_PROFILE, dpi=(300, 300))
    assert run_kernel(f"{kernel} a.jpg -o b{suffix}").status == 0
    assert read_file(Path("b" + suffix)).icc_profile == ADOBE_PROFILE
    with Image.open("b" + suffix) as image:
        assert 0x0110 not in image.getexif()
        if suffix in (".png", ".jpg", ".tif"):
            assert_allclose(np.float64(image.info["dpi"]), 300, atol=0.01)


@pytest.mark.parametrize("kernel", ["copy_uchar4", "copy_ushort4"])
@pytest.mark.parametrize("name", ["a.png", "a.jpg", "a.webp"])
def test_exif_is_kept_when_output_replaces_input(run_kernel, kernel, name):
    exif = Image.Exif()
    exif[0x0110] = "Camera"
    Image.fromarray(RGB8).save(name, exif=exif)
    assert run_kernel(f"{kernel} {name} -o {name}").status == 0
    with Image.open(name) as image:
        assert image.getexif()[0x0110] == "Camera"


def test_png_gamma_is_kept(run_kernel):
    write_png16("a.png", RGBA16, gAMA=struct.pack(">I", 100000))
    run_kernel("copy_ushort4 a.png -o b.png")
    with Image.open("b.png") as image:
        assert image.info["gamma"] == 1


def test_tiff_keeps_a_result_above_full_scale(run_kernel):
    Image.fromarray(RGB8).save("a.png")
    run_kernel("amplify a.png -o b.tif --set gain=4")
    assert_allclose(read_image("b.tif"), RGB8 / 255 * 4, rtol=1e-6)
    run_kernel("amplify a.png -o b.tif")
    assert_array_equal(read_image("b.tif"), RGB8, strict=True)


@pytest.fixture
def sample_files(run_kernel):
    Image.fromarray(RGBA8).save("rgba.png")
    Image.fromarray(RGB8).save("rgb.png", icc_profile=SRGB_PROFILE)
    Image.fromarray(RGB8).save("adobe.png", icc_profile=ADOBE_PROFILE)
    Image.fromarray(np.random.default_rng(1).integers(0, 256, (20, 30, 3), np.uint8)).save("noise.png")
    write_png16("deep.png", RGBA16[..., :3])
    write_tiff("float.tif", FLOATS[..., 0])
    write_tiff("unit.tif", np.abs(FLOATS[..., 0]) / 1000)
    write_tiff("double.tif", FLOATS[..., 0] / np.float64(3))
    write_tiff("signed.tif", RGBA16.view(np.int16)[..., 0])
    np.save("float.npy", FLOATS[..., 0])
    np.save("deep.npy", RGBA16[..., 0])


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("copy_uchar4 deep.png -o b.png", "`in`, given deep.png, has type uchar4, which cannot represent"),
        ("copy_half deep.png -o b.png", "cannot represent the image's uint16 values"),
        ("copy_uchar float.tif -o b.tif", "cannot represent the image's float32 values"),
        ("copy_float double.tif -o b.tif", "cannot represent the image's float64 values"),
        ("copy_ushort signed.tif -o b.tif", "cannot represent the image's int16 values"),
        ("copy_double double.tif -o b.pfm", "do not fit in float32"),
        ("copy_short signed.tif -o b.png", "do not fit in uint8"),
        ("copy_ushort4 deep.png -o b.jpg", "do not fit in uint8"),
        ("copy_float4 deep.png -o b.webp", "do not fit in uint8"),
        ("copy_float4 deep.png -o b.avif", "do not fit in uint8"),
        ("copy_ushort deep.npy -o b.jpg", "do not fit in uint8"),
        ("copy_float float.tif -o b.png", "clamp them to 0..1"),
        ("copy_float unit.tif -o b.png", "do not fit in uint16"),
        ("copy_float float.npy -o b.png", "clamp them to 0..1"),
        ("amplify rgb.png -o b.png --set gain=2", "clamp them to 0..1"),
        ("amplify rgb.png -o b.png --set gain=nan", "values that include NaN"),
        ("clear rgb.png -o b.jpg", "JPEG cannot store the result's transparency"),
        ("invert rgba.png -o b.bmp", "BMP cannot store the result's transparency"),
        ("copy_float4 rgba.png -o b.pfm", "PFM cannot store the result's transparency"),
        ("invert rgba.png -o b.npy", "no lane for the image's alpha"),
        ("key rgba.png -o b.png", "would replace the image's"),
        ("second rgb.png rgba.png -o b.png", "`other`, given rgba.png, has type float, which has no lane"),
        (
            "fetch --set layer=rgba.png -o b.png",
            "`layer`, set to rgba.png, has type uchar3, which has no lane",
        ),
        ("fetch rgba.png -o b.png", "no lane for the image's alpha"),
        ("fetch --set layer=deep.png -o b.png", "cannot represent"),
        ("copy_uchar4 adobe.png -o b.bmp", "BMP cannot store the image's colour space"),
        ("copy_uchar4 noise.png -o b.gif", "GIF cannot store all of the result's colours"),
        ("copy_uchar4 rgba.png -o b.gif", "GIF cannot store all of the result's colours"),
        ("copy_uchar4 noise.png -o b.ico", "ICO would resize the result"),
    ],
)
def test_data_loss_needs_allow_loss(run_kernel, sample_files, command, message):
    assert_rejected(run_kernel, command, message)
    assert run_kernel(command + " --allow-loss") == (0, "", "")


def test_allow_loss_rounds_and_saturates(run_kernel):
    np.save("a.npy", np.float32([[-1, 0.2, 2, np.nan, np.inf]]))
    run_kernel("copy_float a.npy -o b.png --allow-loss")
    assert read_image("b.png").tolist() == [[0, 51, 255, 0, 255]]
    write_png16("c.png", RGBA16)
    run_kernel("copy_uchar4 c.png -o d.png --allow-loss")
    assert_array_equal(read_image("d.png"), np.rint(RGBA16 / 257))


def test_unsupported_files_are_rejected(run_kernel):
    frames = [Image.fromarray(RGB8), Image.fromarray(255 - RGB8)]
    for suffix in ".png", ".tif", ".webp", ".avif":
        frames[0].save("frames" + suffix, save_all=True, append_images=frames[1:])
        assert_rejected(run_kernel, f"copy_uchar4 frames{suffix} -o b.png", "several frames")
    write_file("frames.pgm", b"P5 1 1 255\n\0" * 2)
    tifffile.imwrite("stack.tif", np.zeros((5, 6, 7), np.uint16), imagej=True, truncate=True)
    write_file("empty.ppm", b"P6 0 0 255\n")
    write_file("truncated.ppm", b"P6 2 2 65535\n" + bytes(23))
    tifffile.imwrite("cmyk.tif", RGBA16, photometric="separated")
    tifffile.imwrite(
        "bands.tif", np.zeros((6, 9, 7), np.uint8), photometric="minisblack", planarconfig="contig"
    )
    frames[0].save("deep.sgi", bpc=2)
    for name, message in {
        "frames.pgm": "several frames",
        "stack.tif": "several frames",
        "empty.ppm": "is empty",
        "truncated.ppm": "truncated",
        "cmyk.tif": "16-bit SEPARATED is not supported",
        "bands.tif": "7 channels",
        "deep.sgi": "16 bits a channel",
    }.items():
        assert_rejected(run_kernel, f"copy_ushort4 {name} -o b.png", message)


def test_a_200_megapixel_image_is_read(run_kernel):
    width, height = 16320, 12240
    write_png("a.png", (width, height), 1, 0, [b"\xff" * (width // 8)] * height)
    assert run_kernel("copy_uchar a.png -o b.pgm") == (0, "", "")
    assert Path("b.pgm").stat().st_size == len(f"P5 {width} {height} 255 ") + width * height
    Path("b.pgm").unlink()


@pytest.mark.parametrize("side", [23171, 100000])
def test_the_pixel_limit_is_checked_in_the_header(run_kernel, side):
    write_png("a.png", (side, side), 16, 2, [])
    write_file("a.ppm", f"P6 {side} {side} 255\n")
    tifffile.imwrite("a.tif", RGBA16)
    with tifffile.TiffFile("a.tif", mode="r+") as file:
        for tag in "ImageWidth", "ImageLength":
            file.pages.first.tags[tag].overwrite(side)
    for name in "a.png", "a.ppm", "a.tif":
        assert_rejected(
            run_kernel, f"copy_ushort4 {name} -o b.png", "exceeds the limit of 536,870,912 pixels"
        )


@pytest.mark.parametrize("suffix", [".qoi", ".sgi"])
def test_gray_input_is_written_as_color_if_the_format_has_no_gray(run_kernel, suffix):
    Image.fromarray(RGBA8[..., 2:]).save("gray.png")
    run_kernel(f"copy_uchar4 gray.png -o out{suffix}")
    with Image.open(f"out{suffix}") as image:
        assert_array_equal(image, RGBA8[..., [2, 2, 2, 3]])
