"""The cell magic and the rich displays in a real Jupyter kernel, and the import hook."""

import base64
import importlib
import io
import pickle
import re
import sys
from pathlib import Path

import nbclient
import nbformat
import numpy as np
import pytest
from PIL import Image

import rsfront

SAMPLES = Path(__file__).parents[2] / "samples"
EXTRA_CELLS = {
    "error": "%%rsfront look\n\nfloat RS_KERNEL half_of(float in) { return inn / 2; }",
    "kept": "look.strength",
    "warning": "%%rsfront\nint last;\nint RS_KERNEL running(int in) { return last += in; }",
    "options": "%%rsfront s --bounds clamp -D N=3\n#pragma version(1)\nint at[2] = {1, N};\n"
    "int RS_KERNEL pick(int x) { return at[x]; }",
    "result": "script.running(s.pick(shape=3)).tolist()",
    "bad name": "%%rsfront not-a-name\nint n;",
}


@pytest.fixture(scope="module")
def outputs():
    """The outputs of the sample's cells by index, and of the extra cells by name."""
    notebook = nbformat.read(SAMPLES / "notebook.ipynb", 4)
    names = [*range(len(notebook.cells)), *EXTRA_CELLS]
    notebook.cells += map(nbformat.v4.new_code_cell, EXTRA_CELLS.values())
    nbclient.execute(notebook, cwd=SAMPLES, allow_errors=True)
    return {name: cell.get("outputs", []) for name, cell in zip(names, notebook.cells)}


def decode_png(png):
    return np.asarray(Image.open(io.BytesIO(png)))


def test_sample_notebook_runs_and_displays_its_image(outputs):
    sample = [output for name, item in outputs.items() if name not in EXTRA_CELLS for output in item]
    assert not [item for item in sample if item.output_type == "error" or item.get("name") == "stderr"]
    photo = np.asarray(Image.open(SAMPLES / "astronaut.jpg"))
    y, x = np.indices(photo.shape[:2]) / np.reshape(photo.shape[:2], (2, 1, 1)) - 0.5
    expected = photo * (1 - 1.6 * (x * x + y * y))[..., None]
    np.testing.assert_allclose(
        decode_png(base64.b64decode(outputs[6][0].data["image/png"]))[..., :3], expected, 0, 0.51
    )
    assert "color_matrix (color_matrix.rs) + vignette (look.rs): one kernel" in outputs[8][0].text


def test_script_is_displayed_as_a_table(outputs):
    text = re.sub("<[^>]*>", " ", outputs[4][0].data["text/html"])
    assert re.search(r"vignette +kernel +\(uchar4 in\) → uchar4 +Darkens", text)
    assert re.search(r"strength +global +float +0\.8", text)


def test_error_has_cell_line_numbers_and_keeps_the_previous_script(outputs):
    (error,) = outputs["error"]
    text = re.sub("\x1b[^m]*m", "", "\n".join(error.traceback))
    assert error.ename == "CompileError"
    assert text.startswith("look.rs:3:44: error")
    assert ".py" not in text
    assert outputs["kept"][0].data["text/plain"].startswith("0.8")


def test_cell_magic_prints_warnings_and_applies_options(outputs):
    assert "script.rs:3:15: warning" in outputs["warning"][0].text
    assert outputs["result"][0].data["text/plain"] == "[1, 4, 7]"
    assert "cannot be the name of a Python variable" in str(outputs["bad name"])


def test_doc_comments_are_html_escaped(load_script):
    page = load_script("/** <script>alert(1)</script> */\nint n;")._repr_html_()
    assert "&lt;script&gt;alert(1)" in page
    assert "<script>" not in page


def test_only_2d_uchar_allocations_have_a_png_repr():
    grey = np.arange(12, dtype=np.uint8).reshape(3, 4)
    np.testing.assert_array_equal(decode_png(rsfront.Allocation(grey)._repr_png_()), grey)
    assert decode_png(rsfront.Allocation.zeros((100, 3200), "uchar3")._repr_png_()).shape == (50, 1600, 3)
    for other in (grey.ravel(), grey.astype(np.float32), grey[:0]):
        assert rsfront.Allocation(other)._repr_png_() is None


@pytest.fixture
def import_directory(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "meta_path", sys.meta_path[:])
    monkeypatch.syspath_prepend(tmp_path)
    yield tmp_path
    for name in [name for name in sys.modules if name.startswith("hooked")]:
        del sys.modules[name]


def write_script(path, value):
    path.write_text(f"#pragma version(1)\nint value = {value};\n")


def test_import_hook_is_opt_in_and_reload_recompiles(import_directory):
    write_script(import_directory / "hooked.rs", 1)
    with pytest.raises(ModuleNotFoundError):
        importlib.import_module("hooked_rs")
    rsfront.install_import_hook()
    module = importlib.import_module("hooked_rs")
    old = module.Script()
    write_script(import_directory / "hooked.rs", "oops")
    with pytest.raises(rsfront.CompileError, match="oops"):
        importlib.reload(module)
    write_script(import_directory / "hooked.rs", 2)
    assert importlib.reload(module).Script().value == 2
    assert pickle.loads(pickle.dumps(old)).value == 1


def test_import_hook_handles_packages_and_prefers_python_modules(import_directory):
    (import_directory / "hooked").mkdir()
    write_script(import_directory / "hooked" / "my-filter.rs", 3)
    write_script(import_directory / "hooked.rs", 4)
    (import_directory / "hooked_rs.py").write_text("is_python = True")
    rsfront.install_import_hook()
    assert importlib.import_module("hooked.my_filter_rs").Script().value == 3
    assert importlib.import_module("hooked_rs").is_python
    with pytest.raises(ModuleNotFoundError):
        importlib.import_module("hooked.absent_rs")
