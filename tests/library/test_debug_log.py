"""rsDebug, printf and messages."""

import ctypes
import struct
import sys

import numpy as np
import pytest
from library.test_cells import DTYPES, format_type_name

import rsfront
from rsfront.abi import layouts


def capture_output(script, capsys, statements):
    """Returns the printed lines, which must be equal for a kernel and for host code. `one` is 1."""
    instance = script(
        f"""static void print_lines(int one) {{ {" ".join(statements)} }}
        void RS_KERNEL in_kernel(int one) {{ print_lines(one); }}
        void on_host(int one) {{ print_lines(one); }}"""
    )
    instance.in_kernel(np.int32([1]))
    text = capsys.readouterr().out
    instance.on_host(1)
    assert capsys.readouterr().out == text
    return text.splitlines()


def test_every_debug_overload_prints_its_value(load_script, capsys):
    cases = {}
    for name, dtype in DTYPES.items():
        is_real = np.issubdtype(dtype, np.floating)
        lanes = [-1.5, 0.25, 3.0, 100.0] if is_real else [np.iinfo(dtype).max, np.iinfo(dtype).min, 3, 100]
        for width in (1, 2, 3, 4):
            initializers = ", ".join(
                str(lane) if is_real else f"({name}){lane % 2**64}ul" for lane in lanes[:width]
            )
            expected = ", ".join(map(str, lanes[:width]))
            cases[f"({format_type_name(name, width)}){{{initializers}}}"] = (
                expected if width == 1 else f"{{{expected}}}"
            )
    cases |= {
        "-5LL": "-5",
        "5ULL": "5",
        "0.1f * one": "0.1",
        "0.1f * (double)one": "0.10000000149011612",
        "1.0f, 2.0f": "{1.0, 2.0}",
        "1.0f, 2.0f, 3.0f": "{1.0, 2.0, 3.0}",
        "1.0f, 2.0f, 3.0f, 1.0f / (one - 1)": "{1.0, 2.0, 3.0, inf}",
        "(const void *)0": "0x0",
        "&(const rs_matrix2x2){{1, 2, 3, 4}}": "{1.0, 3.0} {2.0, 4.0}",
        "&(const rs_matrix3x3){{0, 1}}": "{0.0, 0.0, 0.0} {1.0, 0.0, 0.0} {0.0, 0.0, 0.0}",
        "&(const rs_matrix4x4){{[15] = 1}}": "{0.0, 0.0, 0.0, 0.0} " * 3 + "{0.0, 0.0, 0.0, 1.0}",
    }
    lines = capture_output(load_script, capsys, [f'rsDebug("v", {value});' for value in cases])
    assert lines == [f"v {expected}" for expected in cases.values()]


def test_debug_label_accepts_any_string(load_script, capsys):
    statements = [
        'char label[] = "sixteen letters!"; label[0] -= 32 * one; rsDebug(label, 1);',
        'rsDebug(&"skip é"[5 * one], 2); rsDebug(one ? "" : "no", 3); rsDebug("cut\\0off", 4);',
        'rsDebug("\\033[2J %d", 5);',
    ]
    assert capture_output(load_script, capsys, statements) == [
        "Sixteen letters! 1",
        "é 2",
        " 3",
        "cut 4",
        "\\x1b[2J %d 5",
    ]


FORMATS = {
    "%d|%5i|%-5d|%05d|%+d|% d|%.3d|%08.3d|%.0d|%%": [-1, 2, 3, -4, 5, 6, -7, 8, 0],
    "%u|%x|%#X|%#x|%#o|%#06x|%hhd|%hu|%c%3c": [-1, -2, 255, 0, 8, 10, 200, -1, 65, 66],
    "%ld|%lu|%lx|%zu": [-(2**40), -(2**40), 2**40, 2**63 - 1],
    "%f|%.2f|%10.3e|%G|%g|%#.0f|%+08.2f|%f|%06f|%a|%A": [
        0.1,
        2.675,
        12345.678,
        1e-10,
        1e5,
        2.0,
        -3.14159,
        -0.0,
        np.inf,
        3.0,
        0.1,
    ],
    "%*d|%*d|%.*f|%s|%6s|%-4.2s|": [4, 1, -4, 2, 1, 0.25, "text", "é", "abc"],
}


@pytest.mark.skipif(sys.platform != "linux", reason="the reference is the C library's snprintf")
@pytest.mark.filterwarnings("ignore::rsfront.ScriptWarning")  # some flags cancel others
def test_printf_formats_as_c_does(load_script, capsys):
    def format_literal(value):
        return f'"{value}"' if isinstance(value, str) else "1e999" if value == np.inf else repr(value)

    def to_ctypes(value):
        if isinstance(value, str):
            return value.encode()
        return ctypes.c_double(value) if isinstance(value, float) else ctypes.c_long(value)

    expected = []
    for format, values in FORMATS.items():
        buffer = ctypes.create_string_buffer(500)
        ctypes.CDLL(None).snprintf(buffer, 500, format.encode(), *map(to_ctypes, values))
        expected.append(buffer.value.decode())
    calls = [
        f'printf("{format}\\n", {", ".join(map(format_literal, values))});'
        for format, values in FORMATS.items()
    ]
    assert capture_output(load_script, capsys, calls) == expected


def test_format_string_is_checked_at_compile_time(load_script):
    with pytest.warns(rsfront.ScriptWarning, match="format specifies type"):
        load_script('void print_lines(void) { printf("%s", 1.5); }')


def test_full_log_keeps_complete_lines_and_counts_dropped_lines(load_script, capsys):
    load_script('void RS_KERNEL print_lines(int x) { rsDebug("at", x); }').print_lines(shape=100_000)
    *lines, last = capsys.readouterr().out.splitlines()
    numbers = [int(line.removeprefix("at ")) for line in lines]
    assert numbers == sorted(set(numbers)) and 0.9 < len(numbers) / (layouts.MAX_LOG_TOKENS // 3) <= 1
    assert last == f"rsfront: {100_000 - len(lines):,} more lines were dropped: the log is full"


def test_output_before_fault_is_printed(load_script, capsys):
    instance = load_script(
        'int *unset; int RS_KERNEL fail(int x) { printf("cell %d\\n", x); return *unset; }'
    )
    with pytest.raises(rsfront.KernelError):
        instance.fail(shape=1)
    assert capsys.readouterr().out == "cell 0\n"


def test_every_send_overload_delivers_its_message(load_script):
    received = []
    instance = load_script(
        """static void send(int n) {
            short data[5] = {n, 1, 2, 3, 4};
            if (rsSendToClient(n) && rsSendToClient(-1, data, 10)) rsSendToClientBlocking(2);
            rsSendToClientBlocking(3, data + 1, 2 * n);
        }
        void RS_KERNEL in_kernel(int x) { send(x); }
        void on_host(void) { for (int n = 0; n < 5; n++) send(n); }""",
        on_message=lambda *message: received.append(message),
    )
    instance.in_kernel(shape=5)
    instance.on_host()
    data = [struct.pack("<5h", n, 1, 2, 3, 4) for n in range(5)]
    assert received == 2 * [
        expected
        for n in range(5)
        for expected in [(n, b""), (-1, data[n]), (2, b""), (3, data[n][2:][: 2 * n])]
    ]
