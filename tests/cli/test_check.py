import json
import os
import subprocess
import sys

import pytest
from cli.terminal import INVALID_SCRIPT, VALID_SCRIPT, write_file
from validate.scripts import PRAGMAS

RUST = "use std::fmt;\n\n// #pragma version(1)\npub fn main() {}\n"
SHADER = "precision mediump float;\nvoid main() { gl_FragColor = vec4(1.0); }\n"


def get_locations(result):
    return [
        (
            diagnostic["file"].replace(os.sep, "/"),
            diagnostic["line"],
            diagnostic["column"],
            diagnostic["code"],
        )
        for diagnostic in json.loads(result.out)
    ]


def test_valid_script_prints_nothing(rsfront):
    write_file("a.rs", VALID_SCRIPT)
    assert rsfront("check", "a.rs") == (0, "", "")
    assert rsfront("check", "a.rs", "--format", "json") == (0, "[]\n", "")
    assert json.loads(rsfront("check", "a.rs", "--format", "sarif").out)["runs"][0]["results"] == []


def test_check_loads_no_heavy_library(rsfront):
    write_file("a.rs", VALID_SCRIPT)
    program = """if True:
        import sys
        from rsfront.cli.main import main
        assert main(["check", "a.rs"]) == 0
        print(*sys.modules)
    """
    loaded = subprocess.run(
        [sys.executable, "-c", program], capture_output=True, text=True, check=True
    ).stdout
    assert not {"numpy", "jinja2", "llvmlite"} & set(loaded.split())


def test_package_runs_as_main_module(rsfront):
    write_file("a.rs", INVALID_SCRIPT)
    process = subprocess.run(
        [sys.executable, "-m", "rsfront", "check", "a.rs"], capture_output=True, text=True
    )
    assert (process.returncode, process.stdout) == (1, "")
    assert process.stderr.startswith("a.rs:3:7: error: ")


def test_color_requires_terminal_and_respects_no_color(rsfront, monkeypatch):
    write_file("a.rs", INVALID_SCRIPT)
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.delenv("NO_COLOR", raising=False)
    assert "\x1b" not in rsfront("check", "a.rs").err
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    assert "\x1b[1;31merror:" in rsfront("check", "a.rs").err
    monkeypatch.setenv("NO_COLOR", "1")
    assert "\x1b" not in rsfront("check", "a.rs").err


def test_directory_search_skips_other_languages(rsfront):
    for name in ("src/b.rs", "src/A.RS", "src/deep/c.rscript", "src/.hidden/d.rs", "src/e.rsh"):
        write_file(name, INVALID_SCRIPT)
    write_file("src/forgot.rs", "void RS_KERNEL k(int in) {}")
    write_file("src/deep/relaxed.rs", '#include "../b.rs"\n#pragma rs_fp_relaxed\nvoid *more;')
    write_file("src/main.rs", RUST)
    write_file("src/empty.rs", "")
    write_file("src/tint.fs", SHADER)
    files = [
        location[0] for location in get_locations(rsfront("check", "--format=json", "src", "./src/b.rs"))
    ]
    assert files == ["src/A.RS", "src/b.rs", "src/forgot.rs", "src/deep/c.rscript", "src/deep/relaxed.rs"]


@pytest.mark.parametrize(
    ("name", "text", "language"), [("a.rs", RUST, "Rust"), ("a.fs", SHADER, "OpenGL shader")]
)
def test_explicit_file_in_other_language_is_diagnosed(rsfront, name, text, language):
    write_file(name, text)
    (diagnostic,) = json.loads(rsfront("check", "--format=json", name).out)
    assert language in diagnostic["message"]
    assert "holds no RenderScript" in rsfront("check", ".").err


def test_shared_header_error_is_reported_once(rsfront):
    write_file("common.rsh", "void *cells;")
    for name in ("a.rs", "b.rs"):
        write_file(name, PRAGMAS + '#include "common.rsh"')
    assert get_locations(rsfront("check", "--format=json", "a.rs", "b.rs")) == [
        ("common.rsh", 1, 7, "exported-pointer")
    ]


FILE_ENCODERS = {
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "cr": lambda text: text.replace("\n", "\r").encode(),
    "bom": lambda text: text.encode("utf-8-sig"),
    "no final newline": lambda text: text.rstrip().encode(),
    "tabs": lambda text: text.replace(" ", "\t").encode(),
    "chinese": lambda text: text.replace("note", "漢字注釈").encode(),
    "latin-1": lambda text: text.replace("note", "café").encode("latin-1"),
    "spaced pragma": lambda text: text.replace("version(1)", "version (1);").encode(),
}


