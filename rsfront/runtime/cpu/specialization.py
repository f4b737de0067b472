"""Selects a kernel variant specialized for its globals or strides, and times the launches that have none."""

from collections.abc import Callable, Hashable
from time import perf_counter

from rsfront.abi import layouts
from rsfront.abi.compiled_code import CpuCode
from rsfront.runtime.cpu.strided_arguments import find_strided_arguments, make_strided_request
from rsfront.runtime.launch.aliasing import resolve_request
from rsfront.runtime.launch.request import LaunchRequest
from rsfront.runtime.memory.object_table import ObjectTable
from rsfront.runtime.script.program import CompiledProgram
from rsfront.runtime.script.specialization_policy import LaunchProfile


class VariantSelector:
    def __init__(self, program: CompiledProgram, request: LaunchRequest, table: ObjectTable) -> None:
        self._program = program
        self._request = request
        self._table = table
        self._timed_keys: list[tuple[LaunchProfile, Hashable]] = []
        self._start = self._read_clock()

    def _read_clock(self) -> float:
        return perf_counter() - self._program.compile_seconds

    def _is_hot(self, key: Hashable) -> bool:
        profile = self._program.launch_profiles[self._request.key]
        if not (is_hot := profile.select_variant(key)):
            self._timed_keys.append((profile, key))
        return is_hot

    def try_strided_access(self, build: Callable[[LaunchRequest], CpuCode]) -> bool:
        """Switches the request to strided access if it needs no snapshot. Returns whether it did."""
        request = self._request
        strided = find_strided_arguments(request)
        # A reduction skips the threshold: variants accumulate in different orders, and its result must not
        # change between calls.
        is_hot = strided and (request.state_size or self._is_hot(strided))
        if not (is_hot and (strided_request := make_strided_request(request, strided))):
            return False
        code = build(strided_request)
        # The code must access only its arguments' cells, since the stride gaps belong to other data.
        writes_input = not strided_request.strides.keys().isdisjoint(
            set(code.writes.objects) - {layouts.OUTPUT}
        )
        if (
            code.reads.may_access_any
            or code.writes.may_access_any
            or code.uses_host_callbacks
            or writes_input
        ):
            return False
        resolution = resolve_request(code, request, self._table, self._program)
        if resolution.needs_copies or resolution.is_output_bound:
            return False
        request.key, request.arguments, request.strides = (
            strided_request.key,
            strided_request.arguments,
            strided_request.strides,
        )
        return True

    def specialize_globals(self, code: CpuCode) -> None:
        if code.specializable_offsets:
            host = self._table.globals.get_host_bytes().data
            if self._is_hot(
                values := tuple([(offset, host[offset]) for offset in code.specializable_offsets])
            ):
                self._request.key = self._request.key._replace(specialized_values=values)

    def record_time(self) -> None:
        seconds = self._read_clock() - self._start
        for profile, key in self._timed_keys:
            profile.record_time(key, seconds)
            self._request.is_profiled |= profile.is_worth_timing(seconds)
