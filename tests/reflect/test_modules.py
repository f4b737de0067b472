"""Generated modules: linting, type checking, and escaping of text from the script."""

import ast
import importlib.util
import inspect
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import rsfront
from rsfront.cli.main import main
from rsfront.reflect import python_formatting

ROOT = Path(__file__).parents[2]
LONG = "a_name_that_is_long_enough_to_wrap_most_lines"
TEXT = '"A" \\ \\N{x} \\x """ {{ 1 + 1 }} {% raw %} {# \'\'\' /* é "'
SCRIPTS = {
    "empty.rs": "",
    "tiny.rs": "void go() {}",
    "wide.rs": """
        #include "short.rsh"
        typedef struct Point { char tag; float3 at; } Point;
        struct Layer { rs_allocation cells; };
        /** How much to brighten. */
        float gain = 1.5f;
        const int N = SHORT;
        bool on; float4 tint; rs_matrix4x4 matrix; Point point, points[2]; struct Layer layer;
        rs_allocation src, many[3]; int *bound;
        rs_sampler sampler; rs_element element; rs_type type; rs_script peer;
        /** Sets the radius.
         *    Indented. */
        void setRadius(int radius) {}
        /** Brightens a pixel. */
        uchar4 RS_KERNEL brighten(uchar4 in) { return in; }
        float RS_KERNEL fractal(int x) { return x; }
        void RS_KERNEL visit(Point p) {}
        void root(const void *in, void *out, const Point *data) {}
        #pragma rs reduce(addint) accumulator(add)
        static void add(int *sum, int in) { *sum += in; }""",
    "names.rs": """
        int np, rsfront, generated, overload, self, object, mro, l, __private, a$b, None, tuple, _source_, é;
        rs_type kind; float2 vector; rs_sampler sampler;
        void class(int self, int generated, int I) {}
        int RS_KERNEL SOURCE(int np, int shape, int self) { return np + shape + self; }
        int RS_KERNEL Script(int rsfront) { return rsfront; }
        int RS_KERNEL name(int run, int options) { return run - options; }""",
    "long.rs": f"""
        struct {LONG}_s {{ int a; }};
        int {LONG}_i; const int {LONG}_c = 1; const float2 {LONG}_v = 1; rs_allocation {LONG}_a;
        void {LONG}_f(int {LONG}, int {LONG}_2) {{}}
        int RS_KERNEL {LONG}_k(int {LONG}, int {LONG}_2) {{ return 0; }}
        #pragma rs reduce({LONG}_r) accumulator(add)
        static void add(int2 *sum, int2 {LONG}) {{}}""",
    'it\'s "{{ odd }}" \\n.rs': f"""
        #pragma rs set_reflect_license("coding: utf-7 \\n type: +ACI- */ \\"\\"\\"")
        /** {TEXT} */
        int value = 3;
        /** {TEXT} */
        void call() {{}}
        /// ends */ with \x1b[2J \u202e \f \\ .
        int RS_KERNEL kernel(int in) {{ return in + sizeof "\\"\\\\'"; }}""",
}
CALLER = """
from collections.abc import Mapping
from typing import Any, assert_type

import numpy as np
from numpy.typing import NDArray

import rsfront
import wide_rs


def use(image: NDArray[np.uint8], floats: NDArray[np.float32], cells: rsfront.Allocation) -> None:
    s = wide_rs.Script("cpu", bounds="clamp")
    assert_type(s.gain, float)
    assert_type(s.N, int)
    assert_type(s.on, bool)
    assert_type(s.tint, NDArray[np.float32])
    assert_type(s.point, np.void)
    assert_type(s.points, NDArray[np.void])
    assert_type(s.layer, Mapping[str, Any])
    assert_type(s.Point, np.dtype[np.void])
    assert_type(s.brighten(image), NDArray[np.uint8])
    assert_type(s.brighten(cells, x=(0, 2)), rsfront.Allocation)
    assert_type(s.brighten(cells, out=image), NDArray[np.uint8])
    assert_type(s.brighten(image, out=cells), rsfront.Allocation)
    assert_type(s.fractal(shape=(2, 3)), NDArray[np.float32])
    assert_type(s.addint(cells), int)
    assert_type(s.brighten.signature, int)
    s.gain, s.tint, s.src, s.bound, s.peer = np.float32(2), (1, 2, 3, 4), cells, None, s
    s.setRadius(np.int64(3))

    # Strict mode reports an ignore that is not needed, so each of these must be an error.
    s.gian = 2  # type: ignore[attr-defined]
    s.gain = "2"  # type: ignore[assignment]
    s.N = 2  # type: ignore[assignment]
    s.src = 2  # type: ignore[assignment]
    s.setRadius(1.5)  # type: ignore[arg-type]
    s.brighten(floats)  # type: ignore[arg-type]
    s.brighten(image, shape=3)  # type: ignore[call-overload]
    s.addint(floats)  # type: ignore[arg-type]
"""


