import io
import os
import re
import subprocess
import sys
import threading
from pathlib import Path

import numpy as np
import pytest
from cli.terminal import INVALID_SCRIPT, PRAGMAS, write_file
from PIL import Image, ImageCms

from rsfront.cli import batch

SCRIPT = (
    PRAGMAS
    + """
uchar lift;
int width, height;
float2 ends = {0, 1};
bool flip;
const int fixed = 3;
rs_allocation source;
static int added;
void setStep(int by, float2 times) { added = by * times.x * times.y; }
void reset() { added = -1; }

uchar4 RS_KERNEL invert(uchar4 in) { in.rgb = (uchar)255 - in.rgb + lift; return in; }
uchar4 RS_KERNEL redden(uchar4 in) { in.r = 255; return in; }
uchar RS_KERNEL grey(uchar in) { return in; }
ushort RS_KERNEL deep(ushort in) { return 65535 - in; }
float4 RS_KERNEL real(float4 in) { in.rgb = 1 - in.rgb; return in; }
uchar4 RS_KERNEL larger(uchar4 a, uchar4 b) { return max(a, b); }
uchar4 RS_KERNEL mirror(int x, int y) { return rsGetElementAt_uchar4(source, width - 1 - x, y); }
float RS_KERNEL ramp(int x, int y) { return mix(ends.x, ends.y, (flip ? height - 1 - y : y) / 4.0f) + x; }
int RS_KERNEL count(int in) { return in + added + height; }

#pragma rs reduce(total) accumulator(add)
static void add(int *sum, int in) { *sum += in; }
"""
)
RANDOM = np.random.default_rng(0)
RGBA = RANDOM.integers(0, 256, (5, 7, 4), np.uint8)
RGB, GRAY = RGBA[..., :3], RGBA[..., 0]
GRAY16 = RANDOM.integers(0, 65536, (5, 7), np.uint16)


def invert_colors(pixels):
    return np.concatenate([255 - pixels[..., :3], pixels[..., 3:]], -1)


def save_image(name, pixels, **options):
    Path(name).parent.mkdir(exist_ok=True)
    Image.fromarray(pixels).save(name, **options)


def read_image(name):
    with Image.open(name) as image:
        return np.asarray(image)


@pytest.fixture(scope="module")
def script_path(tmp_path_factory):
    return write_file(tmp_path_factory.mktemp("run") / "s.rs", SCRIPT)


@pytest.fixture
def run_kernel(rsfront, script_path, monkeypatch):
    monkeypatch.setenv("RSFRONT_DEVICE", "cpu")
    return lambda *arguments: rsfront("run", script_path, *arguments)


def test_kernel_runs_on_single_image(run_kernel, device):
    save_image("a.png", RGBA)
    assert run_kernel("invert", "a.png", "-o", "b.png", "--set", "lift=3", "--device", device) == (0, "", "")
    np.testing.assert_array_equal(read_image("b.png"), invert_colors(RGBA) + np.uint8([3, 3, 3, 0]))


@pytest.mark.parametrize(
    ("kernel", "pixels", "expected"),
    [
        ("invert", RGB, 255 - RGB),
        ("invert", GRAY, 255 - GRAY),
        ("invert", RGBA[..., 2:], np.dstack([255 - RGBA[..., 2], RGBA[..., 3]])),
        ("invert", GRAY > 128, np.where(GRAY > 128, 0, 255)),
        ("invert", GRAY.astype(np.uint16) * 257, 255 - GRAY),
        ("redden", GRAY, np.dstack([np.full_like(GRAY, 255), GRAY, GRAY])),
        ("grey", RGB, np.rint(RGB @ [0.299, 0.587, 0.114])),
        ("deep", GRAY16, 65535 - GRAY16),
        ("deep", GRAY, 65535 - GRAY.astype(int) * 257),
        ("real", RGBA, invert_colors(RGBA)),
        ("real", GRAY16, 65535 - GRAY16),
        ("count", GRAY, GRAY),
    ],
)
def test_image_is_converted_to_kernel_element_type(run_kernel, kernel, pixels, expected):
    save_image("a.png", pixels)
    assert run_kernel(kernel, "a.png", "-o", "b.png").status == 0
    np.testing.assert_array_equal(read_image("b.png"), expected)


