"""Checks the examples, rendered text, fix and documentation of every diagnostic code."""

import json
import re
from pathlib import Path

import pytest
from validate.scripts import PRAGMAS

from rsfront.cli.main import main
from rsfront.diagnostics import render_markdown
from rsfront.diagnostics.catalogue import load_catalog

ROOT = Path(__file__).parents[2]
parametrize_entries = pytest.mark.parametrize("entry", load_catalog().values(), ids=load_catalog())


@pytest.fixture(autouse=True)
def use_temporary_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write_example(entry, example, encoding="utf-8"):
    """Write an example, and return the file names for the command line."""
    sources = {"other.rs": entry.beside} if entry.beside else {}
    sources[entry.file] = example
    for name, source in sources.items():
        Path(name).write_bytes((PRAGMAS * (not entry.whole) + source.strip() + "\n").encode(encoding))
    return list(sources)


@parametrize_entries
def test_wrong_example_reports_its_code(entry, capsys, snapshot):
    status = main([*entry.command.split(), *write_example(entry, entry.wrong, entry.encoding)])
    text = capsys.readouterr().err
    reported = set(re.findall(r"^\S+:\d+:\d+: (error|warning): .* \[(?:-W)?(.*)\]$", text, re.MULTILINE))
    assert reported == {(entry.severity, entry.code)}
    assert status == (entry.severity == "error")
    assert "= help: " in text
    assert text == snapshot


@parametrize_entries
def test_right_example_has_no_diagnostics(entry, capsys):
    status = main([*entry.command.split(), *write_example(entry, entry.right)])
    assert (status, capsys.readouterr().err) == (0, "")


@parametrize_entries
def test_fix_converts_wrong_example_to_right_example(entry, capsys):
    """If no fix is offered, the file must be unchanged."""
    flags = [*entry.command.split()[1:], "--format=json", *write_example(entry, entry.wrong, entry.encoding)]
    before = Path(entry.file).read_bytes()
    main(["check", *flags])
    has_fix = any(diagnostic["fixes"] for diagnostic in json.loads(capsys.readouterr().out))
    status = main(["check", "--fix", *flags])
    after = Path(entry.file).read_bytes()
    if has_fix:
        assert (status, json.loads(capsys.readouterr().out)) == (0, [])
        write_example(entry, entry.right)
        assert after.split() == Path(entry.file).read_bytes().split()
    else:
        assert after == before


def test_catalog_lists_every_code_in_source():
    pattern = r'(?:Diagnostic|_ExportError|[._]error|[._]warning)\(\s*"([a-z-]+)",'
    used = {
        code for path in ROOT.glob("rsfront/**/*.py") for code in re.findall(pattern, path.read_text("utf-8"))
    }
    assert len(used) > 50
    assert used - load_catalog().keys() == set()


def test_generated_docs_are_up_to_date():
    actual = (ROOT / "docs/diagnostics.md").read_text("utf-8")
    assert actual == render_markdown.render_catalog(), "run `rsfront explain --all > docs/diagnostics.md`"
