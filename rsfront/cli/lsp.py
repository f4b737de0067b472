"""`rsfront lsp`: the language server, on standard input and output."""

__lazy_modules__ = ["rsfront.lsp.server"]

import argparse

from rsfront.lsp.server import run_server


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--diagnostics-only",
        action="store_true",
        help="offer only diagnostics and their fixes, to run beside a C++ server",
    )
    parser.add_argument("--stdio", action="store_true", help="accepted because editors pass it; no effect")


def run_command(args: argparse.Namespace) -> int:
    return run_server(diagnostics_only=args.diagnostics_only)
