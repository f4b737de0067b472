"""Worker jobs that compute a document's diagnostics, which match those of `rsfront check`."""

# The server imports this module to name its jobs, and must not load the compiler.
__lazy_modules__ = [
    "rsfront.driver.check",
    "rsfront.driver.languages",
    "rsfront.frontend",
    "rsfront.frontend.header_search",
    "rsfront.frontend.clang.source_locations",
    "rsfront.frontend.preflight",
    "rsfront.language.project_settings",
]

import gc
import os
import re
from collections.abc import Sequence

from rsfront.diagnostics.diagnostic import Diagnostic, Label, SourceFile, Span
from rsfront.driver.check import CheckResult, check_script
from rsfront.driver.languages import select_language
from rsfront.frontend import prelude
from rsfront.frontend.clang.source_locations import BUILTIN
from rsfront.frontend.header_search import list_implicit_paths, search_headers
from rsfront.frontend.preflight import complexity_estimate
from rsfront.language.options import Options
from rsfront.language.project_settings import resolve_options
from rsfront.lsp.diagnostic_report import SEVERITIES, DiagnosticReport
from rsfront.lsp.snapshot import ClientInfo, Json, OpenDocument, WorkspaceSnapshot, canonicalize_path

_INCLUDE = re.compile(rb'^[ \t]*#[ \t]*include[ \t]*(["<]([^">\r\n]+)[">])', re.MULTILINE)
# Its errors exercise the code paths that import or cache something on first use.
_WARM_UP_SOURCE = b"""#pragma rs_fp_relaxd
float4 RS_KERNEL k(float4 in, int y, int x) { in.x == 1; return sqr(in) + clamp(in) + in.xyzw; }"""


def check_quickly(snapshot: WorkspaceSnapshot) -> DiagnosticReport:
    options = resolve_options(snapshot.path)
    result = check_script(snapshot.path, options, snapshot.get_contents())
    return _build_report(snapshot, result, options, needs_ir_lints=_needs_ir_lints(result, options))


def check_in_isolation(snapshot: WorkspaceSnapshot) -> DiagnosticReport:
    """Retry after `check_quickly` lost its worker. An isolated parse can locate the cause."""
    token = complexity_estimate.is_supervised_worker.set(False)
    try:
        return check_quickly(snapshot)
    finally:
        complexity_estimate.is_supervised_worker.reset(token)


def check_fully(snapshot: WorkspaceSnapshot) -> DiagnosticReport:
    """Includes the slow checks: the IR lints for RenderScript, and NVRTC for CUDA C++."""
    options = resolve_options(snapshot.path)
    result = select_language(snapshot.path).check_file(snapshot.path, options, snapshot.get_contents())
    return _build_report(snapshot, result, options, needs_ir_lints=False)


def warm_up() -> None:
    path = os.path.abspath("/rsfront-unsaved/warm-up.rs")
    check_quickly(
        WorkspaceSnapshot(
            path, {canonicalize_path(path): OpenDocument("", path, 0, _WARM_UP_SOURCE)}, ClientInfo()
        )
    )
    gc.collect()
    gc.freeze()  # the surviving objects are permanent, so later collections can skip them


def precompile_prelude(level: int) -> None:
    """Cache the prelude of `level`, since one edit can make a script try every API level."""
    prelude.get_pch_path(level)


def _needs_ir_lints(result: CheckResult, options: Options) -> bool:
    return bool(result.script) and not options.silent


def _build_report(
    snapshot: WorkspaceSnapshot, result: CheckResult, options: Options, *, needs_ir_lints: bool
) -> DiagnosticReport:
    files = result.unit.files
    diagnostics, fixes = [], []
    for diagnostic in result.diagnostics:
        diagnostics.append(_convert_diagnostic(snapshot, diagnostic, files))
        if diagnostic.fix:
            fixes.append(
                {
                    "title": diagnostic.fix.title[0].upper() + diagnostic.fix.title[1:],
                    "kind": "quickfix",
                    "diagnostics": diagnostics[-1:],
                    "isPreferred": True,
                    "edit": snapshot.to_workspace_edit(diagnostic.fix.edits),
                }
            )
    search = search_headers(files, options.include_dirs, options.defines)
    paths = [*(file.name for file in files), *search.paths, *list_implicit_paths(options.include_dirs)]
    # A symbolic link counts under both names, because either it or its target can change.
    dependencies = frozenset([*map(snapshot.canonicalize_path, paths), *map(os.path.abspath, paths)])
    has_unknown_dependencies = not search.is_complete or any(
        diagnostic.code == "include-not-found" for diagnostic in result.diagnostics
    )
    return DiagnosticReport(
        diagnostics, fixes, dependencies, has_unknown_dependencies, result.unit.level, needs_ir_lints
    )


def _convert_diagnostic(
    snapshot: WorkspaceSnapshot, diagnostic: Diagnostic, files: Sequence[SourceFile]
) -> Json:
    """A diagnostic in a header is shown on the `#include`, since it may apply only to this script."""
    span, message, labels = diagnostic.span, diagnostic.message, diagnostic.labels
    if span.file is not files[0]:
        if span.file is not BUILTIN:
            labels = (Label(span, message), *labels)
            message = f"in {os.path.basename(span.file.name)}: {message}"
        span = _find_include_span(span.file, files)
    return {
        "range": snapshot.to_range(span),
        "severity": SEVERITIES[diagnostic.severity],
        "code": diagnostic.code,
        "source": "rsfront",
        "message": f"{message}\nhelp: {diagnostic.help}" if diagnostic.help else message,
        "relatedInformation": [
            {"location": snapshot.to_location(label.span), "message": label.message}
            for label in labels
            if label.span.file is not BUILTIN
        ],
    }


def _find_include_span(file: SourceFile, files: Sequence[SourceFile]) -> Span:
    """Return the header name in the script's `#include` that leads to `file`, or the script's start."""
    name = os.fsencode(os.path.basename(file.name))
    for includer in files[: files.index(file)] if file in files else ():
        for include in _INCLUDE.finditer(includer.data):
            if os.path.basename(include[2]) == name:
                span = Span(includer, *include.span(1))
                return span if includer is files[0] else _find_include_span(includer, files)
    return Span(files[0], 0, 0)
