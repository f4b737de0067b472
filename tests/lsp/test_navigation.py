"""Definitions, references, renaming and the outline."""

import pytest
from lsp.editor import MULTIBYTE_COMMENT, PRAGMAS
from lsprotocol import types as lsp
from pygls.exceptions import JsonRpcException

pytestmark = pytest.mark.asyncio(loop_scope="session")

SCRIPT = f"""{PRAGMAS}#pragma rs reduce(sum) accumulator(add)
#define SCALED(v) ((v) * gain)
typedef struct {{ float2 at; int gain; }} Point;
enum Mode {{ SOFT, HARD }};
{MULTIBYTE_COMMENT} float gain = 1;
static float twice(float v);
static void add(float *total, float in) {{ *total += in; }}
float RS_KERNEL louder(float in) {{
    Point p = {{.gain = HARD}};
    {MULTIBYTE_COMMENT} {{ float gain = 2; in += gain; }}  // gain
    if (in < 0) goto done;
    in = SCALED(twice(in)) + p.gain + gain;
done:
    return in;
}}
static float twice(float v) {{ return 2 * v; }}
"""
HEADER = f"{MULTIBYTE_COMMENT} static float boost(float v) {{ return 2 * v; }}\n"
INCLUDER = PRAGMAS + '#include "boost.rsh"\nfloat RS_KERNEL k(float in) { return boost(in); }\n'


def insert_cursor(marked, text=SCRIPT):
    assert text.count(marked.replace("‸", "")) == 1
    return text.replace(marked.replace("‸", ""), marked)


@pytest.mark.parametrize(
    ("marked", "line", "name"),
    [
        ("p.gain + ‸gain", 7, "gain"),
        ("in += gain‸", 12, "gain"),
        ("p.g‸ain", 5, "gain"),
        ("{.g‸ain", 5, "gain"),
        ("(v) * g‸ain", 7, "gain"),
        ("Po‸int p", 5, "Point"),
        ("= HA‸RD", 6, "HARD"),
        ("= SCA‸LED", 4, "SCALED"),
        ("(tw‸ice", 18, "twice"),
        ("twice(i‸n)", 10, "in"),
        ("goto d‸one", 15, "done"),
        ("(a‸dd)", 9, "add"),
    ],
)
async def test_definition_is_found(editor, marked, line, name):
    assert await editor.open_document(insert_cursor(marked)).request_definition() == ("script.rs", line, name)


@pytest.mark.parametrize("marked", ["// ga‸in", "flo‸at2", "in ‸< 0"])
async def test_no_definition_for_comment_builtin_or_operator(editor, marked):
    assert await editor.open_document(insert_cursor(marked)).request_definition() is None


async def test_definition_in_a_header(editor):
    editor.write_file("boost.rsh", HEADER)
    file = editor.open_document(insert_cursor("bo‸ost(", INCLUDER))
    assert await file.request_definition() == ("boost.rsh", 1, "boost")
    editor.write_file("boost.rsh", "\n" + HEADER)
    assert await file.request_definition() == ("boost.rsh", 2, "boost")
    file.replace_text(insert_cursor("boost.‸rsh", INCLUDER))
    assert await file.request_definition() == ("boost.rsh", 1, "")


async def test_definition_is_found_from_incomplete_statement(editor):
    file = editor.open_document(
        PRAGMAS + "float gain;\nfloat RS_KERNEL k(float in) {\n    if (in * ga‸in >\n"
    )
    assert await file.request_definition() == ("script.rs", 3, "gain")


async def test_references_exclude_other_symbols_of_same_name(editor):
    file = editor.open_document(insert_cursor("float g‸ain = 1"))
    assert [line for _, line, _ in await file.request_references()] == [4, 7, 14]
    assert [line for _, line, _ in await file.request_references(declarations=False)] == [4, 14]


