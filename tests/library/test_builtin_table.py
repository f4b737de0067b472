"""Every compute overload in the builtin table compiles, at an API level that has it, for both devices.

Other modules in this directory compile and run the large families. This one covers the rest.
"""

import pytest
from library import overloads, test_cells

from rsfront.backends.cpu import target
from rsfront.driver import codegen
from rsfront.driver.check import check_script
from rsfront.driver.lowering import build_script_module
from rsfront.language import builtins
from rsfront.language.options import Options

ELEMENTS = [test_cells.format_type_name(name, width) for name in test_cells.DTYPES for width in (1, 2, 3, 4)]
TYPED_FAMILIES = [
    "rsGetElementAt",
    "rsSetElementAt",
    "rsAllocationVLoadX",
    "rsAllocationVStoreX",
    "rsCreateAllocation",
    "convert",
]
TESTED_ELSEWHERE = {f"{family}_{cell}" for family in TYPED_FAMILIES for cell in ELEMENTS}
TESTED_ELSEWHERE |= {call.name for call in overloads.list_android_calls()}
REMAINING_OVERLOADS = [
    overload
    for overload in builtins.list_all_overloads()
    if overload.group != "graphics" and overload.name not in TESTED_ELSEWHERE
]
HOST_ONLY_PREFIXES = (
    "rsForEach",
    "rsCreate",
    "rsAllocationCopy",
    "rsTime",
    "rsLocaltime",
    "rsUptime",
    "rsGetDt",
)


def select_api_level(overload):
    return min(overload.last, 24)


def format_call(overload):
    """Arguments come from memory and the result goes back to it, so nothing is optimised away."""
    if "..." in overload.parameters:
        return f"{overload.name}(idle, {'NULL, ' * (len(overload.parameters) - 2)}*(rs_allocation *)from);"
    values = [f"*({type} *)(from + {32 * n})" for n, type in enumerate(overload.parameters)]
    if overload.name == "rsDebug":
        values[0] = '"label"'
    assignment = "" if overload.result == "void" else f"*({overload.result} *)to++ = "
    return f"{assignment}{overload.name}({', '.join(values)});"


@pytest.mark.parametrize(
    ("group", "api"),
    sorted({(overload.group, select_api_level(overload)) for overload in REMAINING_OVERLOADS}),
)
def test_overloads_compile(group, api, device, tmp_path):
    selected = [
        overload
        for overload in REMAINING_OVERLOADS
        if (overload.group, select_api_level(overload)) == (group, api)
    ]
    kernel_calls = " ".join(
        format_call(overload) for overload in selected if not overload.name.startswith(HOST_ONLY_PREFIXES)
    )
    host_calls = " ".join(
        format_call(overload) for overload in selected if overload.name.startswith(HOST_ONLY_PREFIXES)
    )
    (tmp_path / "all.rs").write_text(
        f"""#pragma version(1)
        #pragma rs java_package_name(all)
        uchar *from; long4 *results;
        {"void RS_KERNEL idle(int in) {}" * (api == 24)}
        void root(const int *in, long4 *to) {{ {kernel_calls} }}
        void invoke(void) {{ long4 *to = results; {host_calls} }}"""
    )
    module = build_script_module(check_script(tmp_path / "all.rs", Options(api)).require_script())
    kernel = module.launch_keys[0]
    if device == "cuda":
        assert codegen.compile_for_cuda(module, kernel, "sm_90").binary
    else:
        assert all(
            codegen.compile_for_cpu(module, variant_key, target.select_target()).binary
            for variant_key in [kernel, *module.host_keys]
        )
