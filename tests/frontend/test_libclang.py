"""The libclang bindings, compared with `clang.cindex`."""

import ctypes
import sys

import pytest
from clang import cindex

from rsfront.frontend.clang import bindings
from rsfront.frontend.renderscript.parse import parse_script
from rsfront.language.options import Options


def test_argument_counts_match_cindex():
    prototypes = {entry[0]: entry for entry in cindex.functionList}
    functions = [entry for entry in vars(bindings).values() if getattr(entry, "__name__", "") in prototypes]
    assert len(functions) > 40
    for function in functions:
        assert len(function.argtypes) == len(prototypes[function.__name__][1] or ()), function.__name__


@pytest.mark.parametrize(
    ("actual", "expected"),
    [
        (bindings.Cursor, cindex.Cursor),
        (bindings.CXType, cindex.Type),
        (bindings.Location, cindex.SourceLocation),
        (bindings.Range, cindex.SourceRange),
        (bindings.CXToken, cindex.Token),
        (bindings.CXString, cindex._CXString),
        (bindings.UnsavedFile, cindex._CXUnsavedFile),
    ],
)
def test_struct_sizes_match_cindex(actual, expected):
    assert ctypes.sizeof(actual) == ctypes.sizeof(expected)


@pytest.mark.parametrize("caller", ["_collect_cursors", "load_subtree", "list_files"])
def test_keyboard_interrupt_in_visitor_propagates(tmp_path, caller):
    path = tmp_path / "test.rs"
    path.write_text(
        "#pragma version(1)\nstruct Pair { int a, b; } pair;\nvoid f() { pair.a = 1; pair.b = 2; }"
    )

    def raise_interrupt(frame, *_):
        if f"{caller}.<locals>" in frame.f_code.co_qualname:
            raise KeyboardInterrupt

    hook = sys.unraisablehook
    sys.settrace(raise_interrupt)
    try:
        with pytest.raises(KeyboardInterrupt):
            parse_script(path, Options(), level=24)
    finally:
        sys.settrace(None)
    assert sys.unraisablehook is hook
