"""Runs code generated for AVX-512 on an AVX2 processor, by emulating the AVX-512 intrinsics that it calls."""

import re

from rsfront.backends.cpu.target import CpuTarget


class EmulatedAvx512Target(CpuTarget):
    has_masks = has_gather = True
    shuffle_bytes = 64


def _parse_vector_type(type):
    count, element = re.fullmatch(r"<(\d+) x (\w+)>", type).groups()
    return int(count), element


def _format_shuffle_mask(indices):
    return f"<{len(indices)} x i32> <{', '.join(f'i32 {index}' for index in indices)}>"


def _emulate_with_avx2(avx2_name, result, operands):
    """These instructions work within 16-byte blocks, so two of 256 bits equal one of 512 bits."""

    def get_half_type(type):
        return f"<{_parse_vector_type(type)[0] // 2} x {_parse_vector_type(type)[1]}>"

    lines = []
    for side in (0, 1):
        for index, type in enumerate(operands):
            count = _parse_vector_type(type)[0] // 2
            mask = _format_shuffle_mask(range(side * count, (side + 1) * count))
            lines.append(f"%a{index}.{side} = shufflevector {type} %a{index}, {type} poison, {mask}")
        arguments = ", ".join(
            f"{get_half_type(type)} %a{index}.{side}" for index, type in enumerate(operands)
        )
        lines.append(f"%r{side} = call {get_half_type(result)} @llvm.{avx2_name}({arguments})")
    joined = (
        f"%r = shufflevector {get_half_type(result)} %r0, {get_half_type(result)} %r1, "
        f"{_format_shuffle_mask(range(_parse_vector_type(result)[0]))}"
    )
    return [*lines, joined, f"ret {result} %r"]


def _emulate_two_table_permute():
    lines = [f"%both = shufflevector <16 x i32> %a0, <16 x i32> %a2, {_format_shuffle_mask(range(32))}"]
    lines += ["%at = and <16 x i32> %a1, splat (i32 31)", "%r0 = freeze <16 x i32> poison"]
    for lane in range(16):
        lines.append(f"%i{lane} = extractelement <16 x i32> %at, i32 {lane}")
        lines.append(f"%v{lane} = extractelement <32 x i32> %both, i32 %i{lane}")
        lines.append(f"%r{lane + 1} = insertelement <16 x i32> %r{lane}, i32 %v{lane}, i32 {lane}")
    return [*lines, "ret <16 x i32> %r16"]


def define_instructions(text):
    def define_instruction(match):
        result, name, parameter_types = match.groups()
        types = parameter_types.split(", ")
        if name == "vpermi2var.d":
            body = _emulate_two_table_permute()
        elif name == "mask.cvttps2dq":
            body = _emulate_with_avx2("x86.avx.cvtt.ps2dq.256", result, types[:1])
        else:
            body = _emulate_with_avx2(f"x86.avx2.{name}", result, types)
        parameters = ", ".join(f"{type} %a{index}" for index, type in enumerate(types))
        return "\n".join(
            [f"define internal {result} @wide.{name}.512({parameters}) alwaysinline {{", *body, "}"]
        )

    text = re.sub(r"declare (<[^>]*>) @llvm\.x86\.avx512\.([\w.]+)\.512\((.*)\)", define_instruction, text)
    return text.replace("@llvm.x86.avx512.", "@wide.")
