"""Generates the wrapper kernel that launches a foreach function of a `.cu` file like a RenderScript kernel.

A stub script with the same signatures goes through the usual pipeline. In place of the call to each stub, a
`FOREIGN` operation passes the cells as machine words to the C++ function, which NVRTC then inlines.
"""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from rsfront.abi import cu_interface
from rsfront.abi.compiled_code import CudaCode
from rsfront.abi.interface import ExportedParameter, ScriptInterface
from rsfront.abi.variant_key import VariantKey
from rsfront.driver.check import check_bundle
from rsfront.driver.codegen import emit_for_cuda
from rsfront.driver.lowering import LoweringHooks, build_script_module
from rsfront.ir.builder import Builder
from rsfront.ir.module import Module
from rsfront.ir.nodes import I32, Access, Value, i64
from rsfront.ir.opcodes import Opcode
from rsfront.language import types
from rsfront.language.options import Options
from rsfront.language.source_bundle import SourceBundle
from rsfront.language.types import Scalar, Type, Vector
from rsfront.lower.entry_points import EntryPointBuilder
from rsfront.lower.scalarization import Address, RValue, is_aggregate, to_ir_types
from rsfront.syntax.tree import FunctionDecl

_UNSIGNED_TYPES = {1: "uchar", 2: "ushort", 4: "uint", 8: "ulong"}


def _to_cell_type(type: Type) -> Type:
    """Maps CUDA's vector types to RenderScript's, so that both accept the same Allocations."""
    if (
        isinstance(type, cu_interface.CudaVector)
        and type.element in types.SCALARS.values()
        and type.length != 1
    ):
        assert isinstance(type.element, Scalar)
        return Vector(type.element, type.length or 0)
    return type


def _get_word_layout(type: Type) -> tuple[int, int]:
    """Returns the size and the number of the words in which a cell is passed."""
    if isinstance(cell_type := _to_cell_type(type), Vector):
        return cell_type.element.size, cell_type.width
    size = type.size if isinstance(type, Scalar) else min(type.size & -type.size, 4)
    return size, type.size // size


def _generate_stub_script(functions: Sequence[cu_interface.CuForeachDecl]) -> bytes:
    structs, lines = set(), []

    def format_type(type: Type) -> str:
        size, count = _get_word_layout(type)
        if isinstance(_to_cell_type(type), Scalar | Vector):
            return _UNSIGNED_TYPES[size] + str(count) * (count > 1)
        structs.add(f"struct Bytes{type.size} {{ {_UNSIGNED_TYPES[size]} words[{count}]; }};")
        return f"struct Bytes{type.size}"

    for function in functions:
        kernel = function.kernel
        name = f"foreach{kernel.slot}" if kernel.slot else "root"
        parameters = [f"{format_type(input.type)} in{index}" for index, input in enumerate(kernel.inputs)]
        for special in function.specials:
            parameters.append(f"{'rs_kernel_context' if special == 'context' else 'uint'} {special}")
        result = format_type(kernel.output) if kernel.output else "void"
        lines.append(f"{result} RS_KERNEL {name}({', '.join(parameters)}) {{}}")
        if function.block_size:
            lines.append("#pragma rsfront block_size({}, {}, {})".format(name, *function.block_size))
    return "\n".join(["#pragma version(1)", *sorted(structs), *lines, ""]).encode()


class _ForeignCallLowering(EntryPointBuilder):
    def _emit_call(self, b: Builder, function: FunctionDecl, args: Sequence[RValue]) -> RValue:
        def list_word_addresses(pointer: RValue, type: Type) -> list[tuple[Address, Access]]:
            size, count = _get_word_layout(type)
            base = Address(*pointer)
            return [
                (base.add_offset(b, i64(i * size)), Access(I32, size, checked=False)) for i in range(count)
            ]

        result_type = function.type.result
        outputs = list_word_addresses(args[0], result_type) if is_aggregate(result_type) else []
        words: list[Value] = []
        for parameter, argument in zip(function.parameters, args[bool(outputs) :], strict=True):
            if parameter.name == "context":
                words += [b.get_launch_field(f"dim_{axis}") for axis in "xyz"]
            elif is_aggregate(parameter.type):
                addresses = list_word_addresses(argument, parameter.type)
                words += [b.load(*address, access)[0] for address, access in addresses]
            else:
                words += argument
        result_types = [I32] * len(outputs) or to_ir_types(result_type)
        results = b.emit_op(Opcode.EXTERN_CALL, words, result_types, "::__rs::visit")
        for (address, access), word in zip(outputs, results):
            b.store(*address, [word], access)
        return results


def build_foreach_module(exports: cu_interface.CuExports) -> Module:
    """Returns a module that has one kernel for each foreach function, with that function's own types."""
    bundle = SourceBundle("foreach.rs", {"foreach.rs": _generate_stub_script(exports.foreach)})
    script = check_bundle(bundle, Options(silent=True)).require_script()
    module = build_script_module(script, hooks=LoweringHooks(entry_point_lowering=_ForeignCallLowering))

    def build_interface() -> ScriptInterface:
        kernels = [
            replace(
                kernel,
                inputs=[ExportedParameter(input.name, _to_cell_type(input.type)) for input in kernel.inputs],
                output=kernel.output and _to_cell_type(kernel.output),
            )
            for kernel in (function.kernel for function in exports.foreach)
        ]
        return replace(module.build_interface(), file=exports.file, kernels=kernels)

    return replace(module, build_interface=build_interface)


def add_wrapper_kernel(
    exports: cu_interface.CuExports, device_code: cu_interface.CuDeviceSource, key: VariantKey
) -> tuple[CudaCode, cu_interface.CuDeviceSource]:
    """Adds one function's wrapper to the file's code. It comes first, so the file's macros do not apply."""
    function = next(function for function in exports.foreach if function.kernel.slot == key.slot)
    kernel, emitted = function.kernel, emit_for_cuda(build_foreach_module(exports), key)
    inputs, first_word = [], 0
    parameters: list[Type | str] = [*(input.type for input in kernel.inputs), *function.specials]
    for parameter in parameters:
        is_context = parameter == "context"
        size, count = (
            (4, 3 if is_context else 1) if isinstance(parameter, str) else _get_word_layout(parameter)
        )
        inputs.append(f"__rs::Context<{first_word}>" if is_context else f"__rs::Cell<{first_word}, {size}>")
        first_word += count
    output = f"__rs::Cell<{first_word}, {_get_word_layout(kernel.output)[0]}>" if kernel.output else "void"
    header = Path(__file__).with_name("foreach.cuh").read_text("ascii")
    text = (
        f"{header}\nnamespace __rs_launcher {{\n{emitted.text}\n}}\n{device_code.text}"
        "__device__ __forceinline__ void __rs::visit(unsigned long long *__words) {\n"
        f"  __rs::Call<{', '.join([output, *inputs])}>::run(__words, &::{function.name});\n}}\n"
    )
    return emitted.code, replace(device_code, text=text)
