"""Compile every `.cu` file that defines a kernel in the given checkouts, unmodified.

    python tools/survey_cu.py [-I DIR]... CHECKOUT...

A `.cu` file that another includes is compiled only as part of that file.
A file passes if it has no errors, exports a kernel, omits none, and compiles again from its module.
Template instances that its host code launches with literal arguments are compiled too.
"""

import argparse
import re
import sys
from pathlib import Path

from rsfront import CompileError
from rsfront.driver.cu import codegen
from rsfront.driver.cu.check import CuCheckResult, check_cu_file, generate_cu_module
from rsfront.frontend.bundle import create_bundle
from rsfront.frontend.lexer import blank_comments_and_literals
from rsfront.language.cuda_toolkit import DEFAULT_ARCH
from rsfront.language.file_names import is_cu
from rsfront.language.options import Options

_LITERAL = r"(?:\d+|true|false|(?:unsigned )?(?:int|char|short|long)|float|double)"


def infer_options(path: Path, root: Path, include_dirs: list[str]) -> Options:
    """Approximate the project's build flags: `include_dirs`, `Common`, and directories near `path`."""
    candidates = [root / "Common", path.parent / "inc", path.parent.parent / "inc", path.parent.parent]
    return Options(
        include_dirs=(*include_dirs, *(str(directory) for directory in candidates if directory.is_dir()))
    )


def find_kernel_sources(root: Path) -> list[Path]:
    """Return the translation units that define a kernel or include a CUDA file that does."""
    texts = {path.resolve(): path.read_bytes() for path in sorted(root.rglob("*.cu*")) if is_cu(path)}

    def find_includes(path: Path) -> list[Path]:
        names = re.findall(rb'(?m)^\s*#\s*include\s*["<](.*?)[">]', texts[path])
        return [resolved for name in names if (resolved := (path.parent / name.decode()).resolve()) in texts]

    def defines_kernel(path: Path) -> bool:
        definition = re.search(rb"__global__[^;]*\{", blank_comments_and_literals(texts[path]))
        return bool(definition) or any(map(defines_kernel, find_includes(path)))

    fragments = {include for path in texts for include in find_includes(path)}
    return [path for path in texts if path.suffix == ".cu" and path not in fragments and defines_kernel(path)]


def find_launched_instances(result: CuCheckResult) -> list[str]:
    """Return, for each kernel template, the first instance that is launched with literal arguments."""
    text = blank_comments_and_literals(result.unit.files[0].data).decode(errors="replace")
    instances = []
    for family in result.require_exports().families:
        pattern = rf"\b{family.name.rpartition('::')[2]}\s*(<{_LITERAL}(?:,\s*{_LITERAL})*>)\s*<<<"
        if family.templates and (launch := re.search(pattern, text)):
            instances.append(family.name + launch[1])
    return instances


def try_compile(path: Path, options: Options) -> tuple[str, int, int]:
    """Return (error message or "", compiled kernel count, uninstantiated template count)."""
    result = check_cu_file(path, options)
    for diagnostic in sorted(result.diagnostics, key=lambda diagnostic: diagnostic.severity):
        if diagnostic.severity == "error" or diagnostic.code == "not-reflected":
            line = diagnostic.span.file.get_position(diagnostic.span.start)[0]
            return f"{Path(diagnostic.span.file.name).name}:{line}: {diagnostic.message}", 0, 0
    exports = result.require_exports()
    if not exports.families or not result.binary:
        return "no kernel was compiled", 0, 0
    compile(generate_cu_module(result, options), path.name, "exec")
    source_bundle, instances = create_bundle(result.unit, options), find_launched_instances(result)
    try:
        for instance in ("", *instances):
            codegen.compile_image(source_bundle, options, DEFAULT_ARCH, instance)
    except CompileError as error:
        return f"{instance or 'as a module'}: {error.diagnostics[0].message}", 0, 0
    uninstantiated_count = sum(not family.kernels for family in exports.families) - len(instances)
    return "", len(exports.kernels) + len(instances), max(uninstantiated_count, 0)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("checkouts", nargs="+", type=Path)
    parser.add_argument("-I", dest="include_dirs", action="append", default=[], metavar="DIR")
    parser.add_argument("--only", default="", metavar="PATTERN", help="only paths that match this regex")
    parser.add_argument("--part", default="1/1", metavar="K/N", help="every Nth file, from the Kth")
    args = parser.parse_args()
    first, step = map(int, args.part.split("/"))
    for root in map(Path.resolve, args.checkouts):
        passed = total = kernels = templates = 0
        for path in find_kernel_sources(root)[first - 1 :: step]:
            if re.search(args.only, str(path)):
                error_message, compiled, uninstantiated = try_compile(
                    path, infer_options(path, root, args.include_dirs)
                )
                total, passed = total + 1, passed + (not error_message)
                kernels, templates = kernels + compiled, templates + uninstantiated
                if error_message:
                    print(f"  {path.relative_to(root)}: {error_message[:200]}", flush=True)
        summary = f"{passed} of {total} files; {kernels} kernels, {templates} uninstantiated templates"
        print(f"{root.name}: {summary}", flush=True)
    return 0


if __name__ == "__main__":
    sys.exit(main())
