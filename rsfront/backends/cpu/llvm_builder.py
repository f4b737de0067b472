"""Builds LLVM IR as text. Mutable variables are allocas, which LLVM promotes to phi nodes."""

import struct
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from rsfront.ir.nodes import BOOL, F32, F64, I32, I64, Value

TYPES = {BOOL: "i1", I32: "i32", I64: "i64", F32: "float", F64: "double"}
LIKELY, UNLIKELY, INVARIANT = ", !prof !0", ", !prof !1", ", !invariant.load !2"


def format_literal(value: Value) -> str:
    if value.type is BOOL:
        return "true" if value.const else "false"
    return "0x" + struct.pack(">d", value.const).hex().upper() if value.type.is_float else str(value.const)


def vector_type(count: int, type: str) -> str:
    return f"<{count} x {type}>"


def mangle_type(type: str) -> str:
    """The suffix that represents `type` in the name of an overloaded intrinsic."""
    count, _, element = type.strip("<>").rpartition(" x ")
    element = {"float": "f32", "double": "f64", "ptr": "p0"}.get(element, element)
    return f"v{count}{element}" if count else element


class LLVMModule:
    def __init__(self, mask_lanes: int = 0) -> None:
        self.mask_lanes = mask_lanes  # 32-bit lanes per register; 0 if the target has mask registers
        self.definitions: dict[str, str] = {}
        self._metadata = [
            '!{!"branch_weights", i32 2000, i32 1}',
            '!{!"branch_weights", i32 1, i32 2000}',
            "!{}",
            '!{!"objects"}',
        ]
        self._alias_tags: dict[int, int] = {}

    def get_alias_tag(self, owner: int) -> str:
        """TBAA metadata: accesses with different values of `owner` do not alias."""
        if owner not in self._alias_tags:
            index = len(self._metadata)
            self._metadata += [f'!{{!"object {owner}", !3, i64 0}}', f"!{{!{index}, !{index}, i64 0}}"]
            self._alias_tags[owner] = index + 1
        return f", !tbaa !{self._alias_tags[owner]}"

    def to_text(self) -> str:
        metadata = (f"!{number} = {node}" for number, node in enumerate(self._metadata))
        # Without these LLVM prefers 256-bit registers on some processors that have 512.
        attributes = 'attributes #0 = { nounwind "prefer-vector-width"="512" "min-legal-vector-width"="512" }'
        return "\n".join([*self.definitions.values(), attributes, *metadata, ""])


class LLVMBuilder:
    """Builds the body of one function."""

    def __init__(self, module: LLVMModule) -> None:
        self.module = module
        self.available: dict[Any, Any] = {}  # values whose definitions dominate the insertion point
        self._allocas: list[str] = []
        self._keyed_allocas: dict[object, str] = {}
        self._lines: list[str] = []
        self._name_count = 0

    def define_function(self, name: str, header: str) -> None:
        self.module.definitions[name] = "\n".join(
            [f"define {header} #0 {{", *self._allocas, *self._lines, "}\n"]
        )

    def create_name(self, prefix: str = "%v") -> str:
        self._name_count += 1
        return f"{prefix}{self._name_count}"

    def emit_void(self, instruction: str) -> None:
        self._lines.append("  " + instruction)

    def emit_value(self, instruction: str) -> str:
        name = self.create_name()
        self._lines.append(f"  {name} = {instruction}")
        return name

    def emit_alloca(self, type: str) -> str:
        name = self.create_name("%m")
        self._allocas.append(f"  {name} = alloca {type}, align 64")
        return name

    def get_alloca(self, key: object, type: str) -> str:
        """The alloca for `key`, which is created on first use."""
        if key not in self._keyed_allocas:
            self._keyed_allocas[key] = self.emit_alloca(type)
        return self._keyed_allocas[key]

    def emit_load(self, type: str, pointer: str, suffix: str = "") -> str:
        return self.emit_value(f"load {type}, ptr {pointer}{suffix}")

    def emit_store(self, type: str, value: str, pointer: str, suffix: str = "") -> None:
        self.emit_void(f"store {type} {value}, ptr {pointer}{suffix}")

    def emit_gep(self, pointer: str, offset: int | str, type: str = "i64") -> str:
        return self.emit_value(f"getelementptr i8, ptr {pointer}, {type} {offset}")

    def call_intrinsic(self, name: str, result: str, *args: tuple[str, str]) -> str:
        """`args` are (type, value) pairs. `name` is the mangled name without the `llvm.` prefix."""
        self.module.definitions[name] = f"declare {result} @llvm.{name}({', '.join(t for t, _ in args)})"
        call = f"call {result} @llvm.{name}({', '.join(f'{t} {v}' for t, v in args)})"
        if result == "void":
            self.emit_void(call)
            return ""
        return self.emit_value(call)

    def emit_shuffle(self, type: str, lhs: str, rhs: str, indices: list[int]) -> str:
        mask = ", ".join(f"i32 {index}" for index in indices)
        return self.emit_value(f"shufflevector {type} {lhs}, {type} {rhs}, <{len(indices)} x i32> <{mask}>")

    def emit_fence(self, count: int, element: str, vector: str) -> str:
        """An optimization barrier for a vector of 32-bit values. It produces no machine instruction."""
        type, floats = vector_type(count, element), vector_type(count, "float")
        argument = floats, self.emit_value(f"bitcast {type} {vector} to {floats}")
        fenced = self.call_intrinsic(f"arithmetic.fence.{mangle_type(floats)}", floats, argument)
        return self.emit_value(f"bitcast {floats} {fenced} to {type}")

    def emit_splat(self, count: int, element: str, scalar: str) -> str:
        type = vector_type(count, element)
        first = self.emit_value(f"insertelement {type} poison, {element} {scalar}, i32 0")
        return self.emit_value(
            f"shufflevector {type} {first}, {type} poison, <{count} x i32> zeroinitializer"
        )

    def emit_and(self, *conditions: str) -> str:
        result = "true"
        for condition in dict.fromkeys(conditions):
            if "false" in (result, condition):
                result = "false"
            elif condition != "true":
                result = condition if result == "true" else self.emit_value(f"and i1 {result}, {condition}")
        return result

    def create_label(self) -> str:
        return self.create_name("b")

    def start_block(self, label: str) -> None:
        self._lines.append(f"{label}:")

    def emit_jump(self, label: str) -> None:
        self.emit_void(f"br label %{label}")

    def emit_branch(self, condition: str, if_true: str, if_false: str, weights: str = "") -> None:
        self.emit_void(f"br i1 {condition}, label %{if_true}, label %{if_false}{weights}")

    @contextmanager
    def enter_scope(self) -> Iterator[None]:
        """Discards the available values of the enclosed code, which does not dominate what follows."""
        size = len(self.available)
        yield
        while len(self.available) > size:
            self.available.popitem()

    @contextmanager
    def emit_if(self, condition: str, successor: str | None = None, weights: str = "") -> Iterator[None]:
        """The enclosed code runs if `condition` holds, then branches to `successor` or falls through."""
        body, after = self.create_label(), self.create_label()
        self.emit_branch(condition, body, after, weights)
        self.start_block(body)
        with self.enter_scope():
            yield
        self.emit_jump(successor or after)
        self.start_block(after)
