"""`rsfront inspect` ignores no flag silently."""

import pytest
from cli.terminal import VALID_SCRIPT, write_file

SOURCES = {"a.rs": VALID_SCRIPT, "a.cu": "__global__ void k() {}\n"}


@pytest.mark.parametrize("name", SOURCES)
def test_only_requires_emit(rsfront, name):
    write_file(name, SOURCES[name])
    status, out, err = rsfront("inspect", name, "--only", "k")
    assert (status, out) == (2, "")
    assert "--only requires --emit" in err


@pytest.mark.parametrize("name", SOURCES)
def test_verbose_flag_names_the_file(rsfront, name):
    write_file(name, SOURCES[name])
    status, _, err = rsfront("inspect", name, "-v")
    assert status == 0
    assert f"{name}: API level" in err
