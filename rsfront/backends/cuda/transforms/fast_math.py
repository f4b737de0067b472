"""Replaces `native_*`, `half_*` and relaxed-precision builtins with approximate PTX instructions.

Only instructions with a small relative error are used, so every ULP limit holds. The logarithm, sine and
cosine instructions bound only their absolute error, which is unbounded in ULP near a zero.
"""

from rsfront.ir.builder import Builder
from rsfront.ir.nodes import F32, Function, Statics
from rsfront.ir.opcodes import Opcode
from rsfront.passes.transforms.inlining import Inliner
from rsfront.validate.exports import ValidatedScript

_NATIVE_INSTRUCTIONS = {
    "native_exp2": "ex2.approx.ftz",
    "native_divide": "div.full",
    **{f"{prefix}_{name}": f"{name}.approx" for prefix in ("native", "half") for name in ("sqrt", "rsqrt")},
    **dict.fromkeys(("native_recip", "half_recip"), "rcp.approx"),
}
_RELAXED_INSTRUCTIONS = {"sqrt": "sqrt.approx", "rsqrt": "rsqrt.approx"}


class FastMathInliner(Inliner):
    def __init__(self, statics: Statics, relaxed: bool, defined_names: set[str]) -> None:
        """`defined_names` are the script's own functions, which are never replaced."""
        super().__init__(statics, for_kernel=True)
        allowed = _NATIVE_INSTRUCTIONS | (_RELAXED_INSTRUCTIONS if relaxed else {})
        self._instructions = {name: allowed[name] for name in allowed.keys() - defined_names}

    @classmethod
    def from_script(cls, statics: Statics, script: ValidatedScript) -> "FastMathInliner":
        defined = {function.name for function in script.unit.functions if function.decode_body}
        return cls(statics, script.relaxed, defined)

    def _build_body(self, result: Function, function: Function, is_entry: bool) -> None:
        types = [param.type for param in function.body.params]
        instruction = self._instructions.get(function.name)
        if is_entry or not instruction or function.result_types != (F32,) or set(types) != {F32}:
            return super()._build_body(result, function, is_entry)
        b = Builder(self.statics)
        result.body = b.finish_region(
            [b.emit_pure(Opcode.INSTRUCTION, F32, tuple(map(b.add_param, types)), instruction)]
        )
