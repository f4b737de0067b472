"""`.cu` files get diagnostics, and none of the features of a C++ language server."""

import pytest
from lsp.editor import MULTIBYTE_COMMENT

pytestmark = pytest.mark.asyncio(loop_scope="session")


async def test_a_foreach_function_is_checked(editor):
    text = f"{MULTIBYTE_COMMENT} RS_KERNEL float ra‸mp(float v, int y, int x) {{ return v + x - y; }}\n"
    file = editor.open_document(text, "ramp.cu", "cuda-cpp")
    assert await file.wait_for_codes() == ["special-order"]
    assert await file.request_hover() is None
    assert await file.request_definition() is None


async def test_bodies_are_checked_against_unsaved_headers(editor):
    editor.write_file("gain.cuh", "constexpr float volume = 2;\n")
    text = f'#include "gain.cuh"\n__global__ void scale(float *v) {{ {MULTIBYTE_COMMENT} *v *= gain; }}\n'
    file = editor.open_document(text, "scale.cu", "cuda-cpp")
    [diagnostic] = await file.wait_for_diagnostics()
    assert (diagnostic.code, diagnostic.range.start.line, file.get_range_text(diagnostic.range)) == (
        "cuda-error",
        1,
        "gain",
    )
    editor.open_document("constexpr float gain = 2;\n", "gain.cuh", "cuda-cpp")
    assert await file.wait_for_codes() == []
