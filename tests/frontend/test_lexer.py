"""The lexer, on input where a naive split differs from the C and C++ standards."""

import pytest

from rsfront.frontend import lexer


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        (b"a+++b>>=c->d", ["a", "++", "+", "b", ">>=", "c", "->", "d"]),
        (b"1e+5f-.5 0xE+1", ["1e+5f", "-", ".5", "0xE+1"]),
        (b'"//" /* " */ \'"\' // \\\r\n hidden', ['"//"', "'\"'"]),
        (b"na\\\nme \\ \r x/**/y", ["name", "x", "y"]),
        (b'"open /*\nnext', ['"open /*', "next"]),
        (b"a /* open\nb", ["a"]),
    ],
)
def test_c_tokens_follow_the_standard(source, expected):
    assert [token.text for line in lexer.iterate_lines(source) for token in line] == expected
    assert [token.decode() for token in lexer.split_tokens(lexer.strip_comments(source))] == expected


def test_logical_lines_keep_byte_offsets():
    lines = lexer.iterate_lines(b"\xef\xbb\xbfa /*\n*/ b\rc // d\r\n")
    assert list(lines) == [[("a", 3, 4), ("b", 11, 12)], [("c", 13, 14)], []]


def test_cxx_lexer_handles_raw_strings_and_digit_separators():
    source = b"#define N 1'000 /*\n*/ u8'\"'\nA<b::C<1'0>> R\"x(\n# )\" )x\" // end"
    tokens, directives, comments = lexer.tokenize_cxx_file(source)
    expected = ["#define", "A", "<", "b", "::", "C", "<", "1'0", ">", ">", 'R"x(\n# )" )x"']
    assert [token.text for token in tokens] == expected
    assert directives == [("#define", 0, source.index(b"\nA"))]
    assert [source[start:end] for _, start, end in comments] == [b"// end"]
