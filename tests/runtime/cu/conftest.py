import pytest

import rsfront


@pytest.fixture
def load_cu_source(cuda, write_source):
    """Loads CUDA C++ source text on GPU 0."""
    return lambda source, **options: rsfront.load(write_source(source), "cuda", **options)
