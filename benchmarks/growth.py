"""Measure how the CPU time and memory of `rsfront check` and `rsfront compile` scale with script size.

    python benchmarks/growth.py [SCRIPT]

The script is repeated under new names, up to ten times. It must have no includes and no reductions.
The default is about as long as the largest known public script, which has 3,209 lines.
"""

import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

from check_time import FILTER_TEMPLATE, SCRIPT_HEADER

from rsfront.driver.check import check_script
from rsfront.language.options import Options

COPIES = (1, 2, 5, 10)


def replicate_script(text: str, copies: int) -> str:
    path = Path("script.rs").absolute()
    unit = check_script(path, Options(), {path: text.encode()}).require_script().unit
    names = {declaration.name for declaration in (*unit.variables, *unit.functions, *unit.records)} | set(
        unit.typedefs
    )

    def rename_copy(copy: int) -> str:
        return re.sub(r"\w+", lambda match: f"{match[0]}_{copy}" if match[0] in names else match[0], text)

    return "\n".join(map(rename_copy, range(copies)))


def measure_command(arguments: list[str], directory: str) -> str:
    process = subprocess.Popen(
        [sys.executable, "-m", "rsfront", *arguments], cwd=directory, stderr=subprocess.DEVNULL
    )
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"rsfront {' '.join(arguments)} failed")
    megabytes = usage.ru_maxrss >> (20 if sys.platform == "darwin" else 10)
    return f"{usage.ru_utime + usage.ru_stime:.1f} s, {megabytes} MiB"


def main() -> None:
    text = SCRIPT_HEADER + "".join(FILTER_TEMPLATE.replace("@", str(number)) for number in range(133))
    if sys.argv[1:]:
        text = Path(sys.argv[1]).read_text("utf-8")
    print("| Lines | `check` | `compile` |\n|---|---|---|")
    with tempfile.TemporaryDirectory() as directory:
        for copies in COPIES:
            source = replicate_script(text, copies)
            Path(directory, "script.rs").write_text(source, "utf-8")
            costs = [measure_command([command, "script.rs"], directory) for command in ("check", "compile")]
            print(f"| {len(source.splitlines()):,} | {' | '.join(costs)} |", flush=True)


if __name__ == "__main__":
    main()