@pytest.mark.parametrize("encode", FILE_ENCODERS.values(), ids=FILE_ENCODERS)
def test_fix_preserves_encoding_and_line_endings(rsfront, encode):
    name = "My Scripts/Blur-2.RS"
    text = PRAGMAS + "/* note */ void RS_KERNEL k(int y, int x) {}\n"
    path = write_file(name, encode(text))
    assert get_locations(rsfront("check", "--format=json", name)) == [(name, 3, 40, "special-order")]
    assert rsfront("check", "--fix", name).status == 0
    assert path.read_bytes() == encode(text.replace("int y, int x", "int x, int y"))


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (VALID_SCRIPT.encode("utf-16"), "UTF-16"),
        (VALID_SCRIPT.encode("utf-16-le"), "UTF-16"),
        (bytes(range(256)), "binary"),
    ],
    ids=["utf-16", "utf-16 with no mark", "binary"],
)
def test_utf16_and_binary_files_are_rejected(rsfront, data, cause):
    write_file("a.rs", data)
    result = rsfront("check", "--format=json", "a.rs")
    (diagnostic,) = json.loads(result.out)
    assert result.status == 1
    assert cause in diagnostic["message"]


def test_directory_search_reports_utf16_scripts(rsfront):
    write_file("src/a.rs", VALID_SCRIPT.encode("utf-16"))
    assert "UTF-16" in rsfront("check", "src").err


def test_missing_file_is_reported(rsfront):
    assert rsfront("check", "no\x1b.rs") == (1, "", "rsfront: error: no\\x1b.rs: No such file or directory\n")


def test_fix_repeats_and_keeps_links_and_permissions(rsfront):
    real = write_file("real/a.rs", "void k(int *out, int row, int col) { *out = row - col; }\n")
    real.chmod(0o640)
    os.symlink(real, "link.rs")
    assert rsfront("check", "--fix", "link.rs") == (0, "", "link.rs: made 3 fixes\n")
    assert real.read_text() == "#pragma version(1)\nvoid k(int *out, int x, int y) { *out = y - x; }\n"
    assert os.path.islink("link.rs")
    assert real.stat().st_mode & 0o777 == 0o640


def test_fix_reports_remaining_errors_and_skips_disabled_warnings(rsfront):
    text = INVALID_SCRIPT + "#pragma rs_fp_imprecise\n"
    path = write_file("a.rs", text)
    assert rsfront("check", "--fix", "-Wno-imprecise-pragma", "a.rs").status == 1
    assert path.read_text() == text


def test_internal_error_is_reported_without_traceback(rsfront, monkeypatch):
    write_file("a.rs", VALID_SCRIPT)
    monkeypatch.delenv("RSFRONT_TRACEBACK", raising=False)
    monkeypatch.setattr("rsfront.driver.check.validate_script", lambda *_: [][0])
    result = rsfront("check", "a.rs")
    assert result.status == 1
    assert "bug in rsfront" in result.err
    assert "IndexError" in result.err
    assert "Traceback" not in result.err


def test_explain_describes_and_lists_codes(rsfront):
    text = rsfront("explain", "special-order").out
    assert "uint32_t y, uint32_t x" in text
    assert rsfront("explain", "-Wcomma-vector") == rsfront("explain", "comma-vector")
    assert "special-order" in rsfront("explain").out
    unknown = rsfront("explain", "special-ordre")
    assert unknown.status == 2
    assert "did you mean `special-order`" in unknown.err


def test_angle_include_searches_script_directory(rsfront):
    write_file("src/a.rs", PRAGMAS + "#include <mine.rsh>\nCell cell;")
    write_file("src/mine.rsh", "typedef int Cell;")
    assert rsfront("check", "src/a.rs") == (0, "", "")


def test_parallel_check_matches_serial_check(rsfront):
    """Uses a subprocess, since the CLI forks workers only in a single-threaded process."""
    names = [write_file(f"s{number:02}.rs", "\n" * number + INVALID_SCRIPT) for number in range(12)]
    write_file("t1.rs", PRAGMAS + "struct S { int a; } s;")
    write_file("t2.rs", PRAGMAS + "struct S { float a; } s;")
    command = [sys.executable, "-m", "rsfront", "check", "--format=json", "."]
    process = subprocess.run(command, capture_output=True, text=True)
    serial = [
        diagnostic for name in names for diagnostic in json.loads(rsfront("check", "--format=json", name).out)
    ]
    *parallel, conflict = json.loads(process.stdout)
    assert (parallel, conflict["code"], conflict["file"]) == (serial, "conflicting-struct", "t2.rs")
    process = subprocess.run([*command, "missing.rs"], capture_output=True, text=True)
    assert (process.returncode, process.stderr) == (
        1,
        "rsfront: error: missing.rs: No such file or directory\n",
    )
