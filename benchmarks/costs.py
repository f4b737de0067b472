"""Fixed costs on the CPU: memory traffic, one small call, starting a process, and compiling a long script."""

import os
import random
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numba
import numpy as np

from benchmarks import cases
from benchmarks.timing import describe_hardware, measure_best_time, print_heading, print_row

_NUMBA_PROGRAM = """
import numba, numpy as np

@numba.njit(parallel=PARALLEL, cache=True)
def leaky(values, out):
    for i in numba.prange(len(values)):
        out[i] = values[i] if values[i] > 0 else np.float32(0.01) * values[i]

values = np.arange(-8, 8, dtype=np.float32)
leaky(values, out := np.empty_like(values))
print(out.sum())
"""
_RSFRONT_PROGRAM = """
import numpy as np, rsfront
print(rsfront.load("activations.rs", "cpu").leaky(np.arange(-8, 8, dtype=np.float32)).sum())
"""


def print_comparison(title, rsfront_time, peer_time, unit="ms"):
    scale = {"ms": 1e3, "us": 1e6}[unit]
    print_row(
        title,
        f"{rsfront_time * scale:.2f} {unit}",
        f"{peer_time * scale:.2f} {unit}",
        f"{rsfront_time / peer_time:.2f}",
    )


def measure_bandwidth():
    for name, case in cases.MEMORY_BOUND.items():
        data = cases.create_data(case, 4000, 6000)
        call, source = cases.prepare_call(name, data, relaxed=False), getattr(data, case.inputs[0])
        call()
        expected = (
            source ^ np.uint8([255, 255, 255, 0]) if name == "invert" else np.maximum(source, source * 0.01)
        )
        np.testing.assert_allclose(data.out, expected, rtol=1e-6)
        peer_time = measure_best_time(lambda data=data, source=source: np.copyto(data.out, source))
        print_comparison(
            f"`{name}` on 24 megapixels, against `np.copyto`", measure_best_time(call), peer_time
        )


def measure_call_overhead():
    def leaky(values, out):
        for i in numba.prange(len(values)):
            out[i] = values[i] if values[i] > 0 else np.float32(0.01) * values[i]

    script = cases.load_script(cases.MEMORY_BOUND["leaky"], relaxed=False)
    values, rsfront_output, numba_output = np.arange(-8, 8, dtype=np.float32), *np.zeros((2, 16), np.float32)
    for parallel in (True, False):
        kernel = numba.njit(parallel=parallel)(leaky)
        calls = (
            lambda: script.leaky(values, out=rsfront_output),
            lambda kernel=kernel: kernel(values, numba_output),
        )
        times = [measure_best_time(call, batch_size=1000) for call in calls]
        np.testing.assert_array_equal(rsfront_output, numba_output)
        print_comparison(
            f"One call on 16 elements, against Numba with `parallel={parallel}`", *times, unit="us"
        )


def time_process(directory, command, cold):
    """Return the best time of seven runs after a warm-up, and the command's output."""
    cache, times = Path(directory, "cache"), []
    environment = os.environ | {"RSFRONT_CACHE_DIR": str(cache), "NUMBA_CACHE_DIR": str(cache)}
    environment.pop("PYTHONDONTWRITEBYTECODE", None)
    for _ in range(8):
        if cold:
            shutil.rmtree(cache, ignore_errors=True)
        start = time.perf_counter()
        output = subprocess.check_output(command, cwd=directory, env=environment, text=True)
        times.append(time.perf_counter() - start)
    return min(times[1:]), output


def measure_startup(directory):
    shutil.copy(cases.BENCHMARK_DIRECTORY / "kernels/activations.rs", directory)
    Path(directory, "ours.py").write_text(_RSFRONT_PROGRAM)
    for cold in (True, False):
        rsfront_time, output = time_process(directory, [sys.executable, "ours.py"], cold)
        for parallel in (True, False):
            Path(directory, f"theirs{parallel}.py").write_text(
                _NUMBA_PROGRAM.replace("PARALLEL", str(parallel))
            )
            peer_time, expected = time_process(directory, [sys.executable, f"theirs{parallel}.py"], cold)
            assert abs(float(output) - float(expected)) < 1e-4
            cache = "an empty cache" if cold else "a warm cache"
            print_comparison(
                f"Process start to first result with {cache}, against `parallel={parallel}`",
                rsfront_time,
                peer_time,
            )


def generate_long_source(lines):
    """C that is also RenderScript: signal-processing stages with loops and branches, all of them called."""
    rng, stages = random.Random(0), []
    for number in range(lines // 15):
        a, b, c = (f"{rng.uniform(0.1, 0.9):.3f}f" for _ in range(3))
        stages.append(f"""
static float history{number}[64];
static float stage{number}(float sample, int count) {{
    float sum = 0, peak = {a};
    for (int i = 0; i < count; i++) {{
        float value = history{number}[(i * {rng.randrange(1, 9)}) & 63] * {b} + sample;
        if (value > peak) {{
            peak = value * {c};
        }} else if (i % {rng.randrange(2, 7)} == 0) {{
            sum -= value * value * {a} / (1 + peak);
        }}
        history{number}[i & 63] = value - sum * 0.01f;
    }}
    return (sum + peak) / (1 + sum * sum + peak * peak);
}}""")
    calls = "".join(f"    result = stage{number}(result, count);\n" for number in range(len(stages)))
    return "".join(stages) + f"\nfloat result;\nvoid run(int count) {{\n{calls}}}\n"


def measure_long_script(directory):
    source = generate_long_source(3000)
    Path(directory, "long.rs").write_text("#pragma version(1)\n" + source)
    main = '#include <stdio.h>\nint main(int n, char **v) { run(n + 9); printf("%.9g", result); }\n'
    Path(directory, "long.c").write_text(source + main)
    Path(directory, "long.py").write_text(
        "import rsfront\ns = rsfront.load('long.rs', 'cpu')\ns.run(10)\nprint(s.result)"
    )
    rsfront_time, output = time_process(directory, [sys.executable, "long.py"], cold=True)
    peer_time, expected = time_process(directory, ["sh", "-c", "gcc -O2 long.c && ./a.out"], cold=True)
    assert abs(float(output) - float(expected)) < 1e-5
    print_comparison("A 3,000-line script to its first result, against `gcc -O2`", rsfront_time, peer_time)


def main():
    print(describe_hardware())
    print_heading("Measure", "rsfront", "The other", "Ratio of times")
    measure_bandwidth()
    measure_call_overhead()
    with tempfile.TemporaryDirectory() as directory:
        measure_startup(directory)
        if shutil.which("gcc"):
            measure_long_script(directory)


if __name__ == "__main__":
    main()