def test_kernel_error_is_reported_without_output(rsfront, device):
    write_file("s.rs", PRAGMAS + "uchar *cells; void RS_KERNEL k(int x) { cells[100 * x] = 1; }")
    save_image("a.png", GRAY)
    status, _, err = rsfront("run", "s.rs", "k", "a.png", "--device", device)
    assert (status, "index 100 is out of range for 'cells'" in err) == (1, True)


def test_palette_transparency_becomes_alpha(run_kernel):
    image = Image.frombytes("P", (3, 1), bytes([0, 1, 2]))
    image.putpalette([10, 20, 30, 40, 50, 60, 70, 80, 90])
    image.save("a.png", transparency=1)
    run_kernel("invert", "a.png", "-o", "b.png")
    assert read_image("b.png").tolist() == [[[245, 235, 225, 255], [215, 205, 195, 0], [185, 175, 165, 255]]]


@pytest.mark.parametrize("suffix", [".png", ".tif"])
def test_orientation_is_applied_and_icc_profile_is_kept(run_kernel, suffix):
    exif, profile = Image.Exif(), ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    exif[0x0112] = 6
    save_image("a" + suffix, RGB, exif=exif, icc_profile=profile)
    for name in "b.jpg", "b.png":
        run_kernel("invert", "a" + suffix, "-o", name)
        with Image.open(name) as image:
            assert (image.size, image.info["icc_profile"]) == ((5, 7), profile)
            assert 0x0112 not in image.getexif()
    np.testing.assert_array_equal(read_image("b.png"), np.rot90(255 - RGB, -1))
    run_kernel("grey", "a" + suffix, "-o", "c.png")
    with Image.open("c.png") as image:
        assert "icc_profile" not in image.info


def test_set_assigns_globals_for_sized_launch(run_kernel):
    arguments = ["--size", "2x3", "--set", "ends=-4,4", "--set", "flip=true", "--set", "height={height}"]
    assert run_kernel("ramp", "-o", "r.npy", *arguments).status == 0
    np.testing.assert_array_equal(np.load("r.npy"), np.float32([[0, 1], [-2, -1], [-4, -3]]), strict=True)
    run_kernel("ramp", "-o", "r.tif", *arguments)
    np.testing.assert_array_equal(read_image("r.tif"), np.load("r.npy"))


def test_calls_run_in_order(run_kernel):
    np.save("a.npy", np.int32([1, 2]))
    run_kernel("count", "a.npy", "-o", "b.npy", "--call", "reset", "--call", "setStep(5, (2, {width}))")
    assert np.load("b.npy").tolist() == [21, 22]


@pytest.mark.parametrize(
    "arguments", [["a.png"], ["a.png", "--set", "source={input}"], ["--set", "source=a.png"]]
)
def test_image_is_bound_to_allocation_global(run_kernel, arguments):
    save_image("a.png", RGB)
    assert run_kernel("mirror", "-o", "b.png", "--set", "width={width}", *arguments).status == 0
    np.testing.assert_array_equal(read_image("b.png"), RGB[:, ::-1])


