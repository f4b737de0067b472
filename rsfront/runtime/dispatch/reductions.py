"""Runs a reduction as a sequence of requests: accumulate, combine on a GPU if needed, and finalize."""

from collections.abc import Callable
from typing import Any

from rsfront.abi import layouts
from rsfront.abi.interface import ExportedReduction
from rsfront.abi.variant_key import VariantKey
from rsfront.runtime.dispatch.dispatcher import Dispatcher
from rsfront.runtime.launch.request import LaunchRequest, get_full_spans
from rsfront.runtime.memory.buffer import Buffer
from rsfront.runtime.memory.storage import allocate_bytes
from rsfront.runtime.script import marshalling

MAX_HOST_PARTIAL_BYTES = 2 << 20  # the host combines partial results up to this size


def run_reduction(
    instance: Dispatcher,
    reduction: ExportedReduction,
    request: LaunchRequest,
    on_completed: Callable[[LaunchRequest], None] | None = None,
) -> Any:
    """Returns the result. `on_completed` is called after the first request and after the last."""
    partials = {}
    if request.work_item_count:
        instance.run_request(request)
        if on_completed:
            on_completed(request)
        while (
            instance.gpu_executor
            and (count := request.arguments[layouts.OUTPUT].cell_count) * request.state_size
            > MAX_HOST_PARTIAL_BYTES
        ):
            arguments = {layouts.FIRST_INPUT: request.arguments[layouts.OUTPUT]}
            request = LaunchRequest(
                VariantKey("combine", reduction.slot, linearized=True),
                arguments,
                (count, 0, 0),
                get_full_spans((count, 0, 0)),
            )
            request.state_size = reduction.state_size
            instance.run_request(request)
            if request.arguments[layouts.OUTPUT].cell_count * 2 > count:
                break
        partials = {layouts.FIRST_INPUT: request.arguments[layouts.OUTPUT]}
    return finalize_reduction(instance, reduction, partials, on_completed if partials else None)


def finalize_reduction(
    instance: Dispatcher,
    reduction: ExportedReduction,
    partials: dict[int, Buffer],
    on_completed: Callable[[LaunchRequest], None] | None = None,
) -> Any:
    """Combines the partial results on the host, applies the outconverter, and decodes the result."""
    result = allocate_bytes(reduction.result.size)
    instance.run_request(
        request := LaunchRequest(
            VariantKey("finalize", reduction.slot), {layouts.OUTPUT: Buffer.from_bytes(result), **partials}
        )
    )
    if on_completed:
        on_completed(request)
    return marshalling.decode_value(reduction.result, bytearray(result.data), instance.handles.get_object)
