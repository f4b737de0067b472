"""Thread safety, fork safety and resource leaks."""

import ast
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import rsfront

SOURCE = """
#pragma version(1)
#ifndef STEP
#define STEP 1
#endif
int calls;
rs_allocation table;
int RS_KERNEL add(int in) { return in + STEP; }
int RS_KERNEL lookup(int in) { return rsGetElementAt_int(table, in); }
#pragma rs reduce(total) accumulator(gather) combiner(merge)
static void gather(long *total, int in) { *total += in; }
static void merge(long *total, const long *other) { *total += *other; }
void count() { calls++; }
void use_scratch() {
    rs_allocation array = rsCreateAllocation_int(1000);
    rsForEach(add, array, array);
}
"""
# Resident bytes, files, threads, mappings and Python objects.
USAGE_CODE = """
        import gc
        def read_usage():
            gc.collect()
            pages = int(open("/proc/self/statm").read().split()[1])
            handles = [len(os.listdir(f"/proc/self/{name}")) for name in ("fd", "task")]
            mappings = len(open("/proc/self/maps").readlines())
            return np.array([pages * os.sysconf("SC_PAGE_SIZE"), *handles, mappings, len(gc.get_objects())])
"""
requires_procfs = pytest.mark.skipif(not Path("/proc/self/statm").exists(), reason="needs /proc")


@pytest.fixture(autouse=True)
def path(tmp_path):
    (tmp_path / "state.rs").write_text(SOURCE)
    return tmp_path / "state.rs"


@pytest.mark.parametrize("shared", [True, False], ids=["shared script", "script per thread"])
def test_concurrent_launches_are_correct(path, device, shared):
    shared_script = rsfront.load(path, device)
    size = 1 << (21 if device == "cpu" else 10)

    def run_launches(number):
        script = shared_script if shared else rsfront.load(path, device)
        script.table = np.arange(4, dtype=np.int32)
        array = np.full(size, number, np.int32)
        for _ in range(10):
            assert (script.add(array) == number + 1).all()
            assert script.total(array) == number * size
            with pytest.raises(rsfront.KernelError) as caught:
                script.lookup(array + 4)
            assert caught.value.index == number + 4
            shared_script.count()

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(run_launches, range(4)))
    assert shared_script.calls == 40


def test_fork_is_safe_during_launches_and_compilation(start_python):
    code = """
        import faulthandler, itertools, threading, time, warnings
        warnings.simplefilter("ignore", DeprecationWarning)
        script, array = rsfront.load("state.rs", "cpu"), np.arange(1 << 21, dtype=np.int32)
        script.add(array)
        steps = itertools.count(os.getpid() * 1000)
        def compile():
            step = next(steps)
            assert rsfront.load("state.rs", "cpu", defines={"STEP": step}).add(array[:9])[0] == step
        def launch():
            assert (script.add(array) == array + 1).all()
        def run_until_done(function):
            while not done:
                function()
        launch(), launch(), launch(), compile()  # Python cannot fork safely while a thread is importing
        done = False
        threads = [threading.Thread(target=run_until_done, args=[f]) for f in (compile, launch)]
        [thread.start() for thread in threads]
        statuses = []
        for pause in range(8):
            time.sleep(pause * 0.013)
            if not (child := os.fork()):
                faulthandler.dump_traceback_later(40, exit=True)
                launch(), launch(), compile(), script.count()
                os._exit(script.calls - 1)
            statuses.append(os.waitpid(child, 0)[1])
        done = True
        print(set(statuses))
    """
    assert start_python(code, RSFRONT_NUM_THREADS=2).read_output() == "{0}"


def test_child_does_not_inherit_a_script_lock_through_a_cached_launch(start_python, device):
    code = f"""
        import signal, threading, warnings
        warnings.simplefilter("ignore", DeprecationWarning)
        script, array = rsfront.load("state.rs", "{device}"), np.arange(1 << 16, dtype=np.int32)
        for _ in range(4):
            script.add(array)
        is_locked = threading.Event()
        def hold_lock():
            with script._instance_.lock:
                is_locked.set()
                threading.Event().wait()
        threading.Thread(target=hold_lock, daemon=True).start()
        is_locked.wait()
        if not os.fork():
            signal.alarm(60)
            try:
                print([int(script.add(array)[-1]) for _ in range(3)], flush=True)
            except rsfront.DeviceError as error:
                print("spawn" in str(error), flush=True)
            os._exit(0)
        os.wait()
    """
    assert start_python(code).read_output() == ("[65536, 65536, 65536]" if device == "cpu" else "True")


def test_traversal_restores_the_applications_interpreter_settings(start_python):
    code = """
        import gc
        from rsfront.support.recursion_limit import allow_deep_recursion
        gc.set_threshold(900, 7)
        with allow_deep_recursion():
            assert sys.getrecursionlimit() > 10_000 and gc.get_threshold()[0] > 10_000
            with allow_deep_recursion():
                sys.setrecursionlimit(2500)
        print(sys.getrecursionlimit(), gc.get_threshold()[:2])
        gc.set_threshold(0)
        with allow_deep_recursion():
            print(gc.get_threshold()[0])
    """
    assert start_python(code).read_output() == "2500 (900, 7)\n0"


def measure_growth(start_python, setup, step, warmup_count, count):
    """Return memory growth in bytes. A leak shows in both halves of the run; a single heap step does not."""
    code = f"""{USAGE_CODE}
        {setup}
        for number in range({warmup_count + count}):
            if number == {warmup_count}:
                before = read_usage()
            if number == {warmup_count + count // 2}:
                middle = read_usage()
            {step}
        after = read_usage()
        memory = 2 * min(middle[0] - before[0], after[0] - middle[0])
        print([int(memory), *(after - before)[1:].tolist()])
    """
    memory, files, threads, mappings, objects = ast.literal_eval(start_python(code).read_output())
    assert (files, threads) == (0, 0)
    assert mappings < 20 and objects < 1000
    return memory


@requires_procfs
def test_100_000_launches_do_not_leak(start_python):
    """Sizes alternate, so that half of the launches miss the launch cache."""
    setup = "s, array = rsfront.load('state.rs', 'cpu'), np.zeros(9, np.int32)"
    step = "s.add(array[: 8 + number % 2]) if number % 1000 < 500 else s.add(array)"
    assert measure_growth(start_python, setup, step, 2000, 100_000) < 1 << 20


@requires_procfs
def test_bindings_faults_reductions_and_allocations_do_not_leak(start_python, device):
    setup = f"import contextlib; s, array = rsfront.load('state.rs', {device!r}), np.full(9, 5000, np.int32)"
    step = """s.table = rsfront.Allocation(np.ones(5000, np.int32)); s.total(array); s.use_scratch()
            with contextlib.suppress(rsfront.KernelError): s.lookup(array)"""
    assert measure_growth(start_python, setup, step, 200, 1000) < 2 << 20


@requires_procfs
def test_1_000_loads_do_not_leak(start_python, device):
    step = f"rsfront.load('state.rs', {device!r}).add(np.zeros(9, np.int32))"
    assert measure_growth(start_python, "", step, 100, 1000) < 2 << 20


@requires_procfs
def test_repeated_compilation_does_not_leak(start_python):
    """The loader's bounded class cache is cleared, to exclude it from the measurement."""
    step = """defines = {'STEP': os.getpid() * 100 + number}
            rsfront.load('state.rs', 'cpu', defines=defines).add(np.zeros(9, np.int32))
            rsfront.runtime.script.source.execute_module.cache_clear(); gc.collect()"""
    assert measure_growth(start_python, "", step, 15, 40) < 2 << 20
