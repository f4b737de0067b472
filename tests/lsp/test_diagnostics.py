"""Diagnostics and their fixes, as the text and the files around it change."""

import json
import subprocess
import sys

import pytest
from lsp.editor import MULTIBYTE_COMMENT, PRAGMAS
from lsprotocol import types as lsp

pytestmark = pytest.mark.asyncio(loop_scope="session")

SWAPPED = (
    PRAGMAS + f"{MULTIBYTE_COMMENT} float RS_KERNEL ramp(float in, "
    f"uint32_t y, uint32_t x) {{ return in + x - y; }}‸\n"
)
ORDERED = SWAPPED.replace("uint32_t y, uint32_t x", "uint32_t x, uint32_t y").replace("‸", "")
INCLUDER = PRAGMAS + '#include "gain.rsh"\nfloat RS_KERNEL louder(float in) { return in * gain; }\n'
RUST = 'fn main() {\n    // #pragma version(1)\n    println!("hello");\n}\n'


async def test_unsaved_text_is_checked(editor):
    editor.write_file("script.rs", ORDERED)
    file = editor.open_document(SWAPPED)
    [diagnostic] = await file.wait_for_diagnostics()
    assert (diagnostic.code, diagnostic.source, diagnostic.severity) == (
        "special-order",
        "rsfront",
        lsp.DiagnosticSeverity.Error,
    )
    assert diagnostic.message.startswith("`x` must come before `y`\nhelp: ")
    assert (diagnostic.range.start.line, file.get_range_text(diagnostic.range)) == (2, "x")
    assert [editor.describe_location(related.location) for related in diagnostic.related_information] == [
        ("script.rs", 3, "y")
    ]
    file.replace_text(ORDERED)
    assert await file.wait_for_diagnostics() == []


async def test_the_editor_and_the_command_line_agree(editor):
    text = (
        PRAGMAS
        + "#pragma rs_fp_relaxd\nint f(void) { return nope; }\nstatic void g(int a) { int unused; a == 1; }\n"
    )
    editor.write_file("pyproject.toml", '[tool.rsfront]\nwarnings = ["all"]\n')
    editor.write_file("script.rs", text)
    command = [sys.executable, "-m", "rsfront", "check", "--format", "json", str(editor.directory)]
    cli_diagnostics = json.loads(subprocess.run(command, capture_output=True).stdout)
    lsp_diagnostics = await editor.open_document(text).wait_for_diagnostics()
    assert len(cli_diagnostics) >= 4
    assert [
        (
            diagnostic.code,
            diagnostic.range.start.line + 1,
            diagnostic.range.start.character + 1,
            diagnostic.message.split("\n")[0],
        )
        for diagnostic in lsp_diagnostics
    ] == [
        (diagnostic["code"], diagnostic["line"], diagnostic["column"], diagnostic["message"])
        for diagnostic in cli_diagnostics
    ]


async def test_a_quick_fix_repairs_the_script(editor):
    [fix] = await editor.open_document(SWAPPED).request_fixes()
    assert (fix.kind, fix.diagnostics[0].code) == ("quickfix", "special-order")
    assert editor.apply_edit(fix.edit) == {"script.rs": ORDERED}


async def test_a_fix_is_offered_only_on_its_line(editor):
    assert not await editor.open_document("‸" + SWAPPED.replace("‸", "")).request_fixes()


async def test_a_fix_that_adds_a_line_keeps_the_line_endings(editor):
    [fix] = await editor.open_document("‸float gain;\n").request_fixes()
    assert editor.apply_edit(fix.edit) == {"script.rs": "#pragma version(1)\nfloat gain;\n"}


async def test_unicode_separators_do_not_end_lines(editor):
    file = editor.open_document(PRAGMAS + "/* \f \u2028 \x85 */ int a = nope;\n")
    [diagnostic] = await file.wait_for_diagnostics()
    assert (diagnostic.range.start.line, file.get_range_text(diagnostic.range)) == (2, "nope")


async def test_editing_a_header_updates_its_scripts(editor):
    editor.write_file("gain.rsh", "float gain;\n")
    script = editor.open_document(INCLUDER)
    assert await script.wait_for_codes() == []
    header = editor.open_document("float volume;\n", "gain.rsh")
    assert await header.wait_for_codes() == []  # it needs no pragmas
    assert await script.wait_for_codes() == ["undeclared"]
    header.replace_text("float gain = 2;\n")
    assert await script.wait_for_codes() == []
    header.replace_text("")
    assert await script.wait_for_codes() == ["undeclared"]
    header.close()  # without saving
    assert await script.wait_for_codes() == []


