"""The `%%rsfront` cell magic."""

import keyword
import re
import sys
from pathlib import Path
from typing import Any

from rsfront.api.script import Script
from rsfront.diagnostics.errors import CompileError
from rsfront.diagnostics.render_text import render_diagnostics
from rsfront.driver.module_cache import compile_file
from rsfront.errors import SettingsError
from rsfront.language import api_levels
from rsfront.language.options import Options
from rsfront.language.project_settings import resolve_options
from rsfront.runtime.script.source import execute_module

_VERSION_PRAGMA = re.compile(r"^[ \t]*#[ \t]*pragma[ \t]+version\b", re.MULTILINE)


def _compile_cell(arguments: Any, cell: str) -> Script:
    # The added line takes the position of the magic's, so that line numbers match the cell.
    source = ("\n" if _VERSION_PRAGMA.search(cell) else "#pragma version(1)\n") + cell
    path = Path(f"{arguments.name}.rs")
    level = None if arguments.target_api is None else api_levels.resolve_level(arguments.target_api)
    options = resolve_options(path, Options(level, tuple(arguments.include_dirs), tuple(arguments.defines)))
    try:
        generated, ir_module = compile_file(path, options, {path.absolute(): source.encode()})
    except CompileError as error:
        # IPython shows this instead of a traceback through the compiler.
        lines = render_diagnostics(error.diagnostics, use_color=True).splitlines()
        vars(error)["_render_traceback_"] = lambda: lines
        raise
    print(*generated.warnings, sep="\n", end="", file=sys.stderr)
    cls = execute_module(generated.text)
    cls._source_.reuse_module(ir_module)
    script: Script = cls(arguments.device, bounds=arguments.bounds)
    return script


def load_ipython_extension(shell: Any) -> None:
    """Registers the `%%rsfront` cell magic. IPython calls this for `%load_ext rsfront`."""
    from IPython.core.error import UsageError  # noqa: PLC0415
    from IPython.core.magic_arguments import argument, magic_arguments, parse_argstring  # noqa: PLC0415

    def rsfront(line: str, cell: str) -> None:
        """Compiles the cell as RenderScript, and assigns an instance of it to a variable."""
        arguments = parse_argstring(rsfront, line)
        if not arguments.name.isidentifier() or keyword.iskeyword(arguments.name):
            raise UsageError(f"{arguments.name!r} cannot be the name of a Python variable")
        try:
            shell.user_ns[arguments.name] = _compile_cell(arguments, cell)
        except SettingsError as error:
            raise UsageError(str(error)) from None

    for decorator in (
        argument("--target-api", type=int, metavar="LEVEL", help="enforce the rules of this API level"),
        argument(
            "-D", dest="defines", action="append", default=[], metavar="NAME[=VALUE]", help="define a macro"
        ),
        argument(
            "-I",
            dest="include_dirs",
            action="append",
            default=[],
            metavar="DIRECTORY",
            help="add an include directory",
        ),
        argument("--bounds", choices=("check", "clamp"), default="check"),
        argument("--device", help="auto, cpu, cuda or cuda:N"),
        argument("name", nargs="?", default="script", help="the variable to assign; default: script"),
        magic_arguments(),
    ):
        decorator(rsfront)
    shell.register_magic_function(rsfront, "cell")
