"""Time `rsfront check` against a baseline of importing libclang and NumPy.

    python benchmarks/check_time.py [SCRIPT]

Exits with status 1 unless one 300-line script takes under twice the baseline, and each additional script in
the same command at most a fifth of it.
"""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

RUN_COUNT = 15
EXTRA_SCRIPT_COUNT = 20

SCRIPT_HEADER = """\
#pragma version(1)
#pragma rs java_package_name(com.example)
#pragma rs_fp_relaxed

// Twelve edge-preserving blurs, each with its own settings.

rs_allocation source;
int width;
int height;

static const float3 LUMA = {0.299f, 0.587f, 0.114f};
"""

FILTER_TEMPLATE = """
float strength@ = 0.5f;

static float weight@(float4 centre, float4 other, int dx, int dy) {
    float difference = dot(centre.rgb - other.rgb, LUMA);
    return exp(-(dx * dx + dy * dy) * 0.125f - difference * difference * strength@);
}

uchar4 RS_KERNEL smooth@(uchar4 in, int x, int y) {
    float4 centre = rsUnpackColor8888(in);
    float4 sum = 0;
    float total = 0;
    for (int dy = -2; dy <= 2; dy++) {
        for (int dx = -2; dx <= 2; dx++) {
            int column = clamp(x + dx, 0, width - 1);
            int row = clamp(y + dy, 0, height - 1);
            float4 other = rsUnpackColor8888(rsGetElementAt_uchar4(source, column, row));
            float weight = weight@(centre, other, dx, dy);
            sum += other * weight;
            total += weight;
        }
    }
    return rsPackColorTo8888(sum / total);
}
"""


def time_command(command: list[str], directory: str) -> float:
    # Cache bytecode in a temporary directory, to match an installed package.
    environment = {**os.environ, "PYTHONDONTWRITEBYTECODE": "", "PYTHONPYCACHEPREFIX": directory}
    start = time.perf_counter()
    subprocess.run([sys.executable, *command], check=True, capture_output=True, env=environment)
    return time.perf_counter() - start


def main() -> int:
    text = SCRIPT_HEADER + "".join(FILTER_TEMPLATE.replace("@", str(number)) for number in range(12)) + "\n"
    source = Path(sys.argv[1]).read_bytes() if sys.argv[1:] else text.encode()
    with tempfile.TemporaryDirectory() as directory:
        scripts = [Path(directory, f"script{number}.rs") for number in range(1 + EXTRA_SCRIPT_COUNT)]
        for number, script in enumerate(scripts):
            script.write_bytes(source + b"// copy %d" % number)
        check = ["-m", "rsfront", "check", *map(str, scripts)]
        commands = [["-c", "import clang.cindex, numpy"], check[:-EXTRA_SCRIPT_COUNT], check]
        # Interleaving the commands spreads background load evenly. The first iteration warms the caches.
        samples = [[time_command(command, directory) for command in commands] for _ in range(1 + RUN_COUNT)][
            1:
        ]
    import_time, single_time, batch_time = map(statistics.median, zip(*samples))
    marginal_time = (batch_time - single_time) / EXTRA_SCRIPT_COUNT
    single_ratio, marginal_ratio = single_time / import_time, marginal_time / import_time

    print(f"Medians of {RUN_COUNT} runs, on a script of {len(source.splitlines())} lines")
    print(f"import clang.cindex, numpy  {import_time * 1000:6.1f} ms")
    print(f"check one script            {single_time * 1000:6.1f} ms  {single_ratio:.2f}x (limit: 2)")
    print(f"each further script         {marginal_time * 1000:6.1f} ms  {marginal_ratio:.2f}x (limit: 0.2)")
    return int(single_time >= 2 * import_time or marginal_time > import_time / 5)


if __name__ == "__main__":
    sys.exit(main())
