"""Every entry point compiles a script under the same `[tool.rsfront]` settings."""

import importlib
import runpy
import sys
from pathlib import Path

import pytest
from IPython.core.error import UsageError

import rsfront
from rsfront.cli.main import main

SOURCE = "#pragma version(1)\n#include <base.rsh>\nint RS_KERNEL get_value(int x) { return BASE + TAPS; }\n"
SETTINGS = '[tool.rsfront]\ninclude-dirs = ["include"]\ndefines = ["TAPS=9"]\nwarnings = ["error"]\n'


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    """The working directory is a subdirectory of the project."""
    (tmp_path / "pyproject.toml").write_text(SETTINGS)
    for directory, base in ("include", 100), ("other", 200):
        (tmp_path / directory).mkdir()
        (tmp_path / directory / "base.rsh").write_text(f"#define BASE {base}\n")
    (tmp_path / "scripts").mkdir()
    monkeypatch.chdir(tmp_path / "scripts")
    Path("taps.rs").write_text(SOURCE)
    monkeypatch.setattr(sys, "meta_path", sys.meta_path[:])
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    monkeypatch.syspath_prepend(Path.cwd())
    yield tmp_path
    sys.modules.pop("taps_rs", None)


def import_script():
    rsfront.install_import_hook()
    sys.modules.pop("taps_rs", None)
    importlib.invalidate_caches()
    return importlib.import_module("taps_rs").Script()


def compile_script(*flags):
    assert main(["compile", "taps.rs", "-o", ".", *flags]) == 0
    return runpy.run_path("taps_rs.py")["Script"]()


def run_cell_magic(*flags):
    class Shell:
        user_ns = {}  # noqa: RUF012

        def register_magic_function(self, function, kind):
            function(" ".join(flags), SOURCE)

    rsfront.load_ipython_extension(Shell())
    return Shell.user_ns["script"]


def load_script():
    return rsfront.load("taps.rs")


@pytest.mark.parametrize("open_script", [load_script, import_script, compile_script, run_cell_magic])
def test_settings_apply_and_edits_invalidate_the_cache(project, open_script, device, monkeypatch):
    monkeypatch.setenv("RSFRONT_DEVICE", device)
    assert open_script().get_value(shape=1).item() == 109
    (project / "pyproject.toml").write_text(SETTINGS.replace("=9", "=5"))
    assert open_script().get_value(shape=1).item() == 105


def test_arguments_override_settings():
    scripts = [
        rsfront.load("taps.rs", defines={"TAPS": 3}, include_dirs=["../other"]),
        compile_script("-DTAPS=3", "-I../other"),
        run_cell_magic("-DTAPS=3", "-I../other"),
    ]
    assert [script.get_value(shape=1).item() for script in scripts] == [203] * 3


@pytest.mark.parametrize("has_outer_settings", [False, True])
def test_script_in_a_symlinked_directory_has_its_real_settings(project, tmp_path_factory, has_outer_settings):
    outer = tmp_path_factory.mktemp("outer")
    if has_outer_settings:
        (outer / "pyproject.toml").write_text("[tool.rsfront]\ndefines = ['TAPS=1']\n")
    (outer / "link").symlink_to(project / "scripts")
    assert rsfront.load(outer / "link/taps.rs").get_value(shape=1).item() == 109


def test_include_directory_above_a_symlinked_project_is_found(project, tmp_path_factory):
    Path("pyproject.toml").write_text(SETTINGS.replace('"include"', '"../other"'))
    (link := tmp_path_factory.mktemp("outer") / "link").symlink_to(project / "scripts")
    assert rsfront.load(link / "taps.rs").get_value(shape=1).item() == 209


def test_symlinks_out_of_a_project_keep_its_settings(tmp_path_factory):
    outer = tmp_path_factory.mktemp("outer")
    (outer / "taps.rs").write_text(SOURCE)
    Path("vendor").symlink_to(outer)
    assert rsfront.load("vendor/taps.rs").get_value(shape=1).item() == 109
    (outer / "pyproject.toml").write_text("[tool.rsfront]\ndefines = ['TAPS=1']\n")
    Path("link.rs").symlink_to(outer / "taps.rs")
    assert rsfront.load("link.rs").get_value(shape=1).item() == 109


def test_target_api_argument_overrides_the_setting(project):
    (project / "pyproject.toml").write_text(SETTINGS + "target-api = 16\n")
    Path("taps.rs").write_text(SOURCE + "#pragma rs java_package_name(example)\n")
    with pytest.raises(rsfront.CompileError):
        rsfront.load("taps.rs")
    assert rsfront.load("taps.rs", target_api=24).get_value(shape=1).item() == 109


