"""`load` compiles the headers that are on disk now, in RenderScript and in CUDA C++."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import rsfront

KERNELS = {
    "rs": "#pragma version(1)\n{}\nint RS_KERNEL get_value(int x) {{ return V; }}\n",
    "cu": "{}\nRS_KERNEL int get_value(int x) {{ return V; }}\n",
}
STRINGIFY = "#define STRINGIFY(x) #x\n"


def write_file(name, text):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_text(text)


@pytest.fixture(params=[("rs", "cpu"), ("rs", "cuda"), ("cu", "cuda")], ids="-".join)
def get_value(request, tmp_path, monkeypatch):
    """Loads a kernel after `directives`, and returns the value of the macro V."""
    suffix, device = request.param
    if device == "cuda":
        request.getfixturevalue("cuda")
    monkeypatch.chdir(tmp_path)

    def get_value(directives, **options):
        write_file(f"main.{suffix}", KERNELS[suffix].format(directives))
        result = rsfront.load(f"main.{suffix}", device, **options).get_value(shape=1).item()
        if suffix == "rs":  # another `bounds` compiles the embedded files again
            assert rsfront.load("main.rs", device, bounds="clamp", **options).get_value(shape=1) == result
        return result

    return get_value


@pytest.mark.parametrize(
    ("macros", "condition", "header"),
    [
        ("", '__has_include("sub/fast.h")', "sub/fast.h"),
        ("", "__has_include(<sub/fast.h>)", "inc/sub/fast.h"),
        ("", '__has_inc\\\nlude("fast.h")', "fast.h"),
        ('#define NAME "fast.h"\n', "__has_include(NAME)", "fast.h"),
        ("#define HAS(x) __has_include(x)\n", 'HAS("fast.h")', "inc/fast.h"),
        (STRINGIFY, "__has_include(STRINGIFY(fast.h))", "fast.h"),
    ],
)
def test_has_include_tracks_a_header_that_is_never_read(get_value, macros, condition, header):
    directives = f"{macros}#if {condition}\n#define V 2\n#else\n#define V 1\n#endif"
    assert get_value(directives, include_dirs=["inc"]) == 1
    write_file(header, "")
    assert get_value(directives, include_dirs=["inc"]) == 2
    Path(header).unlink()
    assert get_value(directives, include_dirs=["inc"]) == 1


@pytest.mark.parametrize(
    "directives",
    [
        '#include "lib/c.h"',
        "#include \\\n /* comment */ <lib/c.h>",
        '#include "outer.h"',
        '%:include "lib/c.h"',
        '#inc\\\nlude "lib/c.h"',
        "#inc\\\nlude <lib/c.h>",
        "#define STRINGIFY(x) %:x\n#include STRINGIFY(lib/c.h)",
        "#include HEADER",
        STRINGIFY + "#include STRINGIFY(lib/c.h)",
        "#define DIRECTORY lib\n#define NAME <DIRECTORY/c.h>\n#include NAME",
    ],
)
def test_new_header_shadows_the_old_one(get_value, directives):
    options = {"include_dirs": ["local", "vendor"], "defines": {"HEADER": '"lib/c.h"'}}
    write_file("vendor/lib/c.h", "#define V 1\n")
    write_file("vendor/outer.h", "#include <lib/c.h>\n")
    Path("local/lib").mkdir(parents=True)
    assert get_value(directives, **options) == 1
    write_file("local/lib/c.h", "#define V 2\n")
    assert get_value(directives, **options) == 2


@pytest.mark.parametrize(("link", "target"), [("c.h", "{}/c.h"), ("current", "{}")])
def test_retargeted_symbolic_link_is_recompiled(get_value, link, target):
    for value in 1, 2:
        write_file(f"v{value}/c.h", f"#define V {value}\n")
    for value in 1, 2:
        Path(link).unlink(missing_ok=True)
        Path(link).symlink_to(target.format(f"v{value}"))
        assert get_value('#include "c.h"', include_dirs=["current"]) == value


def test_new_core_header_is_read(load_script, tmp_path):
    source = "#ifndef V\n#define V 1\n#endif\nint RS_KERNEL get_value(int x) { return V; }"
    assert load_script(source, include_dirs=[tmp_path / "inc"]).get_value(shape=1) == np.int32(1)
    write_file(tmp_path / "inc/rs_core.rsh", "#define V 2\n")
    assert load_script(source, include_dirs=[tmp_path / "inc"]).get_value(shape=1) == np.int32(2)


def test_warm_load_does_not_import_the_frontend(tmp_path):
    write_file(tmp_path / "pyproject.toml", "[tool.rsfront]\ndefines = ['HEADER=\"c.h\"']\n")
    write_file(tmp_path / "c.h", '#if !__has_include("absent.h")\n#define V 1\n#endif\n')
    write_file(tmp_path / "main.rs", KERNELS["rs"].format("#include HEADER"))
    code = "import sys, rsfront; rsfront.load('main.rs', 'cpu').get_value(shape=1); print(*sys.modules)"
    command = [sys.executable, "-c", code]
    assert b"rsfront.frontend" in subprocess.check_output(command, cwd=tmp_path)
    write_file(tmp_path / "unrelated.txt", "")
    assert b"rsfront.frontend" not in subprocess.check_output(command, cwd=tmp_path)
