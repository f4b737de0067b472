"""Builds a script's `Interface` from its exports and the layout of its static data."""

from collections import Counter
from collections.abc import Iterable

from rsfront.abi import interface as facts
from rsfront.language.type_layout import find_reference_offsets
from rsfront.lower.script import ScriptLowering
from rsfront.reflect.element_inference import infer_element_types
from rsfront.syntax.tree import VariableDecl
from rsfront.validate.exports import get_value_type


def _list_inputs(variables: Iterable[VariableDecl]) -> list[facts.ExportedParameter]:
    return [facts.ExportedParameter(variable.name, get_value_type(variable)) for variable in variables]


def _make_static_keys(lowering: ScriptLowering, indices: dict[VariableDecl, int | None]) -> dict[int, str]:
    """Keys that identify static objects across builds: a string's text, or else kind, name and ordinal."""
    keys = {lowering.get_static(text) or 0: f"string {text.hex()}" for text in lowering.usage.strings}
    kinds = {index: "variable" if v.has_static_storage else "table" for v, index in indices.items() if index}
    counts = Counter[str]()
    for index, kind in (kinds | dict.fromkeys(lowering.unnamed, "literal")).items():
        name = f"{kind} {lowering.statics.objects[index].name}"
        keys[index] = f"{name} {counts[name]}"
        counts[name] += 1
    return keys


def build_interface(lowering: ScriptLowering) -> facts.ScriptInterface:
    script, statics = lowering.script, lowering.statics
    element_types = infer_element_types(script)
    indices = {
        variable: lowering.get_static(variable)
        for variable in (*script.unit.variables, *lowering.usage.declared)
    }
    types = {index: variable.type for variable, index in indices.items() if index} | lowering.unnamed
    keys = _make_static_keys(lowering, indices)
    return facts.ScriptInterface(
        file=script.unit.files[0].name,
        level=script.unit.level,
        relaxed=script.relaxed,
        license=script.license,
        variables=[
            facts.ExportedGlobal(v.name, v.type, indices[v] or 0, v.const, v.doc, element_types[v])
            for v in script.variables
        ],
        kernels=[
            facts.ExportedKernel(
                k.function.name,
                k.slot,
                int(k.signature),
                k.function.doc,
                _list_inputs(k.inputs),
                k.output_type,
                get_value_type(k.user_data) if k.user_data else None,
                k.block_size,
            )
            for k in script.kernels
        ],
        reductions=[
            facts.ExportedReduction(
                r.name,
                r.slot,
                int(r.signature),
                r.accumulator.doc,
                _list_inputs(r.inputs),
                r.result,
                r.state.size,
                r.block_size,
            )
            for r in script.reductions
        ],
        invokables=[
            facts.ExportedInvokable(
                f.name,
                slot,
                f.doc,
                [facts.ExportedParameter(p.name, p.type) for p in f.parameters],
                [element_types[p] for p in f.parameters],
            )
            for slot, f in enumerate(script.invokables)
        ],
        structs=list(script.structs),
        has_init=script.init is not None,
        statics=[
            facts.StaticObject(s.name, s.offset, s.size, s.is_constant, s.is_address_taken, keys[index])
            for index, s in statics.objects.items()
        ],
        reference_offsets=[
            offset
            for index, type in types.items()
            for offset in find_reference_offsets(type, statics.objects[index].offset)
        ],
        functions=[function.name for function in lowering.usage.addressed_functions],
        size=len(statics.image),
        image=bytes(statics.image.rstrip(b"\0")),
    )
