"""Generated modules and `rsfront inspect`."""

import json
import runpy
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np

from rsfront.cli.main import main

ROOT = Path(__file__).parents[3]
SAMPLES = sorted(map(str, ROOT.glob("samples/*.cu")))
NAME_COLLISION_SOURCE = '''
/// Says """ and \\N{nothing}.
__global__ void np(int *self, float lambda, double *generated) {}
__global__ void np(float2 *z, half h = 1) {}
enum Flags { None, _both_, name };
__device__ float *generated_cu;
'''


def test_generated_module_embeds_includes_and_defines(cuda, write_source):
    write_source(
        '#include "../shared/scale.cuh"\n#include <offset.h>\n'
        "__global__ void k(T *p) { *p = scale(OFFSET); }",
        "a/src/k.cu",
    )
    write_source("#pragma once\n__device__ T scale(T v) { return 3 * v; }", "a/shared/scale.cuh")
    write_source("#define OFFSET 5", "a/more/offset.h")
    assert main(["compile", "a/src/k.cu", "-I", "a/more", "-DT=short", "-MD"]) == 0
    assert "scale.cuh" in Path("k.d").read_text()
    shutil.rmtree("a")
    out = np.zeros(1, np.int16)
    runpy.run_path("k_cu.py")["Script"]("cuda").k(out, threads=1)
    assert out[0] == 15


def test_generated_modules_pass_ruff_and_mypy(write_source, monkeypatch):
    assert main(["compile", *SAMPLES, write_source(NAME_COLLISION_SOURCE, "odd.cu")]) == 0
    script = runpy.run_path("odd_cu.py")["Script"]
    assert script.np_.__doc__.startswith('Says """ and \\N{nothing}.')
    assert [member.name for member in script.Flags] == ["None_", "both_", "name_"]
    assert runpy.run_path("particles_cu.py")["Script"].Particle.itemsize == 40
    subprocess.run([sys.executable, "-m", "ruff", "check", "--isolated", "."], check=True)
    write_source(
        """import numpy as np
import matmul_cu, odd_cu, particles_cu, ramp_cu, reduce_cu, saxpy_cu
m, single, double = saxpy_cu.Script(), np.zeros(4, np.float32), np.zeros(4, np.float64)
m.saxpy(4, 2, single, None, threads=4)
reduce_cu.Script().reduce["float", 64](single, 4, single, threads=4)
particles_cu.Script().bounces += int(ramp_cu.Script().ramp(single).sum())
m.saxpy(4, 2, double, single, threads=4)
m.saxpy(4.5, 2, single, single, threads=4)
particles_cu.Script().gravty = (0, 0, 0)
""",
        "use.py",
    )
    monkeypatch.setenv("MYPYPATH", str(ROOT))
    command = [
        sys.executable,
        "-m",
        "mypy",
        "--strict",
        "--follow-imports=silent",
        *map(str, Path().glob("*.py")),
    ]
    lines = subprocess.run(
        [*command, f"--cache-dir={ROOT / '.mypy_cache' / 'cu'}"], capture_output=True, text=True
    ).stdout
    assert [line.split(": error")[0] for line in lines.splitlines() if ": error" in line] == [
        f"use.py:{line}" for line in (7, 8, 9)
    ]


def test_inspect_reports_signatures_resources_and_code(capsys):
    matmul = str(ROOT / "samples" / "matmul.cu")
    assert main(["inspect", matmul, "--format", "json", "-DTILE=8"]) == 0
    (kernel,) = json.loads(capsys.readouterr().out)["global_kernels"]
    assert (
        kernel["signature"]
        == "matmul(const float *a, const float *b, float *c, int rows, int inner, int columns)"
    )
    assert (kernel["launch_bound"], kernel["shared"]) == (64, 2 * 64 * 4) and kernel["registers"] > 0
    assert main(["inspect", matmul]) == 0
    assert " registers, 2048 bytes shared, 0 local, at most 256 threads" in capsys.readouterr().out
    assert main(["inspect", matmul, "--emit", "ptx", "--arch", "sm_80"]) == 0
    assert ".target sm_80" in capsys.readouterr().out
    assert main(["inspect", str(ROOT / "samples" / "saxpy.cu"), "--emit", "cuda"]) == 0
    code = capsys.readouterr().out
    assert "void saxpy" in code and "main" not in code
    assert main(["inspect", matmul, "--emit", "llvm"]) == 2
