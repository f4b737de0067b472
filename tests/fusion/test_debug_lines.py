"""`debug=True` reaches the CUDA code of fused groups and of Dask chunks."""

import dask.array as da
import numpy as np
import pytest

import rsfront
from rsfront.backends.cuda import nvrtc


@pytest.fixture
def cuda_sources(cuda, monkeypatch, tmp_path):
    """Records each source text that NVRTC compiles, starting from an empty cache."""
    sources, compile_cuda = [], nvrtc.compile_cuda

    def record_source(source, *arguments, **options):
        sources.append(source)
        return compile_cuda(source, *arguments, **options)

    monkeypatch.setattr(nvrtc, "compile_cuda", record_source)
    monkeypatch.setenv("RSFRONT_CACHE_DIR", str(tmp_path / "cache"))
    return sources


def load_script(path, addend, debug):
    path.write_text(f"#pragma version(1)\nint RS_KERNEL apply(int in) {{ return in * in + {addend}; }}\n")
    return rsfront.load(path, "cuda", debug=debug)


@pytest.mark.parametrize("debug", [False, True])
def test_fused_group_has_line_directives_if_any_stage_has_debug(cuda_sources, tmp_path, debug):
    first, second = (
        load_script(tmp_path / "first.rs", 1, debug),
        load_script(tmp_path / "second.rs", 2, False),
    )
    fused = rsfront.fuse(lambda values: second.apply(first.apply(values)))
    assert fused(np.int32([0, 1])).tolist() == [3, 6]
    (source,) = cuda_sources
    assert ('#line 2 "first.rs"' in source) == debug


@pytest.mark.parametrize("debug", [False, True])
def test_dask_chunk_has_line_directives(cuda_sources, tmp_path, debug):
    script = load_script(tmp_path / "chunked.rs", 1, debug)
    result = script.apply(da.arange(4, dtype=np.int32, chunks=2)).compute(scheduler="synchronous")
    assert result.tolist() == [1, 2, 5, 10]
    assert {'#line 2 "chunked.rs"' in source for source in cuda_sources} == {debug}
