"""Renders the catalogue as Markdown: one entry for `rsfront explain`, or all of them for the docs."""

from itertools import groupby

from rsfront.diagnostics.catalogue import CatalogEntry, load_catalog

_INTRODUCTION = """\
# Diagnostics

<!-- Written by `rsfront explain --all > docs/diagnostics.md`. Edit rsfront/diagnostics/codes/. -->

Every error and warning ends with its code, and `rsfront explain CODE` prints the entry below.
A warning's code is also its flag: `-Wno-CODE` disables it, and `-Werror=CODE` makes it an error.
Clang's other warnings keep their own names. See [the command line](command-line.md) for flags and formats.

The tests run every example. Most omit the two pragmas that start a script:

```c
#pragma version(1)
#pragma rs java_package_name(com.example)
```
"""


def _format_severity(entry: CatalogEntry) -> str:
    if entry.severity == "error":
        return "error"
    return f"warning, with `-W{entry.group}`" if entry.group else "warning"


def render_entry(entry: CatalogEntry) -> str:
    command = f"{entry.command} {entry.file}"
    qualifier = "" if command == "check example.rs" else f" (`{command}`)"
    if entry.encoding != "utf-8":
        qualifier += f" (saved as {entry.encoding.upper()})"
    examples = [(f"Wrong{qualifier}", entry.wrong), ("Right", entry.right)]
    if entry.beside:
        examples.insert(0, ("Another script in the same command", entry.beside))
    blocks = [f"### {entry.code}", f"{entry.title} ({_format_severity(entry)}).", entry.text.strip()]
    blocks += [f"{heading}:\n\n```c\n{source.strip()}\n```" for heading, source in examples]
    return "\n\n".join(blocks) + "\n"


def render_catalog() -> str:
    catalog = load_catalog().values()
    rows = [
        f"| [{entry.code}](#{entry.code}) | {_format_severity(entry)} | {entry.title} |\n"
        for entry in catalog
    ]
    blocks = [_INTRODUCTION, "".join(["| Code | Kind | Meaning |\n|---|---|---|\n", *rows])]
    for subject, group in groupby(catalog, lambda entry: entry.subject):
        blocks += [f"## {subject}\n", *map(render_entry, group)]
    return "\n".join(blocks)
