"""`rsfront.load`, and the arguments of a Script."""

import re

import numpy as np
import pytest

import rsfront

SOURCE = "#pragma version(1)\nint RS_KERNEL same(int in) { return in; }"


def test_device_comes_from_argument_or_environment(path, device, monkeypatch):
    instance = rsfront.load(path, device)
    assert repr(instance) == f"<Script test.rs on {device.replace('cuda', 'cuda:0')}>"
    monkeypatch.setenv("RSFRONT_DEVICE", device)
    assert repr(rsfront.load(str(path))) == repr(type(instance)()) == repr(instance)
    monkeypatch.setenv("RSFRONT_DEVICE", "tpu")
    assert type(rsfront.load(path, device)) is type(instance)
    with pytest.raises(ValueError, match="RSFRONT_DEVICE is 'tpu'"):
        rsfront.load(path)


def test_auto_selects_an_available_gpu(path, cuda):
    assert "cuda:0" in repr(rsfront.load(path, "auto"))
    with pytest.raises(rsfront.DeviceError, match="there is no GPU 99"):
        rsfront.load(path, "cuda:99")


def test_without_cuda_auto_selects_cpu_and_cuda_reports_the_cause(path, monkeypatch):
    monkeypatch.setattr("rsfront.runtime.device.driver.get_unavailable_reason", lambda: "PyCUDA is missing")
    assert "cpu" in repr(rsfront.load(path, "auto"))
    with pytest.raises(rsfront.DeviceError, match="device is 'cuda', but PyCUDA is missing"):
        rsfront.load(path, "cuda")


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"device": "gpu"}, ValueError, "device is 'gpu', but needs to be 'auto', 'cpu', 'cuda' or 'cuda:N'"),
        ({"bounds": "wrap"}, ValueError, "bounds is 'wrap'"),
        ({"on_message": 1}, TypeError, "on_message is an int"),
        ({"target_api": 3}, ValueError, "3"),
        ({"target_api": 16}, rsfront.CompileError, "test.rs:"),
    ],
)
def test_invalid_options_are_rejected(path, options, error, message):
    with pytest.raises(error, match=re.escape(message)):
        rsfront.load(path, **options)


def test_missing_file_raises_file_not_found(tmp_path):
    with pytest.raises(FileNotFoundError, match=r"gone\.rs"):
        rsfront.load(tmp_path / "gone.rs")


def test_compile_error_has_diagnostics(load_script):
    with pytest.raises(rsfront.CompileError) as caught:
        load_script("int a = b;")
    assert [diagnostic.severity for diagnostic in caught.value.diagnostics] == ["error"]
    assert re.search(r"test\.rs:2:9: error.*\n.*int a = b;\n.*\^", str(caught.value))


def test_warning_is_issued_on_every_load_at_the_caller(load_script):
    for _ in range(2):
        with pytest.warns(rsfront.ScriptWarning, match="global-race") as caught:
            instance = load_script("int sum; int RS_KERNEL scan(int in) { return sum += in; }")
        assert caught[0].filename.endswith("conftest.py")
    assert instance.scan(np.ones(99, np.int32)).tolist() == list(range(1, 100))


def test_changed_defines_and_includes_are_recompiled(load_script, tmp_path):
    (header := tmp_path / "headers" / "base.rsh").parent.mkdir()
    source = '#include "base.rsh"\nconst int value = BASE + EXTRA + ON;'
    for base, defines, value in (
        (10, {"EXTRA": 2, "ON": True}, 13),
        (20, {"EXTRA": 2, "ON": True}, 23),
        (20, ["EXTRA=5", "ON"], 26),
    ):
        header.write_text(f"#define BASE {base}\n")
        assert load_script(source, include_dirs=[header.parent], defines=defines).value == value
