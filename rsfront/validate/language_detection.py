"""Distinguishes scripts from files in other languages that use the same suffixes."""

import re

from rsfront.diagnostics.diagnostic import Diagnostic, SourceFile, Span

_SCRIPT_REGEX = rb"(?m)(^|\r)[^\w\n/*]*#[ \t]*(pragma[ \t]+(version\b|rs[ \t_])|include.*\.rsh?\b)"
_KERNEL_REGEX = rb"\bRS_KERNEL\b|__attribute(__)?\s*\(\(\s*kernel\b"
_LANGUAGE_REGEXES = {
    "an OpenGL shader": rb"(?m)^[ \t]*(#version\s|(uniform|varying|precision)\s+\w+\s+\w+)|\bgl_[A-Z]\w+",
    "Rust": rb"(?m)^[ \t]*(#!?\[|fn\s+\w+\s*[(<]|use\s+\w+::|mod\s+\w+\s*[;{]|impl[ <]|pub[ (])",
    "F#": rb"(?m)^(open|module|namespace)\s+[A-Z]",
}


def is_script(data: bytes) -> bool:
    # Remove NULs so that a UTF-16 script is detected, and its encoding reported.
    data = data.replace(b"\0", b"")
    return bool(
        re.search(_SCRIPT_REGEX, data) or (re.search(_KERNEL_REGEX, data) and not _detect_language(data))
    )


def _detect_language(data: bytes) -> tuple[str, re.Match[bytes]] | None:
    matches = ((language, re.search(pattern, data)) for language, pattern in _LANGUAGE_REGEXES.items())
    return next(((language, match) for language, match in matches if match), None)


def check_source_language(file: SourceFile) -> Diagnostic | None:
    """Return one error for a file in another language, to replace its many syntax errors."""
    other = None if is_script(file.data) else _detect_language(file.data)
    if other is None:
        return None
    language, match = other
    span = Span(file, match.end() - len(match[0].lstrip()), match.end())
    message = f"this looks like {language}, not RenderScript"
    help = "pass a directory to check only the scripts in it; a script starts with `#pragma version(1)`"
    return Diagnostic("not-renderscript", "error", message, span, (), help)
