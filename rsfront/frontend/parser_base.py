"""The setup that the RenderScript and CUDA parsers share: in-memory files, defines and preflight checks."""

__lazy_modules__ = ["rsfront.frontend.preflight.isolated_parse"]

import abc
import os
from pathlib import Path

from rsfront.diagnostics.diagnostic import Diagnostic, SourceFile
from rsfront.frontend import includes, prelude
from rsfront.frontend.clang.source_locations import BUILTIN, SourceManager
from rsfront.frontend.clang.translation_unit import ClangAst
from rsfront.frontend.preflight import input_checks
from rsfront.frontend.preflight.isolated_parse import check_parse_limits
from rsfront.frontend.source_inputs import SourceInputs, format_define, read_source
from rsfront.language.options import Options
from rsfront.syntax.tree import TranslationUnit

ClangInvocation = tuple[str, list[str], dict[str, bytes]]  # the root file, arguments and in-memory files


class ClangParser(abc.ABC):
    """Runs clang on one source file, possibly several times. Paths are absolute and normalized."""

    def __init__(self, inputs: SourceInputs, options: Options, level: int) -> None:
        self.inputs, self.level = inputs, level
        self.main_path, self.files = inputs.main, inputs.files
        # Android's build put a script's own directory on the path, so scripts use `#include <own.rsh>`.
        self.search_dirs = [*inputs.include_dirs, os.path.dirname(self.main_path)]
        self.forwarding_headers: dict[str, bytes] = {}
        if len(self.files) > 1 or not os.path.exists(self.main_path):
            self.forwarding_headers = includes.forward_unnormalized_paths(self.files, self.search_dirs)
        self.defines = b"".join(map(format_define, options.defines))
        self.main_file = SourceFile(inputs.get_display_name(self.main_path), self.files[self.main_path])
        self.user_files = {self.main_path: self.main_file}  # as first read, even if `files` changes later
        self.main_aliases: tuple[str, ...] = ()  # other paths at which errors belong to the main file
        self.system_dirs: tuple[str, ...] = (prelude.DIRECTORY,)

    @abc.abstractmethod
    def build_invocation(self) -> ClangInvocation:
        """The inputs of a parse that does not depend on the disk cache."""

    @abc.abstractmethod
    def needs_isolated_parse(self) -> bool:
        """Whether the source might crash or stall clang in this process."""

    def run_preflight(self) -> Diagnostic | None:
        """The error that makes the source unsafe to pass to clang, if there is one."""
        if error := input_checks.check_source(self.main_file):
            return error
        if not self.needs_isolated_parse():
            return None
        return check_parse_limits(*self.build_invocation(), self._find_user_file)

    def run_clang(self, invocation: ClangInvocation, flags: int) -> SourceManager:
        return SourceManager(ClangAst(*invocation, flags), self._open_file)

    def create_unit(self, sources: SourceManager) -> TranslationUnit:
        """A unit with no declarations yet, which lists the user files that clang read."""
        return TranslationUnit(list(dict.fromkeys([self.main_file, *sources.list_user_files()])), self.level)

    def create_rejected_unit(self, errors: list[Diagnostic]) -> TranslationUnit:
        return TranslationUnit(
            list(self.user_files.values()), self.level, diagnostics=errors, is_rejected=True
        )

    def _open_file(self, name: str, data: bytes) -> SourceFile:
        if name in self.forwarding_headers or name.startswith(self.system_dirs):
            return BUILTIN
        if (path := os.path.abspath(name)) in self.main_aliases:
            return self.main_file
        if path not in self.user_files:
            self.user_files[path] = SourceFile(self.inputs.get_display_name(name), data)
        return self.user_files[path]

    def _find_user_file(self, name: str) -> SourceFile | None:
        if name in self.main_aliases:
            return self.main_file
        if name not in self.files and not os.path.isfile(name):
            return None
        file = self._open_file(name, self.files[name] if name in self.files else read_source(Path(name)))
        return None if file is BUILTIN else file
