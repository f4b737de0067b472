import pytest
from validate.scripts import check_source, get_codes, validate_source

from rsfront.language import api_levels

SUM = "static void add(int *total, int in) {}\n#pragma rs reduce(sum) accumulator(add)"
SCRIPT_HANDLE_LAUNCH = "void run(rs_script s, rs_allocation a) { rsForEach(s, a, a); }\n"

FIRST_LEVELS = [
    (11, "void root(const int *in) {}"),
    (11, "void root(const int *in, int *out, const void *data, uint32_t x) {}"),
    (11, "static struct Plane { float3 normal; } plane; float3 alone;"),
    (11, "static rs_allocation images[2]; struct Slot { rs_allocation a; } *slots;"),
    (14, "void root(int *out) {}"),
    (14, "void root(const int *in, int *out, uint32_t x) {}"),
    (14, "struct Plane { float3 normal; } plane;"),
    (14, "struct Plane { float3 normal; } *planes;"),
    (16, "void other(const int *in) {}"),
    (16, "rs_allocation images[2];"),
    (16, "struct Slot { rs_element e; } slot;"),
    (17, "void RS_KERNEL root(int in) {}"),
    (17, "void RS_KERNEL other(int in) {}"),
    (23, "void RS_KERNEL k(int a, int b, int c) {}"),
    (23, "void RS_KERNEL k(int x) {}"),
    (23, "static void f(__fp16 v) {}"),
    (24, SUM),
    (api_levels.DEVELOPMENT, SUM + " halter(done)\nstatic bool done(const int *total) { return true; }"),
]


@pytest.mark.parametrize(("first_level", "source"), FIRST_LEVELS)
def test_feature_requires_its_first_level(first_level, source):
    for level in [*range(11, 25), api_levels.DEVELOPMENT]:
        assert get_codes(source, level=level) == ([] if level >= first_level else ["api-level"]), level


@pytest.mark.parametrize("source", ["void RS_KERNEL k(int in, int z) {}", "void k(int *out, int z) {}"])
def test_z_parameter_requires_level_23(source):
    assert (get_codes(source, level=22), get_codes(source, level=23)) == (["api-level"], [])


def test_graphics_root_takes_a_parameter_only_below_14():
    source = "int root(int launch) { return 1; }"
    assert validate_source(source, level=13).graphics_root.name == "root"
    assert get_codes(source, level=14) == ["old-kernel-result"]
    assert get_codes("int root(float launch) { return 1; }", level=13) == ["graphics-root"]


@pytest.mark.parametrize(("target_api", "level"), [(11, 11), (24, 24), (25, 24), (35, 24), (0, 2**32 - 1)])
def test_target_api_resolves_to_level(target_api, level):
    assert check_source("", level=target_api).unit.level == level


@pytest.mark.parametrize("target_api", [-1, 1, 10, 9000])
def test_invalid_target_api_is_rejected(target_api):
    with pytest.raises(ValueError, match="not an API level"):
        api_levels.resolve_level(target_api)


@pytest.mark.parametrize(
    ("source", "level"),
    [
        ("float RS_KERNEL k(float in) { return sin(in); }", 24),
        (SCRIPT_HANDLE_LAUNCH, 23),
        ("void run(rs_script s, rs_allocation a) { rsForEach(s, a, a, 0, 0); }", 20),
        ("void run(rs_script s, rs_allocation a) { rsForEach(s, a, a, 0); }", 13),
        ("float RS_KERNEL k(float in) { return sin(1.0); }", 23),
        ('#include "rs_graphics.rsh"\nint root(void) { rsgClearColor(0, 0, 0, 1); return 1; }', 22),
    ],
)
def test_level_is_inferred_from_builtins(source, level):
    assert validate_source(source, level=None).unit.level == level


def test_errors_are_reported_at_inferred_level():
    result = check_source(SCRIPT_HANDLE_LAUNCH + "void *cells;", level=None)
    assert (result.unit.level, [d.code for d in result.diagnostics]) == (23, ["exported-pointer"])


def test_older_level_is_not_inferred_if_it_adds_errors():
    result = check_source(
        SUM + '\nvoid f(void) {\n rsDebug("", sin(1.0));\n rsDebug("", cos(1.0)); }', level=None
    )
    assert result.unit.level == 24
    assert [d.span.text[:3] for d in result.diagnostics] == ["sin", "cos"]
