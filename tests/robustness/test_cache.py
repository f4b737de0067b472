"""The disk cache: keys, permissions and eviction. Corruption or a failed write only causes a miss."""

import os
import re
import shutil
import signal
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import rsfront
from rsfront.backends.cpu import jit, target
from rsfront.backends.cuda import nvrtc
from rsfront.driver import codegen
from rsfront.runtime.script.source import execute_module
from rsfront.support import disk_cache

PACKAGE = Path(rsfront.__file__).parent
SOURCE = """#pragma version(1)
#pragma rs java_package_name(org.example)
#include "step.rsh"
int RS_KERNEL add(int in) { return in + STEP; }
"""
LAUNCH_CODE = (
    "print(rsfront.load('add.rs', 'cpu').add(np.int32([1]))[0], 'rsfront.driver.codegen' in sys.modules)"
)
COMPILED, REUSED = "8 True", "8 False"


@pytest.fixture(autouse=True)
def cache_directory(tmp_path, monkeypatch):
    (tmp_path / "add.rs").write_text(SOURCE)
    (tmp_path / "step.rsh").write_text("#ifndef STEP\n#define STEP 7\n#endif\n")
    directory = tmp_path / "home" / "cache"
    directory.parent.mkdir()
    monkeypatch.setenv("RSFRONT_CACHE_DIR", str(directory))
    return directory


@pytest.fixture
def run_add(tmp_path, monkeypatch):
    """A function that returns 1 + STEP and whether it compiled. It clears the in-memory cache first."""
    compilations = []
    for name in ("compile_for_cpu", "compile_for_cuda"):
        original = getattr(codegen, name)
        monkeypatch.setattr(
            codegen, name, lambda *args, original=original: compilations.append(1) or original(*args)
        )

    def load_and_launch(device="cpu", **options):
        compilations.clear()
        execute_module.cache_clear()
        return rsfront.load(tmp_path / "add.rs", device, **options).add(np.int32([1]))[0], bool(compilations)

    return load_and_launch


def test_key_depends_on_source_includes_and_options(run_add, tmp_path):
    assert [run_add(), run_add()] == [(8, True), (8, False)]
    assert run_add(defines={"STEP": 2}) == (3, True)
    assert run_add(bounds="clamp") == run_add(target_api=23) == (8, True)
    for name, old, new, result in ("step.rsh", "7", "9", 10), ("add.rs", "+", "-", -8):
        path, before = tmp_path / name, (tmp_path / name).stat()
        path.write_text(path.read_text().replace(old, new))
        os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
        assert run_add() == (result, True)


def test_key_depends_on_llvm_version_and_cpu_features(run_add, monkeypatch):
    run_add()
    monkeypatch.setattr(jit, "get_llvmlite_version", lambda: "another")
    assert run_add() == (8, True)
    reduced_target = replace(target.get_host_target(), features=target.get_host_target().features + ",-bmi2")
    monkeypatch.setattr(target, "select_target", lambda: reduced_target)
    assert [run_add(), run_add()] == [(8, True), (8, False)]


def test_key_depends_on_nvrtc_version_and_gpu_arch(run_add, cuda, monkeypatch):
    assert [run_add("cuda"), run_add("cuda")] == [(8, True), (8, False)]
    monkeypatch.setattr(nvrtc, "get_version", lambda: (99, 0))
    assert run_add("cuda") == (8, True)
    requested_archs = []
    monkeypatch.setattr(cuda, "arch", "sm_1")
    monkeypatch.setattr(nvrtc, "compile_cuda", lambda _, arch, **__: requested_archs.append(arch) or 1 / 0)
    with pytest.raises(ZeroDivisionError):
        run_add("cuda")
    assert requested_archs == ["sm_1"]


@pytest.mark.parametrize(
    ("home", "changed"),
    [
        ("checkout", "rsfront/passes/new.py"),
        ("checkout", "templates/new.j2"),
        ("site-packages", "rsfront/passes/new.py"),
    ],
)
def test_key_depends_on_package_files(start_python, tmp_path, home, changed):
    home = tmp_path / home
    for name in ("rsfront/passes", "templates"):
        (home / name).mkdir(parents=True)
    for name in ("__init__.py", "version.py"):
        shutil.copy(PACKAGE / name, home / "rsfront")
    shutil.copytree(PACKAGE / "support", home / "rsfront/support")
    (home / changed).touch()

    def compute_key():
        code = "from rsfront.support import disk_cache; print(disk_cache.compute_key())"
        return start_python(code, PYTHONPATH=home).read_output()

    before = compute_key()
    assert compute_key() == before
    os.utime(home / changed, (1, 1))
    assert compute_key() != before


