"""Run code generated for AVX-512 on a processor that has only AVX2.

The back end targets AVX-512, and LLVM then legalizes the vectors and masks for the host.
"""

import contextlib
import re
from collections.abc import Iterator
from unittest import mock

from rsfront.backends.cpu import jit, target

_DECLARATION = re.compile(r"declare <(\d+) x (\w+)> @llvm\.x86\.avx512\.([\w.]+)\.512\((.*)\)")


def _format_shuffle(type: str, a: str, b: str, start: int, count: int) -> str:
    indices = ", ".join(f"i32 {start + index}" for index in range(count))
    return f"shufflevector {type} {a}, {type} {b}, <{count} x i32> <{indices}>"


def _emit_halves(count: int, element: str, name: str, parameters: list[str]) -> tuple[str, list[str]]:
    """Return the AVX2 declaration, and a body that calls it on each half. Valid for in-lane instructions."""
    name, parameters = (
        ("avx.cvtt.ps2dq.256", parameters[:1]) if "cvtt" in name else (f"avx2.{name}", parameters)
    )
    lengths = [int(type[1:].split()[0]) // 2 for type in parameters]
    halves = [type.replace(str(2 * length), str(length), 1) for type, length in zip(parameters, lengths)]
    result, lines = f"<{count // 2} x {element}>", []
    for side in range(2):
        for index, (type, length) in enumerate(zip(parameters, lengths)):
            lines.append(
                f"%p{index}.{side} = {_format_shuffle(type, f'%p{index}', 'poison', side * length, length)}"
            )
        arguments = ", ".join(f"{half} %p{index}.{side}" for index, half in enumerate(halves))
        lines.append(f"%half{side} = call {result} @llvm.x86.{name}({arguments})")
    lines.append(f"%result = {_format_shuffle(result, '%half0', '%half1', 0, count)}")
    return f"declare {result} @llvm.x86.{name}({', '.join(halves)})", lines


def _emit_permutation() -> list[str]:
    lines = [
        f"%both = {_format_shuffle('<16 x i32>', '%p0', '%p2', 0, 32)}",
        "%picks = and <16 x i32> %p1, splat (i32 31)",
    ]
    for index in range(16):
        before, after = f"%r{index}" if index else "poison", f"%r{index + 1}" if index < 15 else "%result"
        lines += [
            f"%pick{index} = extractelement <16 x i32> %picks, i32 {index}",
            f"%word{index} = extractelement <32 x i32> %both, i32 %pick{index}",
            f"{after} = insertelement <16 x i32> {before}, i32 %word{index}, i32 {index}",
        ]
    return lines


def _lower_to_avx2(text: str) -> str:
    """Replace each AVX-512 intrinsic in the LLVM IR `text` with an equivalent function."""
    for match in _DECLARATION.finditer(text):
        count, element, name, parameter_text = match.groups()
        type, parameters = f"<{count} x {element}>", parameter_text.split(", ")
        if name == "vpermi2var.d":
            declaration, lines = "", _emit_permutation()
        else:
            declaration, lines = _emit_halves(int(count), element, name, parameters)
        signature = ", ".join(f"{parameter} %p{index}" for index, parameter in enumerate(parameters))
        head = f"define internal {type} @{name}({signature})"
        body = [
            declaration * (declaration not in text),
            f"{head} alwaysinline {{",
            *lines,
            f"ret {type} %result",
            "}",
        ]
        text = text.replace(match[0], "\n".join(body)).replace(f"@llvm.x86.avx512.{name}.512", f"@{name}")
    return text


@contextlib.contextmanager
def emulate_avx512() -> Iterator[None]:
    original = jit.compile_object

    def compile_for_host(text: str, _: target.CpuTarget, *args: int, **kwargs: int) -> bytes:
        return original(_lower_to_avx2(text), target.get_host_target(), *args, **kwargs)

    with (
        mock.patch.object(target, "select_target", lambda: target.NAMED_TARGETS["avx512"]),
        mock.patch.object(jit, "compile_object", compile_for_host),
    ):
        yield
