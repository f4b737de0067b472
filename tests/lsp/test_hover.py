"""Hover text for kernels, builtins and variables."""

import re

import pytest
from lsp.editor import MULTIBYTE_COMMENT, PRAGMAS

pytestmark = pytest.mark.asyncio(loop_scope="session")

SCRIPT = f"""{PRAGMAS}#pragma rsfront block_size(brighten, 32, 4)
#pragma rs reduce(sum) accumulator(add)
typedef struct {{ char tag; float3 at; }} Point;
int width;
// How much [brighter](http://example.com), as <b>a factor</b>.
float gain = 1.5f;
static void add(long *total, long in) {{ *total += in; }}
void reset(int from) {{ width = from; }}
/** Brightens a pixel. */
uchar4 RS_KERNEL brighten(uchar4 in, uint32_t x, uint32_t y) {{
    int shade = (in.r >> 4) + 1;
    {MULTIBYTE_COMMENT} float4 colour = clamp(rsUnpackColor8888(in) * gain, 0.f, M_PI);
    return rsPackColorTo8888(colour * clamp(shade, 0, 9));
}}
float RS_KERNEL ramp(int x, int y) {{ return x + y; }}
"""


async def get_hover_text(editor, marked, text=SCRIPT):
    assert text.count(marked.replace("‸", "")) == 1
    file = editor.open_document(text.replace(marked.replace("‸", ""), marked))
    response = await file.request_hover()
    while "hover again" in response.contents.value:
        response = await file.request_hover()
    assert file.get_range_text(response.range) in marked.replace("‸", "")
    return response.contents.value


async def test_kernel_hover_shows_launch_details(editor):
    text = await get_hover_text(editor, "RS_KERNEL bri‸ghten")
    assert "Brightens a pixel." in text
    assert "Kernel in slot 1" in text
    assert "`0x3B`: `IN (0x01) | OUT (0x02) | X (0x08) | Y (0x10) | KERNEL (0x20)`" in text
    assert "32 x 4 threads" in text
    assert 's = rsfront.load("script.rs")\nout = s.brighten(in_)' in text


async def test_a_kernel_is_described_while_the_script_is_broken(editor):
    text = await get_hover_text(editor, "ra‸mp", SCRIPT + "static int half_typed(int a) { return a +")
    assert "Kernel in slot 2" in text
    assert "out = s.ramp(shape=(height, width))" in text
    assert "once the script has no errors" in text


@pytest.mark.parametrize(
    ("marked", "parts"),
    [
        (
            "= cl‸amp",
            [
                "float4 clamp(float4 value, float low, float high)\n```",
                "API level 11 or later",
                "limited to the range",
            ],
        ),
        ("* cl‸amp", ["int clamp(int value, int low, int high)\n```", "API level 19 or later"]),
        ("M_P‸I", ["3.14159265f"]),
        (
            "* ga‸in",
            ["float gain", "4 bytes", "slot 1, as `s.gain`", r"\[brighter\](http://example.com), as \<b\>"],
        ),
        ("(col‸our", ["float4 colour", "16 bytes"]),
        ("uint32_t ‸y", ["uint32_t y", "y coordinate"]),
        ("Po‸int", ["32 bytes, aligned to 16", "float3 at;  // at 16"]),
        ("re‸set", ["Invokable in slot 0", "s.reset(from_)"]),
        ("(s‸um)", ["Reduction sum to `long`, in slot 0", "result = s.sum(in_)"]),
    ],
)
async def test_hover_describes_symbol(editor, marked, parts):
    text = await get_hover_text(editor, marked)
    assert [part for part in parts if part not in text] == []


async def test_a_builtin_in_an_unfinished_call_lists_its_overloads(editor):
    text = await get_hover_text(editor, "cr‸oss", PRAGMAS + "void f(void) { cross(")
    assert "float3 cross(float3 a, float3 b)\nfloat4 cross(float4 a, float4 b)" in text


async def test_comments_have_no_hover(editor):
    assert await editor.open_document(PRAGMAS + "float gain; // ga‸in\n").request_hover() is None


async def test_integer_hover_shows_value_range(editor):
    assert "From 1 to 16," in await get_hover_text(editor, "int sh‸ade")  # a byte, shifted by 4, plus 1


async def test_kernel_hover_shows_vectorization_remarks(editor):
    assert re.search(r"On this CPU: \d+ lanes", await get_hover_text(editor, "ra‸mp"))
    gathering = PRAGMAS + "int table[256];\nint RS_KERNEL look(uchar in) { return table[in]; }\n"
    assert "\n- script.rs:4: a gather" in await get_hover_text(editor, "lo‸ok", gathering)
    racing = PRAGMAS + "int total;\nvoid RS_KERNEL add(int in) { total += in; }\n"
    assert re.search("1 lane: .*total", await get_hover_text(editor, "a‸dd", racing))
