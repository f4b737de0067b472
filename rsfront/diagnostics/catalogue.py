"""The catalogue of diagnostic codes, which `rsfront explain`, the docs and the tests all read.

Each subject has a file in `codes/`, with a `subject` line and then one table per code, whose keys are the
fields of `CatalogEntry`. The tests check that `wrong` produces the code and that `right` produces none.
"""

__lazy_modules__ = ["tomllib"]

import functools
import tomllib
from pathlib import Path
from typing import NamedTuple

from rsfront.diagnostics.diagnostic import Severity


class CatalogEntry(NamedTuple):
    code: str
    subject: str
    title: str
    text: str  # Markdown
    wrong: str
    right: str
    severity: Severity = "error"
    help: str | None = None  # the default for an error that has no help text
    group: str = ""  # for a warning that is off by default: "all" or "extra", the -W flag that enables it
    command: str = "check"  # with any flags that the examples need
    file: str = "example.rs"
    whole: bool = False  # the examples are complete files; otherwise the two required pragmas are prepended
    beside: str = ""  # a second script in the same command
    encoding: str = "utf-8"  # of `wrong`


@functools.cache
def load_catalog() -> dict[str, CatalogEntry]:
    catalog: dict[str, CatalogEntry] = {}
    for path in sorted(Path(__file__).with_name("codes").glob("*.toml")):
        tables = tomllib.loads(path.read_text("utf-8"))
        subject = tables.pop("subject")
        catalog |= {code: CatalogEntry(code, subject, **table) for code, table in tables.items()}
    return catalog
