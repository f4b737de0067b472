"""Numbers the operations at which a launch can fault, and records the source details for their messages."""

from typing import Any

from rsfront.ir.nodes import Fault, Op, Site

_MAX_QUOTE_LENGTH = 80


def _list_frames(site: Site | None) -> list[list[Any]]:
    """The file, line, column and function of `site` and of each inlined caller, innermost first."""
    frames = []
    while site:
        file = site.span.file
        frames.append([file.name, *file.get_position(site.span.start), site.function])
        site = site.caller
    return frames


class FaultSiteTable:
    """Generated code reports a fault by its index in `table`."""

    def __init__(self) -> None:
        self.table: list[dict[str, Any]] = []  # built-in types only, because it is serialized
        self._indices: dict[tuple[Fault, Site | None], int] = {}

    def get_index(self, op: Op) -> int:
        fault = op.attr if isinstance(op.attr, Fault) else Fault("call")
        if (fault, op.site) not in self._indices:
            self._indices[fault, op.site] = len(self.table)
            source = b""
            if op.site:
                source = op.site.span.file.data[op.site.span.start : op.site.span.end]
            quote = " ".join(source.decode(errors="replace").split())
            self.table.append(
                {
                    "kind": fault.kind,
                    "unit": fault.unit,
                    "frames": _list_frames(op.site),
                    "quote": quote[:_MAX_QUOTE_LENGTH],
                }
            )
        return self._indices[fault, op.site]
