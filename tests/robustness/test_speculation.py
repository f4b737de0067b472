"""Speculative execution and inactive lanes in the CPU back end must have no observable effect."""

import numpy as np
import pytest

GUARDS = {
    "a branch": "if (in) { LOOP }",
    "a return": "if (!in) return 0; LOOP",
    "an outer loop": "while (in--) { LOOP }",
}


@pytest.mark.parametrize("guard", GUARDS.values(), ids=GUARDS)
def test_unreached_infinite_loop_is_not_executed(load_script, guard):
    loop = "for (int i = 0; i < 5; i += stride) sum += rsGetElementAt_int(cells, min(x + i, 299));"
    body = guard.replace("LOOP", loop)
    script = load_script(
        "rs_allocation cells; int stride;\n"
        f"int RS_KERNEL f(int in, int x) {{ int sum = 0; {body} return sum; }}"
    )
    script.cells = ones = np.ones(300, np.int32)
    assert not script.f(ones * 0).any()
    script.stride = 1
    assert (script.f(ones) == 5).all()
