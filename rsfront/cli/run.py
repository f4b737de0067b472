"""`rsfront run`: runs a kernel or reduction on image or `.npy` files, with a new script instance for each."""

import argparse
import re
import time
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from PIL.Image import DecompressionBombWarning

from rsfront.abi.interface import ExportedKernel, ExportedReduction, ScriptInterface
from rsfront.api.loader import load_script_class
from rsfront.cli import batch, source_options
from rsfront.cli.images.cells import DEFAULT_ELEMENT, convert_to_cells, get_channel_count
from rsfront.cli.images.decoding import read_file
from rsfront.cli.images.encoding import is_writable
from rsfront.cli.images.model import DecodedImage, InputData
from rsfront.cli.images.results import KernelOutput, write_result
from rsfront.cli.reporting import UsageError, format_count, print_status
from rsfront.cli.script_setup import (
    INPUT_PLACEHOLDER,
    OUTPUT_PLACEHOLDER,
    PlaceholderValues,
    ScriptSetup,
    find_export,
)
from rsfront.diagnostics.errors import ScriptWarning
from rsfront.diagnostics.render_text import escape_unprintable
from rsfront.language import api_levels
from rsfront.language.file_names import is_cu
from rsfront.language.types import Type
from rsfront.reflect.names import assign_python_names
from rsfront.runtime.cpu import thread_pool
from rsfront.runtime.device import device_selection
from rsfront.runtime.elements import Element, get_element
from rsfront.runtime.memory import host_arrays
from rsfront.runtime.memory.storage import Array


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("file", metavar="FILE", help="a script")
    add("kernel", metavar="KERNEL", help="a kernel, or a reduction")
    add("inputs", nargs="*", default=[], metavar="INPUT", help="an image, a .npy file, or a directory")
    add("-o", "--output", metavar="OUTPUT", help="a file, or a directory for several inputs")
    add(
        "--set", action="append", default=[], metavar="NAME=VALUE", help="set a global, or bind a file to one"
    )
    add("--call", action="append", default=[], metavar="NAME[(ARGUMENTS)]", help="run an invokable first")
    add("--size", type=_parse_shape, metavar="WxH", help="for a kernel with no input; also W or WxHxD")
    add("--suffix", type=_parse_suffix, metavar=".EXT", help="the format of files written to a directory")
    add("--force", action="store_true", help="overwrite existing files in the output directory")
    add(
        "--allow-loss",
        action="store_true",
        help="round, clip or drop what the kernel or format cannot represent",
    )
    add("--device", help="auto, cpu, cuda or cuda:N (default: RSFRONT_DEVICE, or else auto)")
    add("--bounds", choices=["check", "clamp"], default="check", help="out-of-range access policy")
    add("--time", action="store_true", help="report how long compiling and running took")
    source_options.add_source_flags(parser)


def _parse_shape(text: str) -> tuple[int, ...]:
    if not re.fullmatch("[0-9]{1,10}(x[0-9]{1,10}){0,2}", text):
        raise argparse.ArgumentTypeError(f"expected a size such as 1920x1080, not `{text}`")
    return tuple(map(int, reversed(text.split("x"))))


def _parse_suffix(text: str) -> str:
    if not is_writable(suffix := "." + text.removeprefix(".")):
        raise argparse.ArgumentTypeError(f"expected a suffix such as .png, .jpg or .npy, not `{text}`")
    return suffix


def run_command(args: argparse.Namespace) -> int:
    if is_cu(args.file):
        raise UsageError(f"{args.file} is CUDA, whose kernels take any parameters; call them from Python")
    try:
        device_selection.select_device(args.device)
    except ValueError as error:
        raise UsageError(str(error)) from None
    warnings.simplefilter("ignore", DecompressionBombWarning)  # the same size is an error in `read_file`
    runner = _KernelRunner(args)
    items = batch.plan_batch(args.inputs, runner.arity, args.output, args.suffix)
    batch.validate_outputs(items, map(Path, runner.setup.files), args.output, args.force)
    status = batch.process_batch(items, runner.decode_inputs, runner.launch_kernel)
    if args.time:
        print_status(runner.format_timings())
    return status


