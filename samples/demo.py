"""Compile the samples, filter a photograph, and write a before-and-after image.

    python samples/demo.py [OUTPUT_DIRECTORY]

It runs on the CPU, and on CUDA too if that is available; RSFRONT_DEVICE restricts it to one device.
The modules and images are written to OUTPUT_DIRECTORY, by default build/.
"""

import importlib
import os
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from rsfront import Allocation, DeviceError

SAMPLES = Path(__file__).resolve().parent
MARGIN, LINE_HEIGHT, THUMBNAIL_SIZE = 16, 26, 200
SCRIPT_NAMES = "levels", "saturation", "overlay", "sharpen", "mandelbrot", "ripples"


def create_script(name: str, device: str) -> Any:
    return importlib.import_module(f"{name}_rs").Script(device)


def time_launch(name: str, launch: Callable[[], Allocation], lines: list[tuple[str, str]]) -> Allocation:
    """Time `launch`, including the read that synchronizes a GPU. The first launch also compiles."""
    times = []
    for _ in range(20):
        start = time.perf_counter()
        result = launch()
        result.numpy()
        times.append(1e3 * (time.perf_counter() - start))
        if sum(times[1:]) > 200:
            break
    lines.append((name, f"{min(times[1:]):.2f} ms (first launch {times[0]:.0f} ms)"))
    print(f"{name:<12}{lines[-1][1]}")
    return result


def to_grayscale(values: Any) -> Image.Image:
    return Image.fromarray((255 * np.clip(values, 0, 1)).astype(np.uint8))


def run_demo(device_name: str, output_path: Path) -> None:
    levels, saturation, overlay, sharpen, mandelbrot, ripples = (
        create_script(n, device_name) for n in SCRIPT_NAMES
    )
    before = Image.open(SAMPLES / "astronaut.jpg").convert("RGBA")
    photo, lines = Allocation(before), list[tuple[str, str]]()
    device = repr(levels).removesuffix(">").rpartition(" on ")[2]
    title = f"{before.width} x {before.height} on {device}, best launch with its result read back"
    print(title)

    levels.setLevels(6, 248, 1.05)
    saturation.amount, overlay.opacity, sharpen.strength = 1.3, 0.35, 1.2
    stretched = time_launch("levels", lambda: levels.root(photo), lines)
    vivid = time_launch("saturation", lambda: saturation.saturate(stretched), lines)
    sharpen.image = time_launch("overlay", lambda: overlay.overlay(vivid, vivid), lines)
    after = Allocation.zeros(photo.shape, "uchar4")
    time_launch("sharpen", lambda: sharpen.sharpen(out=after), lines)

    mandelbrot.corner, mandelbrot.spacing = (-2.1, -1.35), 2.7 / before.width
    steps, waves = (Allocation.zeros(photo.shape, element) for element in ("int", "float"))
    time_launch("mandelbrot", lambda: mandelbrot.escape(out=steps), lines)
    time_launch("ripples", lambda: ripples.ripples(out=waves), lines)

    right, below = 2 * MARGIN + before.width, 2 * MARGIN + before.height + LINE_HEIGHT
    sheet = Image.new("RGB", (right + before.width + MARGIN, below + THUMBNAIL_SIZE + MARGIN), "white")
    draw, font = ImageDraw.Draw(sheet), ImageFont.load_default(17)
    for left, image, caption in (
        (MARGIN, before, "Before (photograph: NASA)"),
        (right, after.image(), "After"),
    ):
        sheet.paste(image, (left, MARGIN))
        draw.text((left, MARGIN + before.height + 4), caption, "black", font)
    for index, values in enumerate([np.sqrt(steps.numpy() / mandelbrot.limit), 0.5 + waves.numpy()]):
        sheet.paste(
            to_grayscale(values).resize((THUMBNAIL_SIZE, THUMBNAIL_SIZE)),
            (MARGIN + index * (THUMBNAIL_SIZE + MARGIN), below),
        )
    for row, (name, timing) in enumerate([(title, ""), *lines]):
        draw.text((right, below + row * LINE_HEIGHT), name, "black", font)
        draw.text((right + 110, below + row * LINE_HEIGHT), timing, "black", font)
    sheet.save(output_path)
    print(f"Wrote {output_path}")


def main() -> None:
    output_directory = Path(sys.argv[1]) if len(sys.argv) > 1 else SAMPLES.parent / "build"
    sources = [SAMPLES / f"{name}.rs" for name in SCRIPT_NAMES]
    subprocess.run([sys.executable, "-m", "rsfront", "compile", *sources, "-o", output_directory], check=True)
    sys.path.insert(0, str(output_directory))

    requested_device = os.environ.get("RSFRONT_DEVICE")
    run_demo(requested_device or "cpu", output_directory / "demo.png")
    if requested_device:
        return
    print()
    try:
        create_script(SCRIPT_NAMES[0], "cuda")
    except DeviceError as error:
        print(f"Skipping CUDA: {error}")
    else:
        run_demo("cuda", output_directory / "demo-cuda.png")


if __name__ == "__main__":
    main()