@pytest.fixture(scope="module")
def module_directory(tmp_path_factory):
    sources, modules = tmp_path_factory.mktemp("sources"), tmp_path_factory.mktemp("modules")
    (sources / "short.rsh").write_text("#pragma once\n#define SHORT 3\n")
    for name, source in SCRIPTS.items():
        (sources / name).write_text(f"#pragma version(1)\n{source}\n", "utf-8")
    assert (
        main(["compile", "-w", str(sources), *map(str, ROOT.glob("samples/*.rs")), "-o", str(modules)]) == 0
    )
    return modules


def import_module(path):
    spec = importlib.util.spec_from_file_location(path.stem, path)
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def run_tool(directory, *arguments):
    environment = os.environ | {"MYPYPATH": str(ROOT)}
    process = subprocess.run(
        [sys.executable, "-m", *arguments], cwd=directory, env=environment, capture_output=True, text=True
    )
    assert process.returncode == 0, process.stdout + process.stderr


def test_modules_pass_ruff(module_directory):
    run_tool(module_directory, "ruff", "check", "--isolated", "--output-format=concise")
    run_tool(module_directory, "ruff", "format", "--isolated", "--diff")


def test_mypy_accepts_the_modules_and_checks_their_callers(module_directory, tmp_path):
    (tmp_path / "caller.py").write_text(CALLER)
    run_tool(
        tmp_path, "mypy", "--strict", "--follow-imports=silent", "caller.py", *module_directory.glob("*.py")
    )


def test_doc_comments_become_docstrings(module_directory):
    script = import_module(module_directory / "wide_rs.py").Script("cpu")
    assert inspect.getdoc(script.brighten).startswith("Brightens a pixel.")
    assert inspect.getdoc(script.setRadius).split() == ["Sets", "the", "radius.", "Indented."]
    assert '("gain")\n    """How much to brighten.' in (module_directory / "wide_rs.py").read_text()


def test_reserved_names_are_renamed(module_directory):
    script = import_module(module_directory / "names_rs.py").Script("cpu")
    names = "np_ rsfront_ generated_ overload self object mro l _private a_b None_ tuple _source__ é"
    for value, name in enumerate(names.split()):
        setattr(script, name, value)
    assert [getattr(script, name) for name in names.split()] == list(range(14))
    ones = np.ones(2, np.int32)
    assert script.Script(script.SOURCE(np_=ones, shape_=ones, self_=ones)).tolist() == [3, 3]
    assert script.name(3 * ones, ones).tolist() == [2, 2]
    assert list(inspect.signature(script.class_).parameters) == ["self_", "generated_", "I"]


def test_script_text_is_escaped(module_directory, device):
    (path,) = module_directory.glob("it_s*.py")
    module = import_module(path)
    script = module.Script(device)
    assert (script.value, script.kernel(np.int32([1])).tolist()) == (3, [5])
    assert script.call.__doc__ == TEXT
    assert "+ACI- */" in module.__doc__
    assert list(SCRIPTS)[-1] in module.__doc__
    assert path.read_text("utf-8").replace("\n", "").isprintable()


def test_loaded_class_matches_compiled_module(module_directory):
    loaded, written = (
        rsfront.load(ROOT / "samples/levels.rs", "cpu"),
        import_module(module_directory / "levels_rs.py").Script("cpu"),
    )
    assert dir(loaded) == dir(written)
    assert inspect.signature(loaded.root) == inspect.signature(written.root)


TEXT_NEEDING_ESCAPES = st.text(st.sampled_from("\"'\\\n\r\0 {}#aé") | st.characters(), max_size=200)


@given(
    TEXT_NEEDING_ESCAPES,
    st.binary(max_size=200) | TEXT_NEEDING_ESCAPES.map(lambda text: text.encode("utf-8", "replace")),
)
def test_any_text_round_trips_through_literals(text, data):
    data = b"." + data.replace(b"\r\n", b"")
    assert ast.literal_eval("{" + python_formatting.format_file_entry(text, data, 8) + "}") == {
        text: data.replace(b"\r\n", b"\n")
    }
    parsed = ast.literal_eval(python_formatting.format_docstring([text, "."], 4))
    assert [c for c in parsed if c in "\"'{}#"] == [c for c in text if c in "\"'{}#"]
