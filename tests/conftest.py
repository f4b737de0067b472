"""Fixtures for all tests."""

import os

import pytest

import rsfront
from rsfront.driver.cu.check import check_cu_file
from rsfront.language.options import Options
from rsfront.runtime.device import driver


@pytest.fixture(scope="session")
def cuda():
    """GPU 0, real or emulated. Without one a test skips, or fails if RSFRONT_TEST_CUDA=required."""
    if reason := driver.get_unavailable_reason():
        if os.environ.get("RSFRONT_TEST_CUDA") == "required":
            pytest.fail(f"CUDA is required, but {reason}", pytrace=False)
        pytest.skip(reason)
    return driver.open_gpu(0)


@pytest.fixture(params=["cpu", "cuda"])
def device(request):
    if request.param == "cuda":
        request.getfixturevalue("cuda")
    return request.param


@pytest.fixture
def load_script(device, tmp_path):
    """A function that loads source text, with the version pragma prepended, on each device."""

    def load_source(source, **options):
        path = tmp_path / "test.rs"
        path.write_text("#pragma version(1)\n" + source)
        return rsfront.load(path, device, **options)

    return load_source


@pytest.fixture
def write_source(tmp_path, monkeypatch):
    """Writes text or bytes under `tmp_path`, which becomes the working directory, and returns the name."""
    monkeypatch.chdir(tmp_path)

    def write_file(source, name="test.cu"):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(source if isinstance(source, bytes) else source.encode())
        return name

    return write_file


@pytest.fixture
def check_cu_source(write_source):
    """Checks CUDA C++ source text. It needs NVRTC, but no GPU."""
    return lambda source, **options: check_cu_file(write_source(source), Options(**options))


@pytest.fixture(scope="module")
def path(request, tmp_path_factory):
    """A file that contains the test module's `SOURCE`."""
    path = tmp_path_factory.mktemp("source") / "test.rs"
    path.write_text(request.module.SOURCE)
    return path


@pytest.fixture(scope="session", autouse=True)
def _isolated_cache(tmp_path_factory):
    """Use a temporary cache directory, unless RSFRONT_CACHE_DIR is set."""
    if "RSFRONT_CACHE_DIR" not in os.environ:
        os.environ["RSFRONT_CACHE_DIR"] = str(tmp_path_factory.mktemp("cache"))