async def test_header_error_is_shown_on_include_directive(editor):
    editor.write_file("gain.rsh", '#include "sub/inner.rsh"\n')
    editor.write_file("sub/inner.rsh", f"\ufeff{MULTIBYTE_COMMENT} float gain = nope;\n")
    script = editor.open_document(INCLUDER)
    [diagnostic] = await script.wait_for_diagnostics()
    assert script.get_range_text(diagnostic.range) == '"gain.rsh"'
    assert diagnostic.message.startswith("in inner.rsh: ")
    assert editor.describe_location(diagnostic.related_information[0].location) == ("inner.rsh", 1, "nope")


async def test_header_and_settings_changes_on_disk_trigger_check(editor):
    script = editor.open_document(INCLUDER)
    assert "include-not-found" in await script.wait_for_codes()
    editor.notify_file_changed(editor.write_file("gain.rsh", "#ifndef QUIET\nfloat gain;\n#endif\n"))
    assert await script.wait_for_codes() == []
    editor.notify_file_changed(editor.write_file("pyproject.toml", '[tool.rsfront]\ndefines = ["QUIET"]\n'))
    assert await script.wait_for_codes() == ["undeclared"]
    editor.notify_file_changed(editor.write_file("pyproject.toml", "[tool.rsfront]\ntarget_api = 23\n"))
    [diagnostic] = await script.wait_for_diagnostics()
    assert "has no setting `target_api`; did you mean `target-api`?" in diagnostic.message
    editor.write_file("pyproject.toml", "")
    editor.client.text_document_did_save(lsp.DidSaveTextDocumentParams(script.id))
    assert await script.wait_for_codes() == []


async def test_ir_lints_are_published_after_quick_check(editor):
    file = editor.open_document(PRAGMAS + "int total;\nvoid RS_KERNEL add(int in) { total += in; }\n")
    assert await file.wait_for_codes() == []
    assert await file.wait_for_codes() == ["global-race"]


async def test_published_diagnostics_match_their_version(editor):
    file = editor.open_document(PRAGMAS)
    for version in range(2, 40):
        file.replace_text(PRAGMAS + f"int a = missing{version};\n")
    await file.wait_for_diagnostics()
    published = [notification for notification in editor.client.published if notification.uri == file.uri]
    assert [notification.version for notification in published] == sorted(
        {notification.version for notification in published}
    )
    for notification in published:
        assert (
            notification.version == 1
            or f"`missing{notification.version}`" in notification.diagnostics[0].message
        )


async def test_closing_clears_the_diagnostics(editor):
    file = editor.open_document(SWAPPED)
    assert await file.wait_for_diagnostics()
    file.close()
    assert not (await file.wait_for_notification()).diagnostics


@pytest.mark.parametrize(
    ("name", "language", "text"),
    [("main.rs", "rust", RUST), ("empty.rs", "rust", ""), ("blur.fs", "glsl", "uniform float gain;\n")],
)
async def test_other_languages_are_ignored(editor, name, language, text):
    other = editor.open_document("‸" + text, name, language)
    assert await other.request_hover() is None
    assert await other.request_symbols() is None
    await editor.open_document(SWAPPED).wait_for_diagnostics()
    assert not [notification for notification in editor.client.published if notification.uri == other.uri]


@pytest.mark.parametrize(("name", "language"), [("a.rs", "rust"), ("a.rscript", "c"), ("a.fs", "fsharp")])
async def test_script_is_detected_regardless_of_language_id(editor, name, language):
    assert await editor.open_document(SWAPPED, name, language).wait_for_codes() == ["special-order"]


async def test_filterscript_has_its_own_rules(editor):
    text = PRAGMAS + "double d;\n"
    assert await editor.open_document(text, "a.rs").wait_for_codes() == []
    assert await editor.open_document(text, "a.fs").wait_for_codes() != []


@pytest.mark.parametrize(
    "uri", ["file:///c%3A/My%20Files/caf%C3%A9.rs", "file:///D:/café/a b.rs", "untitled:Untitled-1"]
)
async def test_uri_spelling_is_preserved(editor, uri):
    file = editor.open_document(SWAPPED, uri=uri)
    [diagnostic] = await file.wait_for_diagnostics()
    assert diagnostic.related_information[0].location.uri == uri


async def test_drive_letter_spellings_are_equivalent(editor):
    editor.open_document("float gain;\n", uri="file:///c%3A/My%20Files/gain.rsh")
    assert await editor.open_document(INCLUDER, uri="file:///C:/My Files/a.rs").wait_for_codes() == []


async def test_new_and_shadowing_headers_trigger_check(editor):
    editor.write_file("pyproject.toml", '[tool.rsfront]\ninclude-dirs = ["vendor"]\n')
    editor.write_file("vendor/gain.rsh", '#if !__has_include("quiet.rsh")\nfloat gain;\n#endif\n')
    script = editor.open_document(INCLUDER)
    assert await script.wait_for_codes() == []
    editor.notify_file_changed(editor.write_file("vendor/quiet.rsh", ""))
    assert await script.wait_for_codes() == ["undeclared"]
    editor.notify_file_changed(editor.write_file("gain.rsh", "float gain;\n"))
    assert await script.wait_for_codes() == []
