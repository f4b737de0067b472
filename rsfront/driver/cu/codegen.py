"""Compiles the embedded source of a `.cu` file to the code that the runtime loads."""

from dataclasses import replace

from rsfront.abi import cu_interface
from rsfront.abi.compiled_code import CudaCode
from rsfront.abi.interface import ScriptInterface
from rsfront.abi.variant_key import VariantKey
from rsfront.backends.cuda.analysis import address_flow
from rsfront.backends.cuda.cu_compiler import CuBinary, CuImage
from rsfront.diagnostics.diagnostic import Diagnostic, Span, has_errors
from rsfront.diagnostics.errors import CompileError
from rsfront.driver.cu import check
from rsfront.driver.cu.foreach_wrapper import add_wrapper_kernel, build_foreach_module
from rsfront.frontend.cuda.parse import ParsedCuFile
from rsfront.frontend.source_inputs import load_bundle_inputs
from rsfront.language.options import Options
from rsfront.language.source_bundle import SourceBundle
from rsfront.reflect.cu_module import assign_parameter_names


def parse_bundle(
    bundle: SourceBundle, options: Options, arch: str, instantiation: str = "", only_foreach: bool = False
) -> ParsedCuFile:
    parsed = check.parse_and_validate(load_bundle_inputs(bundle), options, arch, instantiation, only_foreach)
    if has_errors(parsed.unit.diagnostics):
        raise CompileError(
            diagnostic for diagnostic in parsed.unit.diagnostics if diagnostic.severity == "error"
        )
    return parsed


def compile_image(bundle: SourceBundle, options: Options, arch: str, instantiation: str) -> CuImage:
    parsed = parse_bundle(bundle, options, arch, instantiation)
    kernels = parsed.exports.kernels
    if isinstance(parsed.instance, cu_interface.CuKernelDecl):
        kernels = [parsed.instance]
    elif instantiation:
        span = parsed.locations.get(instantiation.partition("<")[0], Span(parsed.unit.files[0], 0, 0))
        message = f"`{instantiation}` cannot be instantiated: {parsed.instance}"
        raise CompileError([Diagnostic("cuda-error", "error", message, span)])
    assert parsed.code
    binary = check.compile_device_code(parsed, parsed.code, kernels, arch)
    if instantiation:
        _check_variable_addresses(bundle, options, arch, parsed, instantiation, binary)
    return CuImage(
        parsed.exports,
        kernels,
        binary,
        {kernel.mangled_name: assign_parameter_names(kernel) for kernel in kernels},
    )


def _check_variable_addresses(
    bundle: SourceBundle, options: Options, arch: str, parsed: ParsedCuFile, name: str, binary: CuBinary
) -> None:
    """Raises CompileError if the kernel `name` could use the wrong copy of a variable.

    Its `binary` is a separate CUDA module, whose variables are at other addresses than the main module's.
    """
    variables = [declaration.name for declaration in parsed.exports.variables if not declaration.const]

    def find_stored_address(module: CuBinary) -> str | None:
        symbols = {variable: module.variables[variable] for variable in variables}
        return next(
            (
                candidate
                for candidate in symbols
                if address_flow.stores_address(module.ptx, symbols[candidate])
            ),
            None,
        )

    if variable := find_stored_address(binary):
        cause = f"it stores the address of its own copy of `{variable}`"
    elif (
        variables
        and address_flow.dereferences_loaded_pointer(binary.ptx)
        and (variable := find_stored_address(compile_image(bundle, options, arch, "").binary))
    ):
        cause = f"it loads pointers, and another kernel stores the address of another copy of `{variable}`"
    else:
        return
    message = f"`{name}` cannot be compiled as a separate CUDA module: {cause}"
    help = (
        "store an index instead of the address, or use a kernel of the main module: "
        "a `__global__` function, or an explicit instantiation called without a subscript"
    )
    span = parsed.locations.get(name.partition("<")[0], Span(parsed.unit.files[0], 0, 0))
    raise CompileError([Diagnostic("cuda-error", "error", message, span, help=help)])


def build_foreach_interface(bundle: SourceBundle, options: Options, arch: str) -> ScriptInterface:
    return build_foreach_module(parse_bundle(bundle, options, arch).exports).build_interface()


def compile_foreach(
    bundle: SourceBundle, options: Options, arch: str, key: VariantKey
) -> tuple[CudaCode, dict[str, str]]:
    parsed = parse_bundle(bundle, options, arch, only_foreach=True)
    code, _, binary = compile_wrapper_kernel(parsed, key, arch)
    name = next(function.name for function in parsed.exports.foreach if function.kernel.slot == key.slot)
    _check_variable_addresses(bundle, options, arch, parsed, name, binary)
    return replace(code, binary=binary.cubin), binary.variables


def compile_wrapper_kernel(
    parsed: ParsedCuFile, key: VariantKey, arch: str
) -> tuple[CudaCode, cu_interface.CuDeviceSource, CuBinary]:
    assert parsed.code
    wrapper_code, device_code = add_wrapper_kernel(parsed.exports, parsed.code, key)
    return wrapper_code, device_code, check.compile_device_code(parsed, device_code, [], arch)
