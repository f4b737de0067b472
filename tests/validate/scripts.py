"""Helpers that check a script from a source string."""

import re
from pathlib import Path

from rsfront.diagnostics.fixes import apply_fixes
from rsfront.driver.check import check_script
from rsfront.language.options import Options

PRAGMAS = "#pragma version(1)\n#pragma rs java_package_name(com.example)\n"


def check_source(source, level=24, name="script.rs", head=PRAGMAS, **options):
    data = source if isinstance(source, bytes) else (head + source).encode()
    path = Path(name)
    return check_script(path, Options(target_api=level, **options), {path.absolute(): data})


def validate_source(source, **settings):
    return check_source(source, **settings).require_script()


def get_codes(source, **settings):
    return [diagnostic.code for diagnostic in check_source(source, **settings).diagnostics]


def assert_diagnostics(source, **settings):
    """Assert that the diagnostics are exactly those that `// code` comments name, each on its line."""
    result = check_source(source, **settings)
    lines = result.unit.files[0].data.decode().splitlines()
    expected = [
        (number, code)
        for number, line in enumerate(lines, 1)
        for comment in re.findall(r"// ([a-z -]+)$", line)
        for code in comment.split()
    ]
    actual = [(d.span.file.get_position(d.span.start)[0], d.code) for d in result.diagnostics]
    assert actual == expected, f"{actual} != {expected}: {[d.message for d in result.diagnostics]}"


def fix_source(source, head=PRAGMAS, **settings):
    """Return the source after one pass of fixes."""
    result = check_source(source, head=head, **settings)
    changed, _ = apply_fixes(result.diagnostics)
    script = result.unit.files[0]
    return changed.get(script, script.data).decode().removeprefix(head)
