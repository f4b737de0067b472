"""Flags and settings, including those of build files written for llvm-rs-cc."""

import os

import pytest
from cli.terminal import VALID_SCRIPT, write_file
from validate.scripts import PRAGMAS

FLAG_DEPENDENT_SCRIPT = (
    PRAGMAS
    + """
#include "found.rsh"
#if RS_VERSION != 19 || SIZE != 3
#error wrong settings
#endif
#pragma rs_fp_imprecise
static void rsMine(void) {}
"""
)


@pytest.mark.parametrize(
    "command_line",
    [
        "--target-api 19 -I inc -D SIZE=3 -w --allow-rs-prefix a.rs",
        "-target-api=19 a.rs -Iinc -DSIZE=3 -Wno-imprecise-pragma -allow-rs-prefix -O0 -g",
        "-target-api 19 -include-path inc -DSIZE=3 -Werror=imprecise-pragma -w -allow-rs-prefix -O 3 -- a.rs",
    ],
)
def test_source_flags_accept_each_spelling(rsfront, command_line):
    write_file("a.rs", FLAG_DEPENDENT_SCRIPT)
    write_file("inc/found.rsh", "")
    assert rsfront("check", *command_line.split()) == (0, "", "")


def test_argument_files_expand_recursively(rsfront):
    write_file("my scripts/a.rs", FLAG_DEPENDENT_SCRIPT)
    write_file("in#c/found.rsh", "")
    write_file("outer", '\ufeff-target-api 19\r\n"my scripts/a.rs" @inner\r\n')
    write_file("inner", "-I in#c -DSIZE=3 -w -allow-rs-prefix")
    assert rsfront("check", "@outer") == (0, "", "")


@pytest.mark.parametrize(
    ("content", "cause"), [("@flags", "itself"), ("'open", "quotation"), ("@no", "No such")]
)
def test_invalid_argument_file_is_usage_error(rsfront, content, cause):
    write_file("flags", content)
    result = rsfront("check", "@flags")
    assert result.status == 2
    assert cause in result.err


@pytest.mark.parametrize(
    ("command_line", "advice"),
    [
        ("compile -p gen", "-o DIR"),
        ("compile -j com.example", "named after its script"),
        ("compile -rs-package-name=androidx", "named after its script"),
        ("compile -reflect-c++", "Python modules"),
        ("compile -s jc", "no bitcode"),
        ("compile -emit-llvm", "--emit llvm"),
        ("compile -S", "--emit asm"),
        ("compile -emit-nothing", "rsfront check"),
        ("compile -m32", "64-bit"),
        ("compile -output-dir out", "unknown flag -output-dir"),
        ("compile -oout", "unknown flag"),
        ("compile -MF deps", "unknown flag -MF"),
        ("compile -debug", "unknown flag"),
        ("compile -target 23", "did you mean `-target-api`"),
        ("compile -Ofast", "invalid choice"),
        ("compile -wall", "unknown flag"),
        ("compile -W", "joined"),
        ("check -MD", "belongs to `rsfront compile`"),
        ("check --form json", "did you mean `--format`"),
        ("check -target-api 10", "not an API level"),
        ("check -target-api 9000", "not an API level"),
        ("check -target-api new", "expected a number"),
        ("chekc", "did you mean `check`"),
        ("-target-api 23", "name a command"),
    ],
)
def test_unsupported_flag_is_usage_error_with_advice(rsfront, command_line, advice):
    write_file("a.rs", VALID_SCRIPT)
    result = rsfront(*command_line.split(), "a.rs")
    assert (result.status, os.listdir()) == (2, ["a.rs"])
    assert advice in result.err


def test_unknown_warning_name_gets_suggestion(rsfront):
    write_file("a.rs", VALID_SCRIPT)
    result = rsfront("check", "-Wno-coma-vector", "-Wshadow", "-Wno-error=unused-variable", "-Wall", "a.rs")
    assert result.status == 0
    assert result.err.count("\n") == 1
    assert "did you mean `comma-vector`" in result.err


@pytest.mark.parametrize(
    "command_line", ["--help", "--version", "check -help", "compile -h", "compile -version"]
)
def test_help_and_version_flags_succeed(rsfront, command_line):
    result = rsfront(*command_line.split())
    assert result.status == 0
    assert "rsfront" in result.out


SETTINGS = """
[tool.rsfront]
target-api = 19
include-dirs = ["inc"]
defines = ["SIZE=3"]
warnings = ["no-imprecise-pragma"]
allow-rs-prefix = true
"""


def test_flags_override_settings_from_parent_directory(rsfront):
    write_file("project/pyproject.toml", "\ufeff" + SETTINGS)
    write_file("project/src/pyproject.toml", '[project]\ndependencies = ["rsfront"]')
    write_file("project/inc/found.rsh", "")
    write_file("project/src/a.rs", FLAG_DEPENDENT_SCRIPT)
    assert rsfront("check", "project") == (0, "", "")
    assert "wrong settings" in rsfront("check", "project", "--target-api", "20").err
    assert "imprecise-pragma" in rsfront("check", "project", "-Wimprecise-pragma").err


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ("target_api = 19", "did you mean `target-api`"),
        ('target-api = "19"', "must be a number"),
        ("target-api = 3", "not an API level"),
        ('include-dirs = "inc"', "list of strings"),
        ("defines = [1]", "list of strings"),
        ("defines = [,", "line 2"),
    ],
)
def test_invalid_setting_is_usage_error(rsfront, setting, message):
    write_file("pyproject.toml", f"[tool.rsfront]\n{setting}\n")
    write_file("a.rs", VALID_SCRIPT)
    result = rsfront("check", "a.rs")
    assert result.status == 2
    assert result.err.startswith("rsfront: error: pyproject.toml: ")
    assert message in result.err
