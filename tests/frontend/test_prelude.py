import pytest
from frontend.trees import parse_snippet, parse_valid

from rsfront.frontend import prelude
from rsfront.language import builtins
from rsfront.language.api_levels import DEVELOPMENT


@pytest.mark.parametrize(
    ("name", "levels"),
    [
        ("sin", (11, DEVELOPMENT)),
        ("native_exp", (18, DEVELOPMENT)),
        ("convert_long2", (21, DEVELOPMENT)),
        ("rsgDrawMesh", (11, 22)),
        ("RS_YUV_NV21", (24, DEVELOPMENT)),
        ("half3", (23, DEVELOPMENT)),
        ("rs_mesh", (11, 22)),
        ("convert_long", None),
        ("printf", None),
    ],
)
def test_builtin_names_have_api_level_ranges(name, levels):
    assert builtins.find_level_range(name) == levels


def test_overloads_are_listed_by_name_and_unique():
    assert [
        str(overload) for overload in builtins.list_overloads("cross") if overload.is_available_at(23)
    ] == [
        "float3 cross(float3, float3)",
        "float4 cross(float4, float4)",
    ]
    table = builtins.list_all_overloads()
    assert len({(overload.name, overload.parameters) for overload in table}) == len(table)


@pytest.mark.parametrize("level", [11, 22, 23, DEVELOPMENT])
def test_every_system_header_parses_twice(level):
    names = ["rs_core.rsh", "rs_cl.rsh", "rs_types.rsh", "rs_graphics.rsh", "stdbool.h", "stddef.h"]
    includes = "".join(f"#include <{name}>\n" for name in 2 * [*names, "stdint.h", "limits.h", "float.h"])
    checks = f"RS_VERSION == {level} && INT_MIN == -2147483648 && offsetof(rs_tm, tm_min) == 4"
    unit = parse_snippet(f'{includes} _Static_assert({checks}, ""); float least = FLT_MIN;', level)
    assert (unit.diagnostics, len(unit.files), list(unit.typedefs)) == ([], 1, [])


def test_graphics_api_is_deprecated_then_removed():
    source = '#include "rs_graphics.rsh"\nrs_mesh m; int root(void) { rsgDrawMesh(m); return RS_CULL_NONE; }'
    assert [[d.code for d in parse_snippet(source, level).diagnostics] for level in (21, 22, 23)] == [
        [],
        ["deprecated-declarations"],
        ["api-level"] * 3,
    ]


@pytest.mark.parametrize(
    "source",
    [
        'static void printf(const char *s, int n) {} void f(void) { printf("%s", 1); }',
        'int printf(const char *s, ...) { return 0; } void f(void) { printf("a"); }',
    ],
)
def test_script_can_define_printf(source):
    unit = parse_snippet(source)
    callee = unit.functions[-1].body.statements[0].value.callee.function
    assert (unit.diagnostics, callee.builtin, callee.body is not None) == ([], False, True)


def test_builtin_printf_checks_its_format():
    assert [d.code for d in parse_snippet('void f(void) { printf("%d", 1.0); }').diagnostics] == ["format"]


def test_defines_do_not_reach_the_prelude():
    unit = parse_valid("rs_matrix2x2 a; int b = m + ON;", defines=("m=2", "ON", "format=x", "float4=int"))
    assert unit.variables[0].type.fields[0].name == "m"
    assert unit.variables[1].initializer.left.value == 2


def can_use_builtins():
    return (
        str(parse_valid("float4 v = M_PI; float f(void) { return dot(v, v); }", 12).variables[0].type)
        == "float4"
    )


@pytest.mark.parametrize("corrupt_data", [b"", b"CPCH" + bytes(1000), None])
def test_corrupt_pch_is_rebuilt(tmp_path, monkeypatch, corrupt_data):
    monkeypatch.setenv("RSFRONT_CACHE_DIR", str(tmp_path))
    assert can_use_builtins()
    [pch_path] = tmp_path.glob("*.pch")
    pch_path.unlink()
    if corrupt_data is not None:
        pch_path.write_bytes(corrupt_data)
    assert can_use_builtins()
    prelude.invalidate_pch(12)  # as a new process would
    assert can_use_builtins()
    assert prelude.get_pch_path(12).stat().st_size > 10000


def test_prelude_works_with_unwritable_cache(tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setenv("RSFRONT_CACHE_DIR", str(tmp_path / "file" / "cache"))
    assert can_use_builtins()
    unit = parse_valid("rs_matrix2x2 a;", 12, defines=("m=2",))
    assert (len(unit.variables), unit.functions, unit.variables[0].type.size) == (1, [], 16)
