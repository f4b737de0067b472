"""The entry point: runs the selected command, and converts exceptions to a message and an exit status.

A command is a module in this package with `add_arguments(parser)` and `run_command(args) -> int`. Only the
selected one is imported. It reports failure by raising CompileError, DeviceError, OSError, CommandError or
UsageError.
"""

import importlib
import io
import os
import sys
from collections.abc import Sequence

from rsfront.cli.arguments import CommandParser, expand_argument_files
from rsfront.cli.reporting import CommandError, UsageError, print_diagnostics, print_error
from rsfront.diagnostics.errors import CompileError
from rsfront.diagnostics.render_text import format_suggestion
from rsfront.errors import DeviceError
from rsfront.version import VERSION

COMMANDS = {
    "check": "report errors and warnings in scripts",
    "compile": "write a Python module for each script",
    "inspect": "show what a script exports, or the code generated for it",
    "run": "run one kernel on image or .npy files",
    "lsp": "serve diagnostics and code help to an editor",
    "explain": "describe a diagnostic code, with examples",
    "doctor": "show what is installed and which device will be used",
}


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command. Return 0 on success, 1 for errors in the source or the run, and 2 for a usage error."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        status = _dispatch_command(list(sys.argv[1:] if argv is None else argv))
        sys.stdout.flush()
        return status
    except SystemExit as exit:  # from --help
        return int(exit.code or 0)
    except KeyboardInterrupt:
        return 130
    except UsageError as error:
        print_error(*error.args)
        return 2
    except CommandError as error:
        print_error(*error.args)
    except DeviceError as error:
        print_error(*str(error).splitlines())
    except CompileError as error:
        print_diagnostics(error.diagnostics)
    except BrokenPipeError:
        # The reader closed the pipe. Without this, the flush at interpreter exit would raise again.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except OSError as error:
        name = error.filename2 or error.filename
        print_error(f"{os.fsdecode(name)}: {error.strerror}" if isinstance(name, str | bytes) else str(error))
    except Exception as error:
        if os.environ.get("RSFRONT_TRACEBACK"):
            raise
        print_error(
            f"internal error: {type(error).__name__}: {error}",
            f"This is a bug in rsfront {VERSION}, not in your script. Please report it with the script,",
            "the command, and what the command prints with RSFRONT_TRACEBACK=1 in the environment.",
        )
    return 1


def _dispatch_command(arguments: list[str]) -> int:
    arguments = expand_argument_files(arguments)
    name = arguments[0] if arguments else ""
    if name in ("--version", "-version"):
        print(f"rsfront {VERSION}")
        return 0
    if name in ("--help", "-help", "-h"):
        print("\n".join(_format_usage()))
        return 0
    if name not in COMMANDS:
        message = "name a command first"
        if name.isalpha():
            message = f"there is no command `{name}`{format_suggestion(name, COMMANDS)}"
        raise UsageError(message, *_format_usage())
    command = importlib.import_module(f"rsfront.cli.{name}")
    parser = CommandParser(f"rsfront {name}", COMMANDS[name])
    command.add_arguments(parser)
    return int(command.run_command(parser.parse_command_line(arguments[1:])))


def _format_usage() -> list[str]:
    commands = [f"  {name:<9}{summary}" for name, summary in COMMANDS.items()]
    return [
        "usage: rsfront COMMAND [ARGUMENT...]",
        "",
        *commands,
        "",
        "`rsfront COMMAND --help` lists its flags.",
    ]
