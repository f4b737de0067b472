"""Includes, unsaved files, bundles and file encodings."""

import shutil
from pathlib import Path

import pytest
from frontend.trees import get_text, parse_snippet, parse_valid

from rsfront.frontend.bundle import create_bundle
from rsfront.frontend.renderscript.parse import parse_bundle, parse_script
from rsfront.language.options import Options
from rsfront.language.source_bundle import SourceBundle

PROJECT = {
    "app/My Filters/main.rs": """#include "../shared.rsh"
#include "parts/a.rsh"
#include <angle.rsh>
#define NAME "./named.rsh"
#include NAME
int last;""",
    "app/shared.rsh": "#pragma once\nint shared = 1;",
    "app/My Filters/parts/a.rsh": '#include "../../shared.rsh"\nint a;',
    "app/My Filters/named.rsh": "int named;",
    "far/away/inc/angle.rsh": '#include "../up.rsh"\nint angle;',
    "far/away/up.rsh": "int up;",
}
NAMES = ["shared", "a", "up", "angle", "named", "last"]
MAIN = Path("app/My Filters/main.rs")
OPTIONS = Options(include_dirs=("far/away/inc", "/"))


def write_files(directory, files):
    for name, content in files.items():
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).write_text(content)


def list_variable_names(unit):
    assert [d.message for d in unit.diagnostics] == []
    return [variable.name for variable in unit.variables]


@pytest.fixture(autouse=True)
def directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return tmp_path


def test_include_names_are_relative_to_working_directory(directory):
    write_files(directory, PROJECT)
    unit = parse_script(MAIN, OPTIONS, level=24)
    assert list_variable_names(unit) == NAMES
    assert unit.files[0].name == str(MAIN)
    assert {file.name for file in unit.files} == set(PROJECT)


def test_unsaved_text_overrides_the_disk(directory):
    write_files(directory, PROJECT)
    unit = parse_script(
        MAIN, OPTIONS, level=24, contents={directory / "app/shared.rsh": b"#pragma once\nint edited;"}
    )
    assert list_variable_names(unit) == ["edited", *NAMES[1:]]


def test_unsaved_files_need_not_exist(directory):
    contents = {directory / name: content.encode() for name, content in PROJECT.items()}
    assert list_variable_names(parse_script(MAIN, OPTIONS, level=24, contents=contents)) == NAMES


def test_bundle_parses_without_source_files(directory):
    write_files(directory, PROJECT)
    script_bundle = create_bundle(parse_script(MAIN, OPTIONS, level=24), OPTIONS)
    shutil.rmtree("app")
    shutil.rmtree("far")
    assert (script_bundle.main, script_bundle.include_dirs) == ("My Filters/main.rs", ("include1/inc",))
    unit = parse_bundle(script_bundle, OPTIONS, level=24)
    assert list_variable_names(unit) == NAMES
    assert {file.name: file.data for file in unit.files} == script_bundle.files


def test_single_file_bundle_uses_base_name(directory):
    write_files(directory, {"a/b/c.rs": "int c;"})
    assert create_bundle(parse_script(directory / "a/b/c.rs", OPTIONS, level=24), OPTIONS) == SourceBundle(
        "c.rs", {"c.rs": b"int c;"}
    )


def test_absolute_include_is_bundled(directory):
    write_files(directory, {"a/main.rs": f'#include "{directory}/b/x.rsh"', "b/x.rsh": "int before;"})
    script_bundle = create_bundle(parse_script(Path("a/main.rs"), Options(), level=24), Options())
    write_files(directory, {"b/x.rsh": "int after;"})
    assert list_variable_names(parse_bundle(script_bundle, Options(), level=24)) == ["before"]
    incomplete_bundle = SourceBundle("main.rs", {"main.rs": script_bundle.files["main.rs"]})
    assert [d.code for d in parse_bundle(incomplete_bundle, Options(), level=24).diagnostics] == [
        "include-not-found"
    ]


def test_user_core_header_is_included_first(directory):
    write_files(directory, {"inc/rs_core.rsh": "extern const int outside;"})
    assert list_variable_names(parse_valid("int f(void) { return outside; }", include_dirs=("inc",))) == []


def test_copies_of_android_headers_are_skipped(directory):
    guarded = "#ifndef RENDERSCRIPT_RS_{}_RSH\n#error read\n#endif"
    write_files(directory, {"inc/rs_core.rsh": guarded.format("CORE"), "rs_math.rsh": guarded.format("MATH")})
    assert list_variable_names(parse_valid('#include "rs_math.rsh"\nint a;', include_dirs=("inc",))) == ["a"]


@pytest.mark.parametrize("prefix", [b"", b"\xef\xbb\xbf", b"/* \xe9 */\r\n", "// 滤镜\n".encode()])
def test_bom_and_non_ascii_comments_keep_spans(prefix):
    unit = parse_valid(prefix + b"#pragma version(1)\r\n\tfloat gain;")
    span = unit.variables[0].span
    assert (get_text(span), span.file.get_position(span.start)[1]) == ("gain", 8)
    assert [token.text for token in unit.pragmas[0].tokens] == ["version", "(", "1", ")"]


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        ("int a;".encode("utf-16"), "UTF-16"),
        ("int a;".encode("utf-16-be"), "NUL"),
        ("int a;".encode("utf-32"), "UTF-32"),
        (b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR", "binary"),
    ],
)
def test_binary_and_wide_encodings_are_rejected(directory, data, cause):
    (directory / "x.rsh").write_bytes(data)
    for unit in (parse_snippet(data), parse_snippet('#include "x.rsh"\nThing t;')):
        [error] = unit.diagnostics
        assert error.code == "not-source"
        assert cause in error.message


def test_empty_file_has_no_declarations():
    assert list_variable_names(parse_snippet("")) == []
