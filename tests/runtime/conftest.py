import pytest

import rsfront


@pytest.fixture(scope="module")
def source_file(request, tmp_path_factory):
    path = tmp_path_factory.mktemp("runtime") / "test.rs"
    path.write_text("#pragma version(1)\n" + request.module.SOURCE)
    return path


@pytest.fixture
def instance(source_file, device):
    """A new instance of the test module's SOURCE, which is compiled once."""
    return rsfront.load(source_file, device)
