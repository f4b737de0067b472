"""Derives the source language and the Python module name from a file name."""

import keyword
import os
import re
import unicodedata
from pathlib import PurePath

SUFFIXES = (".rs", ".rscript", ".fs", ".cu")  # of the files that become modules


def is_cu(path: str | os.PathLike[str]) -> bool:
    return os.fspath(path).lower().endswith((".cu", ".cuh"))


def to_module_name(file_name: str) -> str:
    """Map `blur.rs` to `blur_rs`, and `My Filter-2.rs` to `My_Filter_2_rs`.

    The suffix is kept so that `math.rs` does not shadow `math`.
    """
    # Python applies NFKC to the names in an import statement, so the file must be named that way.
    name = unicodedata.normalize("NFKC", PurePath(file_name).name)
    sanitized = "".join(c if f"_{c}".isidentifier() else " " for c in name)
    name = re.sub(" +", "_", sanitized.strip())
    name += "_" * keyword.iskeyword(name)
    return name if name.isidentifier() else f"_{name}"
