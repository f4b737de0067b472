"""Exceeding a limit gives one diagnostic with a source location, and does not crash the process."""

import os
import subprocess
from pathlib import Path

import pytest
from validate.scripts import check_source

from rsfront.driver.check import check_bundle
from rsfront.frontend.preflight.complexity_estimate import is_within_complexity_limit
from rsfront.language import limits
from rsfront.language.options import Options
from rsfront.language.source_bundle import SourceBundle


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def define_exponential_macro(depth, first):
    """Defines M, as 2**times copies of `first`."""
    steps = "".join(f"#define M{i + 1} M{i} M{i}\n" for i in range(depth))
    return f"#define M0 {first}\n{steps}#define M M{depth}\n"


def chain_types(count, first, step):
    return first + "".join(step.replace("NEW", f"T{i + 1}").replace("OLD", f"T{i}") for i in range(count))


def get_only_error(source):
    """The code, message and source line of the only error."""
    [error] = [
        diagnostic for diagnostic in check_source(source).diagnostics if diagnostic.severity == "error"
    ]
    file = error.span.file
    return error.code, error.message, file.get_line(file.get_position(error.span.start)[0])


@pytest.mark.parametrize(
    ("before", "line", "code", "expected_text"),
    [
        (
            define_exponential_macro(17, "!"),
            "static int f(int n) { return M n; }",
            "too-deep",
            "nested too deeply",
        ),
        (define_exponential_macro(19, "n++;"), "void f(int n) { M }", "too-large", "1,000,000 syntax nodes"),
        ("", "static char a[1 << 30] = {[(1 << 30) - 1] = 1};", "too-large", "2 GiB"),
        ("", '#include "script.rs"', "too-deep", "more than 200 deep"),
        ("", f'#include "{os.devnull}"', "not-source", "device"),
        (
            "",
            chain_types(50, "struct T0 {int a;};", "struct NEW {struct OLD a, b;};"),
            "too-large",
            "components",
        ),
        (
            "",
            chain_types(50, "typedef void T0();", "typedef void NEW(OLD *, OLD *);"),
            "too-large",
            "components",
        ),
        ("", chain_types(1500, "typedef int T0;", "typedef OLD *NEW;"), "too-deep", "1000 levels"),
    ],
    ids=["stack", "nodes", "memory", "includes", "device", "structs", "functions", "pointers"],
)
def test_exceeded_limit_is_reported_at_its_line(before, line, code, expected_text):
    actual_code, message, actual_line = get_only_error(f"int first;\n{before}// A comment\n{line}\nint last;")
    assert (actual_code, actual_line) == (code, line)
    assert expected_text in message


def test_exponential_expansion_times_out(monkeypatch):
    monkeypatch.setattr(limits, "MAX_PARSE_SECONDS", 1)
    Path("header.rsh").write_text("int first;\n")
    code, message, line = get_only_error(
        f'#include "header.rsh"\n{define_exponential_macro(60, "")}int a = M 1;'
    )
    assert (code, line) == ("too-large", "int a = M 1;")
    assert "seconds" in message


def test_source_size_limit_counts_includes():
    half = "//" + "." * (limits.MAX_SOURCE_BYTES // 2) + "\n"
    Path("half.rsh").write_text(half)
    assert check_source(half).diagnostics == []
    assert get_only_error(half + half)[:2] == ("too-large", "the script exceeds 4 MiB here")
    assert get_only_error(half + '#include "half.rsh"')[::2] == ("too-large", '#include "half.rsh"')


def test_limits_apply_to_bundles():
    files = {
        "a.rs": b'#include "b.rsh"',
        "b.rsh": f"{define_exponential_macro(17, '!')}int b = M 1;".encode(),
    }
    [error] = check_bundle(SourceBundle("a.rs", files), Options()).diagnostics
    assert (error.code, error.span.file.name, error.span.text) == ("too-deep", "b.rsh", "int")


def test_code_just_within_the_limits_passes():
    assert check_source(f"static int f(int n) {{ return {'(int)' * 990}n; }}").diagnostics == []
    assert check_source(define_exponential_macro(12, "n++;") + "void f(int n) { M }").diagnostics == []


def test_diagnostics_per_code_are_capped():
    diagnostics = check_source("void f(void) {\n" + "1 = 2;\n" * 3000 + "}\nvoid *last;").diagnostics
    assert [diagnostic.code for diagnostic in diagnostics] == ["c-error"] * 100 + ["exported-pointer"]
    assert diagnostics[99].message.endswith("(more like this are not shown)")


def test_simple_script_starts_no_subprocess(monkeypatch):
    monkeypatch.delattr(subprocess, "run")
    Path("mine.rsh").write_text("#pragma once\n#define SQUARE(v) ((v) * (v)) // isn't ## here\n")
    source = """
        #include "mine.rsh"
        #include <stdint.h>
        #define TAPS 3
        typedef struct Point { float2 at; } Point;
        static const float weights[TAPS] = {.25f, .5f, .25f};
        float RS_KERNEL k(float in) { return SQUARE(SQUARE(in)) * weights[1]; }
    """
    assert check_source(source).diagnostics == []


@pytest.mark.parametrize(
    "source",
    [
        define_exponential_macro(20, "1"),
        define_exponential_macro(20, "1").replace("\n", "\r") + "#if M\r#endif",
        "#define D(x) x x\n" + "D(" * 20 + "1" + ")" * 20,
        "#define D(x) x x\n#define E D\n" + "E(" * 20 + "1" + ")" * 20,
        "#define D(x) x x\n#define APPLY(f, x) f(f(f(x)))\nAPPLY(D, 1)",
        "#/* */def\\\nine D(x) x x\n" + "D (" * 20 + "1" + ")" * 20,
        "#define D(...) __VA_ARGS__ __VA_ARGS__\nD(1)",
        "#define JOIN(a, b) a ## b",
        '#define NAME "other.rsh"\n#include NAME',
        '#include "a.rs"',
        "int a = " + "!" * 2000 + "1;",
        define_exponential_macro(20, "1") + "int a = b.M; //\\",
        define_exponential_macro(20, "1") + "int a = 1'0 + M + 1'0; //\\",
        define_exponential_macro(20, "1") + 'auto a = R"(")" M; //\\',
    ],
    ids=range(14),
)
def test_unbounded_expansion_exceeds_complexity_limit(source):
    path = os.path.abspath("a.rs")
    assert not is_within_complexity_limit([path], {path: source.encode() + b"\nM"}, [])
