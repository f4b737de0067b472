"""Classifies system headers: NVIDIA's device headers are passed to NVRTC, and host headers are skipped."""

import os
import re
from collections.abc import Collection
from pathlib import Path

from rsfront.frontend.header_search import SYSTEM_HEADERS
from rsfront.language.cuda_toolkit import find_nvidia_include_dirs

_DEVICE_HEADER = re.compile(
    r"cuda_(fp\d+|bf16|tf32|pipeline\w*|awbarrier\w*)\.h|(mma|cuComplex|math_constants|curand_kernel)\.h"
    r"|cooperative_groups(\.h|/.*)|(cuda|nv)/.*|cub/((block|warp|thread|iterator)/.*|util_(ptx|type)\.cuh)"
)
_HOST_HEADER = re.compile(
    r"(c(std\w+|assert|ctype|errno|float|inttypes|limits|math|signal|string|time)|\w*stream|io\w+|algorithm"
    r"|array|atomic|bit|bitset|chrono|complex|condition_variable|deque|exception|filesystem|functional|future"
    r"|initializer_list|iterator|limits|list|memory|mutex|new|numeric|optional|queue|random|regex|stack"
    r"|stdexcept|string(_view)?|thread|tuple|type(_traits|info)|(unordered_)?(map|set)|utility|variant|vector)"
    r"|(std\w+|assert|ctype|dirent|dlfcn|err(no|or)|fcntl|float|getopt|glob|inttypes|libgen|limits|malloc|math"
    r"|memory|mpi|omp|pthread|signal|strings?|time|unistd|windows)\.h"
    r"|(cuda\w*|cu(blas|dnn|fft|rand|solver|sparse)\w*|nccl|npp\w*|nvml|nvrtc|nvToolsExt\w*|builtin_types"
    r"|(device|driver|math|vector)_(functions|types)|device_(launch_parameters|atomic_functions)"
    r"|(texture|surface)_\w+|sm_\d+_\w+)\.h"
    r"|(arpa|cub|EGL|GL\w*|netinet|nvtx3|sys|thrust|X11)/.*"
)
# Files get these indirectly, through host headers such as cuBLAS's. Each is included if its names are used.
IMPLICIT_HEADERS = {
    "cuda_fp16.h": re.compile(r"half2?|__(?!.*bfloat).*half.*"),
    "cuda_bf16.h": re.compile(r"(__.*|nv_)bfloat16.*"),
    "cuComplex.h": re.compile(r"(make_)?cu(Float|Double)?Complex|cuC(add|sub|mul|div|abs|real|imag|onj)f?"),
}
_BASIC_STD = re.compile(r"std::(size_t|ptrdiff_t|u?int\w+_t|move|forward|initializer_list)")
_STD_ALWAYS = ("type_traits", "limits", "utility", "cmath")
_STD_IF_INCLUDED = ("algorithm", "array", "bit", "complex", "functional", "tuple")
_TYPE_ALIAS = re.compile(r"(?:typedef|using) .*\b(\w+);")


def is_device_header(name: str) -> bool:
    return bool(_DEVICE_HEADER.fullmatch(name))


def is_system_header(name: str) -> bool:
    return is_device_header(name) or bool(_HOST_HEADER.fullmatch(name))


def is_system_directory(directory: str) -> bool:
    """Whether `directory` holds system headers. Build files often pass such directories with -I."""
    return any(os.path.isfile(os.path.join(directory, name)) for name in SYSTEM_HEADERS)


def read_builtin_header(name: str, excluded_names: Collection[str]) -> str:
    """A header of this package, without its typedefs of `excluded_names`."""
    lines = Path(__file__).with_name(name).read_text("ascii").splitlines(keepends=True)
    return "".join(
        line for line in lines if not ((match := _TYPE_ALIAS.match(line)) and match[1] in excluded_names)
    )


def _is_installed(name: str) -> bool:
    return any(os.path.isfile(os.path.join(directory, name)) for directory in find_nvidia_include_dirs())


def _list_cub_headers(tokens: Collection[str]) -> list[str]:
    """The CUB headers that `tokens` use. NVRTC rejects `cub/cub.cuh`, but each is named after its class."""
    headers = ["cub/util_ptx.cuh", "cub/thread/thread_operators.cuh"]
    for token in sorted(tokens):
        if match := re.fullmatch(r"(Block|Warp|Thread)[A-Z]\w+", token):
            snake = re.sub(r"(?<=.)(?=[A-Z])", "_", token).lower()
            headers.append(f"cub/{match[1].lower()}/{snake}.cuh")
    return list(filter(_is_installed, headers))


def format_implicit_includes(tokens: Collection[str], included: Collection[str]) -> str:
    """The includes that replace the skipped host headers, for device code that uses `tokens`."""
    names = [
        name
        for name, pattern in IMPLICIT_HEADERS.items()
        if name not in included and any(map(pattern.fullmatch, tokens))
    ]
    if "cub" in tokens and "cub/cub.cuh" in included:
        names += _list_cub_headers(tokens)
    if "thrust" in tokens:
        headers = ("complex", "functional", "pair", "tuple")
        names += [name for header in headers if (name := f"thrust/{header}.h") in included]
    uses_std = any(token.startswith("std::") and not _BASIC_STD.fullmatch(token) for token in tokens)
    if uses_std:
        names += [
            f"cuda/std/{name}" for name in (*_STD_ALWAYS, *filter(included.__contains__, _STD_IF_INCLUDED))
        ]
    lines = [f"#include <{name}>\n" for name in names]
    return "".join(lines) + "namespace std { using namespace ::cuda::std; }\n" * uses_std
