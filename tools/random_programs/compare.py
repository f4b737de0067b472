"""Compare builds with a reference, and shrink a failing program while the failure persists."""

import subprocess
import time
import traceback
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from tools.random_programs.builds import Outcome, run_clang, run_rsfront
from tools.random_programs.programs import RandomLaunch, RandomProgram, generate_launches
from tools.random_programs.tree import TextNode, make_node


class Failure(NamedTuple):
    build: str
    kind: str  # shrinking must preserve this
    detail: str


def _describe_difference(expected: Outcome, actual: Outcome) -> str:
    if expected is None or actual is None:
        return (
            ""
            if expected is actual
            else f"{'unexpected' if actual is None else 'missing'} out-of-range fault"
        )
    for name, a in expected.items():
        b = actual[name]
        mismatches = np.argwhere(np.atleast_1d((a != b) & ((a == a) | (b == b))))
        if len(mismatches):
            index = tuple(map(int, mismatches[0]))[: a.ndim]
            return f"{name}{list(index)} is {b[index]}, not {a[index]}; {len(mismatches)} of {a.size} differ"
    return ""


@dataclass
class DifferentialTester:
    clang: str | None  # if None, the scalar build is the reference
    directory: Path

    def _run_build(
        self, program: RandomProgram, launches: list[RandomLaunch], build: str
    ) -> list[Outcome] | Failure:
        try:
            if build == "clang":
                return run_clang(program, launches, self.clang, self.directory)
            return run_rsfront(program, launches, build, self.directory)
        except subprocess.CalledProcessError as error:
            return Failure(build, "rejected", error.stderr)
        except Exception as error:
            context = traceback.extract_tb(error.__traceback__)[-1].name
            return Failure(build, f"{type(error).__name__} in {context}", traceback.format_exc(-4))

    def find_failure(self, program: RandomProgram, builds: Sequence[str]) -> Failure | None:
        reference = "clang" if self.clang else "scalar"
        launches = generate_launches(program, small=set(builds) == {"cuda"})
        expected = self._run_build(program, launches, reference)
        if isinstance(expected, Failure):
            return expected
        for build in (name for name in builds if name != reference):
            actual = self._run_build(program, launches, build)
            if isinstance(actual, Failure):
                return actual
            for number, (launch, a, b) in enumerate(zip(launches, expected, actual, strict=True)):
                if text := _describe_difference(a, b):
                    scalars = {
                        name: value for name, value in launch.variables.items() if isinstance(value, int)
                    }
                    context = f"launch {number}, x={launch.x}, y={launch.y}, {scalars}"
                    return Failure(build, f"differs from {reference}", f"{text}\n{context}")
        return None

    def shrink_program(
        self, program: RandomProgram, failure: Failure, seconds: float
    ) -> tuple[RandomProgram, Failure]:
        """Reduce `program` greedily for up to `seconds`, resuming at the index of the last reduction."""
        deadline, progressed = time.process_time() + seconds, True
        while progressed:
            index, progressed = 0, False
            while (
                index < len(trees := list(_generate_reductions(program.tree)))
                and time.process_time() < deadline
            ):
                candidate = replace(program, tree=trees[index])
                new_failure = self.find_failure(candidate, [failure.build])
                if new_failure and new_failure[:2] == failure[:2]:
                    program, failure, progressed = candidate, new_failure, True
                else:
                    index += 1
        return program, failure


def _generate_reductions(tree: TextNode) -> Iterator[TextNode]:
    """Yield `tree` with one subtree removed, largest first. An invalid result has another failure kind."""
    if tree.type and tree.children:
        yield make_node(tree.type, f"({tree.type})1")
        yield from [subtree for subtree in tree.iter_nodes() if subtree.type == tree.type][1:4]
    if not tree.text:
        for index, child in reversed(list(enumerate(tree.children))):
            yield tree.replace_child(index)
            if not child.text.startswith(("static", "void", "$")) and "RS_KERNEL" not in child.text:
                yield from (tree.replace_child(index, *b.children) for b in child.children if not b.text)
    for index, child in reversed(list(enumerate(tree.children))):
        yield from (tree.replace_child(index, subtree) for subtree in _generate_reductions(child))
