"""A pointer passed to a builtin must point to the type that the builtin accesses."""

import pytest
from validate.scripts import get_codes

GLOBALS = """short s; uchar c; int i; uint u; half h; float f; double d; float4 f4; int4 i4; float values[16];
rs_matrix3x3 m3; rs_matrix4x4 m4; rs_allocation allocation; rs_element element;
"""


@pytest.mark.parametrize(
    "call",
    [
        "rsAtomicAdd(&s, 1)",
        "rsAtomicAdd(&h, 1)",
        "rsAtomicAdd(&i4, 1)",
        "rsAtomicInc(&c)",
        "rsAtomicInc(&f)",
        "rsAtomicMax(&f, 1)",
        "rsAtomicMax(&f, 1.0f)",
        "rsAtomicXor(&d, 1L)",
        "rsAtomicCas(&d, 1, 2)",
        "fract(f, &i)",
        "modf(f4, &f)",
        "sincos(f, &i)",
        "frexp(f, &u)",
        "lgamma(f, &s)",
        "remquo(f4, f4, &i)",
        "rsMatrixInverse(&m3)",
        "rsMatrixInverse(i)",
        "rsMatrixLoadIdentity(values)",
        "rsMatrixLoad(&m3, &m4)",
        "rsMatrixLoadMultiply(&m4, &m4, &m3)",
        "rsQuaternionNormalize(&i4)",
        "rsSetObject(&element, allocation)",
        "rsTime(&i)",
    ],
)
@pytest.mark.parametrize("settings", [{}, {"silent": True, "level": None}], ids=["level 24", "no warnings"])
def test_mismatched_pointer_reports_one_error(call, settings):
    assert get_codes(f"{GLOBALS} void run(void) {{ {call}; }}", **settings) == ["no-overload"]


@pytest.mark.parametrize(
    "call",
    [
        "rsAtomicAdd(&u, 1)",
        "rsAtomicInc(&u)",
        "rsAtomicAdd((int *)&f, 1)",
        "rsAtomicAdd((void *)&i, 1)",
        "fract(f, NULL)",
        "rsTime(0)",
        "rsMatrixLoad(&m4, values)",
        "rsMatrixLoad(&m4, &m3)",
        "rsQuaternionNormalize(&f4)",
        "rsSendToClient(1, &f4, 16)",
        'rsDebug("address", &f)',
    ],
)
@pytest.mark.parametrize("level", [14, 24])
def test_matching_or_void_pointer_is_accepted(call, level):
    assert get_codes(f"{GLOBALS.replace('half h;', '')} void run(void) {{ {call}; }}", level=level) == []
