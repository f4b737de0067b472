"""The input and output paths of `rsfront run`, and a pipeline that overlaps file I/O with launches."""

import os
import shutil
import sys
from collections import deque
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from rsfront.cli.images.decoding import is_readable
from rsfront.cli.images.encoding import is_writable
from rsfront.cli.outputs import find_collision, get_file_identity, reject_overwrite, require_writable_outputs
from rsfront.cli.reporting import CommandError, UsageError, format_count, print_error, print_status
from rsfront.errors import KernelError

_PREFETCH_COUNT = 3  # files being decoded, and as many being encoded; each is held whole in memory
_PER_FILE_ERRORS = (ValueError, TypeError, KernelError, MemoryError)


class BatchItem(NamedTuple):
    """The files of one launch."""

    name: Path | None  # the input that names the output, and identifies the item in messages
    inputs: tuple[Path, ...]
    output: Path | None


def _report_skipped(path: Path, reason: str) -> None:
    print_status(f"rsfront: warning: skipped {path}: {reason}")


def _get_skip_reason(path: Path) -> str | None:
    if path.name.startswith("."):
        return "it is hidden"
    if path.is_dir():
        return "subdirectories are not searched"
    if not is_readable(path):
        return "its suffix is not that of a supported image format or .npy"
    return "it is not a regular file" if path.exists() and not path.is_file() else None


def _list_inputs(path: Path) -> list[Path]:
    if not path.is_dir():
        return [path]
    inputs = []
    for entry in sorted(path.iterdir()):
        if reason := _get_skip_reason(entry):
            _report_skipped(entry, reason)
        else:
            inputs.append(entry)
    if not inputs:
        raise CommandError(f"{path} holds no image or .npy files")
    return inputs


def plan_batch(names: Sequence[str], arity: int, output: str | None, suffix: str | None) -> list[BatchItem]:
    """Pair inputs with outputs. If `arity` > 1, directories are matched by name, and a file is shared."""
    paths = list(map(Path, names))
    directories = [path for path in paths if path.is_dir()]
    if arity == 1:
        unique_files = dict.fromkeys(file for path in paths for file in _list_inputs(path))
        items = [BatchItem(file, (file,), None) for file in unique_files]
    elif directories:
        files = _list_inputs(directories[0])
        for directory in directories[1:]:
            for file in _list_inputs(directory):
                if not os.path.lexists(directories[0] / file.name):
                    _report_skipped(file, f"{directories[0]} has no file of that name")
        items = [
            BatchItem(file, tuple(path / file.name if path in directories else path for path in paths), None)
            for file in files
        ]
    else:
        items = [BatchItem(paths[0] if paths else None, tuple(paths), None)]
    if output is None:
        return items
    target, is_batch = Path(output), bool(directories) or len(paths) > max(arity, 1)
    if not (is_batch or target.is_dir() or output.endswith(("/", os.sep))):
        if not (is_writable(target.suffix) or (suffix and not target.suffix and target.exists())):
            raise UsageError(
                f"-o {output} needs a suffix such as .png, .jpg or .npy, or a / if it is a directory"
            )
        return [items[0]._replace(output=target)]
    if not target.is_dir() and (target.exists() or is_writable(target.suffix)):
        raise UsageError(f"with several inputs, -o needs to be a directory, and {output} names a file")
    if not paths:
        raise UsageError(
            f"with no input to take a name from, -o needs to be a file, and {output} is a directory"
        )
    return [
        item._replace(output=target / (item.name.stem + (suffix or item.name.suffix)))
        for item in items
        if item.name
    ]


def validate_outputs(
    items: Sequence[BatchItem], other_inputs: Iterable[Path], named_output: str | None, force: bool
) -> None:
    """The file that -o names may be overwritten. Any other needs `force`, and must not be an input."""
    outputs = [(item.name, item.output) for item in items if item.output]
    if collision := find_collision(outputs):
        raise UsageError("{} and {} would both be written to {}".format(*collision))
    existing = [path for _, path in outputs if path.exists() and path != Path(named_output or "")]
    inputs = set(map(get_file_identity, (*other_inputs, *(path for item in items for path in item.inputs))))
    for path in existing:
        if get_file_identity(path) in inputs:
            raise UsageError(
                f"{path} is an input, and would be overwritten",
                "Choose another directory. To replace one file, name that file with -o.",
            )
    if not force:
        reject_overwrite(existing, "already exists")
    require_writable_outputs(path for _, path in outputs)


class _ProgressBar:
    def __init__(self, total: int) -> None:
        self._total = total
        self._is_shown = total > 1 and sys.stderr.isatty() and os.environ.get("TERM") != "dumb"
        self.finished_count = self.failed_count = 0

    def erase_bar(self) -> None:
        if self._is_shown:
            print("\r\x1b[K", end="", file=sys.stderr, flush=True)

    def draw_bar(self) -> None:
        if self._is_shown:
            counter = f" {self.finished_count}/{self._total}"
            bar_width = max(min(shutil.get_terminal_size().columns - len(counter) - 3, 40), 0)
            bar = "#" * (bar_width * self.finished_count // self._total)
            print(f"\r[{bar:<{bar_width}}]{counter}\r", end="", file=sys.stderr, flush=True)

    def finish_item(self, item: BatchItem, wait_for_save: Callable[[], object]) -> None:
        try:
            wait_for_save()
        except _PER_FILE_ERRORS as error:
            self.failed_count += 1
            self.erase_bar()
            first, *rest = str(error).splitlines() or ["out of memory"]
            is_named = item.name is None or first.startswith(f"cannot read {item.name}:")
            print_error(first if is_named else f"{item.name}: {first}", *rest)
        self.finished_count += 1
        self.draw_bar()


def process_batch[Loaded](
    items: Sequence[BatchItem],
    decode: Callable[[BatchItem], Loaded],
    compute: Callable[[BatchItem, Loaded], Callable[[], None]],
) -> int:
    """Return the exit status. `compute` runs on this thread, and returns a function that saves its result."""
    progress, pending_items = _ProgressBar(len(items)), iter(items)
    decoding: deque[tuple[BatchItem, Future[Loaded]]] = deque()
    saving: deque[tuple[BatchItem, Callable[[], object]]] = deque()
    pool = ThreadPoolExecutor(2 * _PREFETCH_COUNT)
    try:
        progress.draw_bar()
        while True:
            decoding += [
                (item, pool.submit(decode, item))
                for item in islice(pending_items, _PREFETCH_COUNT - len(decoding))
            ]
            if not decoding:
                break
            item, loaded = decoding.popleft()
            try:
                saved = pool.submit(compute(item, loaded.result()))
            except _PER_FILE_ERRORS as error:
                saved = Future()
                saved.set_exception(error)
            saving.append((item, saved.result))
            if len(saving) >= _PREFETCH_COUNT:
                progress.finish_item(*saving.popleft())
        while saving:
            progress.finish_item(*saving.popleft())
    finally:
        pool.shutdown(cancel_futures=True)
        progress.erase_bar()
    if progress.failed_count and len(items) > 1:
        print_status(f"{progress.failed_count} of {format_count(len(items), 'file')} failed.")
    return int(progress.failed_count > 0)
