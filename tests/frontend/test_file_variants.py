"""A file's line endings, byte order mark and name do not change its meaning."""

import codecs
import json
import runpy
from pathlib import Path

import numpy as np
import pytest

import rsfront
from rsfront.cli.main import main

HEADER = """#pragma once
// A comment before a directive.
#define SCALE(v) \\
    (3 * (v))
#if __has_include("absent.h")
#define OFFSET 1
#elif !__has_include("absent.h")
#define OFFSET 7
#endif
"""
SOURCES = {
    "rs": """#pragma \\
    version(1)
#include "scale.h"
// Unrelated.

// Scales a cell.
// Second line.
int RS_KERNEL scale(int in) { return SCALE(in) + OFFSET; }
""",
    "cu": """#include "scale.h"
int main() { return 0; } // host code
#pragma rsfront \\
    block_size(scale, 64)
// Unrelated.

// Scales a cell.
// Second line.
RS_KERNEL int scale(int in) { return SCALE(in) + OFFSET; }
""",
}
ENCODERS = {
    "cr": lambda text: text.replace("\n", "\r").encode(),
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "bom": lambda text: codecs.BOM_UTF8 + text.encode(),
    "latin-1": lambda text: text.replace("Unrelated", "Café").replace("A comment", "Ça").encode("latin-1"),
    "no-final-newline": lambda text: text.rstrip().encode(),
    "trailing-spaces": lambda text: text.replace("\n", "  \n").encode(),
}
NAMES = ['a"b', '"""', "a\\", "a\\N", "a\nb", "a\rb", "it's é😀", "caf\udce9", "a>b??", "whole"]


@pytest.fixture(params=[("rs", "cpu"), ("rs", "cuda"), ("cu", "cuda")], ids="-".join)
def suffix(request, tmp_path, monkeypatch):
    suffix, device = request.param
    if device == "cuda":
        request.getfixturevalue("cuda")
    monkeypatch.setenv("RSFRONT_DEVICE", device)
    monkeypatch.chdir(tmp_path)
    return suffix


def assert_scales(script):
    assert script.scale(np.int32([1, 2])).tolist() == [10, 13]


@pytest.mark.filterwarnings("ignore:(?s).*backslash and newline")
@pytest.mark.parametrize("variant", ENCODERS)
def test_encoding_does_not_change_results(suffix, variant, capsys):
    path, encode = Path(f"main.{suffix}"), ENCODERS[variant]
    Path("scale.h").write_bytes(encode(HEADER))
    path.write_bytes(encode(SOURCES[suffix]))
    script = rsfront.load(path, debug=True)
    assert_scales(script)
    assert script.scale.__doc__.split("\n")[0] == "Scales a cell."
    assert "Unrelated" not in script.scale.__doc__

    path.write_bytes(encode(SOURCES[suffix].replace("+ OFFSET", "+ oops")))
    assert main(["check", "-w", "--format", "json", str(path)]) == 1
    (error,) = json.loads(capsys.readouterr().out)
    assert (error["line"], error["column"]) == (SOURCES[suffix].count("\n"), 50)


@pytest.mark.parametrize("name", NAMES, ids=ascii)
def test_special_characters_in_paths_are_supported(suffix, name):
    Path(name).mkdir()
    Path(name, "scale.h").write_text(HEADER)
    path = Path(name, f"{name}.{suffix}")
    path.write_text(SOURCES[suffix])
    assert_scales(rsfront.load(path, debug=True))
    assert main(["compile", "-g", "-Werror", str(path), "-o", "output"]) == 0
    (module,) = Path("output").glob("*.py")
    assert_scales(runpy.run_path(module)["Script"]())
