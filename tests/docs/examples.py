"""Run the examples in Markdown pages: python tests/docs/examples.py PAGE...

A page's fenced blocks run in order, in a temporary directory that contains `samples/`, `benchmarks/kernels/`
and `photo.jpg`. In expected output, `...` matches anything.

| Block | Action |
|---|---|
| Any whose first line is a comment such as `// blur.rs` or `# pyproject.toml` | Written to that file |
| `c` | Must pass `rsfront check`, unless the page goes on to name its file |
| `python` | Executed, in one namespace for the page |
| `pycon` | Run as a doctest in that namespace |
| `ipython` | Run as a notebook's cell, after `%load_ext rsfront` |
| `sh` | Each `rsfront` command must succeed. What `python` and `make` are asked to run must exist. |
| `console` | Each command after `$ ` must print what follows it |
| `json`, `toml`, `yaml` | Parsed, and `[tool.rsfront]` is used to check a script |

`<!-- not run: REASON -->` on the line before a block skips it. `<!-- needs: torch -->` skips it if that
module is not installed.
"""

import contextlib
import doctest
import importlib.util
import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
import tomllib
import types
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).resolve().parents[2]
BLOCK_PATTERN = re.compile(r"^(?:<!-- (not run|needs): (.+) -->\n)?```(\w*)\n((?:.*\n)*?)```$", re.MULTILINE)
FILE_NAME_PATTERN = re.compile(r"(?://|#) ([\w./-]+\.[a-z]+)\n")
DOCTEST_FLAGS = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE
# Diagrams, and what only Android or an editor can run.
SKIPPED_LANGUAGES = {"", "java", "lua", "elisp"}


class CodeBlock(NamedTuple):
    page: str
    line: int
    text: str
    file: str | None
    rest_of_page: str
    namespace: dict


def run_shell(command):
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    return subprocess.run(
        command,
        shell=True,
        env=os.environ | {"PATH": path},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )


def assert_succeeds(command):
    process = run_shell(command)
    assert process.returncode == 0, f"{command}\n{process.stdout}"


def run_c(block):
    if not block.file:
        Path("example.rs").write_text(block.text, "utf-8")
    if not block.file or block.file not in block.rest_of_page:
        assert_succeeds(f"rsfront check -Werror {block.file or 'example.rs'}")


def run_python(block):
    exec(compile("\n" * block.line + block.text, block.page, "exec"), block.namespace)


def run_pycon(block):
    test = doctest.DocTestParser().get_doctest(block.text, {}, block.page, block.page, block.line)
    test.globs = block.namespace
    failure_count = doctest.DocTestRunner(optionflags=DOCTEST_FLAGS).run(test, clear_globs=False).failed
    assert not failure_count, f"{failure_count} doctest examples failed"


def run_ipython(block):
    from IPython.core.interactiveshell import InteractiveShell

    notebook = InteractiveShell.instance(ipython_dir=os.getcwd())
    for cell in "%load_ext rsfront", block.text:
        notebook.run_cell(cell).raise_error()


def run_sh(block):
    text = block.text.replace("\\\n", " ")
    for command in re.findall(r"^rsfront .*", text, re.MULTILINE):
        assert_succeeds(command)
    # These commands take minutes, so only check that their modules and targets exist.
    for as_module, name in re.findall(r"\bpython[\d.]* (-m )?(\S+)", text):
        path = name.replace(".", "/")
        files = [f"{path}.py", f"{path}/__main__.py", f"tests/{path}.py"] if as_module else [name]
        assert any((ROOT / file).is_file() for file in files), f"no script or module named {name}"
    for directory, target in re.findall(r"^make (?:-C (\S+) )?(\S+)", text, re.MULTILINE):
        assert f"\n{target}:" in (ROOT / directory / "Makefile").read_text("utf-8"), (
            f"no make target {target}"
        )


def run_console(block):
    for command, expected in re.findall(r"^\$ (.*)\n((?:(?!\$ ).*\n)*)", block.text, re.MULTILINE):
        output = run_shell(command).stdout
        assert doctest.OutputChecker().check_output(expected, output, DOCTEST_FLAGS), f"{command}\n{output}"


def run_toml(block):
    if "rsfront" in tomllib.loads(block.text).get("tool", {}):
        with tempfile.TemporaryDirectory() as directory, contextlib.chdir(directory):
            Path("pyproject.toml").write_text(block.text, "utf-8")
            assert_succeeds(f"rsfront check {shutil.copy(ROOT / 'samples/saturation.rs', '.')}")


def run_yaml(block):
    import yaml

    yaml.safe_load(block.text)


RUNNERS = {
    "c": run_c,
    "python": run_python,
    "pycon": run_pycon,
    "ipython": run_ipython,
    "sh": run_sh,
    "console": run_console,
    "json": lambda block: json.loads(block.text),
    "toml": run_toml,
    "yaml": run_yaml,
}


def run_block(language, block):
    assert language in RUNNERS, f"no runner for language {language!r}; mark the block as not run"
    if block.file:
        Path(block.file).parent.mkdir(parents=True, exist_ok=True)
        Path(block.file).write_text(block.text, "utf-8")
    sys.path_importer_cache.clear()  # an earlier block may have written a module
    RUNNERS[language](block)


def run_page(page):
    """Run the blocks of `page`, and return how many ran."""
    text, block_count = page.read_text("utf-8"), 0
    with tempfile.TemporaryDirectory() as directory, contextlib.chdir(directory):
        for name in "samples", "benchmarks/kernels":
            shutil.copytree(ROOT / name, name)
        shutil.copy("samples/astronaut.jpg", "photo.jpg")
        sys.path[0] = directory
        sys.modules["__main__"] = module = types.ModuleType("__main__")
        for match in BLOCK_PATTERN.finditer(text):
            directive, module_name, language, code = match.groups()
            if (
                language in SKIPPED_LANGUAGES
                or directive == "not run"
                or (directive and not importlib.util.find_spec(module_name))
            ):
                continue
            line, name_match = text.count("\n", 0, match.start(4)), FILE_NAME_PATTERN.match(code)
            block = CodeBlock(
                str(page), line, code, name_match and name_match[1], text[match.end() :], vars(module)
            )
            try:
                run_block(language, block)
            except Exception as error:
                error.add_note(f"in the block at {page}:{line}")
                raise
            block_count += 1
    return block_count


if __name__ == "__main__":
    for name in sys.argv[1:]:
        print(f"{name}: {run_page(Path(name).resolve())} blocks ran")
