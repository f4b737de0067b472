"""File names and source text are escaped in terminal output, SARIF and Makefile rules."""

import json
import os
import re
import shutil
import subprocess
from pathlib import Path
from urllib.parse import unquote

import pytest
from cli.terminal import INVALID_SCRIPT, VALID_SCRIPT, write_file

CONTROL_CHARACTERS = "\x1b[2J\x1b]0;title\x07\x9b31m\u202e\x7f\x0c"


@pytest.mark.parametrize("output_format", ["text", "json", "sarif"])
def test_no_control_code_is_printed(rsfront, output_format):
    name, header = f"a{CONTROL_CHARACTERS}\r\n.rs", f"h{CONTROL_CHARACTERS}.rsh"
    write_file(header, f"int twice; /* {CONTROL_CHARACTERS} */\n")
    write_file(
        name,
        f'{INVALID_SCRIPT}#include "{header}"\nfloat twice; '
        f"// {CONTROL_CHARACTERS}\n#warning {CONTROL_CHARACTERS}\n"
        f'#pragma rsfront block_size(k, "{CONTROL_CHARACTERS}")\n#include "no{CONTROL_CHARACTERS}"\n',
    )
    result = rsfront("check", "-v", "--format", output_format, f"-W{CONTROL_CHARACTERS}", name)
    assert result.status == 1
    assert "2J" in result.out + result.err
    assert (result.out + result.err).replace("\n", "").isprintable()


@pytest.mark.parametrize(
    "arguments", [["check", "{}"], ["check", "a.rs", "--{}"], ["explain", "{}"], ["@{}"]]
)
def test_no_control_code_is_echoed_from_the_command_line(rsfront, arguments):
    result = rsfront(*(argument.format(CONTROL_CHARACTERS) for argument in arguments))
    assert "2J" in result.err
    assert result.err.replace("\n", "").isprintable()


def test_sarif_escapes_placeholders_and_links(rsfront):
    name = 'a:b "#?%41.rs'
    write_file(name, VALID_SCRIPT + "#error {0} [here](1) [there\\](2)\n")
    [result] = json.loads(rsfront("check", "--format", "sarif", name).out)["runs"][0]["results"]
    assert result["message"]["text"].startswith("{{0}} [here\\](1) [there\\\\\\](2)")
    uri = result["locations"][0]["physicalLocation"]["artifactLocation"]["uri"]
    assert re.fullmatch(r"[\w.%]+", uri)
    assert unquote(uri) == name


@pytest.mark.skipif(not shutil.which("make"), reason="needs make")
@pytest.mark.parametrize(
    "name",
    [
        "$(shell touch ran).h",
        "a: b.h",
        "100%.h",
        "a*[b]?.h",
        "a\\ b.h",
        "a\\#.h",
        "it's `x`.h",
        "include",
        "a (1).h",
    ],
)
def test_make_rule_escapes_special_characters(rsfront, name):
    def run_make():
        return subprocess.run(["make", "-q"], capture_output=True).returncode

    write_file("a.rs", f"{VALID_SCRIPT}#include <{name}>\n")
    header = write_file(name, "")
    write_file("Makefile", "a_rs.py:\n\tfalse\ninclude a.d\n")
    assert rsfront("compile", "-MP", "a.rs").status == 0
    assert run_make() == 0
    later = Path("a_rs.py").stat().st_mtime + 10
    os.utime(header, (later, later))
    assert run_make() == 1
    header.unlink()
    assert run_make() == 1  # out of date, and not an error
    assert not Path("ran").exists()


@pytest.mark.parametrize(
    "name", ["a;b.h", "a=b.h", "a\tb.h", "lib(member)", "~root", ".IGNORE", "a&", "export"]
)
def test_unescapable_make_name_is_rejected(rsfront, name):
    write_file("a.rs", f"{VALID_SCRIPT}#include <{name}>\n")
    write_file(name, "")
    result = rsfront("compile", "-MP", "a.rs")
    assert (result.status, list(Path().glob("a[._][dr]*"))) == (1, [Path("a.rs")])
    assert "a Makefile rule cannot name" in result.err


def test_ptx_quotes_the_lines_of_a_script_with_cr_line_endings(rsfront):
    pytest.importorskip("cuda.bindings.nvrtc")
    write_file("a.rs", VALID_SCRIPT.replace("\n", "\r"))
    status, out, _ = rsfront("inspect", "a.rs", "-g", "--emit", "ptx")
    assert (status, "// a.rs:4: float RS_KERNEL scale" in out) == (0, True)
