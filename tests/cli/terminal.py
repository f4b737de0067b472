"""Runs the CLI in-process, in a temporary working directory."""

from pathlib import Path
from typing import NamedTuple

import pytest
from validate.scripts import PRAGMAS

from rsfront.cli.main import main

VALID_SCRIPT = PRAGMAS + "float gain = 2;\nfloat RS_KERNEL scale(float in) { return in * gain; }\n"
INVALID_SCRIPT = PRAGMAS + "void *cells;\n"


class CommandResult(NamedTuple):
    status: int
    out: str
    err: str


def write_file(name, content):
    path = Path(name)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


@pytest.fixture(name="rsfront")
def create_cli_runner(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)

    def run_cli(*arguments):
        return CommandResult(main([str(argument) for argument in arguments]), *capsys.readouterr())

    return run_cli