def _get_element(cell_type: Type | None) -> Element | None:
    return get_element(cell_type) if cell_type and cell_type.size else None


def _get_launch_shape(data: InputData, element: Element | None) -> tuple[int, ...]:
    if isinstance(data, DecodedImage):
        return data.channels.shape[:2]
    return data.shape[: data.ndim - len((element or host_arrays.infer_element(data)).lanes)]


class _DecodedInputs(NamedTuple):
    files: list[InputData]
    arguments: list[Array]


class _KernelRunner:
    def __init__(self, args: argparse.Namespace) -> None:
        self._args = args
        start = time.perf_counter()
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always", ScriptWarning)
            self._script = load_script_class(Path(args.file), source_options.get_options(args, args.file))
        print_status(*(line for warning in caught for line in str(warning.message).splitlines()))
        thread_pool.get_pool()
        self._load_seconds, self._run_seconds, self._launch_count = time.perf_counter() - start, 0.0, 0
        self._program = self._script._source_.program
        interface: ScriptInterface = self._program.interface
        self._initial_compile_seconds = self._program.compile_seconds
        if args.verbose:
            print_status(f"{args.file}: API level {api_levels.to_flag_value(interface.level)}")
        launches: list[ExportedKernel | ExportedReduction] = [*interface.kernels, *interface.reductions]
        self._kernel = kernel = find_export(args.kernel, launches, "kernel", interface.file)
        self._attribute = assign_python_names(interface)[id(kernel)]
        self.setup = ScriptSetup(interface, args.set, args.call)
        self.arity = len(kernel.inputs) or int(bool(args.inputs))
        self._check_inputs()
        self._check_output()
        # Each result cell then corresponds to a cell of the first input, whose alpha it can take.
        self._is_elementwise = (
            isinstance(kernel, ExportedKernel)
            and bool(kernel.inputs)
            and not self.setup.uses_placeholder(OUTPUT_PLACEHOLDER)
        )
        self._may_omit_alpha = (
            self._is_elementwise or args.output is None or isinstance(kernel, ExportedReduction)
        )

    def _check_inputs(self) -> None:
        args, kernel, setup = self._args, self._kernel, self.setup
        expected_count, actual_count = len(kernel.inputs), len(args.inputs)
        if actual_count < expected_count or actual_count > expected_count > 1:
            raise UsageError(
                f"`{kernel.name}` takes {format_count(expected_count, 'input')}, and was given {actual_count}"
            )
        if expected_count and args.size:
            raise UsageError(
                f"--size is for a kernel with no input, and `{kernel.name}` takes its input's size"
            )
        if setup.uses_placeholder(INPUT_PLACEHOLDER) and not actual_count:
            raise UsageError(f"{INPUT_PLACEHOLDER} stands for an input file, and none was given")
        if actual_count and not expected_count and not setup.uses_placeholder(INPUT_PLACEHOLDER):
            if len(unset := setup.list_unset_allocations()) != 1:
                raise UsageError(
                    f"`{kernel.name}` takes no input",
                    f"If it reads a global, bind each input to that with --set NAME={INPUT_PLACEHOLDER}.",
                )
            setup.add_setting(f"{unset[0]}={INPUT_PLACEHOLDER}")
        if not (actual_count or args.size or self._list_input_bindings()):
            raise UsageError(f"`{kernel.name}` has no input, so it needs --size WxH")

    def _check_output(self) -> None:
        kernel, output = self._kernel, self._args.output
        if isinstance(kernel, ExportedReduction):
            return
        has_result = bool(kernel.output) or self.setup.uses_placeholder(OUTPUT_PLACEHOLDER)
        if has_result and output is None:
            raise UsageError(f"name a file or directory for the result of `{kernel.name}` with -o")
        if output is not None and not has_result:
            raise UsageError(
                f"`{kernel.name}` returns nothing to write to {output}",
                f"If it writes to a global, name that with --set NAME={OUTPUT_PLACEHOLDER}.",
            )

    def _list_input_bindings(self) -> list[tuple[str, Element | None]]:
        return [binding for binding in self.setup.bindings if binding.source != OUTPUT_PLACEHOLDER]

    def decode_inputs(self, item: batch.BatchItem) -> _DecodedInputs:
        files = list(map(read_file, item.inputs))
        arguments = [
            convert_to_cells(
                data,
                _get_element(parameter.type),
                f"parameter `{parameter.name}`, given {path},",
                allow_loss=self._args.allow_loss,
                may_omit_alpha=self._may_omit_alpha and index == 0,
            )
            for index, (path, data, parameter) in enumerate(zip(item.inputs, files, self._kernel.inputs))
        ]
        return _DecodedInputs(files, arguments)

    def launch_kernel(self, item: batch.BatchItem, decoded: _DecodedInputs) -> Callable[[], None]:
        args, kernel = self._args, self._kernel
        reference = first = decoded.files[0] if decoded.files else None
        element = _get_element(kernel.inputs[0].type) if kernel.inputs else None
        if not kernel.inputs and (bindings := self._list_input_bindings()):
            source, element = next(
                (binding for binding in bindings if binding[0] == INPUT_PLACEHOLDER), bindings[0]
            )
            reference = self.setup.files.get(source, reference)
        context = PlaceholderValues(
            args.size if args.size or reference is None else _get_launch_shape(reference, element),
            first,
            allow_loss=args.allow_loss,
            may_omit_alpha=self._may_omit_alpha,
        )
        needs_source_alpha = (
            self._is_elementwise
            and isinstance(first, DecodedImage)
            and first.has_alpha
            and get_channel_count(element or DEFAULT_ELEMENT) % 2 == 1
        )

        start = time.perf_counter()
        script = self._script(args.device, bounds=args.bounds)
        self.setup.apply_to_script(script._instance_, context)
        result = getattr(script, self._attribute)(
            *decoded.arguments, **({} if kernel.inputs else {"shape": context.shape})
        )
        if gpu := script._instance_.gpu_executor:
            gpu.error_queue.raise_pending_errors()  # even if no output is read back
        self._run_seconds += time.perf_counter() - start
        self._launch_count += 1

        if isinstance(kernel, ExportedReduction):
            element, result = get_element(kernel.result), np.asarray(result, get_element(kernel.result).dtype)
            if item.output is None:
                print(f"{escape_unprintable(str(item.name))}: {_format_value(result)}")
        elif context.output:
            element, result = context.output.element, context.output.numpy()
        elif result is not None:
            element = _get_element(kernel.output) or host_arrays.infer_element(result)
        if not ((path := item.output) and element):
            return lambda: None
        images = [data for data in (reference, *decoded.files[1:]) if isinstance(data, DecodedImage)]
        # EXIF tags can hold a GPS position, so they stay in the user's file but never reach another.
        if not (item.inputs and path.exists() and path.samefile(item.inputs[0])):
            images = [image._replace(exif=b"") for image in images]
        output = KernelOutput(result, element, images, needs_source_alpha)
        return lambda: write_result(path, path.suffix or args.suffix or "", output, args.allow_loss)

    def format_timings(self) -> str:
        compile_seconds = self._program.compile_seconds - self._initial_compile_seconds
        gpu = device_selection.select_device(self._args.device)
        launches = format_count(self._launch_count, "launch", "launches")
        device = (
            f"cuda:{gpu.index} ({gpu.name})"
            if gpu
            else f"cpu ({format_count(thread_pool.get_pool().thread_count, 'thread')})"
        )
        return (
            f"compile {1e3 * (self._load_seconds + compile_seconds):.1f} ms, "
            f"run {1e3 * (self._run_seconds - compile_seconds):.1f} ms for {launches} on {device}"
        )


def _format_value(value: Any) -> str:
    """Format a reduction result, with the shortest round-trip form of each number."""
    if isinstance(value, np.ndarray) and value.ndim == 0:
        value = value[()]
    if isinstance(value, np.void):
        return (
            "{" + ", ".join(f"{name}: {_format_value(value[name])}" for name in value.dtype.names or ()) + "}"
        )
    return f"[{', '.join(map(_format_value, value))}]" if isinstance(value, np.ndarray) else str(value)
