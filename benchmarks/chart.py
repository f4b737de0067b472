"""Plot the speed-ups that `benchmarks.cpu --save` wrote: python -m benchmarks.chart TIMES.json CHART.svg"""

import json
import sys
from pathlib import Path
from statistics import geometric_mean

import matplotlib.pyplot as plt

from benchmarks.cpu import PER_ELEMENT, compute_speedup

PEER_GROUPS = {"the best of Numba, Taichi and PoCL": PER_ELEMENT, "Halide": ["halide"]}


def main(times_path, chart_path):
    tables = list(json.loads(Path(times_path).read_text()).values())

    def compute_mean_speedup(name, peers):
        ratios = [ratio for table in tables if (ratio := compute_speedup(table[name], peers))]
        return geometric_mean(ratios) if ratios else float("nan")

    names = sorted(tables[0], key=lambda name: compute_mean_speedup(name, PER_ELEMENT))
    plt.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "chart"})
    figure, axes = plt.subplots(figsize=(7, 6.5), layout="constrained")
    for (label, peers), marker in zip(PEER_GROUPS.items(), "os"):
        axes.scatter(
            [compute_mean_speedup(name, peers) for name in names],
            names,
            label=f"against {label}",
            marker=marker,
        )
    ticks = [1, 2, 5, 10, 20, 50]
    axes.set(xscale="log", xlabel="Times as fast, at 1080p (mean of both precisions)")
    axes.set_xticks(ticks, [f"{tick}x" for tick in ticks])
    axes.axvline(1, color="black", linewidth=1)
    axes.grid(alpha=0.3)
    axes.legend(loc="lower right")
    figure.savefig(chart_path, metadata={"Date": None})


if __name__ == "__main__":
    main(*sys.argv[1:])
