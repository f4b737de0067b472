import os
import shutil
import subprocess
from pathlib import Path

import pytest
from cli.terminal import INVALID_SCRIPT, VALID_SCRIPT, write_file

from rsfront.language.file_names import to_module_name


@pytest.mark.parametrize(
    ("file", "module"),
    [
        ("src/blur.rs", "blur_rs"),
        ("My Filter-2.rs", "My_Filter_2_rs"),
        ("3x3.fs", "_3x3_fs"),
        ("a.b (copy).rscript", "a_b_copy_rscript"),
        ("cafe\u0301.rs", "caf\u00e9_rs"),
        ("class", "class_"),
    ],
)
def test_module_name_is_valid_identifier(file, module):
    assert to_module_name(file) == module


def test_output_is_independent_of_source_directory(rsfront, tmp_path):
    for directory in ("one", "two"):
        write_file(f"{directory}/My Filter-2.rs", VALID_SCRIPT + '#include "limits.rsh"\n')
        write_file(f"{directory}/inc/limits.rsh", "const int limit = 3;")
    assert rsfront("compile", "one", "-Ione/inc", "-o", "out/a") == (0, "", "")
    assert rsfront("compile", tmp_path / "two", "-I", tmp_path / "two/inc", "-o", "out/b") == (0, "", "")
    first, second = (Path("out", directory, "My_Filter_2_rs.py").read_text("utf-8") for directory in "ab")
    assert first == second
    assert str(tmp_path) not in second


@pytest.mark.parametrize("other", ["sub/a-b.rs", "a b.rs", "sub/A-B.rs"])
def test_two_scripts_cannot_write_one_module(rsfront, other):
    write_file("a-b.rs", VALID_SCRIPT)
    write_file(other, VALID_SCRIPT)
    result = rsfront("compile", "a-b.rs", other, "-o", "out")
    assert result.status == 2
    assert f"a-b.rs and {other} would both write" in result.err
    assert not Path("out").exists()


@pytest.mark.parametrize(
    "invalid_source",
    [INVALID_SCRIPT, VALID_SCRIPT + "int root(void) { return 1; }"],
    ids=["invalid", "graphics"],
)
def test_error_leaves_outputs_unchanged(rsfront, invalid_source):
    write_file("a.rs", VALID_SCRIPT)
    write_file("b.rs", invalid_source)
    old = write_file("out/b_rs.py", "old")
    assert rsfront("compile", "a.rs", "b.rs", "-o", "out", "-MD").status == 1
    assert (os.listdir("out"), old.read_text()) == (["b_rs.py"], "old")


def test_check_finds_stale_modules(rsfront):
    write_file("a.rs", VALID_SCRIPT)
    module = Path("a_rs.py")
    assert rsfront("compile", "--check", "a.rs").status == 1
    assert not module.exists()
    rsfront("compile", "a.rs")
    assert rsfront("compile", "--check", "a.rs") == (0, "", "")
    before = write_file(module, module.read_bytes().replace(b"\n", b"\r\n")).read_bytes()
    assert rsfront("compile", "--check", "a.rs").status == 0
    write_file("a.rs", VALID_SCRIPT + "int more;")
    result = rsfront("compile", "--check", "a.rs")
    assert (result.status, module.read_bytes()) == (1, before)
    assert "a_rs.py is out of date" in result.err


def test_output_directory_that_is_a_file_is_rejected(rsfront):
    write_file("a.rs", VALID_SCRIPT)
    assert "a.rs is a file" in rsfront("compile", "a.rs", "-o", "a.rs").err


def test_dependency_flags_write_make_rules(rsfront):
    write_file("a.rs", VALID_SCRIPT + '#include "my $#.rsh"\n#include "rs_math.rsh"\n')
    write_file("my $#.rsh", "")
    rule = "a_rs.py: a.rs \\\n  my\\ $$\\#.rsh\n"
    assert rsfront("compile", "-M", "-a", "all", "-d", "deps", "a.rs").status == 0
    assert Path("deps/a.d").read_text() == "all " + rule
    assert not Path("a_rs.py").exists()
    assert rsfront("compile", "-MP", "a.rs").status == 0
    assert Path("a.d").read_text() == rule + "\nmy\\ $$\\#.rsh:\n"
    assert Path("a_rs.py").exists()


@pytest.mark.skipif(not shutil.which("make"), reason="needs make")
def test_make_reads_the_dependency_file(rsfront):
    write_file("a.rs", VALID_SCRIPT + '#include "my $#.rsh"\n')
    header = write_file("my $#.rsh", "")
    write_file("Makefile", "a_rs.py:\n\tfalse\ninclude a.d\n")
    rsfront("compile", "-MD", "a.rs")
    assert subprocess.run(["make", "-q"]).returncode == 0
    later = Path("a_rs.py").stat().st_mtime + 10
    os.utime(header, (later, later))
    assert subprocess.run(["make", "-q"], capture_output=True).returncode == 1
