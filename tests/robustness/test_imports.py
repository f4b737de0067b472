"""Start-up imports and packaging. The layers themselves are import-linter contracts in pyproject.toml."""

import ast
import configparser
import os
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]


def list_loaded_modules(code, directory):
    (directory / "one.rs").write_text("#pragma version(1)\nint RS_KERNEL one(int x) { return 1; }")
    environment = os.environ | {"RSFRONT_CACHE_DIR": str(directory / "cache")}
    command = [sys.executable, "-c", f"import sys\n{code}\nprint(*sys.modules)", directory / "one.rs"]
    return set(subprocess.check_output(command, env=environment, text=True).split())


needs_lazy_imports = pytest.mark.skipif(sys.version_info < (3, 15), reason="imports are eager before 3.15")


@needs_lazy_imports
def test_cpu_launch_imports_only_required_modules(tmp_path):
    code = "import rsfront; rsfront.load(sys.argv[1], 'cpu').one(shape=4)"
    compiler_modules = {"rsfront.backends.cpu.codegen.emitter", "rsfront.frontend.clang.bindings", "jinja2"}
    unused_modules = {
        "rsfront.backends.cuda.codegen.emitter",
        "rsfront.runtime.gpu.executor",
        "rsfront.abi.cu_interface",
        "rsfront.syntax.symbols",
        "PIL",
    }
    cold_modules, warm_modules = (list_loaded_modules(code, tmp_path) for _ in range(2))
    assert compiler_modules <= cold_modules
    assert not cold_modules & unused_modules
    assert not warm_modules & (compiler_modules | unused_modules)


@needs_lazy_imports
def test_check_does_not_import_runtime(tmp_path):
    code = "from rsfront.cli.main import main; assert main(['check', sys.argv[1]]) == 0"
    assert not list_loaded_modules(code, tmp_path) & {"numpy", "llvmlite", "jinja2", "rsfront.runtime"}


def test_lazy_module_lists_name_only_imported_modules():
    """A stale entry would make its import eager, with no error."""
    for path in (ROOT / "rsfront").rglob("*.py"):
        statements = ast.parse(path.read_text()).body
        imported = {node.module for node in statements if isinstance(node, ast.ImportFrom)}
        imported |= {
            alias.name for node in statements if isinstance(node, ast.Import) for alias in node.names
        }
        for node in statements:
            if isinstance(node, ast.Assign) and ast.unparse(node.targets[0]) == "__lazy_modules__":
                assert set(ast.literal_eval(node.value)) <= imported, path


def test_setup_lists_every_package():
    config = configparser.ConfigParser()
    config.read(ROOT / "setup.cfg")
    packages = {".".join(path.parent.relative_to(ROOT).parts) for path in ROOT.glob("rsfront/**/__init__.py")}
    assert set(config["options"]["packages"].split()) == packages | {"rsfront.templates"}