CORRUPTIONS = {
    "truncated": lambda data: data[: len(data) // 2],
    "empty": lambda data: b"",
    "bit flip": lambda data: data[:-9] + bytes([data[-9] ^ 1]) + data[-8:],
}


@pytest.mark.parametrize("corrupt", CORRUPTIONS.values(), ids=CORRUPTIONS)
def test_corrupt_entry_is_a_miss(cache_directory, corrupt):
    name = disk_cache.compute_key("test")
    disk_cache.write_entry(name, b"machine code")
    [path] = cache_directory.iterdir()
    path.write_bytes(corrupt(path.read_bytes()))
    assert (
        disk_cache.get_or_create(name, lambda: b"made again") == disk_cache.read_entry(name) == b"made again"
    )


def test_entry_copied_to_another_key_is_a_miss(cache_directory):
    first_key, second_key = disk_cache.compute_key(1), disk_cache.compute_key(2)
    disk_cache.write_entry(first_key, b"machine code")
    shutil.copy(cache_directory / f"{first_key}.entry", cache_directory / f"{second_key}.entry")
    assert disk_cache.read_entry(second_key) is None


def test_concurrent_writers_and_recovery_from_corruption(start_python, cache_directory):
    assert [process.read_output()[:2] for process in [start_python(LAUNCH_CODE) for _ in range(8)]] == [
        "8 "
    ] * 8
    assert start_python(LAUNCH_CODE).read_output() == REUSED
    assert not list(cache_directory.glob(".*"))
    for path in cache_directory.iterdir():
        path.write_bytes(CORRUPTIONS["bit flip"](path.read_bytes()))
    assert [start_python(LAUNCH_CODE).read_output() for _ in range(2)] == [COMPILED, REUSED]


def test_kill_during_write_preserves_old_entry(start_python, cache_directory):
    """RLIMIT_FSIZE kills the process partway through the write."""
    limit = "import resource as r, signal as s; r.setrlimit(r.RLIMIT_CORE, (0, 0)); "
    limit += "s.signal(s.SIGXFSZ, s.SIG_DFL); r.setrlimit(r.RLIMIT_FSIZE, (999, 999))\n"
    name = disk_cache.compute_key("test")
    disk_cache.write_entry(name, b"before")
    killed = start_python(
        f"from rsfront.support import disk_cache\n{limit}disk_cache.write_entry({name!r}, bytes(5000))"
    )
    assert killed.wait() == -signal.SIGXFSZ
    assert len(list(cache_directory.iterdir())) == 2
    assert disk_cache.read_entry(name) == b"before"


def test_write_failure_leaves_no_temporary_file(start_python, cache_directory):
    limit = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (300, 300))\n"
    assert start_python(limit + LAUNCH_CODE, PYTHONDONTWRITEBYTECODE=1).read_output() == COMPILED
    assert not list(cache_directory.glob(".*"))


def test_load_succeeds_with_unwritable_home(start_python, tmp_path):
    """HOME is a regular file, because permissions would not stop root."""
    home = tmp_path / "add.rs"
    assert (
        start_python(LAUNCH_CODE, RSFRONT_CACHE_DIR="", HOME=home, XDG_CACHE_HOME="").read_output()
        == COMPILED
    )


def test_cache_permissions_are_owner_only(start_python, cache_directory):
    start_python("os.umask(0)\n" + LAUNCH_CODE).read_output()
    assert {path.stat().st_mode & 0o777 for path in cache_directory.iterdir()} == {0o600}
    assert cache_directory.stat().st_mode & 0o777 == 0o700


def test_entry_writable_by_another_user_is_a_miss(cache_directory, monkeypatch):
    name = disk_cache.compute_key("test")
    disk_cache.write_entry(name, b"machine code")
    [path] = cache_directory.iterdir()
    path.chmod(0o666)
    assert disk_cache.read_entry(name) is None
    path.chmod(0o644)
    assert disk_cache.read_entry(name) == b"machine code"
    monkeypatch.setattr(os, "geteuid", lambda: path.stat().st_uid + 1)
    assert disk_cache.read_entry(name) is None


def test_eviction_bounds_size_and_keeps_recent_and_unrelated_files(cache_directory, monkeypatch):
    monkeypatch.setattr(disk_cache, "MAX_SIZE_BYTES", 2 << 20)
    used, unused = disk_cache.compute_key("used"), disk_cache.compute_key("unused")
    disk_cache.write_entry(used, b"1")
    disk_cache.write_entry(unused, b"2")
    (cache_directory / "notes.txt").write_text("the user's")
    for number in range(400):
        if number % 20 == 0:  # age every file by a day
            for path in cache_directory.iterdir():
                os.utime(path, (path.stat().st_mtime - 86400,) * 2)
            assert disk_cache.read_entry(used) == b"1"
        disk_cache.write_entry(disk_cache.compute_key(number), bytes(30_000))
        assert sum(path.stat().st_size for path in cache_directory.iterdir()) <= disk_cache.MAX_SIZE_BYTES
    assert disk_cache.read_entry(unused) is None
    assert (cache_directory / "notes.txt").exists()


def test_cache_readers_do_not_unpickle():
    texts = {path: path.read_text() for path in PACKAGE.rglob("*.py")}
    readers = [
        path for path, text in texts.items() if re.search(r"\bdisk_cache\.(read_entry|get_or_create)", text)
    ]
    assert readers
    assert [
        path for path in readers if re.search(r"(import|from) (pickle|marshal|shelve)", texts[path])
    ] == []
