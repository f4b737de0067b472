"""`rsfront explain`: the catalogue of diagnostic codes."""

import argparse

from rsfront.cli.reporting import UsageError
from rsfront.diagnostics import render_markdown
from rsfront.diagnostics.catalogue import load_catalog
from rsfront.diagnostics.render_text import format_suggestion


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("code", nargs="?", metavar="CODE", help="as shown in brackets; omit it for a list")
    parser.add_argument("-W", dest="warning", metavar="CODE", help=argparse.SUPPRESS)
    parser.add_argument("--all", action="store_true", help="print every entry, as Markdown")


def run_command(args: argparse.Namespace) -> int:
    code = (args.code or args.warning or "").strip("[]").removeprefix("-W")
    if args.all:
        print(render_markdown.render_catalog(), end="")
    elif not code:
        width = max(map(len, load_catalog()))
        for entry in load_catalog().values():
            print(f"{entry.code:<{width}}  {entry.severity:<7}  {entry.title}")
    elif code in load_catalog():
        print(render_markdown.render_entry(load_catalog()[code]).removeprefix("### "), end="")
    else:
        raise UsageError(
            f"rsfront has no code `{code}`{format_suggestion(code, load_catalog())}",
            "`rsfront explain` lists its codes. Other warnings are clang's, and -Wno-NAME turns one off.",
        )
    return 0
