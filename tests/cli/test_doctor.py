import numpy as np
from cli.terminal import write_file


def parse_rows(out):
    return dict(line.split(maxsplit=1) for line in out.splitlines())


def test_doctor_runs_kernel_on_selected_device(rsfront, device, monkeypatch):
    monkeypatch.setenv("RSFRONT_DEVICE", device)
    status, out, _ = rsfront("doctor")
    assert status == 0
    assert parse_rows(out)["numpy"] == np.__version__
    assert parse_rows(out)[device].endswith("a test kernel ran")
    assert parse_rows(out)["device"].startswith(device)


def test_missing_gpu_fails_only_if_requested(rsfront, monkeypatch):
    monkeypatch.setattr(
        "rsfront.runtime.device.driver.get_unavailable_reason", lambda: "the driver is missing"
    )
    monkeypatch.delenv("RSFRONT_DEVICE", raising=False)
    status, out, _ = rsfront("doctor")
    assert (status, parse_rows(out)["cuda"], parse_rows(out)["device"]) == (
        0,
        "not available: the driver is missing",
        "cpu",
    )
    monkeypatch.setenv("RSFRONT_DEVICE", "cuda")
    status, out, _ = rsfront("doctor")
    assert (status, parse_rows(out)["device"]) == (
        1,
        "FAILED: RSFRONT_DEVICE is 'cuda', but the driver is missing",
    )


def test_invalid_environment_variables_are_reported(rsfront, monkeypatch):
    monkeypatch.setattr(
        "rsfront.runtime.device.driver.get_unavailable_reason", lambda: "the driver is missing"
    )
    monkeypatch.setenv("RSFRONT_CPU", "z80")
    monkeypatch.setenv("RSFRONT_CACHE_DIR", str(write_file("file", "") / "cache"))
    status, out, _ = rsfront("doctor")
    assert status == 1
    assert "RSFRONT_CPU='z80'" in parse_rows(out)["cpu"]
    assert "cannot be written" in parse_rows(out)["cache"]
