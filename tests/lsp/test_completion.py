"""Completion and signature help on incomplete code."""

import pytest
from lsp.editor import MULTIBYTE_COMMENT, PRAGMAS

pytestmark = pytest.mark.asyncio(loop_scope="session")

SCRIPT_PREFIX = f"""{PRAGMAS}#define TAPS 9
#define LERP(a, b, t) mix(a, b, t)
typedef struct Point {{ float2 at; union {{ int id; float weight; }}; struct Point *next; }} Point;
static Point points[4];
rs_allocation source;
// Scales a *colour*.
static float4 scaled(float4 colour, float by) {{ float hidden = by; return colour * hidden; }}
float RS_KERNEL k(float3 in, int x) {{
    Point *p = points;
    {MULTIBYTE_COMMENT} """
FIELDS = ["at", "id", "next", "weight"]


@pytest.mark.parametrize(
    "typed",
    [
        "p->‸",
        "return 1 + points[x % 4].‸\n}\n",
        "if (x) (*p).ne‸ }",
        "float2 v = {1, p->next->‸",
        "in.xy = (float2){p->next[0].‸",
        "for (Point q = *p; q.‸",
        "for (Point q = *p; x; x--) x += q.‸",
        "do { x--; } while (((Point *)rsGetElementAt(source, x))->‸",
        "x = sin(;\n    switch (x) { case 1: p->‸",
        "{ int p; }\n#define FIRST points[0]\n FIRST.‸",
    ],
)
async def test_struct_members_are_completed(editor, typed):
    assert list(await editor.open_document(SCRIPT_PREFIX + typed).request_completions()) == FIELDS


async def test_swizzles_match_vector_width(editor):
    file = editor.open_document(SCRIPT_PREFIX + "in.‸")
    items = await file.request_completions(".")
    assert list(items)[:10] == ["b", "g", "r", "x", "y", "z", "rg", "xy", "rgb", "xyz"]
    assert (items["zyx"].detail, items["x"].detail, items["lo"].detail) == ("float3", "float", "float2")
    assert not {"w", "a", "xg", "sin"} & set(items)
    file.replace_text(SCRIPT_PREFIX + "x = rsGetElementAt_uchar4(source, x).‸")
    assert (await file.request_completions())["bgra"].detail == "uchar4"


async def test_names_in_scope_come_before_builtins(editor):
    items = await editor.open_document(
        SCRIPT_PREFIX + "{ int closed; } float y = s‸\n int later; }\n"
    ).request_completions()
    assert list(items)[:3] == ["in", "p", "x"]
    assert {"TAPS", "Point", "scaled", "source", "sin", "float4", "M_PI", "return", "rs_allocation"} <= set(
        items
    )
    assert not {"hidden", "closed", "later", "at", "rsgBindFont", "rs_mesh"} & set(items)
    assert items["scaled"].documentation.value == r"Scales a \*colour\*."
    assert items["sqrt"].detail.startswith("float sqrt(float v)")


async def test_builtins_are_filtered_by_api_level(editor):
    editor.write_file("pyproject.toml", "[tool.rsfront]\ntarget-api = 17\n")
    file = editor.open_document(PRAGMAS + '#include "rs_graphics.rsh"\nvoid f(void) { ‸')
    items = set(await file.request_completions())
    assert {"fast_length", "rsgBindFont", "rs_mesh"} <= items
    assert not {"native_exp", "rsSetElementAt_int", "half4", "rs_kernel_context", "RS_YUV_NV21"} & items


@pytest.mark.parametrize(
    ("typed", "trigger"),
    [("// p->‸", None), ("/* a\n b‸", None), ('rsDebug("in.‸', None), ("x >‸", ">"), ("1.‸", ".")],
)
async def test_no_completion_in_comments_strings_or_operators(editor, typed, trigger):
    assert not await editor.open_document(SCRIPT_PREFIX + typed).request_completions(trigger)


@pytest.mark.parametrize(
    ("typed", "expected"),
    [
        ("#pragma rs ‸", ["export_type", "java_package_name", "reduce", "set_reflect_license"]),
        ("#pragma rsfront b‸", ["block_size"]),
        ("#pragma rs reduce(sum) accumulator(add) ‸", ["combiner", "initializer", "outconverter"]),
        ("#pragma rs reduce(sum) accumulator(‸", ["add"]),
        ("#pragma rs export_type(‸", ["Pair"]),
        ("#pragma rs reduce(‸", []),
    ],
)
async def test_pragma_arguments_are_completed(editor, typed, expected):
    file = editor.open_document(
        f"{PRAGMAS}{typed}\nstruct Pair {{ int a; }};\nstatic void add(int *total, int in) {{}}\n"
    )
    assert list(await file.request_completions()) == expected


async def test_pragma_names_are_completed(editor):
    assert {"version(1)", "rs_fp_relaxed", "rs reduce"} <= set(
        await editor.open_document("#pragma ‸").request_completions()
    )


@pytest.mark.parametrize(
    ("typed", "expected"),
    [
        ("float in, uint32_t ‸", ["x", "y", "z"]),
        ("float in, int x, int ‸", ["y", "z"]),
        ("float in, rs_kernel_context c‸", ["context", "ctxt"]),
        ("rs_kernel_context ctxt, uint32_t x, ‸", ["uint32_t y", "uint32_t z"]),
        ("float ‸", []),
    ],
)
async def test_special_parameters_are_completed(editor, typed, expected):
    items = await editor.open_document(f"{PRAGMAS}float RS_KERNEL k({typed}").request_completions()
    assert [label for label, item in items.items() if item.detail == "special parameter"] == expected


@pytest.mark.parametrize(
    ("typed", "label", "parameter"),
    [
        ("scaled(‸", "float4 scaled(float4 colour, float by)", "float4 colour"),
        ("scaled((float4){1, 2, 3, sin(1.f)}, (2 + ‸", "float4 scaled(float4 colour, float by)", "float by"),
        ("x = clamp(in, in, ‸", "float3 clamp(float3 value, float3 low, float3 high)", "float3 high"),
        ("x = clamp(x, ‸); }", "int clamp(int value, int low, int high)", "int low"),
        (
            "rsGetElementAt_int(source, x, ‸",
            "int rsGetElementAt_int(rs_allocation allocation, uint32_t x, uint32_t y)",
            "uint32_t y",
        ),
        ("rsForEach(k, source, source, ‸", "void rsForEach(rs_kernel kernel, ...)", "..."),
        ("LERP(1, ‸", "#define LERP(a, b, t) mix(a, b, t)", "b"),
    ],
)
async def test_signature_help_selects_overload_and_parameter(editor, typed, label, parameter):
    help = await editor.open_document(SCRIPT_PREFIX + typed).request_signature_help()
    signature = help.signatures[help.active_signature]
    active_label = signature.parameters[help.active_parameter].label
    if not isinstance(active_label, str):
        active_label = signature.label[active_label[0] : active_label[1]]
    assert (signature.label, active_label) == (label, parameter)


@pytest.mark.parametrize("typed", ["if (‸", "sin(1.f); ‸", "unknown(‸"])
async def test_no_signature_help_outside_known_call(editor, typed):
    assert await editor.open_document(SCRIPT_PREFIX + typed).request_signature_help() is None
