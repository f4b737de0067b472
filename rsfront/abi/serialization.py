"""JSON encoding of rsfront's dataclasses for the disk cache. Unlike unpickling, decoding runs no code."""

import base64
import json
import sys
from dataclasses import fields, is_dataclass
from typing import Any

from rsfront.language import types

# These are compared by identity.
_SINGLETONS: dict[str, types.Type] = {**types.SCALARS, "bfloat16": types.BFLOAT16, "void": types.VOID}
_SINGLETON_NAMES = {id(type): name for name, type in _SINGLETONS.items()}


def to_bytes(root: object) -> bytes:
    object_indices: dict[int, int] = {}  # each object is encoded once, since struct types can be recursive

    def to_json(value: Any) -> Any:
        if isinstance(value, bytes):
            return ["bytes", base64.b64encode(value).decode()]
        if isinstance(value, list | tuple | dict):
            return [type(value).__name__, *map(to_json, value.items() if isinstance(value, dict) else value)]
        if not is_dataclass(value):
            return value
        if id(value) in _SINGLETON_NAMES:
            return ["unique", _SINGLETON_NAMES[id(value)]]
        if id(value) in object_indices:
            return ["again", object_indices[id(value)]]
        object_indices[id(value)] = len(object_indices)
        members = {field.name: to_json(getattr(value, field.name)) for field in fields(value)}
        return ["object", type(value).__module__.removeprefix("rsfront."), type(value).__name__, members]

    return json.dumps(to_json(root)).encode()


def from_bytes(data: bytes) -> Any:
    """Decode the result of `to_bytes`. The modules that define its classes must already be imported."""
    objects: list[object] = []

    def from_json(value: Any) -> Any:
        match value:
            case ["bytes", text]:
                return base64.b64decode(text)
            case ["unique", name]:
                return _SINGLETONS[name]
            case ["again", index]:
                return objects[index]
            case ["object", module, name, members]:
                instance = object.__new__(getattr(sys.modules[f"rsfront.{module}"], name))
                objects.append(instance)
                vars(instance).update({key: from_json(member) for key, member in members.items()})
                return instance
            case [kind, *items]:
                return {"list": list, "tuple": tuple, "dict": dict}[kind](map(from_json, items))
        return value

    return from_json(json.loads(data))
