"""RSFRONT_CPU may name only a target that the processor can run."""

import pytest

from rsfront.backends.cpu import target
from rsfront.cli.main import main

CORE_2 = target.CpuTarget("x86_64-unknown-linux-gnu", "core2", "+ssse3,-sse4.2,-popcnt,-avx2")
APPLE_M1 = target.CpuTarget("arm64-apple-darwin", "apple-m1", "+neon")


@pytest.mark.parametrize(
    ("host", "name", "message"),
    [
        *(
            (CORE_2, name, r"cannot run on this processor \(core2\).* one of scalar$")
            for name in target.NAMED_TARGETS
        ),
        (APPLE_M1, "sse4", "cannot run on this processor .* one of scalar, neon$"),
        (APPLE_M1, "z80", "is not a known target"),
    ],
)
def test_an_unsupported_target_is_rejected(host, name, message, monkeypatch):
    monkeypatch.setattr(target, "get_host_target", lambda: host)
    monkeypatch.setenv("RSFRONT_CPU", name)
    with pytest.raises(ValueError, match=f"RSFRONT_CPU='{name}' {message}"):
        target.select_target()


def test_the_command_line_reports_an_unsupported_target_in_one_line(tmp_path, monkeypatch, capsys):
    path = tmp_path / "copy.rs"
    path.write_text("#pragma version(1)\nint RS_KERNEL copy(int in) { return in; }")
    name = "neon" if target.get_host_target().triple.startswith("x86") else "avx2"
    monkeypatch.setenv("RSFRONT_CPU", name)
    assert main(["inspect", str(path)]) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert line.startswith(f"rsfront: error: RSFRONT_CPU='{name}' cannot run on this processor")
