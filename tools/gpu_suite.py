"""Run the GPU benchmark and the whole test suite on a GPU host, which may be offline.

    online:    python tools/gpu_suite.py pack WHEELS [--without NAME...]
    GPU host:  python tools/gpu_suite.py run [WHEELS] [-- PYTEST_ARGUMENTS...]

Pack with the GPU host's Python version and CPU architecture. Packing needs g++, but no GPU or CUDA toolkit.
"""

import argparse
import configparser
import importlib.metadata
import os
import re
import runpy
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
# NVIDIA's libraries and headers are searched for only in site directories, so register the temporary one.
SITECUSTOMIZE = """\
import os, site
_original = site.getsitepackages
site.getsitepackages = lambda *prefixes: [*_original(*prefixes), os.path.dirname(__file__)]
"""


def run_pip(*arguments):
    command = [sys.executable, "-m", "pip", "--quiet", "--disable-pip-version-check", *arguments]
    if status := subprocess.run(command).returncode:
        sys.exit(f"gpu_suite: pip {arguments[0]} exited with status {status}")


def normalize_name(name):
    return re.sub(r"[-_.]+", "_", name).lower()


def get_package_name(wheel):
    return normalize_name(wheel.name.partition("-")[0])


def read_requirements():
    config = configparser.ConfigParser()
    config.read(ROOT / "setup.cfg")
    text = config["options"]["install_requires"] + "\n" + config["options.extras_require"]["test"]
    return [line for line in text.splitlines() if line]


def pack_wheels(wheel_directory, omitted_packages):
    if any(wheel_directory.glob("*.whl")):
        sys.exit(f"gpu_suite: {wheel_directory} already contains wheels; pass an empty directory")
    # PyCUDA is published only as source. The build for the CUDA emulator also works with a real driver.
    emulator = runpy.run_path(str(ROOT / "tests" / "cuda_emulator" / "prepare.py"))
    (pycuda,) = importlib.metadata.distributions(name="pycuda", path=[str(emulator["build_pycuda"]())])
    run_pip(
        "download",
        "--only-binary",
        ":all:",
        "--dest",
        wheel_directory,
        *read_requirements(),
        *emulator["PYCUDA_DEPENDENCIES"],
    )
    tag = re.search(r"Tag: (\S+)", pycuda.read_text("WHEEL"))[1]
    with zipfile.ZipFile(
        wheel_directory / f"pycuda-{pycuda.version}-{tag}.whl", "w", zipfile.ZIP_DEFLATED
    ) as wheel:
        for file in pycuda.files:
            if file.suffix != ".pyc":
                wheel.write(file.locate(), file)
    for wheel in wheel_directory.glob("*.whl"):
        if get_package_name(wheel) in map(normalize_name, omitted_packages):
            wheel.unlink()
    sizes = [wheel.stat().st_size for wheel in wheel_directory.glob("*.whl")]
    print(f"{len(sizes)} wheels, {sum(sizes) / 2**20:.0f} MiB, in {wheel_directory}")


def run_suite(wheel_directory, pytest_arguments):
    """Install only the missing packages: the host's CuPy and Numba were built against those it has."""
    wheels = sorted(wheel_directory.glob("*.whl")) if wheel_directory else []
    if wheel_directory and not wheels:
        sys.exit(f"gpu_suite: {wheel_directory} contains no wheels")
    installed = {normalize_name(distribution.name) for distribution in importlib.metadata.distributions()}
    with tempfile.TemporaryDirectory() as site:
        if missing := [wheel for wheel in wheels if get_package_name(wheel) not in installed]:
            run_pip("install", "--no-index", "--no-deps", "--no-compile", "--target", site, *missing)
            Path(site, "sitecustomize.py").write_text(SITECUSTOMIZE)
        environment = os.environ | {
            "PYTHONPATH": os.pathsep.join(filter(None, [str(ROOT), site, os.environ.get("PYTHONPATH")])),
            "PATH": os.pathsep.join([os.path.join(site, "bin"), os.environ["PATH"]]),
            "PYTHONUNBUFFERED": "1",
            "RSFRONT_TEST_CUDA": "required",
        }
        steps = {"benchmark": ["benchmarks.gpu"], "tests": ["pytest", "-q", *pytest_arguments]}
        statuses = {
            name: subprocess.run([sys.executable, "-m", *step], cwd=ROOT, env=environment).returncode
            for name, step in steps.items()
        }
    print("", *(f"{name}: {'FAILED' if status else 'passed'}" for name, status in statuses.items()), sep="\n")
    return int(any(statuses.values()))


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    commands = parser.add_subparsers(dest="command", required=True)
    pack_parser = commands.add_parser("pack", help="download and build the wheels")
    pack_parser.add_argument("wheels", type=Path)
    pack_parser.add_argument("--without", nargs="+", default=[], metavar="NAME", help="packages to omit")
    commands.add_parser("run", help="benchmark, then test").add_argument("wheels", type=Path, nargs="?")
    argv = sys.argv[1:]
    end = argv.index("--") if "--" in argv else len(argv)
    args = parser.parse_args(argv[:end])
    if args.command == "pack":
        return pack_wheels(args.wheels, args.without)
    return run_suite(args.wheels, argv[end + 1 :] or ["-n", "auto"])


if __name__ == "__main__":
    sys.exit(main())
