"""Time rsfront on a GPU, with bounds checks and resident data, against a copy, CuPy and Numba-CUDA.

Results are compared first. Times are wall-clock, from the first call until the GPU is idle.
"""

import argparse
import functools
import importlib
import time
from pathlib import Path
from statistics import geometric_mean
from typing import NamedTuple

import numpy as np

import rsfront
from benchmarks import cases
from benchmarks.gpu import by_hand, ours
from benchmarks.gpu.peers import ARGUMENTS, PeerLaunch
from benchmarks.timing import measure_best_time, print_heading, print_row
from rsfront.runtime.device import driver

PEERS = {"cupy": "CuPy", "numba": "Numba-CUDA"}
STAGES = ("brighten", "negate", "tint", "posterize", "swap")


class BenchmarkSizes(NamedTuple):
    image_shapes: tuple  # results are compared at the first shape
    element_count: int  # four-byte elements in the bandwidth test
    chain_shape: tuple
    batch_size: int  # per synchronization
    seconds: float


FULL = BenchmarkSizes(((1080, 1920), (6480, 11520)), 1 << 30, (4000, 6000), 20, 0.1)
TINY = BenchmarkSizes(((45, 80),), 1 << 14, (24, 64), 1, 0)


def time_call(call, sizes):
    def run_batch():
        for _ in range(sizes.batch_size):
            call()
        driver.open_gpu().synchronize()

    run_batch()
    return measure_best_time(run_batch, sizes.seconds) / sizes.batch_size


def find_peers():
    peers = {}
    for name, title in PEERS.items():
        try:
            peer = importlib.import_module(f"benchmarks.gpu.with_{name}")
        except ImportError:
            peer = None
        if peer and peer.is_usable():
            peers[name] = peer
        else:
            print(f"{title} is absent.")
    return peers


