"""Workarounds for llvmlite. A failure is a crash or a deadlock, so most tests run in a subprocess."""

import os
import re
import subprocess
import sys
import textwrap

import llvmlite.binding as llvm
import pytest

from rsfront.backends.cpu import jit
from rsfront.backends.cpu.target import get_host_target

LLVM_IR = "define i32 @entry() { ret i32 7 }"


def run_in_subprocess(code):
    preamble = (
        f"from rsfront.backends.cpu import jit, target\nTEXT, HOST = {LLVM_IR!r}, target.get_host_target()\n"
    )
    process = subprocess.run(
        [sys.executable, "-c", preamble + textwrap.dedent(code)], capture_output=True, text=True
    )
    assert process.returncode == 0, process.stderr
    return process.stdout


def test_interrupted_compilation_survives_cyclic_garbage_collection():
    code = """
        import gc, llvmlite.binding as llvm
        def raise_interrupt(*_):
            raise KeyboardInterrupt
        llvm.ModulePassManager.run = raise_interrupt
        def compile_and_catch():
            try:
                jit.compile_object(TEXT, HOST)
            except KeyboardInterrupt as error:
                saved = error  # forms a reference cycle through the traceback
        for _ in range(20):
            compile_and_catch()
            gc.collect()
        print("alive")
    """
    assert run_in_subprocess(code) == "alive\n"


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_fork_while_another_thread_holds_llvmlite_lock_does_not_deadlock():
    code = """
        import os, signal, threading, time, llvmlite.binding as llvm
        inside = threading.Event()
        llvm.ffi.register_lock_callback(lambda: inside.is_set() or (inside.set(), time.sleep(0.3)), int)
        threading.Thread(target=llvm.get_process_triple).start()
        inside.wait()
        if not os.fork():
            signal.alarm(30)
            jit.compile_object(TEXT, HOST)
            os._exit(0)
        print(os.wait()[1])
    """
    assert run_in_subprocess(code) == "0\n"


def test_denied_executable_memory_raises_os_error(monkeypatch):
    code = jit.compile_object(LLVM_IR, get_host_target())
    monkeypatch.setitem(llvm.ffi.lib._fntab, "LLVMPY_TryAllocateExecutableMemory", lambda: 13)
    with pytest.raises(OSError, match="cannot allocate executable memory"):
        jit.JitLibrary(code, get_host_target())


@pytest.mark.skipif(sys.platform != "linux", reason="depends on the order of Linux's memory mappings")
def test_code_loads_when_free_pages_are_far_apart():
    """Only one page above a 3 GiB mapping is free, so a second section would be mapped below it."""
    code = """
        import ctypes, mmap
        text = "@count = global i32 7 define i32 @entry() { %n = load i32, ptr @count ret i32 %n }"
        object_code = jit.compile_object(text, HOST)
        def get_address(mapping):
            return ctypes.addressof(ctypes.c_char.from_buffer(mapping))
        pages = [mmap.mmap(-1, mmap.PAGESIZE)]
        large_mapping = mmap.mmap(-1, 3 << 30)
        while get_address(pages[-1]) > get_address(large_mapping) and len(pages) < 20_000:
            pages.append(mmap.mmap(-1, mmap.PAGESIZE))
        pages[0].close()
        library = jit.JitLibrary(object_code, HOST)
        print(ctypes.CFUNCTYPE(ctypes.c_int)(library.get_function_address("entry"))())
    """
    assert run_in_subprocess(code) == "7\n"


def test_code_without_writable_data_calls_an_external_function():
    code = """
        import ctypes
        text = "define double @entry(double %a, double %b) { %r = frem double %a, %b ret double %r }"
        library = jit.JitLibrary(jit.compile_object(text, HOST), HOST)  # `frem` calls the C library
        print(ctypes.CFUNCTYPE(*[ctypes.c_double] * 3)(library.get_function_address("entry"))(7.5, 2))
    """
    assert run_in_subprocess(code) == "1.5\n"


@pytest.mark.skipif(sys.platform != "linux", reason="the check reads ELF")
def test_unresolved_symbols_raise_at_load():
    text = """
        @missing_variable = external global i32
        declare i32 @missing_function(ptr)
        declare i32 @getpid()
        define i32 @entry() {
          call i32 @getpid()
          %result = call i32 @missing_function(ptr @missing_variable)
          ret i32 %result
        }
    """
    with pytest.raises(OSError, match="unresolved symbols") as caught:
        jit.JitLibrary(jit.compile_object(text, get_host_target()), get_host_target())
    assert sorted(re.findall(r"missing_\w+|getpid", str(caught.value))) == [
        "missing_function",
        "missing_variable",
    ]


def test_an_interrupt_inside_llvmlite_leaves_no_lock_held():
    code = """
        import threading, llvmlite.binding as llvm
        pending_interrupts = [KeyboardInterrupt()]
        def raise_pending_interrupt():
            if pending_interrupts:
                raise pending_interrupts.pop()
        llvm.ffi.register_lock_callback(raise_pending_interrupt, int)
        try:
            jit.compile_object(TEXT, HOST)
        except KeyboardInterrupt:
            thread = threading.Thread(target=jit.compile_object, args=(TEXT, HOST), daemon=True)
            thread.start()
            thread.join(timeout=30)
            print("blocked" if thread.is_alive() else "compiled")
    """
    assert run_in_subprocess(code) == "compiled\n"
