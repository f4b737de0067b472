"""Compile every script under the given paths to machine code and PTX, with default options and no GPU.

    python tools/compile_scripts.py PATH...

Graphics scripts, and the GL shaders that share the suffix .fs, are counted separately.
"""

import argparse
import collections
import sys
import time
from pathlib import Path

from rsfront import CompileError
from rsfront.backends.cpu.target import select_target
from rsfront.driver import codegen
from rsfront.driver.check import check_script
from rsfront.driver.compile import generate_python_module
from rsfront.driver.lowering import build_script_module
from rsfront.language.options import Options
from rsfront.support.recursion_limit import allow_deep_recursion

SUFFIXES = (".rs", ".rscript", ".fs")


def compile_script(path, arch):
    """Return the execution mode of each kernel and reduction."""
    script = check_script(path, Options()).require_script()
    compile(generate_python_module(script, Options())[0], str(path), "exec")
    module = build_script_module(script)
    for variant_key in module.host_keys:
        codegen.compile_for_cpu(module, variant_key, select_target())
    modes = []
    for variant_key in module.launch_keys:
        lanes = codegen.compile_for_cpu(module, variant_key, select_target()).lanes
        is_parallel = codegen.compile_for_cuda(module, variant_key, arch).binary
        modes.append("serial on the host" if not is_parallel else "scalar" if lanes == 1 else "vectorized")
    return modes


def try_compile(path, arch, mode_counts):
    """Return the status and a detail message, and add the execution modes to `mode_counts`."""
    if path.suffix == ".fs" and b"gl_Frag" in path.read_bytes():
        return "graphics", ""
    try:
        with allow_deep_recursion():
            modes = compile_script(path, arch)
    except CompileError as error:
        is_graphics = any(diagnostic.code == "graphics" for diagnostic in error.diagnostics)
        return ("graphics", "") if is_graphics else ("failed", f"\n{error}")
    except Exception as error:
        return "failed", f"\n{error!r}"
    mode_counts.update(modes)
    return "compiled", "".join(f", {count} {mode}" for mode, count in collections.Counter(modes).items())


def format_counts(counts):
    return ", ".join(f"{count} {name}" for name, count in counts.most_common())


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("paths", nargs="+", type=Path, help="directories to search, or single scripts")
    parser.add_argument("--arch", default="sm_90")
    options = parser.parse_args()
    status_counts, mode_counts = collections.Counter(), collections.Counter()
    for root in options.paths:
        if not root.exists():
            parser.error(f"{root} does not exist")
        for path in [root] if root.is_file() else sorted(root.rglob("*")):
            if path.suffix in SUFFIXES and path.is_file():
                start = time.process_time()
                status, detail = try_compile(path, options.arch, mode_counts)
                status_counts[status] += 1
                print(f"{status:8} {path} ({time.process_time() - start:.1f} s){detail}", flush=True)
    print(f"Scripts: {format_counts(status_counts)}\nKernels and reductions: {format_counts(mode_counts)}")
    return status_counts["failed"] > 0


if __name__ == "__main__":
    sys.exit(main())
