"""`compile` and `check --fix` do not overwrite unrelated files, and preserve links and permissions."""

import errno
import json
import os
import resource
import stat
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from cli.terminal import PRAGMAS, VALID_SCRIPT, write_file

from rsfront.support.atomic_write import write_user_file

FROZEN_MODULE = Path(__file__).parents[1] / "robustness" / "frozen" / "format1_rs.py"


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("b_rs.py", "# hand-written\n"),
        ("b_rs.py", '"""Python bindings for b.rs.\n\nNot written by `rsfront compile`."""\n'),
        ("b_rs.py", 'import os\n"""Python bindings for b.rs.\n\nWritten by `rsfront compile`."""\n'),
        ("b_rs.py", b"\xff\xfe\x00"),
        ("b.d", "module b;\nvoid main() {}\n"),
        ("b.d", "b.o: b.c \\\n  b.h\n"),
        ("b.d", "b_rs.py: b.rs\n\trsfront compile b.rs\n"),
        ("b.d", "# A comment\nb_rs.py: b.rs\n"),
        ("b.d", "b_rs.py: b.rs extra.txt\n"),
    ],
)
def test_compile_overwrites_a_user_file_only_with_force(rsfront, name, content):
    write_file("a.rs", VALID_SCRIPT)
    write_file("b.rs", VALID_SCRIPT)
    original = write_file(name, content).read_bytes()
    status, _, err = rsfront("compile", "-MD", "a.rs", "b.rs")
    assert (status, f"{name} exists and was not generated" in err, "--force" in err) == (1, True, True)
    assert (Path(name).read_bytes(), sorted(os.listdir())) == (original, sorted(["a.rs", "b.rs", name]))
    assert rsfront("compile", "-MD", "--force", "a.rs", "b.rs").status == 0
    assert Path(name).read_bytes() != original


@pytest.mark.parametrize("script", ["a.rs", "my dir/My $#%: café.rs", "long name " * 15 + ".rs"])
@pytest.mark.parametrize("newline", [b"\n", b"\r\n"])
def test_compile_overwrites_its_own_outputs(rsfront, script, newline):
    write_file(script, VALID_SCRIPT + '#include "my $#.rsh"\n')
    write_file("include/my $#.rsh", "")
    arguments = "compile", "-MP", "-a", "all", "-Iinclude", script, "-o", "out dir"
    assert rsfront(*arguments) == (0, "", "")
    expected = {path: path.read_bytes() for path in Path("out dir").iterdir()}
    for path, content in expected.items():
        path.write_bytes(content.replace(b"\n", newline))
    assert rsfront(*arguments) == (0, "", "")
    assert {path: path.read_bytes() for path in Path("out dir").iterdir()} == expected


@pytest.mark.parametrize("prefix", [b"", b"# Copyright\n\n"])
def test_compile_overwrites_a_format_1_module(rsfront, prefix):
    write_file("format1.rs", VALID_SCRIPT)
    write_file("format1_rs.py", prefix + FROZEN_MODULE.read_bytes())
    assert rsfront("compile", "format1.rs") == (0, "", "")
    assert rsfront("compile", "--check", "format1.rs").status == 0


def test_compile_writes_nothing_if_an_output_is_read_only(rsfront):
    write_file("a.rs", VALID_SCRIPT)
    write_file("b.rs", VALID_SCRIPT)
    write_file("b_rs.py", "").chmod(0o444)
    status, _, err = rsfront("compile", "--force", "a.rs", "b.rs")
    assert (status, "cannot write b_rs.py: the file is read-only" in err) == (1, True)
    assert not Path("a_rs.py").exists()


def test_compile_detects_outputs_linked_to_one_file(rsfront):
    write_file("a.rs", VALID_SCRIPT)
    write_file("b.rs", VALID_SCRIPT)
    os.symlink("a_rs.py", "b_rs.py")
    assert "would both write" in rsfront("compile", "a.rs", "b.rs").err


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("notes.md", "# notes\n"),
        ("notes.md", PRAGMAS + "void RS_KERNEL k(int y, int x) {}\n"),
        ("main.py", "print(1)\n"),
        ("data.json", '{"a": 1}\n'),
        ("main.c", "int twice(int value) { return 2 * value; }\n"),
        ("Makefile", "all:\n"),
        ("lib.rs", "const LIMIT: i32 = 1;\n"),
        ("lib.rs", "//! Crate documentation.\n"),
        ("Program.fs", "let x = 1\n"),
        ("shader.fs", "out vec4 color;\nvoid main() { color = vec4(1.0); }\n"),
    ],
)
def test_fix_skips_files_that_are_not_source(rsfront, name, content):
    path = write_file(name, content)
    status, out, err = rsfront("check", "--fix", "--format=json", name)
    assert (status, path.read_text(), f"--fix skipped {name}" in err) == (1, content, True)
    assert not any(diagnostic["fixes"] for diagnostic in json.loads(out))


