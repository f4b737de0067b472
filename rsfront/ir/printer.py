"""Formats the IR as text, for `rsfront inspect` and `RSFRONT_DUMP_IR`."""

from collections.abc import Iterable, Iterator

from rsfront.ir.nodes import BOOL, Access, Fault, Function, Op, Region, Slot, Value, find_reachable
from rsfront.ir.opcodes import Opcode


def format_program(root: Function) -> str:
    return "\n".join(
        "\n".join(_IRPrinter().format_function(function)) + "\n" for function in find_reachable(root)
    )


def _format_attribute(op: Op) -> str:
    match op.attr:
        case None:
            return ""
        case Access(size=size, count=count, atomic=atomic):
            return f"[{atomic or f'{count} x {size} bytes'}]"
        case Fault(kind=label) | Function(name=label):
            return f"[{label}]"
    return f"[{op.attr}]"


class _IRPrinter:
    def __init__(self) -> None:
        self._numbers: dict[Value, int] = {}

    def _format_value(self, value: Value) -> str:
        if value.const is not None:
            return str(bool(value.const)).lower() if value.type is BOOL else repr(value.const)
        number = self._numbers.setdefault(value, len(self._numbers))
        return f"@{value.name}.{number}" if isinstance(value, Slot) else f"%{number}"

    def _format_uses(self, values: Iterable[Value]) -> str:
        return ", ".join(map(self._format_value, values))

    def _format_definitions(self, values: Iterable[Value]) -> str:
        return ", ".join(f"{self._format_value(value)}: {value.type.value}" for value in values)

    def format_function(self, function: Function) -> Iterator[str]:
        yield f"function {function.name}({self._format_definitions(function.body.params)}):"
        yield from self._format_region(function.body, "  ", "return")

    def _format_region(self, region: Region, indent: str, terminator: str) -> Iterator[str]:
        for op in region.ops:
            results = f"{self._format_definitions(op.results)} = " if op.results else ""
            line = f"{indent}{results}{op.opcode}{_format_attribute(op)}"
            if op.opcode is Opcode.LOOP:
                inits = (
                    f"{self._format_value(p)} = {self._format_value(a)}"
                    for p, a in zip(op.regions[0].params, op.args)
                )
                yield f"{line} {', '.join(inits)}".rstrip() + ":"
                yield from self._format_region(op.regions[0], indent + "  ", "next")
            elif op.opcode is Opcode.IF:
                yield f"{line} {self._format_uses(op.args)}:"
                yield from self._format_region(op.regions[0], indent + "  ", "yield")
                if op.regions[1].ops or op.regions[1].yields:
                    yield f"{indent}else:"
                    yield from self._format_region(op.regions[1], indent + "  ", "yield")
            else:
                location = (
                    f"  ; line {op.site.span.file.get_position(op.site.span.start)[0]}" if op.site else ""
                )
                yield f"{line} {self._format_uses(op.args)}".rstrip() + location
        if region.yields:
            yield f"{indent}{terminator} {self._format_uses(region.yields)}"