def test_output_placeholder_saves_scattered_writes(rsfront, device):
    body = "void RS_KERNEL k(uchar in, int x, int y) { rsSetElementAt_uchar(to, table[in], x, 4 - y); }"
    write_file("s.rs", PRAGMAS + "rs_allocation to; uchar *table;" + body)
    save_image("a.png", GRAY)
    np.save("table.npy", np.arange(256, dtype=np.uint8) // 2)
    arguments = ["--set", "to={output}", "--set", "table=table.npy", "-o", "b.png", "--device"]
    assert rsfront("run", "s.rs", "k", "a.png", *arguments, device).status == 0
    np.testing.assert_array_equal(read_image("b.png"), GRAY[::-1] // 2)


def test_a_reduction_prints_its_result(run_kernel):
    save_image("a.png", GRAY)
    np.save("b.npy", np.int32([1, 2, 3]))
    assert run_kernel("total", "a.png", "b.npy") == (0, f"a.png: {GRAY.sum()}\nb.npy: 6\n", "")


def test_batch_continues_after_invalid_files(run_kernel):
    for number in range(8):
        save_image(f"in/{number}.png", RGBA + np.uint8(number))
    write_file("in/2.png", Path("in/2.png").read_bytes()[:60])
    write_file("in/5.png", "text")
    write_file("in/notes.txt", "not a picture")
    np.save("in/9.npy", np.zeros((2, 2, 4)))
    write_file("out/2.png", "older")
    status, _, err = run_kernel("invert", "in", "-o", "out", "--force")
    assert status == 1
    assert re.findall(r"error: .*?(in/\d)", err) == ["in/2", "in/5", "in/9"]
    assert "has dtype float64, but needs uint8" in err
    assert err.endswith("3 of 9 files failed.\n")
    assert sorted(os.listdir("out")) == [f"{number}.png" for number in (0, 1, 2, 3, 4, 6, 7)]
    assert Path("out/2.png").read_text() == "older"
    for number in 0, 1, 3, 4, 6, 7:
        np.testing.assert_array_equal(read_image(f"out/{number}.png"), invert_colors(RGBA + np.uint8(number)))


def test_a_batch_overwrites_only_with_force(run_kernel):
    for name in "abc":
        save_image(f"in/{name}.png", RGBA)
    write_file("out/b.png", "older").chmod(0o600)
    write_file("out/c.png", "older")
    for inputs in "in", "in/b.png":
        status, _, err = run_kernel("invert", inputs, "-o", "out")
        assert (status, "out/b.png already exists" in err, "--force" in err) == (1, True, True)
    assert (sorted(os.listdir("out")), Path("out/b.png").read_text()) == (["b.png", "c.png"], "older")
    assert run_kernel("invert", "in", "-o", "out", "--force") == (0, "", "")
    np.testing.assert_array_equal(read_image("out/b.png"), invert_colors(RGBA))
    assert Path("out/b.png").stat().st_mode & 0o777 == 0o600


def test_force_does_not_permit_colliding_outputs(run_kernel):
    save_image("in/a.png", RGB)
    save_image("in/a.jpg", RGB)
    status, _, err = run_kernel("invert", "in", "-o", "out", "--suffix", "png", "--force")
    assert (status, "would both be written" in err, Path("out").exists()) == (2, True, False)


def test_a_batch_names_each_skipped_file(run_kernel):
    for name in "in/a.png", "in/.b.png", "in/sub/c.png", "layers/a.png", "layers/d.png":
        save_image(name, RGBA)
    write_file("in/e.heic", b"")
    os.mkfifo("in/f.png")
    status, _, err = run_kernel("larger", "in", "layers", "-o", "out")
    assert (status, os.listdir("out")) == (0, ["a.png"])
    assert re.findall("skipped (.*?):", err) == [
        "in/.b.png",
        "in/e.heic",
        "in/f.png",
        "in/sub",
        "layers/d.png",
    ]


def test_output_to_standard_output(script_path, tmp_path):
    save_image(path := tmp_path / "a.png", RGBA)
    arguments = "run", script_path, "invert", path, "-o", "/dev/stdout", "--suffix", ".png", "--device", "cpu"
    result = subprocess.run([sys.executable, "-m", "rsfront", *arguments], capture_output=True, check=True)
    np.testing.assert_array_equal(read_image(io.BytesIO(result.stdout)), invert_colors(RGBA))


def test_batch_shares_file_input_between_launches(run_kernel):
    save_image("in/a.png", RGBA)
    save_image("layer.png", RGBA[::-1])
    assert run_kernel("larger", "layer.png", "in", "-o", "out", "--suffix", "npy").status == 0
    np.testing.assert_array_equal(np.load("out/a.npy"), np.maximum(RGBA, RGBA[::-1]))


def test_input_is_overwritten_only_if_named_as_output(run_kernel):
    save_image("in/a.png", RGBA)
    os.symlink("in", "alias")
    for arguments in ("in", "-o", "in"), ("in", "-o", "alias"), ("in/a.png", "-o", "in"):
        status, _, err = run_kernel("invert", *arguments)
        assert (status, "is an input, and would be overwritten" in err) == (2, True)
    np.testing.assert_array_equal(read_image("in/a.png"), RGBA)
    assert run_kernel("invert", "in/a.png", "-o", "in/a.png").status == 0
    np.testing.assert_array_equal(read_image("in/a.png"), invert_colors(RGBA))


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        ("invret a.png -o b.png", 2, "no kernel `invret`; did you mean `invert`?"),
        ("invert a.png", 2, "with -o"),
        ("invert -o b.png", 2, "takes 1 input, and was given 0"),
        ("larger a.png a.png a.png -o b.png", 2, "takes 2 inputs, and was given 3"),
        ("invert a.png -o b.pnh", 2, "needs a suffix"),
        ("invert a.png in/a.png -o b.png", 2, "needs to be a directory"),
        ("invert a.png in/a.png -o out", 2, "would both be written to out/a.png"),
        ("invert a.png -o b.png --size 3x3", 2, "--size is for a kernel with no input"),
        ("ramp -o b.png", 2, "needs --size"),
        ("ramp -o b.png --size 3by3", 2, "such as 1920x1080"),
        ("invert a.png -o b.png --set lift=256", 2, "lift is 256, but a uchar holds only 0 to 255"),
        ("invert a.png -o b.png --set lift=1.5", 2, "needs an integer"),
        ("invert a.png -o b.png --set lift=exit()", 2, "cannot read lift=exit()"),
        ("invert a.png -o b.png --set lfit=1", 2, "did you mean `lift`?"),
        ("invert a.png -o b.png --set fixed=1", 2, "is const"),
        ("invert a.png -o b.png --set lift", 2, "NAME=VALUE"),
        ("invert a.png -o b.png --call setStep(1)", 2, "does not match setStep(int by, float2 times)"),
        ("invert a.png -o b.png --device gpu", 2, "needs to be 'auto'"),
        ("invert a.png -o b.png --device cuda:99", 1, "99"),
        ("invert gone.png -o b.png", 1, "cannot read gone.png: No such file"),
        ("invert a.png -o b.png --set source=gone.png", 1, "cannot read gone.png"),
        ("invert a.png -o b.jpg", 1, "JPEG cannot store the result's transparency"),
        ("invert film.gif -o b.png", 1, "several frames"),
        ("invert objects.npy -o b.png", 1, "cannot read objects.npy"),
        ("ramp -o b.png --size 2x2x2", 1, "an image needs two axes"),
        ("count a.png -o b.png --set height=1000", 1, "do not fit in uint8"),
        ("mirror a.png -o b.png", 1, "x = -1 is out of range for 'source'"),
    ],
)
def test_invalid_arguments_write_nothing(run_kernel, arguments, status, message):
    save_image("a.png", RGBA)
    save_image("in/a.png", RGBA)
    save_image("film.gif", RGB, save_all=True, append_images=[Image.fromarray(255 - RGB)])
    np.save("objects.npy", np.array([{}]))
    before = sorted(os.listdir())
    result = run_kernel(*arguments.split())
    assert result.status == status
    assert message in result.err
    assert sorted(os.listdir()) == before