@pytest.mark.parametrize(
    ("marked", "changes"),
    [
        ("float g‸ain = 1", {"* gain": "* élan", "gain = 1": "élan = 1", "+ gain": "+ élan"}),
        ("int g‸ain", {"int gain": "int élan", ".gain": ".élan"}),
        ("(tw‸ice", {"twice": "élan"}),
        ("void a‸dd", {"add": "élan"}),
        ("} Po‸int", {"Point": "élan"}),
        ("define SC‸ALED", {"SCALED": "élan"}),
        ("goto d‸one", {"done": "élan"}),
    ],
)
async def test_rename_edits_every_reference(editor, marked, changes):
    expected = SCRIPT
    for old, new in changes.items():
        expected = expected.replace(old, new)
    assert await editor.open_document(insert_cursor(marked)).request_rename("élan") == {"script.rs": expected}


async def test_rename_reaches_excluded_code_but_not_attributes_or_macro_parameters(editor):
    text = PRAGMAS + (
        "float @;\n#define UNUSED(kernel) kernel\n#define ALSO_UNUSED @\n"
        "float __attribute__((kernel)) k(float in) {\n"
        '#ifdef DEBUG\nrsDebug("kernel", @);\n#endif\nreturn in; }\n'
    )
    file = editor.open_document(text.replace("@", "‸kernel", 1).replace("@", "kernel"))
    assert await file.request_rename("taps") == {"script.rs": text.replace("@", "taps")}


async def test_references_include_unopened_scripts(editor):
    editor.write_file("boost.rsh", HEADER)
    editor.write_file("sub/far.rs", far := INCLUDER.replace("boost.rsh", "../outer.rsh"))
    editor.write_file("outer.rsh", '#include "boost.rsh"\n')
    editor.write_file("namesake.rs", PRAGMAS + '// Unlike "boost.rsh"\n' + HEADER)
    file = editor.open_document(insert_cursor("bo‸ost(", INCLUDER))
    assert await file.request_references() == [
        ("boost.rsh", 1, "boost"),
        ("script.rs", 4, "boost"),
        ("far.rs", 4, "boost"),
    ]
    assert await file.request_rename("lift") == {
        name: text.replace("boost(", "lift(")
        for name, text in {"boost.rsh": HEADER, "script.rs": INCLUDER, "far.rs": far}.items()
    }


@pytest.mark.parametrize(
    ("text", "name", "reason"),
    [
        ("int ‸a;", "2b", "not a name in C"),
        ("int ‸a;", "while", "would be an error"),
        ("int ‸a; float b;", "b", "would be an error"),
        ("int a; void f(int ‸b) { a = b; }", "a", "another name would change its meaning"),
        ("int RS_KERNEL k(int ‸x) { return x; }", "column", "what a launch passes"),
        ("#define V(n) v##n\nint ‸v1; void f(void) { V(1) = 0; }", "w", "a macro pastes"),
        ("float RS_KERNEL k(float in) { return ‸sin(in); }", "sine", "only a name that the script"),
    ],
)
async def test_rename_that_changes_meaning_is_rejected(editor, text, name, reason):
    with pytest.raises(JsonRpcException, match=reason):
        await editor.open_document(PRAGMAS + text + "\n").request_rename(name)


async def test_prepare_rename_returns_identifier_range(editor):
    file = editor.open_document(insert_cursor("float g‸ain = 1"))
    name_range = await editor.client.text_document_prepare_rename_async(
        lsp.PrepareRenameParams(file.id, file.cursor)
    )
    assert file.get_range_text(name_range) == "gain"


async def test_document_symbols_are_nested_and_ordered(editor):
    file = editor.open_document(SCRIPT + "static int unfinished(int a) { return a +")
    symbols = await file.request_symbols()
    assert [
        (symbol.name, symbol.kind.name, [child.name for child in symbol.children or ()]) for symbol in symbols
    ] == [
        ("sum", "Function", []),
        ("SCALED", "Constant", []),
        ("Point", "Class", ["at", "gain"]),
        ("Mode", "Enum", ["SOFT", "HARD"]),
        ("gain", "Variable", []),
        ("add", "Function", []),
        ("louder", "Function", []),
        ("twice", "Function", []),
        ("unfinished", "Function", []),
    ]
    assert all(file.get_range_text(symbol.selection_range) == symbol.name for symbol in symbols)
    assert file.get_range_text(symbols[-2].range) == "static float twice(float v) { return 2 * v; }"