def test_settings_apply_to_cuda_files(cuda):
    Path("taps.cu").write_text(SOURCE.removeprefix("#pragma version(1)\n"))
    assert rsfront.load("taps.cu", "cuda").get_value(shape=1).item() == 109


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"[tool.rsfront]\ndefine = []", "has no setting `define`; did you mean `defines`"),
        (b"[tool.rsfront]\ndefines = 'A'", "`defines` must be a list of strings"),
        (b"[tool.rsfront\n", "line 1"),
        (SETTINGS.encode("utf-16"), "UTF-8"),
    ],
)
def test_invalid_settings_name_the_file(project, content, message, capsys):
    (project / "pyproject.toml").write_bytes(content)
    pattern = rf"pyproject\.toml: .*{message}"
    for open_script in load_script, import_script:
        with pytest.raises(rsfront.SettingsError, match=pattern):
            open_script()
    with pytest.raises(UsageError, match=pattern):
        run_cell_magic()
    assert main(["check", "taps.rs"]) == 2
    assert message in capsys.readouterr().err


def test_import_hook_accepts_a_current_module_and_rejects_it_after_an_edit():
    compile_script()
    assert import_script().get_value(shape=1).item() == 109
    Path("taps.rs").write_text(SOURCE.replace("+", "-"))
    with pytest.raises(ImportError, match=r"taps_rs\.py is stale"):
        import_script()
    Path("taps_rs.py").unlink()
    assert import_script().get_value(shape=1).item() == 91


@pytest.mark.parametrize("flag", ["-DTAPS=3", "-I../other"])
def test_import_hook_never_drops_the_flags_of_a_generated_module(flag):
    compile_script(flag)
    with pytest.raises(ImportError, match="compiled with flags"):
        import_script()


def test_import_hook_keeps_line_information():
    compile_script("-g")
    assert import_script()._source_.options.debug


def test_import_hook_accepts_a_format_1_module_beside_its_script():
    frozen_path = Path(__file__).parents[1] / "robustness/frozen/format1_rs.py"
    Path("pyproject.toml").write_text("[tool.rsfront]\n")
    Path(frozen_path.name).write_bytes(frozen_path.read_bytes())
    for name, data in runpy.run_path(frozen_path)["Script"]._source_.bundle.files.items():
        Path(name).write_bytes(data)
    rsfront.install_import_hook()
    assert importlib.import_module("format1_rs").Script().gain == 2
    del sys.modules["format1_rs"]


def test_import_hook_rejects_a_module_after_an_edit_in_a_flag_only_include_directory(project):
    (project / "pyproject.toml").unlink()
    compile_script("-DTAPS=3", "-I../other")
    (project / "other/base.rsh").write_text("#define BASE 300\n")
    with pytest.raises(ImportError, match="is stale") as raised:
        import_script()
    assert isinstance(raised.value.__cause__, rsfront.CompileError)


def test_import_hook_rejects_a_module_after_a_setting_is_removed(project):
    (project / "pyproject.toml").write_text(SETTINGS.replace('"TAPS=9"', '"TAPS=9", "FAST"'))
    compile_script()
    (project / "pyproject.toml").write_text(SETTINGS)
    with pytest.raises(ImportError, match="is stale"):
        import_script()


@pytest.mark.parametrize(("encoding", "newline"), [("utf-8", "\r\n"), ("utf-8-sig", "\n")])
def test_import_hook_accepts_a_current_module_of_a_script_with_crlf_or_bom(encoding, newline):
    Path("taps.rs").write_text(SOURCE, encoding, newline=newline)
    compile_script()
    assert import_script().get_value(shape=1).item() == 109


@pytest.mark.parametrize(
    ("name", "text", "expected"),
    [
        ("include/base.rsh", "#define BASE 300\n", 309),
        ("scripts/base.rsh", "#define BASE 400\n", 409),
        ("pyproject.toml", SETTINGS.replace("TAPS=9", "TAPS=5"), 105),
    ],
)
def test_import_hook_rejects_a_module_after_a_header_or_setting_changes(project, name, text, expected):
    Path("taps.rs").write_text(SOURCE.replace("<base.rsh>", '"base.rsh"'))
    compile_script()
    (project / name).write_text(text)
    with pytest.raises(ImportError, match="is stale"):
        import_script()
    compile_script()
    assert import_script().get_value(shape=1).item() == expected


def test_import_hook_keeps_a_module_with_no_script_beside_it(project, monkeypatch):
    assert main(["compile", "taps.rs", "-o", "../build", "-DTAPS=3", "-I../other"]) == 0
    monkeypatch.syspath_prepend(project / "build")
    assert import_script().get_value(shape=1).item() == 203


def test_load_raises_for_an_ir_lint_when_warnings_are_errors():
    Path("taps.rs").write_text(SOURCE + "int sum;\nint RS_KERNEL scan(int in) { return sum += in; }\n")
    with pytest.raises(rsfront.CompileError, match="global-race"):
        load_script()