def test_compile_error_leaves_output_unchanged(rsfront):
    write_file("s.rs", INVALID_SCRIPT)
    write_file("b.png", "older")
    status, _, err = rsfront("run", "s.rs", "k", "-o", "b.png")
    assert (status, "s.rs:3:7: error" in err, "^" in err) == (1, True, True)
    assert Path("b.png").read_text() == "older"


def test_timings_and_progress_bar_are_printed(run_kernel, monkeypatch):
    save_image("a.png", RGBA)
    save_image("b.png", RGBA)
    arguments = "invert", "a.png", "b.png", "-o", "out", "--time", "--force"
    assert re.fullmatch(
        r"compile [\d.]+ ms, run [\d.]+ ms for 2 launches on cpu \(.*\)\n", run_kernel(*arguments).err
    )
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    monkeypatch.setenv("TERM", "xterm")
    assert re.findall(r"\] (\d)/2", run_kernel(*arguments).err) == ["0", "1", "2"]


def test_decoding_overlaps_computation():
    items = [batch.BatchItem(Path(name), (), None) for name in "ab"]
    computing, decoded, wait_results = threading.Event(), threading.Event(), []

    def decode_item(item):
        if item is items[1] and computing.wait(60):
            decoded.set()

    def compute_item(item, _):
        computing.set()
        wait_results.append(decoded.wait(60))
        return lambda: None

    assert (batch.process_batch(items, decode_item, compute_item), wait_results) == (0, [True, True])
