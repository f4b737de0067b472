"""Compiles LLVM IR to object code with llvmlite, and loads object code into this process."""

# A warm cache needs the version before it needs LLVM, and `rsfront check` needs neither.
__lazy_modules__ = ["llvmlite", "llvmlite.binding"]

import contextlib
import ctypes
import functools
import struct
from collections.abc import Callable, Iterator
from typing import Any

import llvmlite
import llvmlite.binding as binding

from rsfront.backends.cpu.target import CpuTarget
from rsfront.support.fork_safety import get_llvmlite_lock, llvm_lock

_MAX_O3_TEXT_LENGTH = 60_000
_MAX_FULL_PIPELINE_LENGTH = 500_000  # beyond this, the full pipeline takes longer than it is likely to save
# On x86-64 the loader adds a global offset table for external calls, but omits it from the size that it
# reserves. One writable byte makes llvmlite's memory manager reserve a page, which holds 500 entries.
_OFFSET_TABLE_RESERVATION = "\n@offset_table_reservation = weak global i8 0\n"
_ELF_SYMBOL = struct.Struct("=I2xH16x")  # the name offset and section index of an Elf64_Sym


def _hold_lock[**P, R](function: Callable[P, R]) -> Callable[P, R]:
    """Runs `function` under `llvm_lock`, and leaves no lock held if it is interrupted."""

    @functools.wraps(function)
    def call_locked(*args: P.args, **kwargs: P.kwargs) -> R:
        with llvm_lock:
            try:
                return function(*args, **kwargs)
            except BaseException:
                # llvmlite acquires and releases its lock in Python code, which a signal can interrupt.
                while (llvmlite_lock := get_llvmlite_lock()) and llvmlite_lock._is_owned():
                    llvmlite_lock.release()
                raise

    return call_locked


@functools.cache
def _get_llvm() -> Any:
    binding.initialize_all_targets()
    binding.initialize_all_asmprinters()
    return binding


def get_llvmlite_version() -> str:
    return str(llvmlite.__version__)


def _create_target_machine(target: CpuTarget, level: int = 2) -> Any:
    # Our gathers are explicit, not chosen by LLVM's vectorizer, and are faster than its scalarized form.
    features = target.features + ",+fast-gather" * target.has_gather
    return (
        _get_llvm()
        .Target.from_triple(target.triple)
        .create_target_machine(target.cpu, features, opt=level, reloc="pic", codemodel="small", jit=True)
    )


def _create_minimal_pipeline() -> Any:
    """A minimal pipeline, which suffices because our own passes have done CSE and LICM."""
    passes = _get_llvm().create_new_module_pass_manager()
    passes.add_sroa_pass()
    passes.add_simplify_cfg_pass()
    passes.add_instruction_combine_pass()
    passes.add_loop_rotate_pass()
    passes.add_simplify_cfg_pass()
    return passes


@contextlib.contextmanager
def _open_optimized_module(
    text: str, target: CpuTarget, lanes: int, level: int = 2
) -> Iterator[tuple[Any, Any]]:
    # A context frees its modules, so leaving both to the garbage collector risks a double free.
    with _get_llvm().create_context() as context, _get_llvm().parse_assembly(text, context) as module:
        machine = _create_target_machine(target, level)
        _optimize_module(module, machine, target, len(text), lanes, level)
        yield machine, module


def _optimize_module(
    module: Any, machine: Any, target: CpuTarget, length: int, lanes: int, level: int
) -> None:
    llvm = _get_llvm()
    # Only -O3 does non-trivial loop unswitching.
    level += level == 2 and lanes == 1 and length < _MAX_O3_TEXT_LENGTH
    module.triple, module.data_layout = target.triple, str(machine.target_data)
    module.verify()
    tuning = llvm.create_pipeline_tuning_options(speed_level=level)
    tuning.loop_vectorization = tuning.slp_vectorization = tuning.loop_unrolling = lanes == 1
    builder = llvm.create_pass_builder(machine, tuning)
    passes = (
        builder.getModulePassManager() if length < _MAX_FULL_PIPELINE_LENGTH else _create_minimal_pipeline()
    )
    passes.run(module, builder)
    # llvmlite never frees a pass manager, since another base class hides this method.
    llvm.NewPassManager._dispose(passes)
    passes.detach()


@_hold_lock
def compile_object(text: str, target: CpuTarget, lanes: int = 1, level: int = 2) -> bytes:
    """Optimizes the LLVM module `text` and returns an object file. LLVM vectorizes only if `lanes` is 1."""
    with _open_optimized_module(text + _OFFSET_TABLE_RESERVATION, target, lanes, level) as (machine, module):
        return bytes(machine.emit_object(module))


@_hold_lock
def compile_assembly(text: str, target: CpuTarget, lanes: int = 1) -> str:
    with _open_optimized_module(text, target, lanes) as (machine, module):
        return str(machine.emit_assembly(module))


@_hold_lock
def add_symbol(name: str, address: int) -> None:
    """Makes the function at `address` callable as `name` from code that is loaded later."""
    _get_llvm().add_symbol(name, address)


def _find_unresolved_symbols(object_file: Any) -> list[str]:
    """Reads the ELF symbol table, because code generation adds calls that the IR does not declare."""
    tables = {
        name: section.data()
        for section in object_file.sections()
        if (name := section.name()) in (b".symtab", b".strtab")
    }
    undefined_names = (
        tables[b".strtab"][name_offset:].partition(b"\0")[0].decode()
        for name_offset, section_index in _ELF_SYMBOL.iter_unpack(tables.get(b".symtab", b""))
        if name_offset and not section_index
    )
    return [name for name in undefined_names if not _get_llvm().address_of_symbol(name)]


class JitLibrary:
    """An object file loaded into this process. The code is unloaded when this object is collected."""

    @_hold_lock
    def __init__(self, object_code: bytes, target: CpuTarget) -> None:
        llvm = _get_llvm()
        llvm.check_jit_execution()  # SELinux may forbid it, and `finalize_object` reports nothing
        # LLVM's default memory manager maps each section separately, and aborts if two are more
        # than 2 GiB apart. llvmlite's maps one block for the whole object file.
        self._engine = llvm.create_mcjit_compiler(
            llvm.parse_assembly(""), _create_target_machine(target, 0), use_lmm=True
        )
        object_file = llvm.ObjectFileRef.from_data(object_code)
        if unresolved := _find_unresolved_symbols(object_file):
            raise OSError(f"cannot load generated code: unresolved symbols {', '.join(unresolved)}")
        self._engine.add_object_file(object_file)
        self._engine.finalize_object()

    @_hold_lock
    def get_function_address(self, name: str) -> int:
        return int(self._engine.get_function_address(name))

    @_hold_lock
    def get_variable_address(self, name: str) -> int:
        return int(self._engine.get_global_value_address(name))

    def leak_code(self) -> None:
        """Leaks the code, because a thread may still be running it at interpreter shutdown."""
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(self))
