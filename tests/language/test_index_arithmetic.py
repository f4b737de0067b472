"""Nearly affine indices, on which the CPU back end speculates."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal


@pytest.mark.parametrize(
    "index", ["x / 4 % n", "(x + 1) / 2 % n", "(x & ~1) % n", "(x >> 1) % 130", "x % n / 2"]
)
def test_remainder_of_divided_index_wraps(load_script, index):
    instance = load_script(
        f"int n; rs_allocation a; int RS_KERNEL k(uint32_t x) {{ return rsGetElementAt_int(a, {index}); }}"
    )
    instance.a = np.arange(1000, dtype=np.int32)
    for instance.n in 9, 50, 333:
        assert_array_equal(
            instance.k(shape=900), eval(index.replace("/", "//"), {"x": np.arange(900), "n": instance.n})
        )
