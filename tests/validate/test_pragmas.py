import pytest
from validate.scripts import assert_diagnostics, fix_source, get_codes, validate_source


def test_package_is_required_only_with_target_api():
    assert get_codes("#pragma version(1)", head="", level=None) == []
    assert get_codes("#pragma version(1)", head="") == ["missing-pragma"]
    assert get_codes("", head="", level=None) == ["missing-pragma"]
    assert get_codes("#if 0\n#pragma version(1)\n#endif", head="", level=None) == ["missing-pragma"]
    assert get_codes("static int shared;", head="", name="common.rsh") == []


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("int i;", "V\nP\nint i;"),
        ("\ufeffint i;\r\n", "\ufeffV\r\nP\r\nint i;\r\n"),
        ("/* Licence */\nV\nint i;", "/* Licence */\nV\nP\nint i;"),
        ("/*\nV\n*/\nV\n", "/*\nV\n*/\nV\nP\n"),
        ("V", "V\nP\n"),
        ("P\n", "V\nP\n"),
    ],
)
def test_fix_inserts_missing_pragmas(before, after):
    def expand_pragmas(text):
        return text.replace("V", "#pragma version(1)").replace(
            "P", "#pragma rs java_package_name(com.example)"
        )

    assert fix_source(expand_pragmas(before), head="") == expand_pragmas(after)


def test_pragma_syntax_is_checked():
    assert_diagnostics("""
        #pragma version (1);
        # pragma version( /* one */ 1 )
        #pragma rs java_package_name( com.example.in );
        #pragma version(2) // pragma-version
        #pragma version // pragma-syntax
        #pragma version(one) // pragma-syntax
        #pragma version(1 // pragma-syntax
        #pragma rs java_package_name() // pragma-syntax
        #pragma rs java_package_name(a.b // pragma-syntax
        #pragma rs export_type(float4, rs_allocation)
        #pragma rs export_type(A B) // pragma-syntax
        #pragma rs export_type(Nothing) // unknown-export-type
        #pragma rs set_reflect_license(MIT) // pragma-syntax
        #pragma stateVertex(parent)
    """)


def test_unknown_pragmas_warn_under_wall():
    assert_diagnostics(
        "#pragma stateVertex(parent) // unknown-pragmas\n#pragma // unknown-pragmas\n", warnings=("all",)
    )


@pytest.mark.parametrize(
    ("pragmas", "relaxed"),
    [("", False), ("full", False), ("relaxed", True), ("relaxed relaxed", True), ("imprecise", True)],
)
def test_precision_pragma_sets_relaxed(pragmas, relaxed):
    assert validate_source("".join(f"#pragma rs_fp_{name}\n" for name in pragmas.split())).relaxed == relaxed


@pytest.mark.parametrize("name", ["RS_FP_RELAXED", "rs rs_fp_relaxed", "rs fp_relaxed", "rs-fp-relaxed"])
def test_misspelled_precision_is_ignored_and_fixed(name):
    source = f"#pragma {name};\n"
    assert get_codes(source) == ["precision-pragma"]
    assert not validate_source(source).relaxed
    assert fix_source(source) == "#pragma rs_fp_relaxed;\n"


@pytest.mark.parametrize("source", ["#pragma rs_fp_relax\n", "#pragma RS_FP_RELAXED\n#pragma rs_fp_full\n"])
def test_ambiguous_precision_is_not_fixed(source):
    assert get_codes(source) == ["precision-pragma"]
    assert fix_source(source) == source


def test_license_literals_are_concatenated_and_unescaped():
    source = '#pragma rs set_reflect_license("Say \\"hi\\"\\n" "caf\u00e9")'
    assert validate_source(source).license == 'Say "hi"\ncaf\u00e9'
