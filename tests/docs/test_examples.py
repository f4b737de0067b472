import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
PAGES = ["README.md", *sorted(f"docs/{path.name}" for path in ROOT.glob("docs/*.md"))]
# docs/diagnostics.md is generated from the catalogue, whose examples tests/diagnostics runs.
PAGES_WITH_EXAMPLES = [
    page
    for page in PAGES
    if re.search(r"^```\w", (ROOT / page).read_text("utf-8"), re.MULTILINE) and page != "docs/diagnostics.md"
]
DEVICES = {"docs/cu.md": ["cuda"], "docs/cuda.md": ["cuda"], "docs/python.md": ["cpu", "cuda"]}
FAILING_BLOCKS = [
    "python\n1 / 0",
    "pycon\n>>> 1 + 1\n3",
    "sh\nrsfront nonsense",
    "sh\npython -m tools.nonsense",
    "sh\nmake nonsense",
    "console\n$ echo one\ntwo",
    "c\n#pragma version(1)\nint a = b;",
    "toml\n[tool.rsfront]\nnonsense = 1",
    "text\nOutput that nothing checks",
]


def run_examples(page, device="cpu"):
    command = [sys.executable, Path(__file__).with_name("examples.py"), page]
    return subprocess.run(
        command, env=os.environ | {"RSFRONT_DEVICE": device}, capture_output=True, text=True
    )


@pytest.mark.parametrize(
    ("page", "device_name"),
    [(page, device_name) for page in PAGES_WITH_EXAMPLES for device_name in DEVICES.get(page, ["cpu"])],
)
def test_page_examples_pass(page, device_name, request):
    if device_name == "cuda":
        request.getfixturevalue("cuda")
    process = run_examples(ROOT / page, device_name)
    assert process.returncode == 0, process.stdout + process.stderr
    assert re.search(r": [1-9]\d* blocks ran", process.stdout)


@pytest.mark.parametrize("block", FAILING_BLOCKS)
def test_failing_block_is_reported_with_its_line(tmp_path, block):
    page = tmp_path / "page.md"
    page.write_text(f"<!-- needs: json -->\n```{block}\n```\n")
    assert f"in the block at {page}:2" in run_examples(page).stderr


def test_directives_skip_blocks(tmp_path):
    page = tmp_path / "page.md"
    directives = "not run: it is wrong", "needs: a_module_that_is_absent"
    page.write_text(
        "".join(f"<!-- {directive} -->\n```{FAILING_BLOCKS[0]}\n```\n" for directive in directives)
    )
    assert run_examples(page).stdout.endswith(": 0 blocks ran\n")


@pytest.mark.parametrize("page", PAGES)
def test_relative_links_and_anchors_resolve(page):
    prose = re.sub(r"(?ms)^```.*?^```", "", (ROOT / page).read_text("utf-8"))
    for name, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
        target = (ROOT / page).parent / name if name else ROOT / page
        assert target.exists(), name
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.MULTILINE)
            assert anchor in [
                re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings
            ]
