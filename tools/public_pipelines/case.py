"""Types and assertions that all pipeline cases share."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray
from PIL import Image

import rsfront

Array = NDArray[Any]

COMMITS = {
    "DrMint/Litrato": "5f6d72c4e661906a2325e626da09bec8c44a9889",
    "HokoFly/HokoBlur-Kotlin": "0d85a47c3866d4e34f0750af652f838af4d412ea",
    "MobileRoboticsSkoltech/OpenCamera-Sensors": "f22c7c30f21f5ce4983f9516d534500e4864c71e",
    "amirzaidi/DNGProcessor": "95b38ae0e53dfd9e27f71ad77fa9b99f16c54ada",
    "android/renderscript-samples": "c1de268e2d4064e7febf67983155aa11e623a72d",
    "gediseer/RenderScript": "b3967a47f306d1df47745d8a76c336d41af757e8",
    "kerrj/RenderscriptCanny": "8ae59aa8a02682088ebcbc1b293e8428061e25df",
    "mharkus/Image-Processing-Renderscript-Compute": "3a97344110caebc0bcee278f96aad016181a5103",
    "mtmd/Mobile_ConvNet": "918a72d0808b53e2606a038ffec880c9b5b0ba7d",
    "nesl/renderScriptFFT": "cef339795df7c74da717d9174d0afd634d0a130a",
    "shimfu/ProjetAndroid": "077175e79fd7ca370dea0eb5a5c06a2646019271",
}


class Checkout(NamedTuple):
    root: Path
    device: str

    def load(self, name: str, **options: Any) -> Any:
        paths = sorted(
            path for path in self.root.rglob(name) if "build" not in path.relative_to(self.root).parts
        )
        if not paths:
            raise FileNotFoundError(f"no file named {name!r} under {self.root}")
        return rsfront.load(paths[0], self.device, **options)


class PipelineCase(NamedTuple):
    name: str
    project: str
    run: Callable[[Checkout], ArrayLike]
    tolerance: float  # Between devices: relaxed precision may round differently on each.


def load_photograph() -> Array:
    """Load an RGBA image that is not square, so that swapping x and y is detected."""
    with Image.open(Path(__file__).parents[2] / "samples" / "astronaut.jpg") as image:
        return np.array(image.convert("RGBA").crop((3, 0, 512, 383)))


def compute_max_difference(a: ArrayLike, b: ArrayLike) -> float:
    first, second = np.asarray(a, np.complex128), np.asarray(b, np.complex128)
    if first.shape != second.shape:
        raise AssertionError(f"the shapes {first.shape} and {second.shape} differ")
    return float(np.abs(first - second).max())


def assert_within(label: str, error: float, tolerance: float) -> None:
    if not error <= tolerance:
        raise AssertionError(f"{label}: error {error:.3g} exceeds tolerance {tolerance:g}")


def assert_close(label: str, actual: ArrayLike, expected: ArrayLike, tolerance: float = 0) -> None:
    assert_within(label, compute_max_difference(actual, expected), tolerance)
