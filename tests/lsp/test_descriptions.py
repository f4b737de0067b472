"""The builtins' one-line descriptions."""

from rsfront.language import builtins, descriptions


def test_every_builtin_is_described_and_its_parameters_are_named():
    for overload in builtins.list_all_overloads():
        assert descriptions.get_description(overload.name).endswith(".")
        named = [
            declaration != type_name or declaration == "..."
            for declaration, type_name in zip(descriptions.format_parameters(overload), overload.parameters)
        ]
        assert all(named) or overload.name.startswith("rsg"), overload


def test_parameter_names_depend_on_arity():
    assert {
        descriptions.format_signature(overload)
        for overload in builtins.list_overloads("rsRand")
        if overload.result == "int"
    } == {
        "int rsRand(int high)",
        "int rsRand(int low, int high)",
    }