def measure_bandwidth(gpu, sizes):
    """Return the lowest kernel bandwidth, as a fraction of a device-to-device copy's."""
    count = min(sizes.element_count, gpu.total_memory // 32)
    source, target = gpu.allocate_memory(4 * count), gpu.allocate_memory(4 * count)
    copy = 8 * count / time_call(lambda: gpu.copy_on_device(target.address, source.address, 4 * count), sizes)
    print_heading(f"{4 * count / 2**20:,.1f} MiB arrays", "GB/s", "Share of a copy")
    print_row("device-to-device copy", f"{copy / 1e9:,.1f}", "100%")
    fractions = []
    for name, element in (("invert", "uchar4"), ("leaky", "float"), ("total", "float")):
        is_sum, allocation = name == "total", rsfront.Allocation.zeros(count, element)
        kernel = getattr(
            load_stages() if is_sum else cases.load_script(cases.MEMORY_BOUND[name], False, "cuda"), name
        )
        options = {} if is_sum else {"out": rsfront.Allocation.zeros(count, element)}
        rate = (
            (4 if is_sum else 8) * count / time_call(functools.partial(kernel, allocation, **options), sizes)
        )
        fractions.append(rate / copy)
        print_row("sum" if is_sum else name, f"{rate / 1e9:,.1f}", f"{fractions[-1]:.0%}")
    return min(fractions)


def measure_kernels(names, peers, shape, sizes):
    """Return the faster peer's time divided by rsfront's, for each kernel and precision."""
    print_heading(f"{shape[1]} x {shape[0]}, us", "Precision", "rsfront", *PEERS.values(), "vs the better")
    ratios = {}
    for name in names:
        data = cases.create_data(cases.CASES[name], *shape)
        launch = PeerLaunch(name, ARGUMENTS[name](data))
        for relaxed in (False, True):
            systems = {"rsfront": ours.prepare_call(name, data, relaxed)}
            systems |= {system: peer.prepare_call(launch, relaxed) for system, peer in peers.items()}
            if shape == sizes.image_shapes[0]:
                check_results(name, systems | {"kernels.cu": by_hand.prepare_call(launch)})
            times = {system: time_call(run, sizes) for system, (run, _) in systems.items()}
            columns = [
                f"{times[system] * 1e6:,.1f}" if system in times else "absent"
                for system in ("rsfront", *PEERS)
            ]
            if ratio := min((times[system] / times["rsfront"] for system in peers), default=None):
                ratios[name, relaxed] = ratio
            print_row(name, "relaxed" if relaxed else "full", *columns, f"{ratio:.2f}x" if ratio else "-")
    return ratios


def check_results(name, systems):
    results = {system: (run(), read())[1] for system, (run, read) in systems.items()}
    for system, result in results.items():
        if not cases.is_matching(name, results["rsfront"], result):
            raise SystemExit(f"{name}: the result of {system} differs from that of rsfront")


def time_host(call, gpu):
    """Time batches that are too small to fill the driver's queue, so that no call blocks."""
    times = []
    for _ in range(30):
        gpu.synchronize()
        start = time.perf_counter()
        for _ in range(200):
            call()
        times.append((time.perf_counter() - start) / 200)
    return min(times)


def measure_launch_overhead(gpu, peers):
    """Return rsfront's host time per launch divided by CuPy's, or None without CuPy."""
    leaky = cases.load_script(cases.MEMORY_BOUND["leaky"], False, "cuda").leaky
    values, out = (rsfront.Allocation(np.ones(64, np.float32)) for _ in range(2))
    times = {"rsfront": time_host(lambda: leaky(values, out=out), gpu)}
    times |= {name: time_host(peer.prepare_tiny_launch(), gpu) for name, peer in peers.items()}
    print_heading("Host time for each launch", "us")
    for name, title in {"rsfront": "rsfront", **PEERS, "cupy": "CuPy's ElementwiseKernel"}.items():
        print_row(title, f"{times[name] * 1e6:.2f}" if name in times else "absent")
    return times["rsfront"] / times["cupy"] if "cupy" in times else None


def load_stages():
    return rsfront.load(Path(__file__).with_name("stages.rs"), "cuda")


def measure_fusion(sizes):
    """Return the time of five hand-written kernels divided by that of the fused chain."""
    script, image = load_stages(), cases.generate_image(*sizes.chain_shape, 1)
    chain = rsfront.fuse(
        lambda allocation: script.swap(
            script.posterize(script.tint(script.negate(script.brighten(allocation))))
        )
    )
    allocation, buffers = rsfront.Allocation(image), [by_hand.upload_array(image) for _ in range(3)]
    steps = []
    for index, name in enumerate(STAGES):
        launch, operands = (
            PeerLaunch(name, (image, image)),
            (buffers[index and 2 - index % 2], buffers[1 + index % 2]),
        )
        steps.append(by_hand.bind_arguments(launch, [*operands, *launch.arguments[2:]]))
    separate, fused = (
        time_call(lambda: [step() for step in steps], sizes),
        time_call(lambda: chain(allocation), sizes),
    )
    if not np.array_equal(chain(allocation).numpy(), by_hand.download_array(buffers[1], image)):
        raise SystemExit("the result of the fused chain differs from that of the separate kernels")
    print_heading(f"Five light stages, {image.shape[1]} x {image.shape[0]}", "us")
    print_row("rsfront.fuse", f"{fused * 1e6:,.1f}")
    print_row("five hand-written kernels", f"{separate * 1e6:,.1f}")
    return separate / fused


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="KERNEL", help="kernels to run (default: all)")
    parser.add_argument("--tiny", action="store_true", help="tiny arrays, to check that everything runs")
    args = parser.parse_args()
    if unknown := set(args.names) - set(ARGUMENTS):
        parser.error(f"unknown kernel {min(unknown)!r}; choose from {', '.join(ARGUMENTS)}")
    if reason := driver.get_unavailable_reason():
        raise SystemExit(f"There is no GPU to measure: {reason}")
    gpu = driver.open_gpu()
    is_real = not gpu.name.startswith("CUDA emulator")
    sizes = FULL if is_real and not args.tiny else TINY
    print(f"{gpu.name}, {gpu.arch}")
    if sizes is TINY:
        print("This run only checks the benchmark. Its times say nothing about a GPU.")
    peers = find_peers()
    targets = [
        (
            "Light kernels and a sum: the lowest share of a copy",
            "at least 90%",
            measure_bandwidth(gpu, sizes),
            ".0%",
        )
    ]
    for shape in sizes.image_shapes:
        ratios = list(measure_kernels(args.names or ARGUMENTS, peers, shape, sizes).values())
        title = f"{shape[1]} x {shape[0]}, against the better peer"
        targets.append((f"{title}: geometric mean", "at least 2", ratios and geometric_mean(ratios), ".2f"))
        targets.append((f"{title}: lowest", "at least 0.95", min(ratios, default=None), ".2f"))
    targets.append(
        ("Host time for each launch, over CuPy's", "at most 0.5", measure_launch_overhead(gpu, peers), ".2f")
    )
    targets.append(("Fused chain, against separate kernels", "at least 2", measure_fusion(sizes), ".2f"))
    print_heading("Measure", "Target", "Measured")
    for title, target, value, format_spec in targets:
        print_row(
            title,
            target,
            "peer absent" if not value else format(value, format_spec) if sizes is FULL else "not measured",
        )


if __name__ == "__main__":
    main()
