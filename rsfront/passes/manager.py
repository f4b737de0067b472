"""Runs one pass: transformation, dead-code elimination, verification and the optional dump.

A pass is a function from a root `Function` to a new one. It returns its argument if it has nothing to do.
"""

import os
import sys
from collections.abc import Callable
from time import perf_counter
from typing import Concatenate

from rsfront.ir.nodes import Function, find_reachable
from rsfront.ir.printer import format_program
from rsfront.ir.verify import InvalidIR, verify_function
from rsfront.passes.transforms.dead_code_elimination import eliminate_dead_code


def run_pass[**P](
    transform: Callable[Concatenate[Function, P], Function], root: Function, *args: P.args, **kwargs: P.kwargs
) -> Function:
    """With RSFRONT_DUMP_IR set, prints the time to stderr, and the IR too if it lists this pass or `all`."""
    start, name = perf_counter(), transform.__qualname__
    result = transform(root, *args, **kwargs)
    if result is not root:
        # Callees that the pass did not copy are shared with other entry points, so they must not change.
        for function in set(find_reachable(result)).difference(find_reachable(root)):
            if function.body is not root.body:  # else the pass only reordered it in place
                eliminate_dead_code(function)
            try:
                verify_function(function)
            except InvalidIR as error:
                raise InvalidIR(f"after pass {name}, in function {function.name}: {error}") from error
    if selected := os.environ.get("RSFRONT_DUMP_IR"):
        status = "unchanged" if result is root else "rewritten"
        print(f"; {name}({root.name}): {status}, {1000 * (perf_counter() - start):.2f} ms", file=sys.stderr)
        if result is not root and {name, "all"}.intersection(selected.split(",")):
            print(format_program(result), file=sys.stderr)
    return result
