"""Passes strided arrays (crops, flips, subsampled views) to a kernel without copying them."""

from dataclasses import replace

from rsfront.abi import layouts
from rsfront.abi.variant_key import StridedArgument
from rsfront.runtime.launch.request import LaunchRequest, compute_strides, has_narrow_rows
from rsfront.runtime.memory.buffer import MAX_AXIS_LENGTH, Buffer
from rsfront.runtime.memory.storage import HostArrayStorage, get_address, get_byte_span

_MAX_STEP_BYTES = 32  # each step needs a variant; beyond this, NumPy's copy is as fast as a gather


def _find_non_dense(request: LaunchRequest) -> dict[int, HostArrayStorage]:
    storages = {number: buffer.storage for number, buffer in request.arguments.items()}
    return {
        number: storage
        for number, storage in storages.items()
        if isinstance(storage, HostArrayStorage) and not storage.is_direct
    }


def _describe_strides(number: int, buffer: Buffer, borrowed: HostArrayStorage) -> StridedArgument | None:
    array = borrowed.array
    _, step, _, _, lane = compute_strides(array, len(buffer.shape), 0)
    is_native = array.flags.aligned and array.dtype.isnative and borrowed.size == array.nbytes
    # A store with gaps would be scalarized.
    has_gaps = lane != array.itemsize or abs(step) != buffer.cell_size
    if not is_native or abs(step) > _MAX_STEP_BYTES or (number == layouts.OUTPUT and has_gaps):
        return None
    known = (("x", step), *[("lane", lane)] * (abs(lane) <= _MAX_STEP_BYTES))
    return StridedArgument(number, buffer.cell_size, lane != array.itemsize, known)


def find_strided_arguments(request: LaunchRequest) -> tuple[StridedArgument, ...]:
    """Describes the non-dense arguments, if all of them can be accessed in place."""
    non_dense = _find_non_dense(request) if request.allows_strides else {}
    descriptions = [
        _describe_strides(number, request.arguments[number], borrowed)
        for number, borrowed in non_dense.items()
    ]
    return tuple(filter(None, descriptions)) if all(descriptions) else ()


def make_strided_request(
    request: LaunchRequest, strided: tuple[StridedArgument, ...]
) -> LaunchRequest | None:
    """Returns a request that accesses the arrays in place, or None if one spans too many bytes."""
    arguments, strides = dict(request.arguments), {}
    for number, borrowed in _find_non_dense(request).items():
        if (span := get_byte_span(borrowed.array)).size > MAX_AXIS_LENGTH:
            return None
        origin = get_address(borrowed.array) - get_address(span)
        strides[number] = compute_strides(borrowed.array, len(arguments[number].shape), origin)
        arguments[number] = Buffer.from_bytes(span, HostArrayStorage(span, borrowed.name))
    key = request.key._replace(
        linearized=request.key.linearized and has_narrow_rows(request), strided=strided
    )
    return replace(request, key=key, arguments=arguments, strides=strides)