@pytest.mark.parametrize(("name", "is_fixed"), [("k.rsh", True), ("k.h", True), ("k.md", False)])
def test_fix_edits_only_included_headers(rsfront, name, is_fixed):
    write_file("a.rs", PRAGMAS + f'#include "{name}"\n')
    path = write_file(name, "void RS_KERNEL k(int y, int x) {}\n")
    rsfront("check", "--fix", "a.rs")
    assert ("int x, int y" in path.read_text()) == is_fixed


@pytest.mark.parametrize("content", [b"x", b"longer than the original"])
@pytest.mark.parametrize("create_link", [os.symlink, os.link])
def test_write_keeps_links_and_mode(tmp_path, create_link, content):
    target = write_file(tmp_path / "target", "original")
    target.chmod(0o640)
    os.utime(target, (0, 0))
    create_link(target, tmp_path / "link")
    write_user_file(tmp_path / "link", content)
    assert (target.read_bytes(), stat.S_IMODE(target.stat().st_mode)) == (content, 0o640)
    assert target.samefile(tmp_path / "link")
    assert target.stat().st_mtime > 0
    assert sorted(os.listdir(tmp_path)) == ["link", "target"]


def test_write_creates_the_target_of_a_dangling_link(tmp_path):
    (tmp_path / "link").symlink_to("target")
    write_user_file(tmp_path / "link", b"new")
    assert (tmp_path / "target").read_bytes() == b"new"


def test_write_accepts_a_name_of_255_bytes(tmp_path):
    path = tmp_path / ("a" + "é" * 127)
    write_user_file(path, b"new")
    assert path.read_bytes() == b"new"


@pytest.mark.skipif(os.geteuid() != 0, reason="needs root to set the owner")
@pytest.mark.parametrize("can_chown", [True, False])
def test_write_keeps_the_owner(tmp_path, monkeypatch, can_chown):
    def deny_chown(*_):
        raise PermissionError(errno.EPERM, os.strerror(errno.EPERM))

    path = write_file(tmp_path / "file", "original")
    os.chown(path, 1234, 5678)
    if not can_chown:
        monkeypatch.setattr(os, "chown", deny_chown)
    write_user_file(path, b"new")
    assert (path.read_bytes(), path.stat().st_uid, path.stat().st_gid) == (b"new", 1234, 5678)


def test_write_to_a_fifo(tmp_path):
    os.mkfifo(path := tmp_path / "fifo")
    with ThreadPoolExecutor() as executor:
        received = executor.submit(path.read_bytes)
        write_user_file(path, b"new")
    assert (received.result(), path.is_fifo()) == (b"new", True)


def run_write(path, data, **options):
    code = f"from rsfront.support.atomic_write import *; write_user_file(Path({str(path)!r}), {data!r})"
    return subprocess.run([sys.executable, "-B", "-c", code], stderr=subprocess.PIPE, **options)


def test_write_appends_to_redirected_stdout(tmp_path):
    path = write_file(tmp_path / "log", "original ")
    with path.open("ab") as stream:
        run_write("/dev/stdout", b"new", stdout=stream, check=True)
    assert path.read_bytes() == b"original new"


@pytest.mark.parametrize("has_hard_link", [False, True])
def test_a_failed_write_keeps_the_original(tmp_path, has_hard_link):
    path = write_file(tmp_path / "file", "original")
    if has_hard_link:
        os.link(path, tmp_path / "link")
    result = run_write(
        path, bytes(200), preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (99, 99))
    )
    assert b"File too large" in result.stderr
    assert (path.read_text(), len(os.listdir(tmp_path))) == ("original", 1 + has_hard_link)
