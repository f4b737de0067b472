"""Build the CUDA emulator, and a PyCUDA for this Python, and print their two directories.

Each build is kept in the user's cache (or in CUDA_EMULATOR_CACHE) under a digest of its inputs.
Only g++, pip and Python's headers are needed, and nothing is installed into this Python.
"""

import fcntl
import hashlib
import os
import platform
import re
import shutil
import subprocess
import sys
import sysconfig
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

SOURCE_DIRECTORY = Path(__file__).parent / "src"
USER_CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
CACHE_DIRECTORY = Path(
    os.environ.get("CUDA_EMULATOR_CACHE") or USER_CACHE / "rsfront-cuda-emulator"
).absolute()

PYCUDA = "pycuda==2026.1"
PYCUDA_DEPENDENCIES = ["pytools", "platformdirs", "mako"]
# Headers as old as the oldest supported driver, so that PyCUDA asks for no symbol which that one lacks.
HEADERS = ["nvidia-cuda-runtime==13.0.*", "nvidia-cuda-profiler-api==13.0.*"]
SITECONF = """\
CUDA_ROOT = {toolkit!r}
CUDA_ENABLE_CURAND = False
CUDADRV_LIB_DIR = [{stub!r}]
CXXFLAGS = ["-O1", "-g0", "-w"]
LDFLAGS = ["-s"]
"""

COMPILE_COMMAND = ["g++", "-std=c++20", "-fPIC", "-Wall", "-march=native", "-fno-strict-aliasing", "-fwrapv"]
COMPILE_COMMAND += [
    "-ffp-contract=off",
    "-fno-math-errno",
    "-fno-trapping-math",
    "-fno-semantic-interposition",
]
COMPILE_COMMAND += ["-mprefer-vector-width=512"] if platform.machine() == "x86_64" else []
LINK_COMMAND = ["g++", "-shared", "-fPIC", "-Wl,-soname,libcuda.so.1,-Bsymbolic"]
NOT_SUPPORTED = 801


def run_command(*command, **options):
    """Run a build step and return its output, which the user sees only if the step fails."""
    process = subprocess.run(command, capture_output=True, text=True, **options)
    if process.returncode:
        sys.exit(
            f"{process.stdout}{process.stderr}CUDA emulator: command failed: {' '.join(map(str, command))}"
        )
    return process.stdout


def run_pip(*arguments, **options):
    run_command(sys.executable, "-m", "pip", "--disable-pip-version-check", *arguments, **options)


def build_cached(name, inputs, build):
    """The directory that `build(directory, scratch)` fills. One process builds and atomically renames it."""
    digest = hashlib.sha256(repr(inputs).encode()).hexdigest()[:16]
    directory = CACHE_DIRECTORY / f"{name}-{digest}"
    if directory.exists():
        return directory
    CACHE_DIRECTORY.mkdir(parents=True, exist_ok=True)
    with open(f"{directory}.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not directory.exists():
            with tempfile.TemporaryDirectory(dir=CACHE_DIRECTORY) as scratch:
                product = Path(scratch, "product")
                product.mkdir()
                build(product, Path(scratch))
                product.rename(directory)
    return directory


def install_headers():
    def install_packages(directory, _):
        run_pip("install", "--no-deps", "--target", directory, *HEADERS)

    return build_cached("headers", HEADERS, install_packages) / "nvidia" / "cu13"


def build_pycuda():
    def build_package(directory, scratch):
        print("CUDA emulator: building PyCUDA, once; this takes a few minutes", file=sys.stderr)
        run_pip("install", "--target", scratch / "tools", "setuptools", "wheel", "numpy>=2")
        environment = {**os.environ, "PYTHONPATH": str(scratch / "tools")}
        pip_flags = ["--no-deps", "--no-build-isolation"]
        run_pip("download", *pip_flags, "--no-binary", "pycuda", "--dest", scratch, PYCUDA, env=environment)
        shutil.unpack_archive(next(scratch.glob("pycuda-*.tar.gz")), scratch / "source")
        (source,) = (scratch / "source").iterdir()

        # The linker needs only the driver's soname. One referenced symbol keeps the DT_NEEDED entry.
        run_command(
            *LINK_COMMAND,
            "-x",
            "c",
            "-",
            "-o",
            scratch / "libcuda.so",
            input="int cuInit(void) { return 100; }",
        )
        (source / "siteconf.py").write_text(
            SITECONF.format(toolkit=str(install_headers()), stub=str(scratch))
        )
        run_pip("install", "--target", directory, *PYCUDA_DEPENDENCIES)
        run_pip("install", *pip_flags, "--target", directory, source, env=environment)

    return build_cached(
        "pycuda",
        [PYCUDA, PYCUDA_DEPENDENCIES, HEADERS, SITECONF, sysconfig.get_config_var("SOABI")],
        build_package,
    )


def get_cpu_features():
    """What -march=native depends on, since a cache may move between machines."""
    features = re.search(r"^(flags|Features).*", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
    return platform.machine(), features and features[0]


def build_emulator():
    include = f"-I{install_headers() / 'include'}"
    shared_inputs = [
        COMPILE_COMMAND,
        HEADERS,
        get_cpu_features(),
        [path.read_text() for path in sorted(SOURCE_DIRECTORY.glob("*.h"))],
    ]

    def compile_file(path):
        # Only the loops over lanes are worth the build time of -O3.
        level = "-O3" if "LANES" in path.read_text() or "lanewise" in path.read_text() else "-O1"

        def compile_object(directory, _):
            run_command(*COMPILE_COMMAND, level, include, "-c", path, "-o", directory / "code.o")

        return build_cached("object", [shared_inputs, level, path.read_text()], compile_object) / "code.o"

    with ThreadPoolExecutor(os.cpu_count()) as pool:
        objects = list(pool.map(compile_file, sorted(SOURCE_DIRECTORY.glob("*.cpp"))))

    def link_library(directory, _):
        # Weak stubs return CUDA_ERROR_NOT_SUPPORTED for every entry point that is not implemented.
        declared = run_command("g++", "-E", "-x", "c", include, "-", input="#include <cudaProfiler.h>")
        names = sorted(set(re.findall(r"CUresult\s+(cu\w+)\s*\(", declared)))
        stubs = "".join(
            f"__attribute__((weak)) int {name}() {{ return {NOT_SUPPORTED}; }}\n" for name in names
        )
        run_command(
            *LINK_COMMAND, *objects, "-ldl", "-x", "c", "-", "-o", directory / "libcuda.so.1", input=stubs
        )

    return build_cached("driver", [LINK_COMMAND, objects], link_library)


if __name__ == "__main__":
    with ThreadPoolExecutor() as pool:
        site = pool.submit(build_pycuda)
        print(build_emulator(), site.result(), sep="\n")
